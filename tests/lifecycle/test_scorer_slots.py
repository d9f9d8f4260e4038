"""When scorers get GPUs and give them back, on a real store with scripted stages."""

import pytest

from support.history import add
from support.world import in_the_arena
from tiltyard.cluster.connection import Cluster, GpuSupply
from tiltyard.errors import Fault
from tiltyard.lifecycle.gpu_time import gpu_seconds
from tiltyard.settings.operator import Settings

ENDPOINT = {"endpoint": {"url": "http://127.0.0.1:1/v1", "model": "m"}}


@pytest.fixture(autouse=True)
def idle_cluster(monkeypatch):
    monkeypatch.setattr(Cluster, "gpu_supply", lambda cluster: GpuSupply(cluster.gpus, cluster.gpus))


def scoring(store, submission_id):
    """The stages from its first scoring on. One that had GPUs is in capitals."""
    attempts = store.get(submission_id).attempts
    names = [
        a.stage.upper() if a.ray_name and a.stage in ("safety", "battles") else a.stage for a in attempts
    ]
    return " ".join(names[[a.stage for a in attempts].index("safety") :])


def spans(store, submission_id, first, last):
    """From the start of each attempt at `first` that has a name in Ray, to the end of the next at `last`."""
    attempts = store.get(submission_id).attempts
    return [
        (start.started_at, next(a.finished_at for a in attempts if a.id > start.id and a.stage in last))
        for start in attempts
        if start.stage in first and start.ray_name
    ]


def test_a_scorer_takes_the_gpu_of_the_retired_replica_and_its_time_counts(world, store):
    one = add(store)
    in_the_arena(world, scorer_gpus=1)
    world.until(lambda: not store.active())
    assert scoring(store, one) == "SAFETY unload BATTLES unload teardown"
    held = spans(store, one, ["deploy"], ["retire"]) + spans(store, one, ["safety", "battles"], ["unload"])
    assert gpu_seconds(store.get(one), world.now) == sum(end - start for start, end in held)


def test_a_scorer_works_on_the_cpu_until_the_last_contestant_has_retired(world, store):
    first, second = add(store), add(store)
    in_the_arena(world, scorer_gpus=1)
    world.script.outcomes = {"safety": None}
    world.until(lambda: world.is_in(second, "answer"))
    assert scoring(store, first) == "safety"
    world.tick(10, gpus=1)
    assert (scoring(store, first), scoring(store, second)) == ("safety unload SAFETY", "safety")


@pytest.mark.parametrize(("kind", "meanwhile"), [("classifier", " safety"), ("chat model", "")])
def test_a_new_contestant_gets_a_scorers_gpu_once_that_is_seen_to_be_free(world, store, kind, meanwhile):
    first = add(store)
    in_the_arena(world, kind=kind, scorer_gpus=1)
    world.script.outcomes = {"safety": None, "unload": None, "sweep": []}
    world.until(lambda: world.is_in(first, "safety"))
    late = add(store)
    world.tick(8, gpus=1)
    assert (scoring(store, first), world.stages(late)) == ("SAFETY unload", ["preflight"])
    world.script.outcomes = {"safety": None, "sweep": None}
    world.until(lambda: world.is_in(late, "sweep"))
    assert scoring(store, first) == f"SAFETY unload{meanwhile}"


def test_a_submission_that_preflight_refuses_disturbs_no_scorer(world, store):
    first = add(store)
    in_the_arena(world, scorer_gpus=1)
    world.script.outcomes = {"safety": None}
    world.until(lambda: world.is_in(first, "safety"))
    refused, world.script.outcomes["preflight"] = add(store), [Fault("It does not exist.")]
    world.tick(6, gpus=1)
    assert (store.get(refused).status, scoring(store, first)) == ("failed", "SAFETY")


def test_only_as_many_scorers_make_way_as_the_contestant_needs(world, store):
    in_the_arena(world, scorer_gpus=1)
    ids, world.script.outcomes = [add(store, **ENDPOINT) for _ in range(2)], {"safety": None, "sweep": None}
    world.tick(10, gpus=2)
    late = add(store)
    world.until(lambda: world.is_in(late, "sweep"), gpus=2)
    assert [scoring(store, one) for one in ids] == ["SAFETY", "SAFETY unload safety"]


@pytest.mark.parametrize(
    ("kind", "scorer_gpus", "gpus", "origin"),
    [("chat model", 1, 1, "run"), ("chat model", 2, 2, "api"), ("classifier", 1, 2, "api")],
)
def test_everyone_finishes_and_the_setting_gpus_is_never_exceeded(
    world, store, kind, scorer_gpus, gpus, origin
):
    in_the_arena(world, kind=kind, scorer_gpus=scorer_gpus)
    ids = []
    for _ in range(3):
        ids.append(add(store, settings=Settings(gpus=gpus, chat_seconds=15), origin=origin))
        world.tick(14, gpus=8)
    world.until(lambda: not store.active(), gpus=8)
    assert all(store.get(one).error is None and "battles" in world.stages(one) for one in ids)
    claims = [(*span, 1) for one in ids for span in spans(store, one, ["quantize"], ["retire"])]
    ends = ["unload", "retire"]
    claims += [(*span, scorer_gpus) for one in ids for span in spans(store, one, ["safety", "battles"], ends)]
    assert max(sum(n for start, end, n in claims if start <= at < end) for at, _, _ in claims) == gpus


