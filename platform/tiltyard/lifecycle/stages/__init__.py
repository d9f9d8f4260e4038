"""The runners that do the stages' work."""
