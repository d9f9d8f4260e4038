"""Importing torch and transformers faster."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def gc_paused() -> Iterator[None]:
    """Pauses garbage collection, which would scan the millions of objects of a large import many times."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
