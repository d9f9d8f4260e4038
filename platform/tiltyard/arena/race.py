"""The race among variants: which of them meet the baseline on which prompts, and which one wins.

All that are still running meet the baseline on the same prompts, a round at a time. Between two equally good
variants the gap in points is a random walk: in n more prompts it moves by about s * sqrt(n), where s is the
standard deviation of their difference on one prompt. A variant that trails the leader by more than 1.2 times
that is unlikely to catch up, and is dropped. (Clinical trials call this stochastic curtailment.)

Here n is the number of prompts that the budget can still give to each. So the rule is harsh when many share
a small budget, grows patient as they drop out, and leaves only the leaders at the end.

The race proves nothing, since the winner's score is partly luck. Its verdict needs other conversations.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

RACE_SHARE = 0.65  # Of the judge's calls. The rest are for the winner's verdict on held-out conversations.

_ROUND_BATTLES = 40  # Each round waits for a replica and the judge, so smaller ones would be slow.
_MARGIN = 1.2  # In standard deviations. A wider one finds the best more often, and spends more of the budget.
_COIN_VARIANCE = 0.5  # Of the difference between two fair coins' tosses.
_PRIOR_PROMPTS = 10  # As many such tosses join the variance, so that a few alike scores are not certainty.


@dataclass(frozen=True)
class Round:
    variants: tuple[int, ...]  # The indexes of those still in the race.
    prompts: range  # The next positions in the order of prompts.


def next_round(scores: Sequence[Sequence[float]], prompts: int, battles: int, spent: int) -> Round | None:
    """The battles to judge next, or None if the race is over.

    `scores` has each variant's scores so far, and those of a dropped variant have stopped growing. `battles`
    is the race's whole budget, of which `spent` is used. A budget that cannot give each variant one battle
    has no round.
    """
    running = _lasted_longest(scores)
    done, battles_left = len(scores[running[0]]), battles - spent
    if done >= prompts or battles_left <= 0:
        return None
    if done:
        running = _contenders(scores, running, battles_left // len(running), prompts - done)
    count = min(math.ceil(_ROUND_BATTLES / len(running)), battles_left // len(running), prompts - done)
    return Round(tuple(running), range(done, done + count)) if count and len(running) > 1 else None


def winner(scores: Sequence[Sequence[float]], costs: Sequence[float]) -> int:
    """The best of those that lasted longest. A tie goes to the lower cost, then to the lower index."""
    return min(_lasted_longest(scores), key=lambda variant: (-sum(scores[variant]), costs[variant]))


def _lasted_longest(scores: Sequence[Sequence[float]]) -> list[int]:
    longest = max(map(len, scores))
    return [variant for variant, own in enumerate(scores) if len(own) == longest]


def _contenders(
    scores: Sequence[Sequence[float]], running: Sequence[int], affordable: int, prompts_left: int
) -> list[int]:
    """The leader, and those who may catch up with it if each gets `affordable` more prompts."""
    table = np.array([scores[variant] for variant in running], float)
    gaps, done = table[table.sum(axis=1).argmax()] - table, table.shape[1]
    variance = (done * gaps.var(axis=1) + _PRIOR_PROMPTS * _COIN_VARIANCE) / (done + _PRIOR_PROMPTS)
    can_catch_up = gaps.sum(axis=1) <= np.minimum(_MARGIN * np.sqrt(variance * affordable), prompts_left)
    return [running[row] for row in np.flatnonzero(can_catch_up)]
