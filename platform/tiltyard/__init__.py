"""Quantize, serve, measure and rank chat models on your own Ray cluster, then give the GPUs back.

`__init__.pyi` lists the public API, which docs/python.md describes. Everything else is private.
"""

import lazy_loader

# A name is imported when it is first used, so `--help` and Ray's workers do not wait for the rest.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
