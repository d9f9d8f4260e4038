"""A cluster that is already there, with two logical GPUs, and that must be left as it was found."""

import json
import time
from contextlib import contextmanager

import pytest
import ray
from ray.job_submission import JobSubmissionClient

from support.cluster import actors_of
from support.commands import ONE_THREAD, brief_settings
from support.servers import serving
from tiltyard.cluster.applications import Applications
from tiltyard.cluster.connection import connect, environment
from tiltyard.cluster.local import free_port, local_cluster
from tiltyard.cluster.names import Names
from tiltyard.cluster.processes import APPLICATION_MARK, marked_processes

# No test here reads Ray's metrics, and gathering them keeps several processes busy.
NO_METRICS = {"RAY_enable_metrics_collection": "0", "REPORTER_UPDATE_INTERVAL_MS": "60000"}


@pytest.fixture(scope="package")
def cluster(tmp_path_factory):
    state = tmp_path_factory.mktemp("ray")
    with (
        environment(ONE_THREAD | NO_METRICS),
        local_cluster(state, ["--num-gpus=2"]) as joining,
        environment(joining),
        ray_messages_in(state / "messages.log"),
        connect(state) as cluster,
    ):
        yield cluster


@contextmanager
def ray_messages_in(path):
    """Ray prints messages about dead actors at any time, which `cli` would take for a command's output."""
    with path.open("w", buffering=1) as log, pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "ray._private.worker.print_to_stdstream", lambda batch, **_: print(*batch["lines"], file=log)
        )
        yield


@pytest.fixture(scope="module", autouse=True)
def everything_is_given_back(cluster, store):
    yield
    jobs = JobSubmissionClient(cluster.dashboard_url).list_jobs()
    assert [job.submission_id for job in jobs if job.submission_id and not job.status.is_terminal()] == []
    assert Applications(cluster).routes() == {}
    deadline = time.monotonic() + 20  # Ray's own accounts trail by a moment.
    while held(cluster, store) != ([], [], 0) and time.monotonic() < deadline:
        time.sleep(0.5)
    assert held(cluster, store) == ([], [], 0)


def held(cluster, store):
    """The store's live actors, its engines' processes, and the number of GPUs in use."""
    actors = [actor.name for actor in actors_of(cluster, store) if actor.state != "DEAD"]
    processes = [
        p
        for state in store.all()
        for p in marked_processes(APPLICATION_MARK, Names(store.id).application(state.id))
    ]
    return actors, processes, 2 - ray.available_resources().get("GPU", 0)


@pytest.fixture(scope="module")
def webhook():
    """The list of events that a webhook has received. Its `url` is the webhook's."""

    class Events(list):
        def __call__(self, handler):
            self.append(json.loads(handler.body))
            return 200, {}, {}

    with serving(events := Events()) as events.url:
        yield events


@pytest.fixture(scope="module")
def up(python, tiny_model, tiny_reward, folder):
    """Starts `tiltyard up`, and returns the command once the service is at its `url`."""

    def start(*arguments, env=None):
        port, settings = (
            free_port(),
            brief_settings(REWARD_REPO=tiny_reward, API_FOLDERS=f"{tiny_model},{folder}"),
        )
        service = python("-m", "tiltyard", "up", "--port", port, *arguments, env=settings | (env or {}))
        service.url = f"http://127.0.0.1:{port}"
        service.until_logged(f"Tiltyard is up at {service.url}")
        return service

    return start
