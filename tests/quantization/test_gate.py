import json
import weakref

import pytest
import torch
from scipy.stats import entropy
from transformers import AutoModelForCausalLM

import tiltyard
from support.arena import chats
from support.models import change_weights, download
from tiltyard.artifacts.sources import resolve
from tiltyard.chat.conversation_files import read_conversations
from tiltyard.errors import Fault
from tiltyard.quantization import damage, gptq
from tiltyard.quantization.original import open_original
from tiltyard.quantization.samples import distinct_conversations

ROWS = [list(range(4, 60)), list(range(300, 100, -1))]


@pytest.fixture
def measure(tiny_model, tmp_path):
    def measure(folder, rounds_activations=False):
        with open_original(resolve(str(tiny_model), None, None), [tiny_model], tmp_path) as original:
            return damage.measure(original, folder, ROWS, rounds_activations, on_gpu=False)

    return measure


@torch.no_grad()
def test_the_figures_are_those_of_scipy_and_of_compressed_tensors_own_rounding(quantize, measure, tiny_model):
    folder = quantize(tiny_model, "fp8")["folder"]
    before, after = (
        torch.cat([model(torch.tensor([row[:-1]])).logits[0, -128:] for row in ROWS])
        for model in map(AutoModelForCausalLM.from_pretrained, (tiny_model, folder))
    )
    actual = torch.tensor([token for row in ROWS for token in row[1:][-128:]])
    found = measure(folder, rounds_activations=True)
    assert (found.tokens, found.conversations) == (55 + 128, 2)
    assert found.kl_divergence == pytest.approx(
        entropy(before.softmax(-1), after.softmax(-1), axis=1).mean(), 0.05
    )
    assert found.top1_agreement == pytest.approx(
        (before.argmax(-1) == after.argmax(-1)).float().mean().item(), abs=0.04
    )
    for perplexity, logits in ((found.original_perplexity, before), (found.perplexity, after)):
        assert perplexity == pytest.approx(
            torch.nn.functional.cross_entropy(logits, actual).exp().item(), 0.01
        )
    assert measure(folder).kl_divergence < 0.8 * found.kl_divergence


def test_a_model_has_no_divergence_from_itself(measure, tiny_model):
    found = measure(tiny_model)
    assert (found.kl_divergence < 1e-5, found.top1_agreement) == (True, 1)


@pytest.mark.parametrize("factor", [8, torch.nan])
def test_a_model_with_wrong_scales_fails_the_gate(quantize, measure, tiny_model, factor):
    folder = quantize(tiny_model, "int8")["folder"]
    assert measure(folder, True).passes(0.1)
    change_weights(
        folder,
        lambda tensors: [t.mul_(factor) for n, t in tensors.items() if n.endswith("up_proj.weight_scale")],
    )
    damaged = measure(folder, True)
    assert not damaged.passes(0.1)
    assert "NaN" not in damaged.model_dump_json()


def test_one_model_is_in_memory_at_a_time_and_one_that_is_too_large_overflows_to_disk(
    quantize, measure, tiny_model, monkeypatch
):
    folder, load, loaded = quantize(tiny_model, "int8")["folder"], damage.load_model, []
    expected = measure(folder, True)

    def load_alone(*arguments, **options):
        assert [model() for model in loaded] == [None] * len(loaded)
        loaded.append(weakref.ref(model := load(*arguments, **options)))
        assert "disk" in model.hf_device_map.values()
        return model

    monkeypatch.setattr(damage, "load_model", load_alone)
    monkeypatch.setattr(damage, "free_memory", lambda _: {"cpu": 400_000})
    assert measure(folder, True).model_dump() == pytest.approx(expected.model_dump(), 1e-3)
    assert len(loaded) == 2


def test_a_log_that_repeats_each_chat_for_each_turn_gives_the_same_samples_in_any_order():
    whole = read_conversations()
    log = [chat.up_to(length) for chat in whole for length in chat.prompt_lengths()] + whole + whole
    assert distinct_conversations(log[::-1]) == distinct_conversations(whole)
    assert len(distinct_conversations(whole)) == len(whole)


