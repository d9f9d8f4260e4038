"""A mean score and its confidence interval, allowing for correlation within a conversation."""

import math
from collections.abc import Hashable, Iterable

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from tiltyard.schema.models import Frozen

CONFIDENCE = 0.95

Floats = NDArray[np.float64]


class Share(Frozen):
    value: float  # The mean score, from 0 to 1.
    low: float  # With `high`, the ends of its confidence interval.
    high: float
    count: int  # The number of scores.
    conversations: int  # The number of conversations that the scores come from.
    effective_count: float  # The number of independent wins or losses that would be as precise.


def share(scores: Iterable[tuple[Hashable, float]], confidence: float = CONFIDENCE) -> Share | None:
    """The mean of (conversation, score) pairs, with scores from 0 to 1. None if there are none."""
    numbers: dict[Hashable, int] = {}
    rows = [(numbers.setdefault(conversation, len(numbers)), score) for conversation, score in scores]
    conversations, values = as_columns(rows, 2)
    return weighted_share(conversations, values, np.ones(len(rows)), confidence)


def as_columns(rows: Iterable[Iterable[float | None]], width: int) -> Floats:
    """An array for each field of the rows, with NaN for None."""
    return np.array(list(zip(*rows, strict=True)), float).reshape(width, -1)


def weighted_share(
    conversations: Floats, scores: Floats, weights: Floats | NDArray[np.bool_], confidence: float
) -> Share | None:
    """The weighted mean, with Wilson's interval on the effective sample size. A weight of 0 drops a score."""
    rows = np.flatnonzero(weights)
    if not (count := len(rows)):
        return None
    # Each row is numbered by its conversation's first row, so that the sums keep the order of the scores.
    _, first_rows, inverse = np.unique(conversations[rows], return_index=True, return_inverse=True)
    sizes = np.bincount(first_rows[inverse], weights[rows])
    points = np.bincount(first_rows[inverse], weights[rows] * scores[rows])
    total, groups = sum(sizes.tolist()), len(first_rows)
    mean = sum(points.tolist()) / total
    low, high, effective = 0.0, 1.0, 1.0
    if groups > 1:
        # A few long conversations among many short ones are a smaller sample than their number says.
        kish_size = total**2 / sum((sizes**2).tolist())
        variance = sum(((points - mean * sizes) ** 2).tolist()) / total**2 * groups / (groups - 1)
        # The variance of four more coin tosses is added, so that a clean sweep or all ties is not certainty.
        effective = (kish_size * mean * (1 - mean) + 1) / (kish_size * variance + 1 / kish_size)
        low, high = _wilson(mean, effective, float(stdtrit(max(kish_size - 1, 1), (1 + confidence) / 2)))
    return Share(value=mean, low=low, high=high, count=count, conversations=groups, effective_count=effective)


def _wilson(mean: float, count: float, quantile: float) -> tuple[float, float]:
    shrinkage = quantile**2 / count
    centre = (mean + shrinkage / 2) / (1 + shrinkage)
    half_width = math.sqrt(shrinkage * mean * (1 - mean) + shrinkage**2 / 4) / (1 + shrinkage)
    return max(0.0, min(mean, centre - half_width)), min(1.0, max(mean, centre + half_width))
