"""Parses JSON one value at a time, so that a large file is never in memory whole."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, TextIO

from tiltyard.errors import InputError
from tiltyard.files.text import CHUNK_SIZE, FILE_MARKS, paste_problem
from tiltyard.schema.hints import shortened

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
MAX_LEVELS = 100
TOO_DEEP = f"this is nested too deeply; the most is {MAX_LEVELS} levels."

_BLANK = re.compile(rf"[\s{FILE_MARKS}]*")


class NotJson(InputError):
    """The text is not JSON, though it may still be YAML."""


def parse_json(file: TextIO, source: str, keep_numbers: bool = False) -> Any:
    """The file's single value. Without `keep_numbers`, numbers are text, as in YAML: 1.10 may be a name."""
    scanner = _JsonScanner(file, source, keep_numbers)
    if not scanner.peek():
        raise NotJson(f"{source}: this is not valid JSON: it is empty.")
    value = scanner.value(source)
    if scanner.peek():
        raise scanner.syntax_error("there is more after the first value, and only one is read here")
    return value


def parse_records(file: TextIO, source: str) -> Iterator[tuple[str, Any]]:
    """Each value of JSON Lines or of a JSON list, with its location for error messages."""
    scanner, count = _JsonScanner(file, source, keep_numbers=False), 0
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
                    raise scanner.syntax_error("there is a comma after the last item")
            elif scanner.peek() != "]":
                raise scanner.syntax_error(f"item {count} needs a comma or a ] after it")


def has_more_items(text: str, limit: int) -> bool:
    """Whether the JSON's lists and mappings hold more than `limit` items in all, without building them."""
    unescaped = text.replace("\\\\", "").replace('\\"', "")
    if unescaped.count('"') > 4 * limit:  # An item has at most a name and a string.
        return True
    outline = "0".join(unescaped.split('"')[::2])
    if (commas := outline.count(",")) > limit:
        return True
    first_items = outline.count("[") + outline.count("{") - outline.count("[]") - outline.count("{}")
    return commas + first_items > limit


class _JsonScanner:
    def __init__(self, file: TextIO, source: str, keep_numbers: bool) -> None:
        number = None if keep_numbers else str
        self._decoder = json.JSONDecoder(object_pairs_hook=_to_dict, parse_int=number, parse_float=number)
        self._file, self._source = file, source
        self._text, self._offset = "", 0
        self._line, self._counted = 1, 0  # The line number at the offset `_counted`.
        self._dropped_columns = 0  # The characters of the buffer's first line that were already dropped.

    def peek(self) -> str:
        """The next character that is not blank. Empty at the end."""
        while True:
            blank = _BLANK.match(self._text, self._offset)
            self._offset = blank.end() if blank else self._offset
            if self._offset < len(self._text) or not self._read_more():
                return self._text[self._offset : self._offset + 1]

    def take(self, character: str) -> bool:
        if is_next := self.peek() == character:
            self._offset += 1
        return is_next

    def line(self) -> int:
        self._line += self._text.count("\n", self._counted, self._offset)
        self._counted = self._offset
        return self._line

    def value(self, where: str) -> Any:
        while True:
            try:
                value, end = self._decoder.raw_decode(self._text, self._offset)
                break
            except json.JSONDecodeError as error:
                # No token spans lines, so only an error on the last line can be due to unread text.
                if self._text.find("\n", error.pos) >= 0 or not self._read_more():
                    raise self._explain(error) from None
            except RecursionError:
                raise InputError(f"{where}: {TOO_DEEP}") from None
            except InputError as error:
                raise InputError(f"{where}: {error}") from None
            except ValueError:
                raise InputError(f"{where}: it holds a number that is too long to read.") from None
        brackets = self._text.count("{", self._offset, end) + self._text.count("[", self._offset, end)
        if brackets > MAX_LEVELS and _is_too_deep(value):
            raise InputError(f"{where}: {TOO_DEEP}")
        self._offset = end
        return value

    def syntax_error(self, problem: str) -> NotJson:
        problem = problem if self.peek() else "it ends too soon, as if it was cut off"
        return NotJson(f"{self._source}, line {self.line()}: this is not valid JSON: {problem}.")

    def _explain(self, error: json.JSONDecodeError) -> NotJson:
        read, rest = self._text[self._offset : error.pos], self._text[error.pos :].partition("\n")[0]
        first_line, self._offset = self.line(), error.pos
        # Python 3.13 points at such a comma, and older ones at the bracket.
        if "trailing comma" in error.msg or (rest.startswith(("}", "]")) and read.rstrip().endswith(",")):
            problem = "there is a comma after the last item"
        elif rest.startswith(("//", "/*", "#")):
            problem = "JSON has no comments"
        elif rest.startswith(("'", "\u201c", "\u201d")):
            problem = 'JSON has only straight double quotes: "'
        else:
            cause = f"{error.msg.removesuffix(' at')} (column {self._column()})"
            problem = paste_problem(rest) or cause
            if self.line() > first_line:  # A line that was cut off is only noticed on the next.
                problem += f", in the value that starts on line {first_line}"
        return self.syntax_error(problem)

    def _column(self) -> int:
        line_end = self._text.rfind("\n", 0, self._offset)
        return self._offset - line_end + (self._dropped_columns if line_end < 0 else 0)

    def _read_more(self) -> bool:
        """Whether more was read. The buffer at least doubles, so a long value is parsed only a few times."""
        if more := self._file.read(max(CHUNK_SIZE, len(self._text) - self._offset)):
            self.line()
            self._dropped_columns = self._column() - 1
            self._text, self._offset, self._counted = self._text[self._offset :] + more, 0, 0
        return bool(more)


def _to_dict(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise InputError(f"{shortened(key)} is given twice. Remove one.")
    return mapping


def _is_too_deep(value: Any) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_LEVELS):
        inside = (item for outer in level for item in (outer.values() if isinstance(outer, dict) else outer))
        if not (level := [item for item in inside if isinstance(item, (dict, list))]):
            return False
    return True
