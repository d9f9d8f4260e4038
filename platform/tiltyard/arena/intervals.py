"""A mean score and its confidence interval, allowing for correlation within a conversation."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable

from scipy.special import stdtrit

from tiltyard.schema.models import Frozen

CONFIDENCE = 0.95

WeightedScore = tuple[Hashable, float, float]  # The conversation, a score from 0 to 1, and its weight.


class Share(Frozen):
    value: float  # The mean score, from 0 to 1.
    low: float  # With `high`, the ends of its confidence interval.
    high: float
    count: int  # The number of scores.
    conversations: int  # The number of conversations that the scores come from.
    effective_count: float  # The number of independent wins or losses that would be as precise.


def share(scores: Iterable[tuple[Hashable, float]], confidence: float = CONFIDENCE) -> Share | None:
    """The mean of (conversation, score) pairs, with scores from 0 to 1. None if there are none."""
    return weighted_share([(conversation, score, 1) for conversation, score in scores], confidence)


def weighted_share(scores: Iterable[WeightedScore], confidence: float = CONFIDENCE) -> Share | None:
    """The weighted mean, with Wilson's interval on the effective sample size of the conversations."""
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
        kish_size = total**2 / sum(weight**2 for weight in weights.values())
        residuals = sum((points[group] - mean * weight) ** 2 for group, weight in weights.items())
        variance = residuals / total**2 * groups / (groups - 1)
        # The variance of four more coin tosses is added, so that a clean sweep or all ties is not certainty.
        effective = (kish_size * mean * (1 - mean) + 1) / (kish_size * variance + 1 / kish_size)
        low, high = _wilson(mean, effective, float(stdtrit(max(kish_size - 1, 1), (1 + confidence) / 2)))
    return Share(value=mean, low=low, high=high, count=count, conversations=groups, effective_count=effective)


def _wilson(mean: float, count: float, quantile: float) -> tuple[float, float]:
    shrinkage = quantile**2 / count
    centre = (mean + shrinkage / 2) / (1 + shrinkage)
    half_width = math.sqrt(shrinkage * mean * (1 - mean) + shrinkage**2 / 4) / (1 + shrinkage)
    return max(0.0, min(mean, centre - half_width)), min(1.0, max(mean, centre + half_width))
