"""A checkpoint's weights as a mapping of tensors that are read on demand.

Merging an adapter, quantizing, dequantizing and loading then compose, with no whole copy of the model in
memory or on disk. llmcompressor's `model_free_ptq` and PEFT's merge would each hold one.
"""

import json
import zipfile
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor

_PLAIN_FORMATS = {"int-quantized", "float-quantized", "naive-quantized", "pack-quantized"}


@dataclass(frozen=True)
class Weight:
    shape: tuple[int, ...]
    file: str
    read: Callable[[], Tensor]

    def __getitem__(self, index: object) -> Tensor:
        """Reads the whole tensor. transformers takes `weight[...]` of each entry as it loads it."""
        return self.read()


Weights = dict[str, Weight]


def weight_files(folder: Path) -> list[str]:
    """The names of the folder's weight files. An index left over beside an unsharded file is ignored."""
    for unsharded in ("model.safetensors", "pytorch_model.bin"):
        index = folder / f"{unsharded}.index.json"
        shards = set(json.loads(index.read_bytes())["weight_map"].values()) if index.exists() else set()
        if (folder / unsharded).exists() and unsharded not in shards:
            return [unsharded]
        if shards:
            return sorted(shards)
    return sorted(path.name for path in folder.glob("model*.safetensors"))


def open_weights(path: Path) -> Weights:
    if path.suffix != ".safetensors":
        tensors = torch.load(path, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
        return {
            name: Weight(tuple(tensor.shape), path.name, partial(_contiguous_copy, tensor))
            for name, tensor in tensors.items()
            if isinstance(tensor, Tensor)
        }
    # Pages of a mapped file would count as this process's memory for as long as it is open.
    file = safe_open(path, framework="pt", backend="pread")
    return {
        name: Weight(tuple(file.get_slice(name).get_shape()), path.name, partial(file.get_tensor, name))
        for name in file.keys()  # noqa: SIM118 - not a dict.
    }


def open_folder(folder: Path) -> Weights:
    files = [open_weights(folder / name) for name in weight_files(folder)]
    return {name: weight for file in files for name, weight in file.items()}


def _contiguous_copy(tensor: Tensor) -> Tensor:
    return tensor.detach().clone(memory_format=torch.contiguous_format)


def can_dequantize(config: dict[str, Any]) -> bool:
    """Whether `dequantized` can handle a `quantization_config`: one scheme, of plain values and scales."""
    groups = (config.get("config_groups") or {}).values()
    return (
        config.get("quant_method") == "compressed-tensors"
        and config.get("format") in _PLAIN_FORMATS
        and not (config.get("transform_config") or config.get("sparsity_config"))
        and len(groups) == 1
        and all((group.get("weights") or {}).get("actorder") not in ("group", "dynamic") for group in groups)
    )


def dequantized(weights: Weights, config: dict[str, Any], device: str) -> Weights:
    """The dequantized weights, in floating point. transformers itself cannot dequantize INT8 experts."""
    from compressed_tensors.compressors import BaseCompressor
    from compressed_tensors.quantization import QuantizationScheme

    (group,) = config["config_groups"].values()
    scheme = QuantizationScheme.model_validate(group)
    compressor = BaseCompressor.get_value_from_registry(config["format"])

    def dequantize(parts: Weights) -> Tensor:
        state = {part: weight.read().to(device) for part, weight in parts.items()}
        state["weight_scale"] = state["weight_scale"].float()
        dense: Tensor = compressor.decompress(state, scheme)["weight"]
        return dense

    plain: Weights = {}
    layers: dict[str, Weights] = defaultdict(dict)
    for name, weight in weights.items():
        layer, _, part = name.rpartition(".")
        if part.startswith("weight") and f"{layer}.weight_scale" in weights:
            layers[layer][part] = weight
        elif part not in ("input_scale", "input_zero_point", "k_scale", "v_scale"):
            plain[name] = weight
    for layer, parts in layers.items():
        if stored := parts.get("weight") or parts.get("weight_packed"):
            shape = tuple(parts["weight_shape"].read().tolist()) if "weight_shape" in parts else stored.shape
            plain[f"{layer}.weight"] = Weight(shape, stored.file, partial(dequantize, parts))
    return plain
