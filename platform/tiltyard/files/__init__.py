"""The one way that a user's file becomes a typed object, or an error that says what to change."""
