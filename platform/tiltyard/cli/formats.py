"""Rows on standard output, as they come: CSV for a spreadsheet, or a JSON list."""

import csv
import io
import json
import re
import sys
from collections.abc import Iterable, Mapping
from typing import Any

from tiltyard.cli.terminal import printable
from tiltyard.errors import InputError

Row = Mapping[str, Any]

# A spreadsheet may trim spaces before it looks, and in East Asia takes the full-width signs too.
_FORMULA = re.compile(r"[\t\r]|\s*[-=+@\uff0d\uff1d\uff0b\uff20]")
_BYTE_ORDER_MARK = "\ufeff"  # Without it, Excel reads UTF-8 as the system's code page.


def check_exclusive(**flags: bool) -> None:
    if len(names := [f"--{name}" for name, is_set in flags.items() if is_set]) > 1:
        raise InputError(f"{' and '.join(names)} do not go together. Give one of them.")


def print_csv(columns: Iterable[str], rows: Iterable[Row]) -> None:
    is_terminal = sys.stdout.isatty()
    if not is_terminal:
        if isinstance(sys.stdout, io.TextIOWrapper):  # A file is UTF-8 whatever the locale.
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", newline="")
        sys.stdout.write(_BYTE_ORDER_MARK)
    writer, names = csv.writer(sys.stdout), list(columns)
    writer.writerow(names)
    for row in rows:
        cells = (row[name] for name in names)
        writer.writerow([_escape(cell, is_terminal) if isinstance(cell, str) else cell for cell in cells])


def _escape(cell: str, is_terminal: bool) -> str:
    cell = f"'{cell}" if _FORMULA.match(cell) else cell
    return printable(cell) if is_terminal else cell


def print_json_list(rows: Iterable[Row]) -> None:
    separator = "[\n"
    for row in rows:
        sys.stdout.write(separator + json.dumps(row))
        separator = ",\n"
    print("\n]" if separator == ",\n" else "[]")
