"""The folder for a command's results."""

import json
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from tiltyard.errors import Fault, InputError
from tiltyard.results.record import FORMAT_VERSION


def check_writable(out: Path) -> None:
    try:
        out.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=out).close()
    except OSError as error:
        reason = "it is a file" if isinstance(error, FileExistsError) else error.strerror
        raise InputError(f"{out} cannot be the folder for the results: {reason}.") from None
    if (version := _version_of(out / "records.json")) > FORMAT_VERSION:
        raise InputError(
            f"{out / 'records.json'} was written by a newer Tiltyard (format {version}; this one writes "
            f"{FORMAT_VERSION}), and would be overwritten. Upgrade, or choose another folder."
        )


def write_atomically(path: Path, pieces: Iterable[str]) -> None:
    """Writes the pieces to a file, so that an earlier file of that name is never left half overwritten."""
    draft = path.with_name(f".{path.name}.draft")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("w", encoding="utf-8", errors="replace") as file:
            file.writelines(pieces)
        draft.replace(path)
    except OSError as error:
        raise Fault(f"{path} cannot be written: {error.strerror}.") from None
    finally:
        with suppress(OSError):
            draft.unlink()


def remove(path: Path) -> None:
    try:
        path.unlink(missing_ok=True)
    except OSError as error:
        raise Fault(f"{path} is out of date, and cannot be removed: {error.strerror}.") from None


def _version_of(path: Path) -> int:
    """The newest format version in a file of records. 0 if there is no such file."""
    try:
        return max(int(record["format_version"]) for record in json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError, KeyError, OverflowError, RecursionError):
        return 0
