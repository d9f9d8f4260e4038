"""Turning a source's files into the checkpoint that is served."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from tiltyard.chat.conversation import Conversation
from tiltyard.engines.checkpoint import quantization_config
from tiltyard.engines.weights import Weights, open_folder
from tiltyard.quantization.original import Original
from tiltyard.quantization.recipes import PRESETS, Recipe
from tiltyard.quantization.shards import SHARD_BYTES, write_shards


def convert(
    recipe: Recipe,
    original: Original,
    target: Path,
    device: str,
    conversations: Sequence[Conversation] = (),
    shard_bytes: int = SHARD_BYTES,
) -> None:
    """Writes the checkpoint to `target`. The recipe's calibration sample is taken from `conversations`."""
    shutil.copytree(original.folder, target, dirs_exist_ok=True)
    if recipe.calibration:
        rows = recipe.calibration.token_ids(conversations, original.folder)
        _calibrated_ptq(recipe, original, rows, target, device, shard_bytes)
    elif recipe.scheme != "none":
        _data_free_ptq(recipe, original.weights, target, device, shard_bytes)
    elif files := _loadable_files(original):
        for file in files:
            _copy(file, target / file.name, may_link=not recipe.source.is_folder)
    else:
        write_shards(_by_module(original.weights), target, shard_bytes)


def _loadable_files(original: Original) -> tuple[Path, ...]:
    """The original's weight files if both engines would load them all, or none if they must be rewritten."""
    shards = {file.name for file in original.files if file.suffix != ".json"}
    if shards & {"model.safetensors", "pytorch_model.bin"}:
        return original.files if len(shards) == 1 else ()  # transformers would load that one alone.
    has_index = len(shards) < len(original.files)
    looks_like_mistrals = any(name.startswith("consolidated") for name in shards)  # vLLM goes by name.
    return original.files if has_index and not looks_like_mistrals else ()


def _data_free_ptq(recipe: Recipe, weights: Weights, target: Path, device: str, shard_bytes: int) -> None:
    """Quantizes without calibration, as `model_free_ptq` does, but never holds a whole file in memory."""
    from compressed_tensors.entrypoints.convert.convert_file import write_checkpoint_quantization_config
    from llmcompressor.entrypoints.model_free.converter import ModelFreePtqConverter
    from llmcompressor.entrypoints.model_free.validate import validate_config

    converter = ModelFreePtqConverter(validate_config(None, PRESETS[recipe.scheme], recipe.ignore))
    with torch.no_grad():
        write_shards(map(converter.process, _by_module(weights, device)), target, shard_bytes)
    write_checkpoint_quantization_config(target, [converter])
    _write_quantization_config(quantization_config(target), target)


def _calibrated_ptq(
    recipe: Recipe, original: Original, rows: list[list[int]], target: Path, device: str, shard_bytes: int
) -> None:
    from tiltyard.quantization.gptq import gptq

    with tempfile.TemporaryDirectory(dir=original.folder.parent) as scratch:
        dense, rounded = shutil.copytree(original.folder, Path(scratch, "dense")), Path(scratch, "rounded")
        for file in (files := _loadable_files(original)):
            (dense / file.name).symlink_to(file.resolve())
        if not files:
            write_shards(_by_module(original.weights), dense, shard_bytes)
        dtype = gptq(recipe, dense, rows, rounded, on_gpu=device != "cpu")
        weights = {_name_in(original.weights, name): weight for name, weight in open_folder(rounded).items()}
        write_shards((_cast(tensors, dtype) for tensors in _by_module(weights)), target, shard_bytes)
        _write_quantization_config(quantization_config(rounded) | {"ignore": list(recipe.ignore)}, target)


def _cast(tensors: dict[str, Tensor], dtype: torch.dtype) -> dict[str, Tensor]:
    return {name: value.to(dtype) if value.is_floating_point() else value for name, value in tensors.items()}


def _name_in(source: Weights, name: str) -> str:
    """The weight's name as the source has it. llmcompressor renames the experts of Mixtral and its like."""
    for renamed, stored in (("gate_proj", "w1"), ("down_proj", "w2"), ("up_proj", "w3")):
        expert, found, part = name.partition(f".{renamed}.")
        if found and f"{expert}.{stored}.weight" in source:
            return f"{expert}.{stored}.{part}"
    return name


def _by_module(weights: Weights, device: str = "cpu") -> Iterator[dict[str, Tensor]]:
    for _, names in groupby(sorted(weights), key=lambda name: name.rpartition(".")[0]):
        yield {name: weights[name].read().to(device) for name in names}


def _write_quantization_config(quantization: dict[str, Any], target: Path) -> None:
    """Adds `quantization_config` to config.json, without empty keys: an older vLLM refuses new ones."""
    for group in quantization["config_groups"].values():
        for part in filter(group.get, ("weights", "input_activations")):
            group[part] = {key: value for key, value in group[part].items() if value is not None}
    config = json.loads((path := target / "config.json").read_bytes())
    path.write_text(json.dumps(config | {"quantization_config": quantization}, indent=2))


def _copy(path: Path, target: Path, may_link: bool) -> None:
    """Copies or hard-links a file. A link is safe in the Hub's cache, which never rewrites a file."""
    if may_link:
        with suppress(OSError):
            return os.link(path.resolve(), target)
    shutil.copyfile(path, target)
