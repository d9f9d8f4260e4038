"""Figures with 95% intervals, from requests that are not independent of their neighbours."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr, betaincinv, stdtrit

_TAIL = 0.025
_MAX_STRETCHES = 10


class Estimate(NamedTuple):
    """A figure and its 95% interval. An end that the sample is too small to give is None."""

    value: float
    low: float | None
    high: float | None


def ratio(
    pairs: Sequence[tuple[float, float]], concurrency: float = 1, at_most: float = np.inf
) -> Estimate | None:
    """The ratio of the sums of (numerator, denominator) pairs, which are in order of time.

    Neighbours share a queue, so the interval is by batch means: from the spread between consecutive
    stretches, none shorter than `concurrency`, the number of requests in flight.
    """
    if not pairs or not (total := sum(denominator for _, denominator in pairs)):
        return None
    stretches = max(1, min(int(len(pairs) / max(concurrency, 1)), _MAX_STRETCHES))
    sums = np.array([part.sum(axis=0) for part in np.array_split(np.array(pairs), stretches)])
    value, count = float(sums[:, 0].sum() / total), len(sums)
    if count == 1:
        return Estimate(value, None, None)
    error = np.sqrt(((sums[:, 0] - value * sums[:, 1]) ** 2).sum() * count / (count - 1)) / total
    half_width = float(stdtrit(count - 1, 1 - _TAIL) * error)
    return Estimate(value, max(0.0, value - half_width), min(at_most, value + half_width))


def mean(values: Sequence[float], concurrency: float = 1) -> Estimate | None:
    return ratio([(value, 1) for value in values], concurrency)


def percentile(values: Sequence[float], rank: int) -> Estimate | None:
    """The percentile, with a distribution-free interval between two of the values."""
    if not values:
        return None
    ordered, count = sorted(values), len(values)
    cdf = bdtr(np.arange(count), count, rank / 100)  # The chance that the truth is under each value.
    low, high = int((cdf <= _TAIL).sum()) - 1, int((cdf < 1 - _TAIL).sum())
    value = float(np.percentile(ordered, rank))
    return Estimate(
        value, min(value, ordered[low]) if low >= 0 else None, ordered[high] if high < count else None
    )


def proportion(count: int, total: int) -> Estimate | None:
    """The proportion with Clopper and Pearson's interval, so that no failure in ten does not mean never."""
    if not total:
        return None
    low = float(betaincinv(count, total - count + 1, _TAIL)) if count else 0.0
    high = float(betaincinv(count + 1, total - count, 1 - _TAIL)) if count < total else 1.0
    return Estimate(count / total, low, high)
