"""oneDNN in place of MKL: the same scores, from a bounded number of kernels."""

import pytest
import torch
from transformers import AutoModelForCausalLM

from tiltyard.chat.conversation import GREETING
from tiltyard.chat.templates import Templates
from tiltyard.engines import hardware
from tiltyard.scorers import loading
from tiltyard.scorers.loading import OneDnnLinear, load_scorer
from tiltyard.scorers.reward import load_reward

pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="This torch has no oneDNN.")


@pytest.fixture
def row_counts(monkeypatch):
    """The number of rows in each matrix product that oneDNN computes."""
    counts, multiply = [], torch.ops.mkldnn._linear_pointwise

    def counting(rows, *others):
        counts.append(len(rows))
        return multiply(rows, *others)

    monkeypatch.setattr(torch.ops.mkldnn, "_linear_pointwise", counting)
    return counts


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("shape", [(), (0,), (1,), (16,), (2, 0), (3, 7), (513,), (2, 3, 200)])
@torch.inference_mode()
def test_a_product_is_that_of_a_plain_layer(shape, bias):
    torch.manual_seed(0)
    layer, strided = OneDnnLinear(24, 5, bias), torch.randn(*shape, 48)[..., ::2]
    torch.testing.assert_close(layer(strided), torch.nn.functional.linear(strided, layer.weight, layer.bias))


@torch.inference_mode()
def test_any_number_of_rows_takes_few_kernels(row_counts):
    layer = OneDnnLinear(4, 4)
    for rows in range(1, 1026):
        layer(torch.ones(rows, 4))
    assert len(set(row_counts)) == 32


@pytest.mark.parametrize("model", ["tiny_model", "tiny_reward"])
def test_a_scorer_gives_the_same_rewards_either_way(model, request, monkeypatch, row_counts):
    rewards = []
    for is_amd in (False, True):
        monkeypatch.setattr(loading, "is_amd_with_avx512", lambda is_amd=is_amd: is_amd)
        scorer = load_reward(request.getfixturevalue(model), Templates(), 64, on_gpu=False)
        rewards.append(scorer.score(GREETING, ["Hello.", "", "What a day it has been!"]).rewards)
        assert bool(row_counts) == is_amd
    assert rewards[1] == pytest.approx(rewards[0], abs=1e-4) and len(set(rewards[0])) == 3


@pytest.mark.parametrize(
    ("vendor", "flags", "expected"),
    [
        ("AuthenticAMD", "avx2 avx512f", True),
        ("AuthenticAMD", "avx2", False),
        ("GenuineIntel", "avx2 avx512f", False),
        ("", "", False),
    ],
)
def test_only_amd_with_avx512_gets_onednn(vendor, flags, expected, tiny_model, monkeypatch):
    monkeypatch.setattr(hardware, "_cpu_info", {"vendor_id": vendor, "flags": flags}.get)
    model = load_scorer(AutoModelForCausalLM, tiny_model, on_gpu=False)
    assert isinstance(model.lm_head, OneDnnLinear) == expected
