"""Figures in words, the same in the terminal, the report and the pages."""
