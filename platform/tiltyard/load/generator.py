"""Spreading the lanes of one batch size over the load actors."""

from collections.abc import Sequence
from types import TracebackType
from typing import Self

import ray

from tiltyard.chat.conversation import Conversation
from tiltyard.cluster.mailbox import ON_HEAD
from tiltyard.load.lanes import Lane, LoadActor, Target
from tiltyard.load.timing import Timing


def deal(prompts: Sequence[Conversation], batch_size: int, round_number: int) -> list[Lane]:
    """Every prompt once. With more lanes than prompts, they go round again until each lane has one."""
    dealt = [prompts[index % len(prompts)] for index in range(max(len(prompts), batch_size))]
    hands = [tuple(dealt[lane::batch_size]) for lane in range(batch_size)]
    return [
        Lane(
            round=round_number, batch_size=batch_size, number=lane, warm_up=hands[lane - 1][-1], prompts=hand
        )
        for lane, hand in enumerate(hands)
    ]


class LoadGenerator:
    def __init__(self, target: Target, actors: int, name: str) -> None:
        # On the head, because that is where the gateway listens on loopback.
        actor = ray.remote(LoadActor)
        self._actors = [
            actor.options(name=f"{name}.load-{number}", num_cpus=0, resources=ON_HEAD).remote(target)
            for number in range(1, actors + 1)
        ]

    def __enter__(self) -> Self:
        ray.get([actor.ready.remote() for actor in self._actors])
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        for actor in self._actors:
            ray.kill(actor)

    def run(self, prompts: Sequence[Conversation], batch_size: int, round_number: int = 1) -> list[Timing]:
        lanes, count = deal(prompts, batch_size, round_number), len(self._actors)
        ray.get([actor.measure.remote(lanes[index::count]) for index, actor in enumerate(self._actors)])
        timings = [timing for part in ray.get([a.stop.remote() for a in self._actors]) for timing in part]
        return sorted(timings, key=lambda timing: timing.started_at)
