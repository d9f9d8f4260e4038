"""Counting tokens from a cache, as each turn of a chat repeats nearly all the text of the one before."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise

from tiltyard.chat.special_tokens import Escaper

_MAX_CACHED_COUNTS = 200_000
# Stands for the text before a piece, which a tokenizer would otherwise take for the start of a text.
_LEAD = "a"
_FIRST_WORD_OF_A_LINE = r"\n[^ \n]*(?P<word_end>[A-Za-z:])(?= \S)"
_SPANS_WORDS = re.compile(r"[A-Za-z:][ \u2581\u0120]")  # The space, as SentencePiece and GPT-2 write it too.


class TokenCounts:
    def __init__(self, escaper: Escaper, vocabulary: Iterable[str]) -> None:
        self._escaper = escaper
        self._counts: dict[int, int] = {}  # By hash, so that users' text is not kept.
        seams = [escaper.token_pattern]
        if not _SPANS_WORDS.search("\n".join(vocabulary)):
            seams.append(_FIRST_WORD_OF_A_LINE)
        self._seams = re.compile("|".join(seams))

    def of(self, texts: Sequence[str]) -> list[int]:
        """The number of tokens in each text."""
        if len(self._counts) >= _MAX_CACHED_COUNTS:
            self._counts = {}
        counts = self._counts  # Another thread may replace it.
        if new := list({text for text in texts if hash(text) not in counts}):
            counts.update(zip(map(hash, new), self._escaper.lengths(new), strict=True))
        return [counts[hash(text)] for text in texts]

    def in_pieces(self, text: str) -> int:
        """The text's tokens, added up over pieces that are cut where no token can span the cut.

        That is before a special token, and after a line's first word. So a piece is about a message, and is
        the same wherever the window starts.
        """
        cuts = [cut for seam in self._seams.finditer(text) if (cut := _cut_at(seam))] + [len(text)]
        later = [_LEAD + text[start:end] for start, end in pairwise(cuts)]
        lead, *counts = self.of([_LEAD, text[: cuts[0]], *later])
        return sum(counts) - lead * len(later)


def _cut_at(seam: re.Match[str]) -> int | None:
    if seam.lastgroup == "word_end":
        return seam.end()
    start = seam.start()
    return None if seam.string[start - 1 : start].isspace() else start  # A special token may swallow spaces.
