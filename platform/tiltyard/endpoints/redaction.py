"""Hiding an endpoint's key in what the endpoint says, however it is escaped, and when only a part is left."""

import html
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from urllib.parse import unquote

_DEEPEST = 4  # Each gateway on the way may escape it once more.
_PART_IN_AN_ERROR, _PART_IN_A_REPLY = 8, 16


def _unslashed(escape: str) -> str:
    return chr(int(escape[2:], 16)) if len(escape) > 2 else escape[1]


# Each match stands for one character.
_ESCAPES: dict[str, Callable[[str], str]] = {
    r"\\(?:u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|[^\w\s])": _unslashed,
    r"%[0-9a-fA-F]{2}": unquote,
    r"&#?\w{1,10};": html.unescape,
}


def redact_error(text: str, key: str | None) -> str:
    return _redact(text, _parts(key, _PART_IN_AN_ERROR)) if key else text


def redact_reply(text: str, key: str | None) -> str:
    """A key such as `EMPTY` or `anything` is a placeholder, and a word that a reply may well use."""
    if not key or len(key) < (_PART_IN_A_REPLY if key.isalpha() else _PART_IN_AN_ERROR):
        return text
    return _redact(text, _parts(key, _PART_IN_A_REPLY))


@lru_cache(maxsize=16)
def _parts(key: str, length: int) -> frozenset[str]:
    return frozenset(key[start : start + length] for start in range(max(1, len(key) - length + 1)))


def _redact(text: str, parts: frozenset[str]) -> str:
    kept, done = list[str](), 0
    for start, end in sorted(_spans(text, parts, _DEEPEST)):
        if start > done or not kept:
            kept += [text[done:start], "[key]"]
        done = max(done, end)
    return "".join(kept) + text[done:]


def _spans(text: str, parts: frozenset[str], depth: int) -> Iterator[tuple[int, int]]:
    """Where the text holds one of the parts, under up to `depth` layers of escaping."""
    for part in filter(text.__contains__, parts):
        yield from (found.span() for found in re.finditer(re.escape(part), text))
    for escape in _ESCAPES if depth else ():
        plain = _unescaped(text, escape)
        if plain != text and (spans := set(_spans(plain, parts, depth - 1))):
            places = [found.start() for found in re.finditer(f"(?s){escape}|.", text)] + [len(text)]
            yield from ((places[start], places[end]) for start, end in spans)


def _unescaped(text: str, escape: str) -> str:
    return re.sub(escape, lambda found: _ESCAPES[escape](found[0])[:1] or " ", text)
