"""The Python API: one file for each operation. The commands call these."""
