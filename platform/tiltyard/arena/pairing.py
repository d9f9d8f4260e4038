"""Choosing a submission's opponents, and the prompts on which it battles each."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from tiltyard.arena.prompts import Prompt
from tiltyard.store.arena_rows import PromptId

USUAL_OPPONENTS = 8


@dataclass(frozen=True)
class Contestant:
    id: str
    replies: Mapping[PromptId, str]


def choose_opponents(
    pool: Sequence[str], met: Collection[str], ratings: Mapping[str, float], count: int
) -> list[str]:
    """The opponents from `pool`: those already met (so a restart agrees), the newest unrated, the best."""
    newest_first = pool[::-1]
    return sorted(newest_first, key=lambda m: (m not in met, -ratings.get(m, math.inf)))[:count]


def assign_opponents(
    prompts: Sequence[Prompt],
    own: Contestant,
    rivals: Sequence[Contestant],
    others: Sequence[Contestant],
    battles: int,
) -> list[tuple[Prompt, list[Contestant]]]:
    """Each prompt with every rival that answered it; then again with `others`, until there are `battles`."""
    answered = [prompt for prompt in prompts if prompt.id in own.replies]
    pairings = [(prompt, [rival for rival in rivals if prompt.id in rival.replies]) for prompt in answered]
    remaining = max(0, battles - sum(len(opponents) for _, opponents in pairings))
    for prompt in answered:
        added = [other for other in others if prompt.id in other.replies][:remaining]
        pairings.append((prompt, added))
        remaining -= len(added)
    return [(prompt, opponents) for prompt, opponents in pairings if opponents]
