"""Quantize, serve and measure a chat model on your own Ray cluster, then give the GPUs back.

The names below are the public API, described in docs/python.md. Everything else is private.
"""

from tiltyard.api import check, export, list_submissions, logs, prompt, run, show
from tiltyard.errors import InputError

__all__ = ["InputError", "check", "export", "list_submissions", "logs", "prompt", "run", "show"]
