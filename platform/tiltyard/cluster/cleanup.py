"""Seeing for certain that an owner has no actor and no process left on any node."""

from collections.abc import Callable
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
from ray.util.state import list_actors

from tiltyard.cluster.connection import Cluster
from tiltyard.cluster.mailbox import CALL_SECONDS
from tiltyard.cluster.processes import APPLICATION_MARK, kill_marked, values_of

_LIVE = [("state", "!=", "DEAD")]


def _actors(cluster: Cluster, filters: list[tuple[str, str, str]]) -> list[Any]:
    return list(
        list_actors(cluster.dashboard_url, filters=filters, limit=10_000, raise_on_missing_output=False)
    )


def actors_of(owner: str, cluster: Cluster, filters: list[tuple[str, str, str]]) -> list[Any]:
    """Job actors are named `OWNER.…`, and Serve names a replica `…::OWNER#…`."""
    actors = _actors(cluster, filters)
    return [a for a in actors if (a.name or "").startswith(f"{owner}.") or f"::{owner}#" in (a.name or "")]


def live_actors(owner: str, cluster: Cluster) -> list[str]:
    return [actor.name for actor in actors_of(owner, cluster, _LIVE)]


def named_actors(cluster: Cluster) -> dict[str, str]:
    """Each one's namespace, by its name."""
    return {actor.name: actor.ray_namespace for actor in _actors(cluster, _LIVE) if actor.name}


def kill_engine_processes(owner: str) -> int:
    """vLLM's processes can outlive their replica and keep the GPU. Returns how many were found."""
    return int(sum(on_every_node(f"{owner}.release", kill_marked, APPLICATION_MARK, owner)))


def owners_of_processes(task_name: str) -> set[str]:
    return {owner for found in on_every_node(task_name, values_of, APPLICATION_MARK) for owner in found}


def on_every_node(name: str, function: Callable[..., Any], *arguments: str, having: str = "") -> list[Any]:
    """`having` is a resource, which is not claimed."""
    task = ray.remote(function)
    results = [
        task.options(
            name=name,
            num_cpus=0,
            scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=True),
        ).remote(*arguments)
        for node in ray.nodes()
        if node["Alive"] and (not having or node["Resources"].get(having))
    ]
    return list(ray.get(results, timeout=CALL_SECONDS))
