"""The base of every typed model, and validation errors that say what to fix."""
