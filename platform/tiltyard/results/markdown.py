"""Text for Markdown that cannot become markup, a link or a mention.

A backslash would not do, as GitHub finds mentions, references and URLs in what it has rendered. It leaves
only code alone, so every word that is not plain becomes code.
"""

import re
from collections.abc import Iterable, Sequence

from tiltyard.results.wording.arena_wording import one_line

_MOST_CHARACTERS = 600
# A word, or a phrase in backticks, with the punctuation around it.
_WORD = re.compile(r"""([("]*)(?:`([^`]+)`|(\S+?))([.,;:)"]*)(?: |$)""")
_PLAIN = re.compile(r"[^\W\d_]+(?:['-][^\W\d_]+)*|[+-]?\d+(?:[.,]\d+)*%?")


def code(text: str) -> str:
    text = _shortened(text)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " if "`" in text or not text else ""
    return f"{fence}{padding}{text}{padding}{fence}"


def prose(text: str) -> str:
    """Sentences that may hold users' text. They stay on one line."""
    return " ".join(
        f"{before}{word if _PLAIN.fullmatch(word) else code(phrase or word)}{after}"
        for before, phrase, word, after in _WORD.findall(_shortened(text))
    )


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """The cells are Markdown. A table is split at its bars before its code is read, so those are escaped."""
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


def _shortened(text: str) -> str:
    text = one_line(text)
    return text if len(text) <= _MOST_CHARACTERS else text[: _MOST_CHARACTERS - 1] + "…"
