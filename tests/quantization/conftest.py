import gc
from contextlib import nullcontext
from itertools import count

import pytest
import torch

import tiltyard
from support.models import NARROW, build_model
from support.quantizing import in_this_process
from tiltyard.api import quantize as quantizing
from tiltyard.chat.conversation import Conversation
from tiltyard.chat.conversation_files import read_conversations
from tiltyard.cluster.connection import Cluster


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """A narrower model than other tests have, because GPTQ takes a step in Python for each column."""
    return build_model(tmp_path_factory.mktemp("narrow") / "tiny", **NARROW)


@pytest.fixture(scope="session")
def short_conversations(tmp_path_factory):
    openings = [Conversation(chat_history=chat.chat_history[:3]) for chat in read_conversations()[:8]]
    path = tmp_path_factory.mktemp("conversations") / "short.jsonl"
    path.write_text("\n".join(chat.model_dump_json() for chat in openings))
    return path


@pytest.fixture(autouse=True)
def frozen_imports():
    """The gate collects garbage before each load, which would otherwise scan every imported object."""
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.fixture(autouse=True)
def one_thread(request):
    """On a tiny model, torch's other threads only spin. A real model and vLLM keep theirs."""
    threads = torch.get_num_threads()
    if not any(map(request.node.get_closest_marker, ("hub", "vllm"))):
        torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture
def jobs(monkeypatch):
    """The steps that `tiltyard quantize` has run. It runs them in this process, without Ray."""
    steps = []

    def run(spec, *_):
        steps.extend(spec.steps)
        in_this_process(spec)

    monkeypatch.setattr(quantizing, "connect", lambda _: nullcontext(Cluster("", "", 0)))
    monkeypatch.setattr(quantizing.job, "quantize", run)
    return steps


@pytest.fixture
def quantize(jobs, short_conversations, tmp_path, monkeypatch):
    """`tiltyard.quantize` on a few short conversations. Its result also has the output `folder`."""
    numbers = count()
    monkeypatch.setenv("TILTYARD_CALIBRATION_CONVERSATIONS", "4")
    monkeypatch.setenv("TILTYARD_QUALITY_CONVERSATIONS", "2")

    def quantize(model, scheme, **options):
        options.setdefault("conversations", short_conversations)
        out = tmp_path / f"out-{next(numbers)}"
        return tiltyard.quantize(model, out, scheme=scheme, **options) | {"folder": out}

    return quantize
