"""Turning a source's files into the checkpoint that is served."""

import os
import shutil
import tempfile
from pathlib import Path

from tiltyard.quantization.integrity import check_weights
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


def _copy(path: Path, target: Path, may_link: bool) -> None:
    """The Hub's cache never rewrites a file, so a hard link is safe there. A user may."""
    if may_link:
        try:
            os.link(path.resolve(), target)
            return
        except OSError:
            pass
    shutil.copyfile(path, target)
