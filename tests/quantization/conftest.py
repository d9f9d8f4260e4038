import gc
from contextlib import nullcontext
from itertools import count

import pytest

import tiltyard
from support.quantizing import in_this_process
from tiltyard.api import quantize as quantizing
from tiltyard.cluster.connection import Cluster


@pytest.fixture
def jobs(monkeypatch):
    """`tiltyard quantize` does its actor's work itself. This gets the steps."""
    steps = []

    def run(order, *_):
        steps.extend(order.steps)
        in_this_process(order)

    monkeypatch.setattr(quantizing, "connect", lambda _: nullcontext(Cluster("", "", 0)))
    monkeypatch.setattr(quantizing.job, "quantize", run)
    gc.freeze()  # Or each collection before a load would go through all that is imported.
    yield steps
    gc.unfreeze()


@pytest.fixture
def quantize(jobs, tmp_path, monkeypatch):
    """Returns the result, with its `folder`."""
    numbers = count()
    monkeypatch.setenv("TILTYARD_CALIBRATION_CONVERSATIONS", "4")
    monkeypatch.setenv("TILTYARD_QUALITY_CONVERSATIONS", "2")

    def quantize(model, scheme, **options):
        out = tmp_path / f"out-{next(numbers)}"
        return tiltyard.quantize(model, out, scheme=scheme, **options) | {"folder": out}

    return quantize
