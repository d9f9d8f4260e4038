"""Starting a process that needs torch and transformers."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def without_collection() -> Iterator[None]:
    """Their imports make millions of objects that stay, and the collector would go through them often."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
