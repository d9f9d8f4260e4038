"""Reading users' files: YAML, JSON and CSV in any layout, with errors that say what to change."""
