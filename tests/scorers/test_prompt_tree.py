"""A decoder reads a context once for all candidates, and gives the scores that transformers gives each."""

import pytest
import torch
from transformers import AutoModelForSequenceClassification

from support.chats import chat, words
from support.models import CHATML, NARROW, build_reward_model, change_weights
from tiltyard.scorers import batches
from tiltyard.scorers.classifier import DECODERS
from tiltyard.scorers.loading import fuse_norms
from tiltyard.scorers.reward import load_reward

LONG = chat(*[("user" if turn % 2 else "Ann", words(f"t{turn}w", 4)) for turn in range(12)])
REPLIES = ["Yes", "Yes, and some cake", "", "No thank you, I have had three cups"]
REQUESTS = [(LONG, REPLIES), (chat(("user", "Tea?")), REPLIES[1:]), (LONG, ["Alone"]), (LONG, [])]
EXPERTS = {"num_experts": 4, "num_local_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32}


def compare_with_transformers(folder):
    """Returns the tokens that the scorer read, as a share of those in the rows."""
    reward, read = load_reward(folder, "chat_template", 400, on_gpu=False, reply_tokens=40), []
    reward._model.get_input_embeddings().register_forward_hook(lambda _, ids, __: read.append(ids[0].numel()))
    plain, tokens = AutoModelForSequenceClassification.from_pretrained(folder), 0
    for request, scores in zip(REQUESTS, reward.score_all(REQUESTS), strict=True):
        rows = [row.token_ids for row in reward.prepare(*request).rows]
        expected = [plain(torch.tensor([row])).logits[0, -1].item() for row in rows]
        assert scores.rewards == pytest.approx(expected, abs=1e-4) and len(set(expected)) == len(rows)
        tokens += sum(map(len, rows))
    return sum(read) / tokens


def build(folder, chat_template=CHATML, **config):
    return build_reward_model(folder, chat_template=chat_template, **NARROW | config)


@pytest.mark.parametrize("family", sorted(DECODERS))
def test_each_family_reads_the_context_once(tmp_path, family):
    experts = EXPERTS if family in ("mixtral", "qwen3_moe") else {}
    assert compare_with_transformers(build(tmp_path, model_type=family, **experts)) < 0.5


@pytest.mark.parametrize(
    "config",
    [
        {"model_type": "mistral", "sliding_window": 32},
        {"model_type": "gemma3_text", "use_bidirectional_attention": True},
        {"model_type": "llama", "is_causal": False},
        {"model_type": "bloom"},
    ],
    ids=["sliding window", "bidirectional", "not causal", "alibi"],
)
def test_a_model_that_a_tree_would_change_reads_each_row_whole(tmp_path, config):
    assert compare_with_transformers(build(tmp_path, pad_token_id=1, **config)) >= 1


def test_a_turn_that_ends_in_the_padding_token_is_scored_before_it(tmp_path):
    folder = build(tmp_path, CHATML.replace("<|im_end|>\n", "</s>"), pad_token_id=1)
    assert compare_with_transformers(folder) < 0.5


def test_a_request_that_is_more_than_a_batch_is_divided(tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "_TOKENS_ON_CPU", 4)
    assert compare_with_transformers(build(tmp_path)) > 0.9


def test_a_context_that_fills_a_batch_is_still_read_once(tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "_TOKENS_ON_CPU", 256)
    assert compare_with_transformers(build(tmp_path)) < 0.5


def with_uneven_norms(folder):
    """A new model's norms all have the same weight, which would hide a wrong one."""
    return change_weights(
        folder, lambda tensors: [t.uniform_(0.5, 1.5) for name, t in tensors.items() if "norm.weight" in name]
    )


@pytest.mark.parametrize(
    ("family", "fused"), [("llama", 5), ("mistral", 5), ("qwen2", 5), ("qwen3", 9), ("gemma2", 0)]
)
def test_fused_norms_give_the_same_scores(tmp_path, family, fused):
    folder = with_uneven_norms(build(tmp_path, model_type=family, rms_norm_eps=0.01))
    reward = load_reward(folder, "chat_template", 400, on_gpu=False)
    expected = reward.score(LONG, REPLIES).rewards
    fuse_norms(reward._model)
    assert sum(isinstance(layer, torch.nn.RMSNorm) for layer in reward._model.modules()) == fused
    assert reward.score(LONG, REPLIES).rewards == pytest.approx(expected, abs=1e-4)


@pytest.mark.gpu
@pytest.mark.parametrize("family", ["llama", "qwen3", "gemma2"])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-3), ("bfloat16", 0.1)])
def test_a_gpu_gives_the_scores_of_a_cpu(tmp_path, family, dtype, tolerance):
    folder = with_uneven_norms(build(tmp_path, model_type=family, dtype=dtype))
    on_cpu, on_gpu = (
        load_reward(folder, "chat_template", 400, gpu).score_all(REQUESTS) for gpu in (False, True)
    )
    for expected, found in zip(on_cpu, on_gpu, strict=True):
        assert found.rewards == pytest.approx(expected.rewards, abs=tolerance)


def test_no_kv_cache_is_made(tmp_path):
    reward, outputs = load_reward(build(tmp_path), "chat_template", 400, on_gpu=False), []
    reward._model.base_model.register_forward_hook(lambda _, __, output: outputs.append(output))
    reward.score(LONG, REPLIES)
    assert [output.past_key_values for output in outputs] == [None]
