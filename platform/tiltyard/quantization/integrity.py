"""Finding a damaged checkpoint. Engines serve some without complaint, and answer with noise."""

import json
from pathlib import Path

import torch
import transformers
from safetensors import SafetensorError, safe_open

from tiltyard.artifacts.sources import Source
from tiltyard.engines.checkpoint import language_model_class, quantization_method
from tiltyard.errors import Fault, describe
from tiltyard.quantization.architecture import read_config


def check_weights(source: Source, folder: Path) -> None:
    if damage := _damaged_file(source, folder) or _misfit(source, folder):
        raise Fault(f"The checkpoint {source.repo} is corrupt: {damage}.")


def _damaged_file(source: Source, folder: Path) -> str | None:
    for name in source.weights:
        try:
            if name.endswith(".index.json"):
                shards = set(json.loads((folder / name).read_bytes())["weight_map"].values())
                if absent := sorted(shards - set(source.weights)):
                    return f"{name} lists {absent[0]}, which is missing"
            elif name.endswith(".safetensors") and (tensor := _first_not_finite(folder / name)):
                return f"{tensor} in {name} holds NaN or infinity"
        except (SafetensorError, ValueError, KeyError) as error:
            return f"{name} cannot be read ({error})"
    return None


def _first_not_finite(path: Path) -> str | None:
    with safe_open(path, framework="pt") as file:
        for name in file.keys():  # noqa: SIM118 - not a dict.
            tensor = file.get_tensor(name)
            if tensor.is_floating_point() and tensor.itemsize > 1 and not torch.isfinite(tensor).all():
                return str(name)
    return None


def _misfit(source: Source, folder: Path) -> str | None:
    """vLLM does not look for missing weights in a quantized model.

    transformers knows how each family names them on disk, and its meta device holds no data.
    """
    if quantization_method(folder):
        return None
    config = read_config(folder, source.repo)
    is_scorer = any(name.endswith("ForSequenceClassification") for name in config.architectures or [])
    kind = transformers.AutoModelForSequenceClassification if is_scorer else language_model_class(config)
    try:
        _, loading = kind.from_pretrained(
            folder,
            device_map="meta",
            output_loading_info=True,
            ignore_mismatched_sizes=True,
            trust_remote_code=False,
        )
    except Exception as error:
        return f"its weights cannot be loaded ({describe(error).splitlines()[0]})"
    if missing := sorted(loading["missing_keys"]):
        return f"it lacks {len(missing)} of the model's weights, such as {missing[0]}"
    if mismatched := sorted(loading["mismatched_keys"]):
        name, found, expected = mismatched[0]
        return f"{name} has the shape {list(found)}, where config.json implies {list(expected)}"
    return None
