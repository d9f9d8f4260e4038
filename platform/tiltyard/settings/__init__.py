"""The operator's settings, and where Tiltyard keeps its state."""
