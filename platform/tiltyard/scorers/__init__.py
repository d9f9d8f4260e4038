"""Models that score replies."""
