"""Spreading one level over the load actors, and those over the nodes."""

import ipaddress
import time
from collections.abc import Sequence
from typing import Any, Self
from urllib.parse import urlsplit

import ray

from tiltyard.cluster.mailbox import ON_HEAD
from tiltyard.load.actor import LoadActor, Sent
from tiltyard.load.schedule import Share
from tiltyard.load.targets import Target


def placement(url: str) -> dict[str, Any]:
    """Jobs run on the head, so that is the node that an address on loopback means."""
    host = urlsplit(url).hostname or ""
    try:
        is_local = (address := ipaddress.ip_address(host)).is_loopback or address.is_unspecified
    except ValueError:
        is_local = host.rpartition(".")[2] == "localhost"
    return {"resources": ON_HEAD} if is_local else {"scheduling_strategy": "SPREAD"}


def _node(_: LoadActor) -> str:
    return str(ray.util.get_node_ip_address())


class LoadGenerator:
    def __init__(self, target: Target, actors: int, name: str) -> None:
        actor, place = ray.remote(LoadActor), placement(target.proxy or target.url)
        self._actors = [
            actor.options(name=f"{name}.load-{number}", num_cpus=0, **place).remote(target)
            for number in range(1, actors + 1)
        ]

    def __enter__(self) -> Self:
        # All of them, as one that was still starting would take the server's processor.
        self.nodes = sorted(set(ray.get([actor.__ray_call__.remote(_node) for actor in self._actors])))
        return self

    def __exit__(self, *_: object) -> None:
        for actor in self._actors:
            ray.kill(actor)

    def run(self, shares: Sequence[Share]) -> Sent:
        actors = self._actors[: len(shares)]
        ray.get([actor.load.remote(share) for actor, share in zip(actors, shares, strict=True)])
        zero = time.time()
        ray.get([actor.measure.remote() for actor in actors])
        parts: list[Sent] = ray.get([actor.stop.remote() for actor in actors])
        timings = [t.model_copy(update={"started_at": zero + t.started_at}) for p in parts for t in p.timings]
        return Sent(sorted(timings, key=lambda timing: timing.started_at), max(part.busy for part in parts))
