"""Runs that need a cluster and runs that need none, in one store. `gpus=None` is a driver without one."""

import json
import socket
from contextlib import nullcontext

import pytest

from support.history import add
from support.world import LIFE, in_the_arena
from tiltyard.api import driving
from tiltyard.api.run_request import RunOptions, RunRequest
from tiltyard.cluster.connection import Cluster
from tiltyard.errors import Fault
from tiltyard.lifecycle import driver, loop
from tiltyard.lifecycle.cluster_need import needs_cluster
from tiltyard.lifecycle.stages.tasks import Tasks
from tiltyard.settings.operator import Settings
from tiltyard.store.lineup import Lineup

URL = "http://127.0.0.1:1/v1"
ENDPOINT = {"endpoint": {"url": URL, "model": "m"}}
SWEPT = {"endpoint": ENDPOINT["endpoint"] | {"sweep": True}}
AT_URLS = {"judge_url": URL, "judge_model": "judge"}
ENDPOINT_LIFE = ["preflight", "answer", "safety", "battles", "teardown"]


@pytest.fixture
def add_endpoint(world, store):
    in_the_arena(world, URL, URL)
    return lambda **settings: add(store, settings=Settings(**AT_URLS, **settings), **ENDPOINT)


@pytest.mark.parametrize(
    ("fields", "settings", "is_needed"),
    [
        (ENDPOINT, AT_URLS, False),
        (ENDPOINT, {"arena_prompts": 0}, False),
        (SWEPT, AT_URLS | {"measure_speed": False}, False),
        (SWEPT, AT_URLS, True),
        (ENDPOINT, {}, True),
        (ENDPOINT, AT_URLS | {"safety_model": "org/guard"}, True),
        (ENDPOINT, {"safety_url": URL, "safety_model": "guard"}, True),
        ({}, AT_URLS | {"measure_speed": False}, True),
    ],
)
def test_weights_a_sweep_or_a_local_scorer_need_a_cluster(store, fields, settings, is_needed):
    assert needs_cluster(store.get(add(store, settings=Settings(**settings), **fields))) == is_needed


def test_a_local_scorer_that_was_planned_still_needs_a_cluster_under_new_settings(world, store):
    in_the_arena(world)
    one = add(store, **ENDPOINT)
    world.until(lambda: world.is_in(one, "answer"), gpus=0)
    store.apply_settings(one, Settings(**AT_URLS))
    assert needs_cluster(store.get(one))


@pytest.mark.parametrize("stage", ["sweep", "battles"])  # The first runs alone, and the second one at a time.
def test_work_that_needs_a_cluster_is_neither_touched_nor_waited_for(world, store, add_endpoint, stage):
    served, world.script.outcomes = add(store), {stage: None}
    world.until(lambda: world.is_in(served, stage), gpus=0)
    left, endpoint, world.script.outcomes = store.get(served), add_endpoint(), {}
    world.driver(None).take_over()
    world.until(lambda: store.get(endpoint).finished_at, gpus=None)
    assert (world.stages(endpoint), store.get(served)) == (ENDPOINT_LIFE, left)


def test_an_endpoint_waits_for_the_cluster_that_the_rest_of_its_run_needs(world, store, add_endpoint):
    endpoint, served = store.get(add_endpoint()), store.get(add(store))
    lineup = Lineup.of([endpoint.submission, served.submission], 0)
    baseline, _ = store.add(lineup, endpoint.settings, endpoint.conversations, "dev")
    world.tick(20, gpus=None)
    assert (world.stages(endpoint.id), world.stages(baseline)) == (ENDPOINT_LIFE, [])


@pytest.mark.parametrize(("first", "then"), [(None, None), (None, 0), (0, None)])
def test_either_driver_goes_on_a_day_later_though_the_first_cluster_is_up(
    world, store, add_endpoint, monkeypatch, first, then
):
    monkeypatch.setattr(driver, "_SHUTDOWN_SECONDS", 0)
    one, world.script.outcomes = add_endpoint(), {"answer": None}
    with socket.create_server(("127.0.0.1", 0)) as cluster:
        world.address = f"127.0.0.1:{cluster.getsockname()[1]}"
        world.until(lambda: world.is_in(one, "answer"), first)
        world.now += 86_400
        world.driver(then).take_over()
    world.tick(2, then)
    world.script.outcomes = {}
    world.until(lambda: not store.active(), then)
    assert world.stages(one) == ENDPOINT_LIFE


class Runs:
    """`Run.drive` on scripted stages. `joins` counts the times that it turned to Ray."""

    def __init__(self, world, folder, monkeypatch):
        self._folder, self.joins, self.was_cleared = folder, 0, False
        monkeypatch.setattr(driving, "connect", self._connect)
        monkeypatch.setattr(loop.Loop, "__init__", self._scripted(world, loop.Loop.__init__))
        monkeypatch.setattr(Tasks, "wait", lambda *_: None)
        for name, value in AT_URLS.items():
            monkeypatch.setenv(f"TILTYARD_{name.upper()}", value)
        in_the_arena(world, URL, URL)

    def queue(self, document):
        (path := self._folder / "submission.json").write_text(json.dumps(document))
        return driving.Run.queue(RunRequest.to_run([path], RunOptions()))

    def _connect(self, _):
        self.joins += 1
        return nullcontext(Cluster("", "", 0))

    def _scripted(self, world, start):
        def start_scripted(one, store, lock, cluster, log):
            start(one, store, lock, None, log)
            one.driver = world.driver(0 if cluster else None)
            one.clear_cluster = lambda: setattr(self, "was_cleared", bool(cluster))

        return start_scripted


@pytest.fixture
def runs(world, tmp_path, monkeypatch):
    return Runs(world, tmp_path, monkeypatch)


def test_a_run_that_needs_a_cluster_takes_over_from_one_that_has_none(world, runs):
    first, second = runs.queue(ENDPOINT), runs.queue({"model_repo": "org/model"})
    first.drive(lambda *_: None)
    assert (first.conclude(), runs.joins, world.stages(second.ids[0])) == (True, 0, [])
    second.drive(lambda *_: None)
    assert (second.conclude(), runs.joins, world.stages(second.ids[0])[:5]) == (True, 1, LIFE[:5])


def test_a_cluster_is_cleared_though_a_later_run_that_needs_none_is_under_way(world, store, runs):
    first, later = runs.queue({"model_repo": "org/model"}), []

    def queue_the_next(_, states):
        if not later and world.is_in(states[0].id, "safety"):
            later.append(runs.queue(ENDPOINT))
            world.script.outcomes = {"answer": None}

    first.drive(queue_the_next)
    (second,), world.script.outcomes = later, {}
    assert runs.was_cleared and world.is_in(second.ids[0], "answer")
    second.drive(lambda *_: None)
    assert (second.conclude(), runs.joins, store.active()) == (True, 1, [])


def test_only_a_run_that_needs_a_cluster_needs_the_artifact_store(runs, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("TILTYARD_ARTIFACTS", str(tmp_path / "file" / "artifacts"))
    runs.queue(ENDPOINT)
    with pytest.raises(Fault, match="cannot hold the artifacts"):
        runs.queue({"model_repo": "org/model"})
