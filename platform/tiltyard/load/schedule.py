"""Who sends what, and when: one level as a share for each load actor."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby

from tiltyard.load.targets import LoadRequest
from tiltyard.load.timing import Phase
from tiltyard.settings.sections import Arrivals

ChatRequests = Sequence[LoadRequest]  # Consecutive turns.
RequestSequence = Sequence[tuple[int, LoadRequest]]  # Each request after the number of its chat.

# A line has a warm-up before its measured requests, and these after them to keep the load on.
AFTER = 4
_WARM_UP = 6


@dataclass(frozen=True)
class Lane:
    """It keeps one request in flight. It warms up on its first, until every lane has had a reply."""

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


def in_lanes(
    line: RequestSequence, batch_size: int, actors: int, round_number: int = 1
) -> list[ActorSchedule]:
    """Each lane takes a stretch of the line, after the turn before, so every size measures alike."""
    count = len(line) - 1 - AFTER
    ends = [count * number // batch_size for number in range(batch_size + 1)]
    lanes = [
        Lane(
            number, _chats(line[ends[number] : ends[number + 1] + 1 + AFTER]), ends[number + 1] - ends[number]
        )
        for number in range(batch_size)
    ]
    return [
        ActorSchedule(round_number, batch_size, lanes[actor::actors])
        for actor in range(min(actors, batch_size))
    ]


def at_rate(
    line: RequestSequence, rate: float, kind: Arrivals, latency: float, actors: int
) -> list[ActorSchedule]:
    """`latency` is that of a request alone. The warm-up lasts several of those, for the load to build up."""
    count, draw = len(line) - 1 - AFTER, random.Random(0)
    warm_up = max(1, math.ceil(_WARM_UP * rate * latency))
    counts: dict[Phase, int] = {"warm-up": warm_up, "measured": count, "drain": warm_up + count}
    gaps: list[float] = []
    for number in counts.values():
        drawn = [draw.expovariate(1) if kind == "poisson" else 1.0 for _ in range(number)]
        scale = number / rate / sum(drawn)  # Or a short level's rate would be off by chance.
        gaps += [gap * scale for gap in drawn]
    phases = [phase for phase, number in counts.items() for _ in range(number)]
    arrivals = list(zip(accumulate(gaps[1:], initial=0.0), phases, strict=True))
    chats = _chats(line)
    return [
        ActorSchedule(1, rate=rate, arrivals=arrivals[actor::actors], chats=chats[actor::actors] or chats)
        for actor in range(actors)
    ]


def _chats(line: RequestSequence) -> list[ChatRequests]:
    return [[request for _, request in turns] for _, turns in groupby(line, key=lambda turn: turn[0])]
