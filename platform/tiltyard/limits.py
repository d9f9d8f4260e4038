"""The fixed limits on what comes in. docs/limits.md has them all, with those that are settings.

They are checked at the door and not by the models, which also parse what was stored before a limit existed.
"""

import math
from typing import Any

from pydantic import BaseModel, SecretStr

from tiltyard.errors import InputError

REQUEST_BYTES = 4 * 2**20
FORM_BYTES = 128 * 2**10  # A form may hold YAML, which is a hundred times slower to read than JSON.
REQUEST_ITEMS = 10_000  # In any one list or mapping, such as a chat's history.
REQUEST_TOTAL_ITEMS = 100_000  # In all of them. A message in OpenAI's longest form is six.
FORM_ITEMS = 1_000  # Its fields, and the values in its YAML. A submission has fewer than 200.
FIELD_CHARACTERS = 10_000  # In a template, a name or a stop word.
STOP_WORDS = 100  # Each is looked for after every token.
FORMATTED_CHARACTERS = 8_000_000
CHAT_TEMPLATE_CHARACTERS = 200_000
CHAT_TEMPLATE_SECONDS = 5
CHAT_TEMPLATE_BYTES = 2**30

_LONGEST_PATH = 100


def check_request(body: Any, where: str) -> None:
    """For its JSON, before a model spends any time on it."""
    _check(body, where, "", REQUEST_ITEMS, math.inf)


def check_fields(submission: BaseModel | dict[str, Any], where: str) -> None:
    """For a submission, or some of its fields. Its only list is that of the stop words."""
    _check(submission, where, "", STOP_WORDS, FIELD_CHARACTERS)


def _check(value: Any, where: str, path: str, items: int, characters: float) -> None:
    if isinstance(value, BaseModel):
        value = dict(value)
    if isinstance(value, str | SecretStr) and len(value) > characters:
        raise _over(where, path, f"{len(value):,} characters", characters)
    if isinstance(value, dict | list | tuple):
        if len(value) > items:
            raise _over(where, path, f"{len(value):,} items", items)
        is_mapping = isinstance(value, dict)
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            if part and (characters < math.inf or isinstance(part, dict | list)):
                step = f".{key}" if is_mapping else f"[{key}]"
                _check(part, where, (path + step)[:_LONGEST_PATH], items, characters)


def _over(where: str, path: str, size: str, limit: float) -> InputError:
    name = path.removeprefix(".") or "the content"
    return InputError(f"{where}: {name} has {size}; it may have at most {limit:,}.")
