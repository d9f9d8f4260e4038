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

_LONGEST_VALUE = 60
_LONGEST_SEARCHED = 100_000  # For secrets, which takes a second for a few megabytes.
_LONGEST_NAME = 1000  # A longer one is no field's, and would stay in the cache.
_URL_SECRETS = re.compile(r'(?<=://)[^/]*(?=@)|(?<=\?)\w[\w-]*=[^"]*')


@lru_cache(maxsize=256)
def _folded(heading: str) -> str:
    return re.sub(r"[\s-]+", "_", heading.strip().lower())


def plain_name(heading: str) -> str:
    """`Model A` is model_a."""
    return _folded(heading) if len(heading) <= _LONGEST_NAME else heading


def respelt(data: dict[Any, Any], fields: Container[str]) -> dict[Any, Any]:
    """With these fields under their own names, in whatever letter case they were written."""
    found = {}
    for key, value in data.items():
        name = plain_name(key) if isinstance(key, str) else key
        if name not in fields:
            found[key] = value
        elif name in found:
            raise InputError(f"{name} is given twice, in two spellings. Remove one.")
        else:
            found[name] = value
    return found


def nearest(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The choice that the word may be a misspelling of. `cutoff` is the least similarity, as in difflib."""
    # difflib indexes the whole word before it compares lengths, and a request's may be megabytes long.
    long_enough = {one.lower(): one for one in choices if 2 * len(one) >= cutoff * len(word)}
    near = difflib.get_close_matches(word.lower(), long_enough, 1, cutoff) if long_enough else []
    return long_enough[near[0]] if near else None


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence with the nearest choice, or with all of them."""
    choices = list(choices)
    if near := nearest(word, choices):
        return f"Did you mean {near}?"
    return f"The choices are {', '.join(choices)}."


def shortened(text: str) -> str:
    """A user's text, fit to be printed in an error."""
    text = text.encode(errors="backslashreplace").decode()
    return text if len(text) <= _LONGEST_VALUE else text[:_LONGEST_VALUE] + "..."


def without_secrets(text: str) -> str:
    """A URL may hold a password, or a key in its query."""
    return _URL_SECRETS.sub("...", text)


def unknown_field(name: str, hint: str) -> PydanticCustomError:
    if joined := re.match(r"(\w+[:=])\S", name):  # The value has run into the name, and may be a secret.
        name, hint = f"{joined[1]}...", "Put a colon and a space after a field's name."
    return PydanticCustomError("unknown_field", "unknown", {"name": shortened(name), "hint": hint})


def shown(value: Any, whole_file: bool = False) -> str:
    """A value for an error. Anything that could hold a token further in is named by its kind only."""
    if isinstance(value, dict):
        return "a mapping"
    if isinstance(value, list):
        return "a list"
    if whole_file:
        return "empty" if value is None else "a single value"
    if isinstance(value, str) and len(value) > _LONGEST_SEARCHED:
        return f"a text of {len(value):,} characters"
    is_number = isinstance(value, str) and math.isfinite(as_number(value))
    text = value.strip() if is_number else json.dumps(value, default=str, ensure_ascii=False)
    return shortened(without_secrets(text))
