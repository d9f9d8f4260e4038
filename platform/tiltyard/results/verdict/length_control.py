"""Weights that take a judge's taste for length out of a win rate.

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
_A_WORD = 5


def balancing_weights(battles: Sequence[Lengths]) -> list[float]:
    sides = [_side(*lengths) for lengths in battles]
    counts = Counter(sides)
    return [2 * counts[-side] / (counts[side] + counts[-side]) for side in sides]


def is_longer(ours: int, theirs: int) -> bool:
    """By more than a word."""
    return ours - theirs > _A_WORD


def _side(ours: int, theirs: int) -> int:
    """The number of the group: negative where the candidate is the shorter, and 0 at the same length."""
    group = math.ceil(math.log(max(ours, theirs) / min(ours, theirs)) / _GROUP_WIDTH)
    return group if ours > theirs else -group
