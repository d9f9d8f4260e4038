"""A share and its interval, from scores that are not independent within a conversation."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import NamedTuple

from scipy.special import stdtrit

from tiltyard.schema.models import Frozen

CONFIDENCE = 0.95


class Share(Frozen):
    value: float
    low: float
    high: float
    count: int
    conversations: int
    effective_count: float  # So many independent wins or losses would say as much.


class Weighted(NamedTuple):
    conversation: Hashable
    score: float
    weight: float


def share(scores: Iterable[tuple[Hashable, float]], confidence: float = CONFIDENCE) -> Share | None:
    """The mean of scores from 0 to 1, each given after its conversation. None if there are none."""
    return weighted_share((Weighted(conversation, score, 1) for conversation, score in scores), confidence)


def weighted_share(scores: Iterable[Weighted], confidence: float = CONFIDENCE) -> Share | None:
    """The interval is Wilson's, on the sample size that the spread between conversations is worth."""
    points, weights, count = defaultdict[Hashable, float](float), defaultdict[Hashable, float](float), 0
    for conversation, score, weight in scores:
        if weight:
            points[conversation] += weight * score
            weights[conversation] += weight
            count += 1
    if not count:
        return None
    total, groups = sum(weights.values()), len(weights)
    mean = sum(points.values()) / total
    low, high, effective = 0.0, 1.0, 1.0
    if groups > 1:
        # A few long conversations among many short ones are a smaller sample than their number says.
        even = total**2 / sum(weight**2 for weight in weights.values())
        residuals = sum((points[one] - mean * weights[one]) ** 2 for one in weights)
        variance = residuals / total**2 * groups / (groups - 1)
        # Four more conversations, as open as a coin, so that a clean sweep or all ties is not certainty.
        effective = (even * mean * (1 - mean) + 1) / (even * variance + 1 / even)
        low, high = _wilson(mean, effective, float(stdtrit(max(even - 1, 1), (1 + confidence) / 2)))
    return Share(value=mean, low=low, high=high, count=count, conversations=groups, effective_count=effective)


def _wilson(mean: float, count: float, quantile: float) -> tuple[float, float]:
    pull = quantile**2 / count
    centre = (mean + pull / 2) / (1 + pull)
    reach = math.sqrt(pull * mean * (1 - mean) + pull**2 / 4) / (1 + pull)
    return max(0.0, min(mean, centre - reach)), min(1.0, max(mean, centre + reach))
