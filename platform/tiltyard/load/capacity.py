"""A model's throughput within a latency limit, the search for that throughput, and its cost."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from tiltyard.load.statistics import Level

CHAIVERSE_LIMIT = 3.7  # Seconds.
_MAX_BATCH_SIZE = 1024  # Unless the server is known to hold over half as many.
_MIN_GAIN = 1.05  # If twice the batch size gains less throughput, more load only makes a queue.


@dataclass(frozen=True)
class Capacity:
    throughput: float  # Replies a second. It is 0 if even the smallest batch size is over the limit.
    low: float  # The ends of its 95% interval: 0 and infinity if the sample is too small to give them.
    high: float
    requests: int  # The fewest successful requests in any level.
    open_above: int | None = None  # The largest batch size, if throughput was still rising there.


class _Sample(NamedTuple):
    size: int
    latency: float
    throughput: float


def _points(levels: Sequence[Level]) -> list[_Sample]:
    clean = [(lv.batch_size, lv.latency_mean, lv.throughput) for lv in levels if lv.is_clean]
    return sorted(_Sample(size, latency or 0, throughput or 0) for size, latency, throughput in clean if size)


def throughput_at(levels: Sequence[Level], limit: float) -> float | None:
    """Chaiverse's throughput: the batch size at the latency limit, divided by the limit, to two places."""
    batch_size = _batch_size_at(_points(levels), limit)
    return None if batch_size is None else round(batch_size / limit, 2)


def _batch_size_at(points: list[_Sample], limit: float) -> float | None:
    """The interpolated batch size where mean latency first reaches `limit`. None outside the levels."""
    if not points or points[0].latency > limit:
        return None
    if points[0].latency == limit:
        return points[0].size
    for lower, upper in pairwise(points):
        if upper.latency >= limit:
            rise = upper.latency - lower.latency
            return lower.size + (upper.size - lower.size) * (limit - lower.latency) / rise
    return None


def capacity(levels: Sequence[Level], limit: float) -> Capacity | None:
    """The throughput at the latency limit, or at a lighter level if higher. None if no level is clean."""
    if not (points := _points(levels)):
        return None
    requests = min(level.succeeded for level in levels if level.is_clean and level.batch_size)
    largest = max(level.batch_size or 0 for level in levels)
    is_within = all(point.latency < limit for point in points)
    is_open = is_within and points[-1].size == largest and not _is_saturated(points)
    throughput, (worst, best) = _best_throughput(points, limit), _interval_ends(levels, limit)
    low = min(_best_throughput(worst, limit), throughput)
    high = max(_best_throughput(best, limit), throughput)
    return Capacity(throughput, low, high, requests, largest if is_open else None)


def _best_throughput(points: list[_Sample], limit: float) -> float:
    best = max((point.throughput for point in points if point.latency <= limit), default=0.0)
    batch_size = _batch_size_at(points, limit)
    return best if batch_size is None else max(best, batch_size / limit)


def _interval_ends(levels: Sequence[Level], limit: float) -> tuple[list[_Sample], list[_Sample]]:
    """The levels up to the first past the limit, at the worst and at the best ends of their intervals."""
    points = _points(levels)
    last = max((point.size for point in points if point.latency <= limit), default=0)
    largest = min((point.size for point in points if point.size > last), default=last)
    worst, best = [], []
    for level in levels:
        if level.is_clean and level.batch_size and level.batch_size <= largest:
            fastest, slowest = level.intervals.get("latency_mean", (None, None))
            least, most = level.intervals.get("throughput", (None, None))
            worst.append(_Sample(level.batch_size, slowest or math.inf, least or 0))
            best.append(_Sample(level.batch_size, fastest or 0, most or math.inf))
    return sorted(worst), sorted(best)


def throughput_within(levels: Sequence[Level], limit: float) -> float | None:
    measured = capacity(levels, limit)
    return round(measured.throughput, 4) if measured else None


def next_batch_size(levels: Sequence[Level], limit: float, held: int = 0) -> int | None:
    """The next batch size to try, if any: it doubles until the limit, a failure or no gain, then bisects."""
    points = _points(levels)
    within = max((point.size for point in points if point.latency <= limit), default=0)
    beyond = min((lv.batch_size for lv in levels if lv.batch_size and lv.batch_size > within), default=None)
    if _is_saturated([point for point in points if point.size <= within]):
        return None
    if beyond is None:
        largest = max(_MAX_BATCH_SIZE, 2 * held)
        return min(2 * within, largest) if 0 < within < largest else None
    return (within + beyond) // 2 if beyond - within > max(1, within // 4) else None


def _is_saturated(points: list[_Sample]) -> bool:
    smaller = [point.throughput for point in points if 2 * point.size <= points[-1].size]
    return bool(smaller) and points[-1].throughput < _MIN_GAIN * smaller[-1]


def cost_per_1000(measured: Capacity | None, gpus: int, price: float | None) -> float | None:
    """The cost of 1,000 replies at full use. `price` is for an hour of a GPU, or of a machine with none."""
    if not (measured and measured.throughput and price):
        return None
    return price * max(gpus, 1) / 3600 * 1000 / measured.throughput
