"""Where Tiltyard keeps things. These are variables and not settings, because every command needs them."""

import math
import os
from pathlib import Path

from tiltyard.errors import InputError

VARIABLES = tuple(f"TILTYARD_{name}" for name in ("HOME", "DATABASE", "ARTIFACTS", "CACHE", "CACHE_GB"))
_CACHE_GB = 200


def home() -> Path:
    return _folder(_given("HOME") or "~/.tiltyard")


def database_url() -> str | None:
    """None for SQLite, in the home."""
    return _given("DATABASE")


def artifacts_location() -> str:
    """An absolute path, or an s3:// prefix."""
    given = _given("ARTIFACTS")
    if given and "://" in given:
        if not given.startswith("s3://"):
            raise InputError("TILTYARD_ARTIFACTS must be a folder, or a prefix such as s3://bucket/tiltyard.")
        return given
    return str(_folder(given) if given else home() / "artifacts")


def cache_folder() -> Path:
    """This node's."""
    return _folder(_given("CACHE") or f"{os.environ.get('XDG_CACHE_HOME') or '~/.cache'}/tiltyard")


def cache_bytes() -> int:
    given = _given("CACHE_GB")
    try:
        gigabytes = float(given or _CACHE_GB)
    except ValueError:
        gigabytes = math.nan
    if not 0 <= gigabytes < math.inf:
        raise InputError(f'TILTYARD_CACHE_GB is "{given}"; it must be a number of gigabytes, such as 200.')
    return int(gigabytes * 1e9)


def _given(name: str) -> str | None:
    return os.environ.get(f"TILTYARD_{name}", "").strip() or None


def _folder(given: str) -> Path:
    try:
        return Path(given).expanduser().absolute()
    except RuntimeError:
        raise InputError(f"{given} starts with the home of a user that this machine does not have.") from None
