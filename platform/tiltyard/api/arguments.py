"""The arguments that several operations take, in the forms that users give them."""

import os
from collections.abc import Sequence
from pathlib import Path

AnyPath = str | Path


def path_of(path: AnyPath) -> Path:
    """The path with `~` expanded, which a shell does not do in `--out=~/results`."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 - the pathlib one raises on an unknown user.


def path_or_none(path: AnyPath | None) -> Path | None:
    return None if path is None else path_of(path)


def path_list(paths: AnyPath | Sequence[AnyPath]) -> list[AnyPath]:
    return [paths] if isinstance(paths, str | Path) else list(paths)


def id_list(ids: str | Sequence[str]) -> list[str]:
    return [ids] if isinstance(ids, str) else list(dict.fromkeys(ids))
