"""The engine's limits, for Mistral-Nemo's shape unless a test says otherwise."""

import pytest
import torch

from support.models import tiny_config
from tiltyard.engines.hardware import GIB
from tiltyard.engines.kv_cache import estimate_cache_tokens, has_recurrent_state
from tiltyard.engines.limits import Workload, max_sequences

BEST_OF_8 = Workload(prompt_tokens=1024, reply_tokens=64, candidates=8)
NEMO = {"num_hidden_layers": 40, "num_key_value_heads": 8, "head_dim": 128}  # 160 KiB of cache a token.


@pytest.mark.parametrize(
    ("default", "cache_tokens", "work", "expected"),
    [
        (1024, 1664 * 200, BEST_OF_8, 200 * 8),
        (1024, 10**7, BEST_OF_8, 2048),
        (256, 1664 * 20, BEST_OF_8, 256),
        (1024, 80 * 100, BEST_OF_8, 96),
        (1024, 0, BEST_OF_8, 8),
        (1024, 1664 * 200, Workload(1024, 64, 1), 1024),
        (256, 10**7, Workload(1024, 64, 3), 510),
    ],
    ids=[
        "as many full prompts as the cache holds",
        "at most twice the default",
        "the default, as prompts may be short",
        "no more than a small cache could hold",
        "always one request",
        "nothing to share",
        "whole requests",
    ],
)
def test_the_sequences_follow_the_gpu_the_cache_and_best_of(default, cache_tokens, work, expected):
    assert max_sequences(default, cache_tokens, work, has_recurrent_state=False) == expected


@pytest.mark.parametrize(
    ("family", "expected"), [("llama", 2048), ("gemma3_text", 2048), ("qwen3_next", 128), ("lfm2", 128)]
)
def test_a_model_with_recurrent_layers_gets_few_sequences(family, expected):
    layers = {"full_attn_idxs": [1]} if family == "lfm2" else {}
    is_recurrent = has_recurrent_state(tiny_config(family, **layers))
    assert max_sequences(1024, 10**7, BEST_OF_8, is_recurrent) == expected


@pytest.mark.parametrize(
    ("stored", "dtype", "gpus", "free_gib"),
    [
        (torch.bfloat16, "auto", 1, 16),
        (torch.float32, "auto", 1, 28),  # vLLM halves the weights.
        (torch.bfloat16, "auto", 2, 56),
        (torch.bfloat16, "auto", 16, 308),  # Each of the 8 heads is on two GPUs.
        (torch.float32, "float32", 1, 8),  # The cache is twice as large.
    ],
)
def test_the_cache_gets_what_the_weights_and_a_step_leave(tmp_path, stored, dtype, gpus, free_gib):
    with (tmp_path / "model.safetensors").open("wb") as weights:
        weights.truncate(24 * GIB)  # A sparse file.
    config = tiny_config("mistral", dtype=stored, **NEMO)
    assert estimate_cache_tokens(tmp_path, config, dtype, gpus, 41 * GIB) == int(free_gib * 2**20 / 160)
