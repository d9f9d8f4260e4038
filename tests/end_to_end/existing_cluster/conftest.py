"""A cluster that is already there, with two logical GPUs, and that must be left as it was found."""

import time
from contextlib import contextmanager

import pytest
import ray
from ray.job_submission import JobSubmissionClient

from support.cluster import actors_of
from support.commands import write_submission
from tiltyard.cluster.applications import Applications
from tiltyard.cluster.connection import connect, environment
from tiltyard.cluster.local import local_cluster
from tiltyard.cluster.names import Names
from tiltyard.cluster.processes import APPLICATION_MARK, marked


@pytest.fixture(scope="package")
def cluster(tmp_path_factory):
    state = tmp_path_factory.mktemp("ray")
    with (
        local_cluster(state, ["--num-gpus=2"]) as joining,
        environment(joining),
        news_kept_in(state / "news.log"),
        connect(state) as cluster,
    ):
        yield cluster


@contextmanager
def news_kept_in(path):
    """Ray prints news of dead actors at any time, which `cli` would take for a command's output."""
    with path.open("w", buffering=1) as log, pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "ray._private.worker.print_to_stdstream", lambda news, **_: print(*news["lines"], file=log)
        )
        yield


@pytest.fixture(autouse=True)
def everything_is_given_back(cluster, store):
    yield
    jobs = JobSubmissionClient(cluster.dashboard_url).list_jobs()
    assert [job.submission_id for job in jobs if job.submission_id and not job.status.is_terminal()] == []
    assert Applications(cluster).routes() == {}
    deadline = time.monotonic() + 20  # Ray's own accounts trail by a moment.
    while (left := held(cluster, store)) and time.monotonic() < deadline:
        time.sleep(0.5)
    assert left == []


def held(cluster, store):
    actors = [actor.name for actor in actors_of(cluster, store) if actor.state != "DEAD"]
    processes = [
        p for state in store.all() for p in marked(APPLICATION_MARK, Names(store.id).application(state.id))
    ]
    return actors + processes + ["a GPU"] * (ray.available_resources().get("GPU") != 2)


@pytest.fixture
def submission(tmp_path, tiny_model, tiny_reward):
    def write(name="s", model=tiny_model, **fields):
        fields = {"engine": "transformers", "quantization": "none"} | fields
        return write_submission(tmp_path / f"{name}.json", model, tiny_reward, **fields)

    return write
