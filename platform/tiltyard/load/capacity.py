"""How many replies a second a model gives within a latency limit, the search for that, and their cost."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from tiltyard.load.statistics import Level

CHAIVERSE_LIMIT = 3.7
_LARGEST_BATCH = 1024
_LEAST_GAIN = 1.05  # In throughput, from twice the batch size. With less, more load only makes a queue.


@dataclass(frozen=True)
class Capacity:
    throughput: float  # 0 if even the smallest batch size is over the limit.
    low: float  # The ends of its 95% interval: 0 and infinity if the sample is too small to give them.
    high: float
    requests: int  # The fewest behind any level.
    open_above: int | None = None  # The largest batch size, if it was still gaining: it may do more.


@dataclass(frozen=True, order=True)
class _Point:
    size: int
    latency: float
    throughput: float


def _points(levels: Sequence[Level]) -> list[_Point]:
    clean = (level for level in levels if level.is_clean)
    return sorted(
        _Point(lv.batch_size, lv.latency_mean or 0, lv.throughput or 0) for lv in clean if lv.batch_size
    )


def throughput_at(levels: Sequence[Level], limit: float) -> float | None:
    """As Chaiverse has it: the batch size at the limit, over the limit, to two places."""
    batch_size = _batch_size_at(_points(levels), limit)
    return None if batch_size is None else round(batch_size / limit, 2)


def _batch_size_at(points: list[_Point], limit: float) -> float | None:
    """Where mean latency first reaches `limit`; None outside the levels."""
    if not points or points[0].latency > limit:
        return None
    if points[0].latency == limit:
        return points[0].size
    for one, later in pairwise(points):
        if later.latency >= limit:
            return one.size + (later.size - one.size) * (limit - one.latency) / (later.latency - one.latency)
    return None


def capacity(levels: Sequence[Level], limit: float) -> Capacity | None:
    """At the limit, or at a level within it if the server did better with less load."""
    if not (points := _points(levels)):
        return None
    requests = min(level.succeeded for level in levels if level.is_clean and level.batch_size)
    largest = max(level.batch_size or 0 for level in levels)
    is_within = all(point.latency < limit for point in points)
    is_open = is_within and points[-1].size == largest and not _is_saturated(points)
    throughput, (worst, best) = _most_within(points, limit), _interval_ends(levels, limit)
    low, high = min(_most_within(worst, limit), throughput), max(_most_within(best, limit), throughput)
    return Capacity(throughput, low, high, requests, largest if is_open else None)


def _most_within(points: list[_Point], limit: float) -> float:
    best = max((point.throughput for point in points if point.latency <= limit), default=0.0)
    batch_size = _batch_size_at(points, limit)
    return best if batch_size is None else max(best, batch_size / limit)


def _interval_ends(levels: Sequence[Level], limit: float) -> tuple[list[_Point], list[_Point]]:
    """The levels up to the first that is past the limit, at the bad and the good ends of their intervals."""
    points = _points(levels)
    last = max((point.size for point in points if point.latency <= limit), default=0)
    largest = min((point.size for point in points if point.size > last), default=last)
    worst, best = [], []
    for level in levels:
        if level.is_clean and level.batch_size and level.batch_size <= largest:
            fastest, slowest = level.intervals.get("latency_mean", (None, None))
            least, most = level.intervals.get("throughput", (None, None))
            worst.append(_Point(level.batch_size, slowest or math.inf, least or 0))
            best.append(_Point(level.batch_size, fastest or 0, most or math.inf))
    return sorted(worst), sorted(best)


def throughput_within(levels: Sequence[Level], limit: float) -> float | None:
    found = capacity(levels, limit)
    return round(found.throughput, 4) if found else None


def next_batch_size(levels: Sequence[Level], limit: float) -> int | None:
    """Doubles until the limit, a failure or no gain, then halves the gap. None when the search is over."""
    points = _points(levels)
    within = max((point.size for point in points if point.latency <= limit), default=0)
    beyond = min((lv.batch_size for lv in levels if lv.batch_size and lv.batch_size > within), default=None)
    if _is_saturated([point for point in points if point.size <= within]):
        return None
    if beyond is None:
        return min(2 * within, _LARGEST_BATCH) if 0 < within < _LARGEST_BATCH else None
    return (within + beyond) // 2 if beyond - within > max(1, within // 4) else None


def _is_saturated(points: list[_Point]) -> bool:
    smaller = [point.throughput for point in points if 2 * point.size <= points[-1].size]
    return bool(smaller) and points[-1].throughput < _LEAST_GAIN * smaller[-1]


def cost_per_1000(found: Capacity | None, gpus: int, price: float | None) -> float | None:
    """At full use, for a `price` by the GPU-hour. With no GPU, it is the price of the machine."""
    if not (found and found.throughput and price):
        return None
    return price * max(gpus, 1) / 3600 * 1000 / found.throughput
