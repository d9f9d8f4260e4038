"""Finding a damaged checkpoint. Engines serve some without complaint, and answer with noise."""

from pathlib import Path

import torch
from transformers import AutoModelForSequenceClassification

from tiltyard.artifacts.sources import Source
from tiltyard.engines.checkpoint import language_model_class, load_with_info, quantization_config, read_config
from tiltyard.engines.weights import Weights, open_weights, weight_files
from tiltyard.errors import Fault, describe


def open_checked(source: Source, folder: Path) -> Weights:
    """The source's weights. Raises a Fault if a file cannot be read, or holds NaN or infinity."""
    weights: Weights = {}
    name = ""
    try:
        loaded = [name for name in weight_files(folder) if name in source.weights and not source.is_adapter]
        for name in loaded or [name for name in source.weights if not name.endswith(".json")]:
            weights |= (in_file := open_weights(folder / name))
            if tensor := _first_not_finite(in_file):
                raise _corrupt(source.repo, f"{tensor} in {name} holds NaN or infinity")
    except (Fault, MemoryError, OSError):
        raise
    except Exception as error:
        raise _corrupt(source.repo, f"{name} cannot be read ({describe(error).splitlines()[0]})") from error
    return weights


def _first_not_finite(weights: Weights) -> str | None:
    for name, weight in weights.items():
        tensor = weight.read()
        is_mask = name.endswith("masked_bias")  # GPT-J's and NeoX's is meant to be minus infinity.
        if tensor.is_floating_point() and tensor.itemsize > 1 and not (is_mask or tensor.isfinite().all()):
            return name
    return None


def check_model(repo: str, description: Path, weights: Weights) -> None:
    """Raises a Fault if a weight is missing or has the wrong shape. vLLM skips that for a quantized model.

    transformers knows how each family names its weights on disk, and its meta device holds no data.
    """
    if quantization_config(description):
        return
    config = read_config(description, repo)
    is_classifier = any(name.endswith("ForSequenceClassification") for name in config.architectures or [])
    auto_class = AutoModelForSequenceClassification if is_classifier else language_model_class(config)
    shapes = {name: torch.empty(weight.shape, device="meta") for name, weight in weights.items()}
    options = {"state_dict": shapes, "device_map": "meta", "ignore_mismatched_sizes": True}
    try:
        _, loading = load_with_info(auto_class, description, "auto", **options)
    except Exception as error:
        raise _corrupt(repo, f"its weights cannot be loaded ({describe(error).splitlines()[0]})") from error
    if missing := sorted(loading["missing_keys"]):
        raise _corrupt(repo, f"it lacks {len(missing)} of the model's weights, such as {missing[0]}")
    if mismatched := sorted(loading["mismatched_keys"]):
        name, found, expected = mismatched[0]
        problem = f"{name} has the shape {list(found)}, where config.json implies {list(expected)}"
        raise _corrupt(repo, problem)


def _corrupt(repo: str, problem: str) -> Fault:
    return Fault(f"The checkpoint {repo} is corrupt: {problem}.")