@pytest.mark.parametrize("supply", [GpuSupply(up=0, idle=0), GpuSupply(up=4, idle=0)])
@pytest.mark.parametrize(("kind", "stage"), [("classifier", "safety"), ("chat model", "SAFETY")])
def test_only_a_chat_model_waits_in_ray_for_a_new_node_or_another_users_gpu(
    world, store, monkeypatch, supply, kind, stage
):
    monkeypatch.setattr(Cluster, "gpu_supply", lambda _: supply)
    one = add(store, settings=Settings(gpus=4), **ENDPOINT)
    in_the_arena(world, kind=kind, scorer_gpus=1)
    world.until(lambda: world.is_in(one, "safety"))
    assert scoring(store, one) == stage
    assert (gpu_seconds(store.get(one), world.now + 5) == 5) == (kind == "chat model")


def test_a_chat_model_waits_for_a_replica_that_is_up_for_chatting_and_says_so(world, store):
    one = add(store, settings=Settings(chat_seconds=20), origin="api")
    in_the_arena(world, kind="chat model", scorer_gpus=1)
    world.until(lambda: not store.active())
    assert world.stages(one)[5:8] == ["answer", "retire", "safety"]
    waiting = "Its safety model waits for a GPU that no contestant needs."
    assert waiting in [line.entry for line in store.log_lines([one])]


@pytest.mark.parametrize("stage", ["safety", "unload"])
def test_an_interruption_releases_a_scorer_that_has_a_gpu(world, store, stage):
    one = add(store)
    in_the_arena(world, scorer_gpus=1)
    world.until(lambda: world.is_in(one, stage))
    store.interrupt(one, "Interrupted.")
    world.until(lambda: not store.active())
    assert world.stages(one)[-2:] == [stage, "release"]
    assert gpu_seconds(store.get(one), world.now) == gpu_seconds(store.get(one), world.now + 100)


def test_a_scorer_that_is_lost_is_unloaded_before_it_starts_again(world, store):
    one, world.script.outcomes = add(store), {"battles": [Fault("node lost", transient=True)]}
    in_the_arena(world, scorer_gpus=1)
    world.until(lambda: not store.active())
    assert scoring(store, one) == "SAFETY unload BATTLES unload BATTLES unload teardown"


@pytest.mark.parametrize(
    ("kind", "stages", "status"),
    [
        ("classifier", "SAFETY unload SAFETY unload safety safety BATTLES unload teardown", "torndown"),
        ("chat model", "SAFETY release", "failed"),
    ],
)
def test_a_scorer_that_fails_on_the_gpu_goes_on_on_the_cpu_if_it_can(world, store, kind, stages, status):
    faults = [Fault("CUDA is out of memory.")] * 2 + [Fault("The actor is lost.", transient=True)]
    one, world.script.outcomes = add(store, settings=Settings(stage_attempts=2)), {"safety": faults}
    in_the_arena(world, kind=kind, scorer_gpus=1)
    world.until(lambda: not store.active())
    assert (scoring(store, one), store.get(one).status) == (stages, status)


def test_scorers_leave_the_gpus_until_a_replica_of_several_is_placed(world, store):
    in_the_arena(world, scorer_gpus=1)
    ids, world.script.outcomes = [add(store, **ENDPOINT) for _ in range(2)], {"safety": None, "deploy": None}
    world.tick(10, gpus=4)
    late = add(store, settings=Settings(tensor_parallel=2))
    world.tick(15, gpus=4)
    assert [scoring(store, one) for one in ids] == ["SAFETY unload safety"] * 2
    world.script.outcomes = {"safety": None, "sweep": None}
    world.until(lambda: world.is_in(late, "sweep"), gpus=4)
    world.tick(6, gpus=4)
    assert [scoring(store, one) for one in ids] == ["SAFETY unload safety unload SAFETY"] * 2


def test_a_chat_model_does_not_wait_for_a_scorer_that_launches_no_node(world, store, monkeypatch):
    monkeypatch.setattr(Cluster, "gpu_supply", lambda _: GpuSupply(up=0, idle=0))
    in_the_arena(world, scorer_gpus=1)
    first, world.script.outcomes = add(store, settings=Settings(gpus=1), **ENDPOINT), {"safety": None}
    world.until(lambda: world.is_in(first, "safety"))
    in_the_arena(world, kind="chat model", scorer_gpus=1)
    second = add(store, settings=Settings(gpus=1), **ENDPOINT)
    world.until(lambda: world.is_in(second, "safety"))
    assert [scoring(store, one) for one in (first, second)] == ["safety", "SAFETY"]


def test_an_interruption_after_all_the_scoring_fails_nothing(world, store):
    one = add(store)
    in_the_arena(world, scorer_gpus=1)
    world.until(lambda: world.stages(one)[-2:] == ["battles", "unload"])
    store.interrupt(one, "Interrupted.")
    world.until(lambda: not store.active())
    assert (store.get(one).status, store.get(one).error) == ("torndown", None)
