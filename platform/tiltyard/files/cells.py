"""A cell's value, as spreadsheets and pandas write it."""

import ast
import json
import math
import re
import warnings
from typing import Any

from tiltyard.errors import InputError
from tiltyard.schema.fields import as_number
from tiltyard.schema.hints import displayed

RawRecord = dict[str, Any]  # A row or a JSON object of a user's file, before it is validated.

_BOOLEANS = {"true": True, "yes": True, "false": False, "no": False}
_DEPTH_CHANGE = {"[": 1, "{": 1, "]": -1, "}": -1}
# NumPy prints an array without commas. Within its strings, a line break is an escape.
_MISSING_COMMA = re.compile(r"\}\n +\{")
_QUOTED = re.compile(r""""(?:[^"\\]|\\.)*+"?|'(?:[^'\\]|\\.)*+'?""", re.DOTALL)


def has_value(value: Any) -> bool:
    """Whether a cell holds a value. A table fills a row's unused columns with null, NaN or a blank."""
    if isinstance(value, str):
        return bool(value.strip())
    return value is not None and not (isinstance(value, float) and math.isnan(value))


def parse_bool(name: str, value: Any) -> bool:
    if (number := as_number(value)) in (0, 1):
        return bool(number)
    if (boolean := _BOOLEANS.get(str(value).strip().lower())) is None:
        raise InputError(f"{name} is {displayed(value)}; it must be true or false.")
    return boolean


def has_prose_after(cell: str) -> bool:
    """Whether the cell has more text after its first bracket has closed."""
    outline, depth = _QUOTED.sub("0", cell).strip(), 0
    for character in outline[:-1]:
        depth += _DEPTH_CHANGE.get(character, 0)
        if not depth:
            return True
    return False


def literal(cell: str) -> Any:
    """The value that a cell holds as JSON or as a Python literal. None if it is neither."""
    try:
        return json.loads(cell)
    except (ValueError, RecursionError):
        pass
    try:
        with warnings.catch_warnings(action="ignore"):  # Python warns of escapes that it does not know.
            return ast.literal_eval(_MISSING_COMMA.sub("}, {", cell.strip()))
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return None
