"""Removing what bears this store's name on the cluster, but belongs to no submission that is under way."""

import contextlib
from collections.abc import Collection

import ray

from tiltyard.cluster.cleanup import kill_engine_processes, named_actors, owners_of_processes
from tiltyard.lifecycle.stages.context import StageContext
from tiltyard.lifecycle.stages.release import delete_drafts
from tiltyard.progress import log_info


def remove_orphans(context: StageContext, under_way: Collection[str], asks_nodes: bool = True) -> list[str]:
    """Starts to remove each orphan, and returns their owners. All are gone once it returns none."""
    names, actors = context.names, named_actors(context.cluster)
    processes = owners_of_processes(f"{names.store}.orphans") if asks_nodes else ()
    seen = (*context.applications.routes(), *context.jobs.running(), *actors, *processes)
    owners = {owner for name in seen if (owner := names.owner_of(name))}
    orphans = sorted(owners - {names.application(submission_id) for submission_id in under_way})
    for owner in orphans:
        if context.applications.delete(owner):
            kill_engine_processes(owner)
        if context.jobs.stop_all(owner):
            continue  # A job would take the loss of its actor for a fault.
        for name, namespace in actors.items():
            if names.owner_of(name) == owner:
                with contextlib.suppress(ValueError):  # It has just gone.
                    ray.kill(ray.get_actor(name, namespace))
        delete_drafts(context, owner, log_info)
    return orphans
