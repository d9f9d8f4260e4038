"""Finding what is left of a submission on any node. An owner is the name of its Serve application."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
from ray.util.state import get_log, list_actors

from tiltyard.cluster.connection import Cluster
from tiltyard.cluster.mailbox import CALL_SECONDS
from tiltyard.cluster.processes import APPLICATION_MARK, SCORER_MARK, kill_marked, mark_values

COLOUR = re.compile(r"\x1b\[[0-9;]*m")


def _actors(cluster: Cluster, live_only: bool) -> list[Any]:
    url, filters = cluster.dashboard_url, [("state", "!=", "DEAD")] if live_only else []
    return list(list_actors(url, filters=filters, limit=10_000, raise_on_missing_output=False))


def actors_of(owner: str, cluster: Cluster, live_only: bool = False) -> list[Any]:
    """The owner's actors. Those of its jobs are named `OWNER.…`, and Serve names a replica `…::OWNER#…`."""
    named = (actor for actor in _actors(cluster, live_only) if actor.name)
    return [actor for actor in named if actor.name.startswith(f"{owner}.") or f"::{owner}#" in actor.name]


def live_actors(owner: str, cluster: Cluster) -> list[str]:
    return [actor.name for actor in actors_of(owner, cluster, live_only=True)]


def last_output(actors: Sequence[Any], cluster: Cluster) -> str:
    """What the newest of these actors, and its engine's processes, wrote."""
    if not actors:
        return ""
    newest = max(actors, key=lambda actor: actor.pid or 0).actor_id
    streams = (get_log(cluster.address, actor_id=newest, suffix=name, tail=200) for name in ("err", "out"))
    return COLOUR.sub("", "".join(chunk for stream in streams for chunk in stream))


def named_actors(cluster: Cluster) -> dict[str, str]:
    """The namespace of each live actor, by the actor's name."""
    return {actor.name: actor.ray_namespace for actor in _actors(cluster, live_only=True) if actor.name}


def kill_engine_processes(owner: str) -> int:
    """Returns how many processes it killed. vLLM's can outlive their replica and keep the GPU."""
    return int(sum(on_every_node(f"{owner}.release", kill_marked, APPLICATION_MARK, owner)))


def kill_scorer_processes(owner: str) -> int:
    """The same for the owner's scorer alone. It has a mark only on a GPU node, so no other is asked."""
    return int(sum(on_every_node(f"{owner}.unload", kill_marked, SCORER_MARK, owner, having="GPU")))


def owners_of_processes(task_name: str) -> set[str]:
    return {owner for node in on_every_node(task_name, mark_values, APPLICATION_MARK) for owner in node}


def on_every_node(name: str, function: Callable[..., Any], *arguments: str, having: str = "") -> list[Any]:
    """The function's result on each live node, or on each that has the resource `having`. It claims none."""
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
