"""Inspecting and disturbing a Ray cluster from outside the product."""

from types import SimpleNamespace

import psutil
from ray.job_submission import JobSubmissionClient
from ray.util.state import list_actors

from tiltyard.cluster.names import Names
from tiltyard.cluster.processes import APPLICATION_MARK, marked_processes


def actors_of(cluster, store):
    actors = list_actors(cluster.dashboard_url, detail=True, limit=10_000)
    return [actor for actor in actors if store.id in actor.name]


def actor_named(cluster, store, words):
    """The store's live actor with these words in its name, or None."""
    live = (actor for actor in actors_of(cluster, store) if actor.state == "ALIVE")
    return next((actor for actor in live if words in actor.name), None)


def process_of(cluster, store, words):
    return psutil.Process(actor_named(cluster, store, words).pid)


def job_names(cluster, store, prefix=""):
    """The sorted names of the store's Ray Jobs, running or ended."""
    names = [job.submission_id or "" for job in JobSubmissionClient(cluster.dashboard_url).list_jobs()]
    return sorted(name for name in names if store.id in name and name.startswith(prefix))


def kill_during_stress_check(command, cluster, store, attempt, choose_victim):
    """Kills `choose_victim(replica)`. Returns the `processes` of tiny_v1's replica, and the `marked` ones."""
    command.until(lambda: command.stderr.count("Stress check, round 1") == attempt)
    replica = process_of(cluster, store, "#tiny-v1#")
    processes = {replica, *replica.children(recursive=True)}
    with_mark = set(marked_processes(APPLICATION_MARK, Names(store.id).application("tiny_v1")))
    choose_victim(replica).kill()
    return SimpleNamespace(processes=processes, marked=with_mark)
