"""The fixed limits on input. docs/limits.md lists them, along with the limits that are settings.

They are checked where input comes in. The models cannot check them, as they also parse data that was stored
before a limit existed.
"""

import math

from pydantic import BaseModel, SecretStr

from tiltyard.errors import InputError

REQUEST_BYTES = 4 * 2**20
FORM_BYTES = 128 * 2**10  # A form may hold YAML, which is a hundred times slower to read than JSON.
REQUEST_ITEMS = 10_000  # In any one list or mapping, such as a chat's history.
REQUEST_TOTAL_ITEMS = 100_000  # In all lists and mappings. A message in OpenAI's longest form is six.
FORM_ITEMS = 1_000  # A form's fields, and the values in its YAML. A submission has fewer than 200.
FIELD_CHARACTERS = 10_000  # In a template, a name or a stop word.
STOP_WORDS = 100  # Each is searched for after every token.
FORMATTED_CHARACTERS = 8_000_000
CHAT_TEMPLATE_CHARACTERS = 200_000
CHAT_TEMPLATE_SECONDS = 5
CHAT_TEMPLATE_BYTES = 2**30

_MAX_PATH_CHARACTERS = 100


def check_request(body: object, where: str) -> None:
    """Refuses a request's JSON if a list or a mapping is too long, before validation spends time on it."""
    _check(body, where, "", REQUEST_ITEMS, math.inf)


def check_fields(submission: BaseModel | dict[str, object], where: str) -> None:
    """Refuses a submission, or some of its fields, with too long a text or too many stop words."""
    _check(submission, where, "", STOP_WORDS, FIELD_CHARACTERS)


def _check(value: object, where: str, path: str, max_items: int, max_characters: float) -> None:
    if isinstance(value, BaseModel):
        value = dict(value)
    if isinstance(value, str | SecretStr) and len(value) > max_characters:
        raise _limit_error(where, path, f"{len(value):,} characters", max_characters)
    if isinstance(value, dict | list | tuple):
        if len(value) > max_items:
            raise _limit_error(where, path, f"{len(value):,} items", max_items)
        is_mapping = isinstance(value, dict)
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            if part and (max_characters < math.inf or isinstance(part, dict | list)):
                step = f".{key}" if is_mapping else f"[{key}]"
                _check(part, where, (path + step)[:_MAX_PATH_CHARACTERS], max_items, max_characters)


def _limit_error(where: str, path: str, size: str, limit: float) -> InputError:
    name = path.removeprefix(".") or "the content"
    return InputError(f"{where}: {name} has {size}; it may have at most {limit:,}.")
