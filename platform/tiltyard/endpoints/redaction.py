"""Redacting an endpoint's key from its responses, even where it is escaped or only a part of it appears."""

import html
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from urllib.parse import unquote

_MAX_ESCAPE_DEPTH = 4  # Each gateway on the way may escape it once more.
_MIN_IN_ERROR, _MIN_IN_REPLY = 8, 16  # The fewest characters of a key that are redacted.


def _decode_backslash(escape: str) -> str:
    return chr(int(escape[2:], 16)) if len(escape) > 2 else escape[1]


# Each match stands for one character.
_ESCAPES: dict[str, Callable[[str], str]] = {
    r"\\(?:u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|[^\w\s])": _decode_backslash,
    r"%[0-9a-fA-F]{2}": unquote,
    r"&#?\w{1,10};": html.unescape,
}


def redact_error(text: str, key: str | None) -> str:
    return _redact(text, _substrings(key, _MIN_IN_ERROR)) if key else text


def redact_reply(text: str, key: str | None) -> str:
    """The reply without the key, unless that is a placeholder such as `EMPTY`, which a reply may well use."""
    if not key or len(key) < (_MIN_IN_REPLY if key.isalpha() else _MIN_IN_ERROR):
        return text
    return _redact(text, _substrings(key, _MIN_IN_REPLY))


@lru_cache(maxsize=16)
def _substrings(key: str, length: int) -> frozenset[str]:
    return frozenset(key[start : start + length] for start in range(max(1, len(key) - length + 1)))


def _redact(text: str, parts: frozenset[str]) -> str:
    pieces, position = list[str](), 0
    for start, end in sorted(_spans(text, parts, _MAX_ESCAPE_DEPTH)):
        if start > position or not pieces:
            pieces += [text[position:start], "[key]"]
        position = max(position, end)
    return "".join(pieces) + text[position:]


def _spans(text: str, parts: frozenset[str], depth: int) -> Iterator[tuple[int, int]]:
    """The spans of the text that hold a part of the key, under up to `depth` layers of escaping."""
    for part in filter(text.__contains__, parts):
        yield from (match.span() for match in re.finditer(re.escape(part), text))
    for escape in _ESCAPES if depth else ():
        plain = _unescaped(text, escape)
        if plain != text and (spans := set(_spans(plain, parts, depth - 1))):
            offsets = [match.start() for match in re.finditer(f"(?s){escape}|.", text)] + [len(text)]
            yield from ((offsets[start], offsets[end]) for start, end in spans)


def _unescaped(text: str, escape: str) -> str:
    return re.sub(escape, lambda match: _ESCAPES[escape](match[0])[:1] or " ", text)
