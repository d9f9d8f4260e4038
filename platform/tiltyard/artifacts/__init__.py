"""Where checkpoints come from, and where the prepared ones are kept."""
