"""Dividing one level of load into a schedule for each load actor."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby, pairwise

from tiltyard.load.targets import LoadRequest
from tiltyard.load.timing import Phase
from tiltyard.settings.sections import Arrivals

ChatRequests = Sequence[LoadRequest]  # Consecutive turns.
RequestSequence = Sequence[tuple[int, LoadRequest]]  # Pairs of a chat's number and a request.

# A sequence has one warm-up request, the measured requests, and then this many to keep the load on.
DRAIN_REQUESTS = 4
_WARM_UP_LATENCIES = 6  # At a fixed rate, the warm-up lasts this many times the latency of a single request.


@dataclass(frozen=True)
class Lane:
    """A client with one request in flight. It repeats its first request until every lane has had a reply."""

    number: int
    chats: Sequence[ChatRequests]
    measured: int


@dataclass(frozen=True)
class ActorSchedule:
    round: int
    batch_size: int | None = None
    lanes: Sequence[Lane] = ()
    rate: float | None = None
    arrivals: Sequence[tuple[float, Phase]] = ()
    chats: Sequence[ChatRequests] = ()

    @property
    def measured(self) -> int:
        return sum(lane.measured for lane in self.lanes) + sum(p == "measured" for _, p in self.arrivals)


def closed_loop(
    sequence: RequestSequence, batch_size: int, actors: int, round_number: int = 1
) -> list[ActorSchedule]:
    """Schedules for `batch_size` lanes. Each takes a slice, so all sizes measure the same requests."""
    count = len(sequence) - 1 - DRAIN_REQUESTS
    ends = [count * number // batch_size for number in range(batch_size + 1)]
    lanes = [
        Lane(number, _chats(sequence[start : end + 1 + DRAIN_REQUESTS]), end - start)
        for number, (start, end) in enumerate(pairwise(ends))
    ]
    return [
        ActorSchedule(round_number, batch_size, lanes[actor::actors])
        for actor in range(min(actors, batch_size))
    ]


def open_loop(
    sequence: RequestSequence, rate: float, kind: Arrivals, latency: float, actors: int
) -> list[ActorSchedule]:
    """Schedules for `rate` requests a second. `latency` is that of a single request, in seconds."""
    count, generator = len(sequence) - 1 - DRAIN_REQUESTS, random.Random(0)
    warm_up = max(1, math.ceil(_WARM_UP_LATENCIES * rate * latency))
    counts: dict[Phase, int] = {"warm-up": warm_up, "measured": count, "drain": warm_up + count}
    gaps: list[float] = []
    for number in counts.values():
        drawn = [generator.expovariate(1) if kind == "poisson" else 1.0 for _ in range(number)]
        scale = number / rate / sum(drawn)  # Unscaled, a short level's rate would be off by chance.
        gaps += [gap * scale for gap in drawn]
    phases = [phase for phase, number in counts.items() for _ in range(number)]
    arrivals = list(zip(accumulate(gaps[1:], initial=0.0), phases, strict=True))
    chats = _chats(sequence)
    return [
        ActorSchedule(1, rate=rate, arrivals=arrivals[actor::actors], chats=chats[actor::actors] or chats)
        for actor in range(actors)
    ]


def _chats(sequence: RequestSequence) -> list[ChatRequests]:
    return [[request for _, request in turns] for _, turns in groupby(sequence, key=lambda turn: turn[0])]
