"""Ship, hold or undecided: a candidate against its baseline. Start at `comparison.py`."""
