"""The load generator: it spreads one level over the load actors, and the actors over the nodes."""

import ipaddress
import time
from collections.abc import Mapping, Sequence
from itertools import cycle, islice
from typing import Any, Self
from urllib.parse import urlsplit

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from tiltyard.cluster.mailbox import ON_HEAD
from tiltyard.load.actor import LoadActor, LoadResult
from tiltyard.load.schedule import ActorSchedule
from tiltyard.load.targets import Target

RayNode = Mapping[str, Any]  # An item of `ray.nodes()`.


def place_actors(url: str, actors: int, nodes: Sequence[RayNode]) -> list[RayNode]:
    """The node of each load actor: the head, then each live worker in turn.

    Ray's SPREAD would not do: it places an actor that claims no resources on a random node.
    """
    live = sorted((node for node in nodes if node["Alive"]), key=lambda node: node["NodeManagerAddress"])
    head = [node for node in live if ON_HEAD.keys() <= node["Resources"].keys()]
    workers = [node for node in live if node not in head]
    # Jobs run on the head, so that is the node that an address on loopback means.
    return list(islice(cycle(head if _is_loopback(url) else head + workers), actors))


def _is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return (address := ipaddress.ip_address(host)).is_loopback or address.is_unspecified
    except ValueError:
        return host.rpartition(".")[2] == "localhost"


class LoadGenerator:
    def __init__(self, target: Target, actors: int, name: str) -> None:
        actor, nodes = ray.remote(LoadActor), place_actors(target.proxy or target.url, actors, ray.nodes())
        self.nodes = sorted({node["NodeManagerAddress"] for node in nodes})
        self._actors = [
            actor.options(
                name=f"{name}.load-{number}",
                num_cpus=0,
                scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False),
            ).remote(target)
            for number, node in enumerate(nodes, 1)
        ]

    def __enter__(self) -> Self:
        # An actor that was still starting would take processor time from the server.
        ray.get([actor.__ray_ready__.remote() for actor in self._actors])
        return self

    def __exit__(self, *_: object) -> None:
        for actor in self._actors:
            ray.kill(actor)

    def run(self, schedules: Sequence[ActorSchedule]) -> LoadResult:
        actors = self._actors[: len(schedules)]
        ray.get([actor.load.remote(schedule) for actor, schedule in zip(actors, schedules, strict=True)])
        start = time.time()
        ray.get([actor.measure.remote() for actor in actors])
        parts: list[LoadResult] = ray.get([actor.stop.remote() for actor in actors])
        timings = sorted((timing for part in parts for timing in part.timings), key=lambda t: t.started_at)
        timings = [timing.model_copy(update={"started_at": start + timing.started_at}) for timing in timings]
        return LoadResult(timings, max(part.busy for part in parts))
