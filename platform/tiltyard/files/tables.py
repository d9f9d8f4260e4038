"""Rows with named columns: CSV as spreadsheets save it, JSON Lines or a JSON list."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import TextIO

from tiltyard.errors import InputError
from tiltyard.files.cells import RawRecord
from tiltyard.files.records import JSON_SUFFIXES, parse_records
from tiltyard.files.text import CHUNK_SIZE, FILE_MARKS, open_text
from tiltyard.progress import log_info
from tiltyard.schema.hints import shortened, snake_case

ColumnSets = Collection[Collection[str]]

_SEPARATORS = ",;\t|"
_MAX_TITLE_LINES = 20
_MAX_CELL_CHARACTERS = 2**31 - 1
_JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*[{\]])')


def read_rows(path: Path, layouts: ColumnSets) -> Iterator[tuple[str, RawRecord]]:
    """Each row, with its location for error messages. A row has every column of at least one layout."""
    with open_text(path) as file:
        start = file.read(CHUNK_SIZE).strip(FILE_MARKS)
        if not start.strip() and len(start) < CHUNK_SIZE:
            raise InputError(f"{path}: the file is empty. {_advice(layouts)}")
        file.seek(0)
        is_json = path.suffix.lower() in JSON_SUFFIXES or _JSON_START.match(start)
        yield from (_json_rows if is_json else _csv_rows)(file, str(path), layouts)


def _advice(layouts: ColumnSets) -> str:
    return f"It needs {' or '.join(','.join(layout) for layout in layouts)}."


def _fits_a_layout(columns: Collection[str], layouts: ColumnSets) -> bool:
    return any(all(name in columns for name in layout) for layout in layouts)


def _refuse_repeats(columns: list[str], where: str) -> None:
    ((name, count),) = Counter(filter(None, columns)).most_common(1)
    if count > 1:
        raise InputError(f"{where}: the column {shortened(name)} is there twice. Remove one.")


def _json_rows(file: TextIO, source: str, layouts: ColumnSets) -> Iterator[tuple[str, RawRecord]]:
    for where, record in parse_records(file, source):
        if not isinstance(record, dict):
            raise InputError(f"{where}: this is not a mapping of fields to values. {_advice(layouts)}")
        row = {snake_case(name): value for name, value in record.items()}
        if not _fits_a_layout(row, layouts):
            fields = ", ".join(map(shortened, islice(record, 12))) or "none"
            raise InputError(f"{where}: its fields are {fields}. {_advice(layouts)}")
        if len(row) < len(record):
            _refuse_repeats([*map(snake_case, record)], where)
        yield where, row


def _csv_rows(file: TextIO, source: str, layouts: ColumnSets) -> Iterator[tuple[str, RawRecord]]:
    csv.field_size_limit(_MAX_CELL_CHARACTERS)
    lines = (line.strip(FILE_MARKS) for line in file)
    header_line, separator, columns = _find_header(lines, source, layouts)
    _refuse_repeats(columns, f"{source}, line {header_line}")
    for where, cells in _cells(lines, separator, source, header_line):
        if "".join(cells).strip() in ("", "```"):  # ``` closes a table that was pasted from Markdown.
            continue
        # Files that were joined have their header again where each one starts.
        if snake_case(cells[0]) == columns[0] and [*map(snake_case, cells)] == columns:
            continue
        if "".join(cells[len(columns) :]).strip():
            raise InputError(
                f"{where}: there are {len(cells)} cells under {len(columns)} headings. "
                f'Put a cell that holds "{separator}" in double quotes.'
            )
        yield where, dict(zip(columns, cells + [""] * (len(columns) - len(cells)), strict=False))


def _cells(lines: Iterator[str], separator: str, source: str, offset: int) -> Iterator[tuple[str, list[str]]]:
    # Strict, because a quote that is never closed would swallow the rows below it silently.
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    start = offset + 1
    try:
        for cells in reader:
            yield f"{source}, line {start}", cells
            start = offset + reader.line_num + 1
    except csv.Error:
        raise InputError(
            f"{source}, line {start}: a cell opens with a double quote, but does not end with one."
        ) from None


def _find_header(lines: Iterator[str], source: str, layouts: ColumnSets) -> tuple[int, str, list[str]]:
    """The header's line number, separator and columns. Skips a title, and leaves `lines` at the first row."""
    title: list[str] = []
    for number, line in enumerate(lines, 1):
        if not line.strip(f"{_SEPARATORS} \n"):
            continue
        for separator in _SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            if _fits_a_layout(columns := [snake_case(cell) for cell in cells], layouts):
                if title:  # Sorting a sheet can put rows there.
                    log_info(f"{source}: the header is on line {number}, so what is above it is not read.")
                return number, separator, columns
        title.append(shortened(line.strip()))
        if len(title) > _MAX_TITLE_LINES:
            break
    first = title[0] if title else ""
    raise InputError(f'{source}: there is no such header; the first line is "{first}". {_advice(layouts)}')
