"""The race among variants: which of them meet the baseline on which prompts, and which one wins."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

RACE_SHARE = 0.65  # Of the judge's calls. The rest are for the winner's verdict on held-out conversations.
_ROUND_BATTLES = 40
_MARGIN = 0.6


@dataclass(frozen=True)
class Round:
    variants: tuple[int, ...]  # The indexes of those still in the race.
    prompts: range  # The next positions in the order of prompts.


def next_round(scores: Sequence[Sequence[float]], prompts: int, battles: int, spent: int) -> Round | None:
    """The battles to judge next, or None if the race is over."""
    running = _lasted_longest(scores)
    done, battles_left = len(scores[running[0]]), battles - spent
    totals = np.array([sum(scores[variant]) for variant in running])
    to_come = max(0, min(prompts - done, battles_left // len(running)))
    keeps = totals.max() - totals <= _MARGIN * math.sqrt(to_come)
    running = [variant for variant, keep in zip(running, keeps, strict=True) if keep]
    count = min(math.ceil(_ROUND_BATTLES / len(running)), prompts - done, battles_left // len(running))
    if len(running) < 2 or count < 1:
        return None
    return Round(tuple(running), range(done, done + count))


def winner(scores: Sequence[Sequence[float]], costs: Sequence[float]) -> int:
    """The best of those that lasted longest. A tie goes to the lower cost, then to the lower index."""
    return min(_lasted_longest(scores), key=lambda variant: (-sum(scores[variant]), costs[variant]))


def _lasted_longest(scores: Sequence[Sequence[float]]) -> list[int]:
    longest = max(map(len, scores))
    return [variant for variant, own in enumerate(scores) if len(own) == longest]
