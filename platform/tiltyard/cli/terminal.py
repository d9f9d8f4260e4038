"""Writing to the terminal. Results go to standard output, everything else to standard error."""

import io
import json
import re
import sys
from collections.abc import Callable
from typing import Any

from rich.console import Console

from tiltyard.errors import InputError

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_PIPE_WIDTH = 400  # Nothing is wrapped for a reader that is a program or a log file.


def console(stderr: bool = False) -> Console:
    """Users' text is never markup here."""
    width = None if (sys.stderr if stderr else sys.stdout).isatty() else _PIPE_WIDTH
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def printable(text: str) -> str:
    """A model's output or a repo's error must not be able to steer the terminal."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def exit_on_bad_input(command: Callable[[], Any]) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(
            errors="backslashreplace"
        )  # A name that the locale lacks is no reason to fail.
    try:
        command()
    except InputError as error:
        print(printable(str(error)), file=sys.stderr)
        sys.exit(2)
