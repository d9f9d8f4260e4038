"""Submission ids, as Chaiverse makes them."""

import hashlib
import re

from tiltyard.files.locations import last_part

_LONGEST_ID = 32


def submission_id(model_repo: str, version: int) -> str:
    tail = f"_v{version}"
    name = slug(model_repo)
    if len(name) + len(tail) > _LONGEST_ID:
        tail = f"_{int(hashlib.sha256(model_repo.encode()).hexdigest(), 16) % 100_000}{tail}"
    return name[: _LONGEST_ID - len(tail)] + tail


def is_like_an_id(text: str) -> bool:
    return re.fullmatch(r"[a-z0-9-]+(_\d+)?_v\d+", text) is not None


def slug(model_repo: str) -> str:
    """The start of an id. It never starts with a dash, which would read as a flag."""
    return re.sub(r"[^a-z0-9]", "-", last_part(model_repo).lower()).lstrip("-") or "model"


def service_name(submission_id: str) -> str:
    return submission_id.replace("_", "-")
