"""The load generator, and the stress check and the sweep that it drives."""
