"""Sources, which checkpoints come from, and artifact stores, which hold the checkpoints to be served."""
