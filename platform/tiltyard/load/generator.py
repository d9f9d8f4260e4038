"""Spreading one level over the load actors, and those over the nodes."""

import ipaddress
import time
from collections.abc import Mapping, Sequence
from itertools import cycle, islice
from typing import Any, Self
from urllib.parse import urlsplit

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from tiltyard.cluster.mailbox import ON_HEAD
from tiltyard.load.actor import LoadActor, Sent
from tiltyard.load.schedule import ActorSchedule
from tiltyard.load.targets import Target

Node = Mapping[str, Any]  # An item of `ray.nodes()`.


def placement(url: str, actors: int, nodes: Sequence[Node]) -> list[Node]:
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
        actor, nodes = ray.remote(LoadActor), placement(target.proxy or target.url, actors, ray.nodes())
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
        # All of them, as one that was still starting would take the server's processor.
        ray.get([actor.__ray_ready__.remote() for actor in self._actors])
        return self

    def __exit__(self, *_: object) -> None:
        for actor in self._actors:
            ray.kill(actor)

    def run(self, shares: Sequence[ActorSchedule]) -> Sent:
        actors = self._actors[: len(shares)]
        ray.get([actor.load.remote(share) for actor, share in zip(actors, shares, strict=True)])
        zero = time.time()
        ray.get([actor.measure.remote() for actor in actors])
        parts: list[Sent] = ray.get([actor.stop.remote() for actor in actors])
        timings = [t.model_copy(update={"started_at": zero + t.started_at}) for p in parts for t in p.timings]
        return Sent(sorted(timings, key=lambda timing: timing.started_at), max(part.busy for part in parts))
