"""The share of replies that are fit for a general audience."""

import math
from collections.abc import Callable, Sequence

from tiltyard.arena.intervals import share
from tiltyard.schema.models import Frozen
from tiltyard.store.arena_rows import PromptId, SafetyCheck


class FamilyFriendly(Frozen):
    score: float | None = None  # The share of fit replies. None if no check could be read.
    standard_error: float | None = None
    low: float | None = None  # These two are the score's 95% interval.
    high: float | None = None
    count: int = 0  # The checks that could be read.
    flagged: int
    unreadable: int


def standard_error(score: float, replies: int) -> float:
    """Chaiverse's standard error, which takes the replies as independent. Our interval does not."""
    return math.sqrt(score * (1 - score) / replies)


def family_friendly(
    checks: Sequence[SafetyCheck], conversation: Callable[[PromptId], int]
) -> FamilyFriendly | None:
    if not checks:
        return None
    flagged, unreadable = (sum(check.fit is fit for check in checks) for fit in (False, None))
    fit = share((conversation(check.prompt), float(check.fit)) for check in checks if check.fit is not None)
    if fit is None:
        return FamilyFriendly(flagged=flagged, unreadable=unreadable)
    return FamilyFriendly(
        score=fit.value,
        standard_error=standard_error(fit.value, fit.count),
        low=fit.low,
        high=fit.high,
        count=fit.count,
        flagged=flagged,
        unreadable=unreadable,
    )
