"""The parts of an error message: the nearest valid name, and a value that is safe to print."""

import difflib
import json
import math
import re
from collections.abc import Container, Iterable
from functools import lru_cache
from typing import Any

from pydantic_core import PydanticCustomError

from tiltyard.errors import InputError
from tiltyard.schema.fields import as_number

_MAX_SHOWN_CHARACTERS = 60
_MAX_SEARCHED_CHARACTERS = 100_000  # Searching for secrets takes a second for a few megabytes.
_MAX_NAME_CHARACTERS = 1000  # No field has a longer name, and it would stay in the cache.
_URL_SECRETS = re.compile(r'(?<=://)[^/]*(?=@)|(?<=\?)\w[\w-]*=[^"]*')


@lru_cache(maxsize=256)
def _fold_case(heading: str) -> str:
    return re.sub(r"[\s-]+", "_", heading.strip().lower())


def snake_case(heading: str) -> str:
    """A heading in snake case: `Model A` is model_a."""
    return _fold_case(heading) if len(heading) <= _MAX_NAME_CHARACTERS else heading


def normalize_keys(data: dict[Any, Any], fields: Container[str]) -> dict[Any, Any]:
    """The mapping with each key that names one of `fields`, in any letter case, spelled as that field."""
    normalized = {}
    for key, value in data.items():
        name = snake_case(key) if isinstance(key, str) else key
        if name not in fields:
            normalized[key] = value
        elif name in normalized:
            raise InputError(f"{name} is given twice, in two spellings. Remove one.")
        else:
            normalized[name] = value
    return normalized


def nearest(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The choice that the word may be a misspelling of. `cutoff` is the least similarity, as in difflib."""
    # difflib indexes the whole word before it compares lengths, and a request's may be megabytes long.
    long_enough = {name.lower(): name for name in choices if 2 * len(name) >= cutoff * len(word)}
    near = difflib.get_close_matches(word.lower(), long_enough, 1, cutoff) if long_enough else []
    return long_enough[near[0]] if near else None


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence with the nearest choice, or with all of them."""
    choices = list(choices)
    if near := nearest(word, choices):
        return f"Did you mean {near}?"
    return f"The choices are {', '.join(choices)}."


def shortened(text: str) -> str:
    """A user's text, shortened and made printable for an error message."""
    text = text.encode(errors="backslashreplace").decode()
    return text if len(text) <= _MAX_SHOWN_CHARACTERS else text[:_MAX_SHOWN_CHARACTERS] + "..."


def without_secrets(text: str) -> str:
    """The text without the passwords and queries of its URLs. A query may hold a key."""
    return _URL_SECRETS.sub("...", text)


def unknown_field(name: str, hint: str) -> PydanticCustomError:
    if joined := re.match(r"(\w+[:=])\S", name):  # The value has run into the name, and may be a secret.
        name, hint = f"{joined[1]}...", "Put a colon and a space after a field's name."
    return PydanticCustomError("unknown_field", "unknown", {"name": shortened(name), "hint": hint})


def displayed(value: Any, whole_file: bool = False) -> str:
    """A value as an error message quotes it. Anything that could hide a token is named only by its kind."""
    if isinstance(value, dict):
        return "a mapping"
    if isinstance(value, list):
        return "a list"
    if whole_file:
        return "empty" if value is None else "a single value"
    if isinstance(value, str) and len(value) > _MAX_SEARCHED_CHARACTERS:
        return f"a text of {len(value):,} characters"
    is_number = isinstance(value, str) and math.isfinite(as_number(value))
    text = value.strip() if is_number else json.dumps(value, default=str, ensure_ascii=False)
    return shortened(without_secrets(text))
