"""The arguments that several operations take, in the forms that users give them."""

import os
from collections.abc import Sequence
from pathlib import Path

AnyPath = str | Path


def path_of(given: AnyPath) -> Path:
    """The path with `~` expanded. A shell leaves that of `--out=~/results` alone, and Python always does."""
    return Path(os.path.expanduser(given))  # noqa: PTH111 - the pathlib one raises on an unknown user.


def path_or_none(given: AnyPath | None) -> Path | None:
    return None if given is None else path_of(given)


def id_list(given: str | Sequence[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(dict.fromkeys(given))
