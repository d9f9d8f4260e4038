"""Writing to the terminal. Results go to standard output, everything else to standard error."""

import errno
import io
import json
import logging
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn, TypeVar

from rich import box
from rich.console import Console
from rich.table import Table

from tiltyard.errors import Fault, InputError

T = TypeVar("T")

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_UNDECODED_BYTE = re.compile(r"[\udc80-\udcff]")  # How Python holds an argument's byte that is not UTF-8.
_UNWRITABLE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)
_PIPE_WIDTH = 400  # Nothing is wrapped for a reader that is a program or a log file.


def console(stderr: bool = False) -> Console:
    """A console that reads no markup, as it prints users' text."""
    width = None if (sys.stderr if stderr else sys.stdout).isatty() else _PIPE_WIDTH
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def printable(text: str) -> str:
    """The text with its control characters escaped, so that a model's output cannot steer the terminal."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def print_line(text: str, style: str = "") -> None:
    console().print(printable(text), style=style)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def print_result(result: Any, as_json: bool, kind: type[T], print_text: Callable[[T], None]) -> None:
    """Prints what a function of the API returned: as JSON, or parsed as `kind` for people to read."""
    from pydantic import TypeAdapter

    if as_json:
        print_json(result)
    else:
        print_text(TypeAdapter(kind).validate_python(result))


def print_table(headings: Sequence[str], rows: Iterable[Iterable[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for index, heading in enumerate(headings):
        table.add_column(printable(heading), overflow="fold", no_wrap=index == 0)
    for row in rows:
        table.add_row(*map(printable, row))
    console().print(table, "", sep="")


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(printable(record.getMessage()), file=sys.stderr, flush=True)


@contextmanager
def logging_to_stderr() -> Iterator[None]:
    """Prints the API's log on standard error, once, whatever a library does to the root logger."""
    logger, handler = logging.getLogger("tiltyard"), _StderrHandler()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.propagate = True


def exit_on_error(command: Callable[[], Any]) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name that the locale lacks is no reason to fail.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            command()
        finally:
            sys.stdout.flush()  # Here, and not as Python ends, where a failure would be a traceback.
    except (InputError, Fault) as error:
        _fail(str(error), 2 if isinstance(error, InputError) else 1)
    except UnicodeEncodeError as error:
        if not _UNDECODED_BYTE.match(error.object, error.start):
            raise
        _fail(f"{error.object[:100]} is not UTF-8. Check the terminal's encoding.", 2)
    except OSError as error:
        if error.errno not in (errno.EPIPE, *_UNWRITABLE):
            raise
        _drop_output()
        if error.errno == errno.EPIPE:  # The reader has all that it wanted, as `head` does.
            sys.exit(1)
        _fail(f"{error.filename or 'The output'} cannot be written: {error.strerror}.", 1)


def _drop_output() -> None:
    """Discards output that cannot be written, which Python would try to flush again as it exits."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _fail(message: str, status: int) -> NoReturn:
    print(printable(message), file=sys.stderr)
    sys.exit(status)
