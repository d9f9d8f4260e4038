"""Each family, in each scheme, from its checkpoint to a reply."""

import asyncio

import pytest
import torch
from transformers import AutoModelForCausalLM, CompressedTensorsConfig

from support.models import NARROW, build_model
from tiltyard.chat.stop_words import StopWords
from tiltyard.engines.checkpoint import load_model, quantization_config
from tiltyard.engines.engine import EngineConfig, start_engine
from tiltyard.engines.hardware import lacks_avx512
from tiltyard.engines.weights import open_folder
from tiltyard.submissions.generation import GenerationParams

FAMILIES = {
    "llama": {"tie_word_embeddings": True, "shard_size": "400KB"},  # Wide enough for 4-bit groups of 128.
    "mistral": NARROW,
    "qwen2": NARROW | {"chat_template": None},
    "qwen3_moe": NARROW | {"num_local_experts": 2, "num_experts_per_tok": 2, "moe_intermediate_size": 64},
    "gemma3_text": NARROW,
    "mixtral": NARROW | {"num_local_experts": 2, "num_experts_per_tok": 2},
}
SCHEMES = ["fp8", "int8", "w4a16"]
PROMPT = list(range(4, 60))


def reply(engine, folder, tokenizer):
    async def ask():
        config = EngineConfig(
            name=engine, folder=folder, context_tokens=128, on_gpu=torch.cuda.is_available()
        )
        started = start_engine(config)
        try:
            params = GenerationParams(temperature=0, max_output_tokens=1)
            return await started.generate(PROMPT, params, StopWords([], [], tokenizer))
        finally:
            started.shutdown()

    return asyncio.run(ask()).candidates[0].text


def likeliest(source, tokenizer):
    """The ten next tokens, of 512, that the original model finds likeliest."""
    logits = AutoModelForCausalLM.from_pretrained(source)(torch.tensor([PROMPT])).logits[0, -1]
    return {tokenizer.decode([token]).strip() for token in logits.topk(10).indices.tolist()}


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("family", FAMILIES)
def test_a_quantized_model_stays_close_to_the_original_and_answers(
    quantize, tmp_path, tokenizer, family, scheme
):
    source = build_model(tmp_path / "m", model_type=family, initializer_range=0.04, **FAMILIES[family])
    result = quantize(source, scheme)
    assert result["passed"] and 0 < result["kl_divergence"] < 0.05
    assert result["activations_rounded"] == (scheme != "w4a16")
    rounded = [name for name in open_folder(result["folder"]) if name.endswith(".weight_scale")]
    assert len(rounded) == 2 * (4 + 3 * FAMILIES[family].get("num_local_experts", 1))
    assert reply("transformers", result["folder"], tokenizer) in likeliest(source, tokenizer)


# vLLM picks its kernels by the scheme, and its config and tokenizer loaders by the family.
@pytest.mark.vllm
@pytest.mark.parametrize(
    ("family", "scheme"), [*(("llama", scheme) for scheme in SCHEMES), ("mistral", "fp8")]
)
def test_a_quantized_model_answers_through_vllm(quantize, tmp_path, tokenizer, family, scheme):
    if scheme == "w4a16" and lacks_avx512() and not torch.cuda.is_available():
        pytest.skip("vLLM has no 4-bit kernel for this CPU.")
    source = build_model(tmp_path / "m", model_type=family, dtype="bfloat16", initializer_range=0.04)
    assert reply("vllm", quantize(source, scheme)["folder"], tokenizer) in likeliest(source, tokenizer)


@pytest.mark.filterwarnings("ignore:You passed `quantization_config`")
def test_four_bit_groups_fit_the_model_and_dequantize_as_in_transformers(quantize, tmp_path):
    result = quantize(build_model(tmp_path / "m", intermediate_size=192, num_hidden_layers=1), "w4a16")
    (group,) = quantization_config(result["folder"])["config_groups"].values()
    assert result["group_size"] == group["weights"]["group_size"] == 64
    dequantizing = CompressedTensorsConfig(dequantize=True)
    theirs = AutoModelForCausalLM.from_pretrained(result["folder"], quantization_config=dequantizing)
    ours, prompt = (
        load_model(AutoModelForCausalLM, result["folder"], "float32", False),
        torch.tensor([PROMPT]),
    )
    torch.testing.assert_close(ours(prompt).logits, theirs(prompt).logits, atol=1e-4, rtol=1e-4)


def test_a_quantized_checkpoint_is_taken_as_it_is(quantize, tiny_model):
    first = quantize(tiny_model, "int8")
    again = quantize(first["folder"], "auto")
    assert (again["scheme"], again["passed"], again["size_bytes"]) == ("none", None, first["size_bytes"])
