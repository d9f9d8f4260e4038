"""Writing a checkpoint to the user's output folder, completely or not at all."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tiltyard.errors import InputError


@contextmanager
def atomic_folder(out: Path) -> Iterator[Path]:
    """Yields a draft folder. On success its files move into `out`, except the hidden ones."""
    try:
        if out.exists() and any(out.iterdir()):
            raise InputError(f"{out} is not empty. Give a new folder.")
        out.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(dir=out, prefix=".")
    except OSError as error:
        raise InputError(f"{out} cannot be written: {error.strerror}.") from None
    with scratch as draft:
        yield Path(draft)
        for path in Path(draft).iterdir():
            if not path.name.startswith("."):
                path.rename(out / path.name)
