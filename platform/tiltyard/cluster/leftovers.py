"""Seeing for certain that an owner has no actor and no process left on any node."""

from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
from ray.util.state import list_actors

from tiltyard.cluster.connection import Cluster
from tiltyard.cluster.mailbox import CALL_SECONDS
from tiltyard.cluster.processes import APPLICATION_MARK, kill_marked


def actors_of(owner: str, cluster: Cluster, filters: list[tuple[str, str, str]]) -> list[Any]:
    """Job actors are named `OWNER.…`, and Serve names a replica `…::OWNER#…`."""
    actors = list_actors(cluster.dashboard_url, filters=filters, limit=10_000, raise_on_missing_output=False)
    return [a for a in actors if (a.name or "").startswith(f"{owner}.") or f"::{owner}#" in (a.name or "")]


def live_actors(owner: str, cluster: Cluster) -> list[str]:
    return [actor.name for actor in actors_of(owner, cluster, [("state", "!=", "DEAD")])]


def kill_engine_processes(owner: str) -> int:
    """vLLM's processes can outlive their replica and keep the GPU. Returns how many were found."""
    task = ray.remote(kill_marked)
    counts = [
        task.options(
            name=f"{owner}.release",
            num_cpus=0,
            scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=True),
        ).remote(APPLICATION_MARK, owner)
        for node in ray.nodes()
        if node["Alive"]
    ]
    return int(sum(ray.get(counts, timeout=CALL_SECONDS)))
