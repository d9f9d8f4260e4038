"""Who meets whom, and on which prompts."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from tiltyard.arena.prompts import Prompt
from tiltyard.store.arena_rows import PromptId

MOST_OTHERS = 8


@dataclass(frozen=True)
class Contestant:
    id: str
    replies: Mapping[PromptId, str]


def choose_others(pool: Sequence[str], met: Collection[str], ratings: Mapping[str, float]) -> list[str]:
    """Those already met, so that a restart chooses the same; then the newest unrated; then the best."""
    newest_first = pool[::-1]
    return sorted(newest_first, key=lambda one: (one not in met, -ratings.get(one, math.inf)))[:MOST_OTHERS]


def pair(
    prompts: Sequence[Prompt],
    own: Contestant,
    rivals: Sequence[Contestant],
    others: Sequence[Contestant],
    battles: int,
) -> list[tuple[Prompt, list[Contestant]]]:
    """A rival is met on every prompt that both answered. The others share what is left of `battles`."""
    answered = [prompt for prompt in prompts if prompt.id in own.replies]
    meetings = [(prompt, [rival for rival in rivals if prompt.id in rival.replies]) for prompt in answered]
    left = max(0, battles - sum(len(opponents) for _, opponents in meetings))
    for prompt, opponents in meetings:
        added = [other for other in others if prompt.id in other.replies][:left]
        opponents += added
        left -= len(added)
    return [(prompt, opponents) for prompt, opponents in meetings if opponents]
