"""Checkpoints with random weights: a Mistral chat model in FP8, and a Qwen3 reward model."""

import json
import math
import random
import re
import tempfile
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import asdict
from importlib.resources import files
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification, MistralConfig, Qwen3Config
from transformers.integrations.mistral import convert_tekken_tokenizer

from shapes import Decoder
from tiltyard.quantization.shards import SHARD_BYTES, write_shards

# What our quantizer writes for fp8. Importing llmcompressor to ask it would take 18 s.
_FLOAT8 = {"num_bits": 8, "type": "float", "symmetric": True}
_QUANTIZATION = {
    "quant_method": "compressed-tensors",
    "format": "float-quantized",
    "quantization_status": "compressed",
    "ignore": ["re:.*lm_head$", "re:.*embed.*"],
    "config_groups": {
        "FP8_DYNAMIC": {
            "format": "float-quantized",
            "targets": ["Linear"],
            "weights": _FLOAT8 | {"strategy": "channel", "dynamic": False},
            "input_activations": _FLOAT8 | {"strategy": "token", "dynamic": True},
            "output_activations": None,
        }
    },
}
_FP8_MAX, _FP8_DEVIATION = 448, 100  # As after scaling by channel, where the largest weight becomes 448.
_POOL = 1_000_003  # A prime, so that no two rows of a matrix start at the same place in the pool.
_CHATML = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n"
    "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def nemo_tokenizer(vocab_size: int) -> Any:
    """Mistral-Nemo's tokenizer and chat template, with its first `vocab_size` tokens."""
    tekken = json.loads((files("mistral_common") / "data/tekken_240718.json").read_bytes())
    tekken["config"]["default_vocab_size"] = vocab_size
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "tekken.json")).write_text(json.dumps(tekken))
        return convert_tekken_tokenizer(str(path))


def one_token_words(tokenizer: Any) -> dict[str, int]:
    """The words that are one token both with a space before them and without, and the id of the former."""
    vocab = tokenizer.get_vocab()
    words = sorted(word for word in vocab if re.fullmatch("[a-z]{3,}", word) and f"Ġ{word}" in vocab)
    return {word: vocab[f"Ġ{word}"] for word in words}


def model_outline(sizes: Decoder) -> Any:
    """The chat model, without weights."""
    config = MistralConfig(**asdict(sizes), sliding_window=None, rms_norm_eps=1e-5, rope_theta=1e6)
    with torch.device("meta"):
        return AutoModelForCausalLM.from_config(config, dtype="bfloat16")


def reward_outline(sizes: Decoder, pad_token_id: int | None = None) -> Any:
    """The reward model, without weights."""
    config = Qwen3Config(**asdict(sizes), num_labels=1, pad_token_id=pad_token_id, rope_theta=1e6)
    with torch.device("meta"):
        return AutoModelForSequenceClassification.from_config(config, dtype="bfloat16")


def write_model(sizes: Decoder, tokenizer: Any, folder: Path) -> None:
    """The model says only `one_token_words`. So it never stops early, and a reply's words are its tokens."""
    outline, weights = model_outline(sizes), _RandomWeights()
    is_silent = torch.ones(sizes.vocab_size, 1, dtype=torch.bool)
    is_silent[list(one_token_words(tokenizer).values())] = False

    def layers() -> Iterator[dict[str, Tensor]]:
        for name, weight in outline.named_parameters():
            if name.endswith("_proj.weight"):
                yield dict(zip((name, f"{name}_scale"), weights.fp8(weight.shape), strict=True))
            elif name == "lm_head.weight":
                # A logit of 0 is never among the top k, as about half of the words have a higher one.
                yield {name: weights.bfloat16(weight.shape).masked_fill_(is_silent, 0)}
            else:
                yield {name: weights.bfloat16(weight.shape)}

    outline.config.quantization_config = _QUANTIZATION
    _write(outline, tokenizer, layers(), folder)


def write_reward(sizes: Decoder, tokenizer: Any, folder: Path) -> None:
    """Qwen's tokenizer would be a download, so it gets the chat model's, with ChatML."""
    tokenizer = deepcopy(tokenizer)
    tokenizer.add_tokens(["<|im_start|>", "<|im_end|>"], special_tokens=True)
    tokenizer.chat_template = _CHATML
    outline, weights = reward_outline(sizes, tokenizer.pad_token_id), _RandomWeights()
    layers = ({name: weights.bfloat16(weight.shape)} for name, weight in outline.named_parameters())
    _write(outline, tokenizer, layers, folder)


def _write(outline: Any, tokenizer: Any, layers: Iterator[dict[str, Tensor]], folder: Path) -> None:
    outline.config.architectures = [type(outline).__name__]
    outline.config.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    write_shards(layers, folder, SHARD_BYTES)


class _RandomWeights:
    """Normal weights that keep the size of their input. They repeat a pool, which is faster to make."""

    def __init__(self) -> None:
        self._offsets = random.Random(0)
        self._normal = torch.randn(_POOL, generator=torch.Generator().manual_seed(0))

    def bfloat16(self, shape: torch.Size) -> Tensor:
        if len(shape) == 1:  # A norm's.
            return torch.ones(shape, dtype=torch.bfloat16)
        return self._filled((self._normal / math.sqrt(shape[1])).bfloat16(), shape)

    def fp8(self, shape: torch.Size) -> tuple[Tensor, Tensor]:
        """The weights, and the scale of each row."""
        pool = (self._normal * _FP8_DEVIATION).clamp(-_FP8_MAX, _FP8_MAX).to(torch.float8_e4m3fn)
        scales = torch.full((shape[0], 1), 1 / _FP8_DEVIATION / math.sqrt(shape[1]), dtype=torch.bfloat16)
        return self._filled(pool.view(torch.uint8), shape).view(pool.dtype), scales

    def _filled(self, pool: Tensor, shape: torch.Size) -> Tensor:
        repeated = pool.roll(self._offsets.randrange(_POOL)).repeat(math.ceil(shape.numel() / _POOL))
        return repeated[: shape.numel()].view(shape)
