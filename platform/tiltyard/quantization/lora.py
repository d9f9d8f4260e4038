"""Merging a LoRA adapter into its base, one tensor at a time. PEFT's own merge loads the whole model."""

import json
import math
import re
from collections import defaultdict
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from tiltyard.engines.checkpoint import read_config
from tiltyard.engines.weights import Weight, Weights
from tiltyard.errors import Fault

_FACTOR = re.compile(r"(.+)\.lora_((?:embedding_)?[AB]|magnitude_vector)(?:\.default)?(?:\.weight)?")
_WRAPPING = re.compile(r"^base_model\.model\.|base_layer\.|modules_to_save\.(default\.)?")
_EMBEDDING = re.compile(r"(.*\.)?(embed_tokens|embed_in|wte|word_embeddings)\.weight")
_HEAD = "lm_head.weight"
_NESTING = ("model", "transformer", "language_model", "vision_model")


def merge(base: Weights, adapter: Weights, options: dict[str, Any], description: Path, repo: str) -> Weights:
    """The merged weights. Edits the config in `description` if the adapter grows or unties the embeddings."""
    weights, config = dict(base), read_config(description, repo)
    embedding = next(filter(_EMBEDDING.fullmatch, base), "")
    default_head = f"language_model.{_HEAD}" if embedding.startswith("language_model.") else _HEAD
    head = next((name for name in base if name.endswith(_HEAD)), default_head)
    is_tied = bool(embedding and getattr(config, "tie_word_embeddings", False))
    if is_tied and head in base:  # Engines believe the weights, where the config only has a default.
        is_tied = base[head].read().equal(base[embedding].read())
    if is_tied:
        weights[head] = base[embedding]
    names = {_without_nesting(name): name for name in weights}

    def in_base(name: str) -> str:
        if found := name if name in weights else names.get(_without_nesting(name)):
            return found
        raise Fault(f"The adapter {repo} changes {name}, which its base lacks. Give the right base_repo.")

    factors: dict[str, Weights] = defaultdict(dict)
    for name, weight in ((_WRAPPING.sub("", name), weight) for name, weight in adapter.items()):
        if found := _FACTOR.fullmatch(name):
            factors[found[1]][found[2]] = weight
        elif "original_module." not in name:
            replaced = weights[in_base(name)]
            weights[in_base(name)] = replace(weight, read=partial(_read_in_dtype_of, weight, replaced))
    for module, matrices in factors.items():
        name = in_base(f"{module}.weight")
        weights[name] = _adapted(weights[name], matrices, module, options, repo)

    if embedding:
        is_resized = weights[embedding].shape != base[embedding].shape
        may_share = weights[embedding] is base[embedding] or is_resized or options.get("ensure_weight_tying")
        stays_tied = is_tied and weights[head] is base[embedding] and may_share
        if stays_tied:
            del weights[head]
        changes = {"vocab_size": weights[embedding].shape[0]} if is_resized else {}
        if is_tied and not stays_tied:
            changes["tie_word_embeddings"] = False
        _edit_config(description, changes)
    return weights


def _without_nesting(name: str) -> tuple[str, ...]:
    """A name's parts without wrappers such as "model", which an adapter and its base may nest differently."""
    return tuple(part for part in name.split(".") if part not in _NESTING)


def _read_in_dtype_of(new: Weight, old: Weight) -> Tensor:
    return new.read().to(old.read().dtype)


def _adapted(weight: Weight, factors: Weights, module: str, options: dict[str, Any], repo: str) -> Weight:
    is_embedding = "embedding_A" in factors
    down, up = (factors.get(f"embedding_{side}" if is_embedding else side) for side in "AB")
    is_transposed = is_embedding or bool(options.get("fan_in_fan_out") and not module.endswith("lm_head"))
    shape = weight.shape[::-1] if is_transposed else weight.shape
    if not (down and up and (up.shape[0], *down.shape[1:]) == shape and up.shape[1:] == down.shape[:1]):
        raise Fault(f"The adapter {repo} does not fit {module} of its base. Give the right base_repo.")
    patterns = (options.get("alpha_pattern") or {}).items()
    alpha = next((value for key, value in patterns if re.fullmatch(rf"(.*\.)?({key})", module)), None)
    rank = math.sqrt(down.shape[0]) if options.get("use_rslora") else down.shape[0]
    scale = (options.get("lora_alpha", 8) if alpha is None else alpha) / rank

    def read() -> Tensor:
        stored = weight.read()
        matrix = stored.T if is_transposed else stored
        summed = torch.addmm(matrix.float(), up.read().float(), down.read().float(), alpha=scale)
        if magnitude := factors.get("magnitude_vector"):  # DoRA
            summed *= magnitude.read().float().view(-1, 1) / summed.norm(dim=1, keepdim=True)
        return (summed.T if is_transposed else summed).to(stored.dtype).contiguous()

    return replace(weight, read=read)


def _edit_config(description: Path, changes: dict[str, int]) -> None:
    if changes:
        config = json.loads((path := description / "config.json").read_bytes())
        if "text_config" in config:
            config["text_config"] |= changes
            changes.pop("vocab_size", None)
        path.write_text(json.dumps(config | changes, indent=2))
