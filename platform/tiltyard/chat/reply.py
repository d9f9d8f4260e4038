"""The answer to a chat request, and the choice of it among the candidates."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from tiltyard.errors import Fault
from tiltyard.schema.models import Frozen


@dataclass(frozen=True)
class RewardScores:
    context: str  # What the reward model read before each candidate.
    rewards: list[float]


class ScoredCandidate(Frozen):
    text: str
    reward: float | None
    tokens: int | None = None


class Reply(Frozen):
    """The answer to a chat request. Its first four fields are Chaiverse's."""

    model_input: str
    reward_input: str | None
    model_output: str
    model_name: str
    candidates: tuple[ScoredCandidate, ...]
    input_tokens: int | None  # None if an endpoint does not report it.
    output_tokens: int | None
    input_cut: bool
    reply_capped: bool
    cached_tokens: int | None = None


def best_index(rewards: Sequence[float]) -> int:
    """The index of the highest reward. The first wins a tie."""
    if any(math.isnan(reward) for reward in rewards):
        raise Fault("The reward model gave a score that is not a number.")
    return max(range(len(rewards)), key=rewards.__getitem__)
