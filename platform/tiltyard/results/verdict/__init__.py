"""Ship, hold or undecided: a candidate against its baseline. `comparison.py` is the way in."""
