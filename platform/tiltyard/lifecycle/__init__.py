"""The pipeline, and the driver that takes each submission through it. Start with `pipeline.py`."""
