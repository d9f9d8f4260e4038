"""JSON, a value at a time, so that a large file is never in memory whole."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, TextIO

from tiltyard.errors import InputError
from tiltyard.files.text import CHUNK, MARKS, pasting_fault
from tiltyard.schema.hints import shortened

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
MOST_LEVELS = 100
TOO_DEEP = f"this is nested too deeply; the most is {MOST_LEVELS} levels."

_BLANK = re.compile(rf"[\s{MARKS}]*")


class NotJson(InputError):
    """It may yet be YAML."""


def parse_json(file: TextIO, source: str, keep_numbers: bool = False) -> Any:
    """The one value in it. Unless they are kept, numbers are text, as in YAML: 1.10 may be a name."""
    scanner = _Scanner(file, source, keep_numbers)
    if not scanner.peek():
        raise NotJson(f"{source}: this is not valid JSON: it is empty.")
    value = scanner.value(source)
    if scanner.peek():
        raise scanner.mistake("there is more after the first value, and only one is read here")
    return value


def parse_records(file: TextIO, source: str) -> Iterator[tuple[str, Any]]:
    """Each value of JSON Lines or of a JSON list, after the words that say where it stands."""
    scanner, count = _Scanner(file, source, keep_numbers=False), 0
    while scanner.peek():
        if not scanner.take("["):
            where = f"{source}, line {scanner.line()}"
            yield where, scanner.value(where)
            continue
        while not scanner.take("]"):
            count += 1
            where = f"{source}, item {count}"
            yield where, scanner.value(where)
            if scanner.take(","):
                if scanner.peek() == "]":
                    raise scanner.mistake("there is a comma after the last item")
            elif scanner.peek() != "]":
                raise scanner.mistake(f"item {count} needs a comma or a ] after it")


def has_more_items(text: str, most: int) -> bool:
    """Whether its lists and mappings hold more than `most` items in all. None of them is built."""
    unescaped = text.replace("\\\\", "").replace('\\"', "")
    if unescaped.count('"') > 4 * most:  # An item has at most a name and a string.
        return True
    outline = "0".join(unescaped.split('"')[::2])
    if (commas := outline.count(",")) > most:
        return True
    first_items = outline.count("[") + outline.count("{") - outline.count("[]") - outline.count("{}")
    return commas + first_items > most


class _Scanner:
    def __init__(self, file: TextIO, source: str, keep_numbers: bool) -> None:
        number = None if keep_numbers else str
        self._decoder = json.JSONDecoder(object_pairs_hook=_mapping, parse_int=number, parse_float=number)
        self._file, self._source = file, source
        self._text, self._at = "", 0
        self._line, self._counted = 1, 0  # The line on which that place in the text is.
        self._indent = 0  # How much of its first line the text lacks.

    def peek(self) -> str:
        """The next character that is not blank. Empty at the end."""
        while True:
            blank = _BLANK.match(self._text, self._at)
            self._at = blank.end() if blank else self._at
            if self._at < len(self._text) or not self._read_on():
                return self._text[self._at : self._at + 1]

    def take(self, character: str) -> bool:
        is_next = self.peek() == character
        self._at += is_next
        return is_next

    def line(self) -> int:
        self._line += self._text.count("\n", self._counted, self._at)
        self._counted = self._at
        return self._line

    def value(self, where: str) -> Any:
        while True:
            try:
                value, end = self._decoder.raw_decode(self._text, self._at)
                break
            except json.JSONDecodeError as error:
                # No token spans lines, so only a fault on the last one may be for want of more text.
                if self._text.find("\n", error.pos) >= 0 or not self._read_on():
                    raise self._not_parsed(error) from None
            except RecursionError:
                raise InputError(f"{where}: {TOO_DEEP}") from None
            except InputError as error:
                raise InputError(f"{where}: {error}") from None
            except ValueError:
                raise InputError(f"{where}: it holds a number that is too long to read.") from None
        brackets = self._text.count("{", self._at, end) + self._text.count("[", self._at, end)
        if brackets > MOST_LEVELS and _is_too_deep(value):
            raise InputError(f"{where}: {TOO_DEEP}")
        self._at = end
        return value

    def mistake(self, problem: str) -> NotJson:
        problem = problem if self.peek() else "it ends too soon, as if it was cut off"
        return NotJson(f"{self._source}, line {self.line()}: this is not valid JSON: {problem}.")

    def _not_parsed(self, error: json.JSONDecodeError) -> NotJson:
        read, rest = self._text[self._at : error.pos], self._text[error.pos :].partition("\n")[0]
        first_line, self._at = self.line(), error.pos
        # Python 3.13 points at such a comma, and older ones at the bracket.
        if "trailing comma" in error.msg or (rest.startswith(("}", "]")) and read.rstrip().endswith(",")):
            problem = "there is a comma after the last item"
        elif rest.startswith(("//", "/*", "#")):
            problem = "JSON has no comments"
        elif rest.startswith(("'", "\u201c", "\u201d")):
            problem = 'JSON has only straight double quotes: "'
        else:
            said = f"{error.msg.removesuffix(' at')} (column {self._column()})"
            problem = pasting_fault(rest) or said
            if self.line() > first_line:  # A line that was cut off is only noticed on the next.
                problem += f", in the value that starts on line {first_line}"
        return self.mistake(problem)

    def _column(self) -> int:
        line_end = self._text.rfind("\n", 0, self._at)
        return self._at - line_end + (self._indent if line_end < 0 else 0)

    def _read_on(self) -> bool:
        """At least as much again, so that a long value is parsed only a few times."""
        if more := self._file.read(max(CHUNK, len(self._text) - self._at)):
            self.line()
            self._indent = self._column() - 1
            self._text, self._at, self._counted = self._text[self._at :] + more, 0, 0
        return bool(more)


def _mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise InputError(f"{shortened(key)} is given twice. Remove one.")
    return mapping


def _is_too_deep(value: Any) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MOST_LEVELS):
        inside = (item for outer in level for item in (outer.values() if isinstance(outer, dict) else outer))
        if not (level := [item for item in inside if isinstance(item, (dict, list))]):
            return False
    return True