def test_calibration_is_on_the_users_text_in_its_format_and_the_gate_on_other_text(
    quantize, jobs, tiny_model, tmp_path
):
    conversations = chats(3)
    (tmp_path / "chats.jsonl").write_text("\n".join(chat.model_dump_json() for chat in conversations))
    for formatter in ("vicuna", "chatml"):
        (tmp_path / "s.json").write_text(json.dumps({"model_repo": str(tiny_model), "formatter": formatter}))
        quantize(tmp_path / "s.json", "w4a16", conversations=tmp_path / "chats.jsonl")
    calibration = jobs[0].recipe.calibration.token_ids(distinct_conversations(conversations), tiny_model)
    gate = jobs[1].gate.sample.token_ids(distinct_conversations(conversations), tiny_model)
    assert (len(calibration), len(gate), gate[0] in calibration) == (2, 1, False)
    assert jobs[0].key != jobs[2].key
    assert len({(folder / "model.safetensors").read_bytes() for folder in tmp_path.glob("out-*")}) == 2


def test_w4a16_with_a_gate_needs_two_conversations(quantize, tiny_model, tmp_path):
    (tmp_path / "chats.jsonl").write_text(chats(1)[0].model_dump_json())
    with pytest.raises(Fault, match="two different conversations at least"):
        quantize(tiny_model, "w4a16", conversations=tmp_path / "chats.jsonl")


def test_past_the_limit_the_command_prints_the_figures_and_fails(
    cli, jobs, tiny_model, tmp_path, monkeypatch
):
    monkeypatch.setenv("TILTYARD_MAX_KL_DIVERGENCE", "1e-7")
    monkeypatch.setenv("TILTYARD_QUALITY_CONVERSATIONS", "2")
    status, stdout, stderr = cli("quantize", tiny_model, "--scheme", "FP8", "--out", tmp_path / "a", "--json")
    assert (status, json.loads(stdout)["passed"], json.loads(stdout)["scheme"]) == (1, False, "fp8")
    assert "over the limit of 1e-07. Set quantization to none, or raise" in stderr


def test_with_the_gate_off_the_command_says_so_and_has_no_limit(cli, jobs, tiny_model, tmp_path, monkeypatch):
    monkeypatch.setenv("TILTYARD_MAX_KL_DIVERGENCE", "1e-7")
    monkeypatch.setenv("TILTYARD_QUALITY_CONVERSATIONS", "0")
    status, stdout, stderr = cli("quantize", tiny_model, "--out", tmp_path / "b")
    assert (status, "int8" in stdout, "gate is off" in stderr) == (0, True, True)


def test_an_unknown_scheme_is_refused_with_the_valid_ones(cli, jobs, tiny_model, tmp_path):
    status, _, stderr = cli("quantize", tiny_model, "--scheme", "fp4", "--out", tmp_path / "c")
    assert (status, "must be auto, fp8, int8, w4a16 or none" in stderr) == (2, True)


@pytest.mark.hub
@pytest.mark.parametrize("scheme", ["fp8", "int8"])
def test_smollm2_passes_the_default_gate(jobs, tmp_path, scheme):
    download(repo := "HuggingFaceTB/SmolLM2-135M-Instruct")
    result = tiltyard.quantize(repo, tmp_path / "out", scheme=scheme)
    assert result["passed"] and result["kl_divergence"] > 0.002 and result["top1_agreement"] > 0.8


def test_a_gate_that_cannot_finish_does_not_cost_the_checkpoint(quantize, tiny_model, tmp_path, monkeypatch):
    monkeypatch.setattr(damage, "free_memory", lambda _: bytearray(2**60))
    with pytest.raises(Fault, match=r"is whole in .* but its damage was not measured: MemoryError"):
        quantize(tiny_model, "int8")
    assert (tmp_path / "out-0" / "model.safetensors").exists()


def test_calibration_leaves_no_model_behind_for_the_gate_to_share_memory_with(
    quantize, tiny_model, monkeypatch
):
    calibrated, oneshot, load = [], gptq.oneshot, damage.load_model

    def calibrate(model, **options):
        calibrated.append(weakref.ref(model))
        oneshot(model=model, **options)

    def load_alone(*arguments, **options):
        assert [model() for model in calibrated] == [None]
        return load(*arguments, **options)

    monkeypatch.setattr(gptq, "oneshot", calibrate)
    monkeypatch.setattr(damage, "load_model", load_alone)
    assert quantize(tiny_model, "w4a16")["kl_divergence"] > 0
