"""Weights that remove a judge's length bias from a win rate.

Battles are grouped by how much the two lengths differ. In each group, those where the candidate was the
longer get the same total weight as those where it was the shorter. Whatever length gave it on one side,
length then takes from it on the other, and no model of the judge is needed. A group with only one side
says nothing, and gets no weight.
"""

import math
from collections import Counter
from collections.abc import Sequence

Lengths = tuple[int, int]  # Of the candidate's reply and the baseline's, in characters. Neither is 0.

_GROUP_WIDTH = 0.1  # In the logarithm of the ratio of the lengths.
_WORD_CHARS = 5


def balancing_weights(battles: Sequence[Lengths]) -> list[float]:
    groups = [_signed_group(*lengths) for lengths in battles]
    counts = Counter(groups)
    return [2 * counts[-group] / (counts[group] + counts[-group]) for group in groups]


def is_longer(ours: int, theirs: int) -> bool:
    """Whether the first length exceeds the second by more than a word."""
    return ours - theirs > _WORD_CHARS


def _signed_group(ours: int, theirs: int) -> int:
    """The battle's group by length ratio: negative if the candidate is the shorter, 0 at equal length."""
    group = math.ceil(math.log(max(ours, theirs) / min(ours, theirs)) / _GROUP_WIDTH)
    return group if ours > theirs else -group
