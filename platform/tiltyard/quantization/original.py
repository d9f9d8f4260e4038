"""The model that is to be quantized: a source's files, checked, and with any adapter merged in."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tiltyard.artifacts.adapters import copy_description, read_adapter
from tiltyard.artifacts.sources import Source
from tiltyard.engines.weights import Weights
from tiltyard.quantization.integrity import check_model, open_checked
from tiltyard.quantization.lora import merge


@dataclass(frozen=True)
class Original:
    folder: Path  # Holds only the config and the tokenizer.
    weights: Weights
    files: tuple[Path, ...]  # The weight files; none if an adapter was merged in.


@contextmanager
def open_original(source: Source, folders: Sequence[Path], scratch: Path) -> Iterator[Original]:
    """The source's checked and merged model. `folders` holds each of `source.layers`, and is only read."""
    with tempfile.TemporaryDirectory(dir=scratch) as temporary:
        folder = Path(temporary, "description")
        folder.mkdir()
        copy_description(source, folders, folder)
        weights = open_checked(source.layers[0], folders[0])
        if source.base:
            options = read_adapter(folders[1], source.repo)
            weights = merge(weights, open_checked(source, folders[1]), options, folder, source.repo)
        check_model(source.repo, folder, weights)
        files = () if source.base else tuple(folders[0] / name for name in source.weights)
        yield Original(folder, weights, files)
