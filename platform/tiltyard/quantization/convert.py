"""Turning a source's files into the checkpoint that is served."""

import json
import os
import shutil
import tempfile
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open

from tiltyard.artifacts.sources import Source
from tiltyard.errors import Fault
from tiltyard.quantization.recipes import PRESETS, Recipe


def convert(recipe: Recipe, folder: Path, target: Path, device: str) -> None:
    """Fills `target` from the source's files in `folder`, which are only read."""
    source = recipe.source
    check_weights(source, folder)
    if recipe.scheme == "none":
        for name in source.description + source.weights:
            _copy(folder / name, target / name, may_link=not source.is_folder)
        return

    from llmcompressor import model_free_ptq

    # llmcompressor takes every file that it finds, so it is shown only the source's own.
    with tempfile.TemporaryDirectory(dir=target.parent) as view:
        for name in source.weights:
            Path(view, name).symlink_to((folder / name).resolve())
        for name in source.description:
            shutil.copyfile(folder / name, Path(view, name))
        # Its automatic count of workers takes no account of the host's memory.
        scheme, ignore = PRESETS[recipe.scheme], list(recipe.ignore)
        model_free_ptq(view, target, scheme=scheme, ignore=ignore, max_workers=1, device=device)


def check_weights(source: Source, folder: Path) -> None:
    """Engines serve some damaged checkpoints without complaint, and answer with noise."""
    corrupt = f"The checkpoint {source.repo} is corrupt"
    for name in source.weights:
        try:
            if name.endswith(".index.json"):
                shards = set(json.loads((folder / name).read_bytes())["weight_map"].values())
                if absent := sorted(shards - set(source.weights)):
                    raise Fault(f"{corrupt}: {name} lists {absent[0]}, which is missing.")
            elif name.endswith(".safetensors") and (tensor := _first_not_finite(folder / name)):
                raise Fault(f"{corrupt}: {tensor} in {name} holds NaN or infinity.")
        except (SafetensorError, ValueError, KeyError) as error:
            raise Fault(f"{corrupt}: {name} cannot be read ({error}).") from error


def _first_not_finite(path: Path) -> str | None:
    with safe_open(path, framework="pt") as file:
        for name in file.keys():  # noqa: SIM118 - not a dict.
            tensor = file.get_tensor(name)
            if tensor.is_floating_point() and tensor.itemsize > 1 and not torch.isfinite(tensor).all():
                return str(name)
    return None


def _copy(path: Path, target: Path, may_link: bool) -> None:
    """The Hub's cache never rewrites a file, so a hard link is safe there. A user may."""
    if may_link:
        try:
            os.link(path.resolve(), target)
            return
        except OSError:
            pass
    shutil.copyfile(path, target)
