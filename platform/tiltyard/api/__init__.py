"""The Python API, with a file for each operation. The command line calls these functions."""
