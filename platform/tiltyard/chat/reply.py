"""The answer to a chat request, and the choice of it among the candidates."""

import math
from collections.abc import Sequence

from tiltyard.errors import Fault
from tiltyard.reading.fields import Frozen


class ScoredCandidate(Frozen):
    text: str
    reward: float | None


class Reply(Frozen):
    """The first four fields are Chaiverse's."""

    model_input: str
    reward_input: str | None
    model_output: str
    model_name: str
    candidates: tuple[ScoredCandidate, ...]
    input_tokens: int
    output_tokens: int
    input_cut: bool
    reply_capped: bool


def best(rewards: Sequence[float]) -> int:
    """The index of the highest reward; the first of equals."""
    if any(math.isnan(reward) for reward in rewards):
        raise Fault("The reward model gave a score that is not a number.")
    return max(range(len(rewards)), key=rewards.__getitem__)
