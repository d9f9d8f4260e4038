"""Where Tiltyard keeps things. These are variables and not settings, because every command needs them."""

import math
import os
from pathlib import Path

from tiltyard.errors import InputError

VARIABLES = tuple(f"TILTYARD_{name}" for name in ("HOME", "DATABASE", "ARTIFACTS", "CACHE", "CACHE_GB"))
_CACHE_GB = 200


def home() -> Path:
    return _folder(_variable("HOME") or "~/.tiltyard")


def database_url() -> str | None:
    """The URL of PostgreSQL, or None for SQLite in the home."""
    return _variable("DATABASE")


def artifacts_location() -> str:
    """Where artifacts are stored: an absolute path, or an s3:// prefix."""
    value = _variable("ARTIFACTS")
    if value and "://" in value:
        if not value.startswith("s3://"):
            raise InputError("TILTYARD_ARTIFACTS must be a folder, or a prefix such as s3://bucket/tiltyard.")
        return value
    return str(_folder(value) if value else home() / "artifacts")


def cache_folder() -> Path:
    """This node's cache of the artifacts in S3."""
    return _folder(_variable("CACHE") or f"{os.environ.get('XDG_CACHE_HOME') or '~/.cache'}/tiltyard")


def cache_bytes() -> int:
    value = _variable("CACHE_GB")
    try:
        gigabytes = float(value or _CACHE_GB)
    except ValueError:
        gigabytes = math.nan
    if not 0 <= gigabytes < math.inf:
        raise InputError(f'TILTYARD_CACHE_GB is "{value}"; it must be a number of gigabytes, such as 200.')
    return int(gigabytes * 1e9)


def _variable(name: str) -> str | None:
    return os.environ.get(f"TILTYARD_{name}", "").strip() or None


def _folder(value: str) -> Path:
    try:
        return Path(value).expanduser().absolute()
    except RuntimeError:
        raise InputError(f"{value} starts with the home of a user that this machine does not have.") from None
