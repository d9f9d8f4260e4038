"""Decodes a file as UTF-8, or as the encoding that its byte-order mark names."""

import codecs
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TextIO

from tiltyard.errors import InputError

CHUNK_SIZE = 2**18
# A byte-order mark where two files were joined, and DOS's end-of-file mark.
FILE_MARKS = "\ufeff\x1a"

# UTF-32 comes first, as one of its marks starts with one of UTF-16's.
_ENCODINGS = {
    (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE): "utf-32",
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): "utf-16",
}


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Opens a file as text with universal newlines. It can be rewound, even if it is a pipe."""
    try:
        with path.open("rb") as file:
            yield _as_text(file if file.seekable() else io.BytesIO(file.read()))
    except UnicodeDecodeError:
        raise InputError(f"{path}: this is not UTF-8 text. Save it as UTF-8 (in Excel: CSV UTF-8).") from None
    except FileNotFoundError:
        raise InputError(f"{path}: there is no such file.") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}.") from None


def read_text(path: Path) -> str:
    with open_text(path) as file:
        return file.read().strip(FILE_MARKS)


def _as_text(file: BinaryIO) -> TextIO:
    start = file.read(CHUNK_SIZE)
    file.seek(0)
    encoding = next((name for marks, name in _ENCODINGS.items() if start.startswith(marks)), "utf-8-sig")
    if encoding == "utf-8-sig" and b"\0" in start:  # The decoder would let it through.
        raise UnicodeDecodeError(encoding, start, 0, len(start), "text holds no NUL")
    return io.TextIOWrapper(file, encoding)


def paste_problem(text: str) -> str | None:
    """Advice for text that was damaged by pasting, which a parser's own error would not explain."""
    if text.lstrip().startswith("```"):
        return "remove the ``` lines around it"
    if re.search(r"^ *\xa0|:\xa0", text, re.MULTILINE):
        return "it has non-breaking spaces; replace them with plain ones"
    return None
