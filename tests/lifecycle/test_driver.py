"""The driver's decisions, on a real store. The stages are scripted, to make each fault happen."""

import socket
from contextlib import nullcontext

import pytest
from ray.util.state.exception import ServerUnavailable

from support.history import add
from support.world import ARENA, LIFE, LOST, in_the_arena
from tiltyard.cluster.connection import Cluster
from tiltyard.cluster.local import free_port
from tiltyard.cluster.names import Names
from tiltyard.errors import Fault, Outage
from tiltyard.lifecycle import driver
from tiltyard.lifecycle.artifact_access import require_artifact_access
from tiltyard.lifecycle.gpu_time import gpu_seconds
from tiltyard.settings.operator import Settings


def test_a_life_runs_each_stage_once_and_passes_through_each_status(world, store):
    one = add(store)
    world.tick(20)
    changes = [line.entry.split()[2] for line in store.log_lines([one]) if line.entry.startswith("Status is")]
    assert changes == ["pending:", "deployed:", "inactive:", "torndown:"]
    assert (world.stages(one), store.active()) == (LIFE, [])


def test_a_bug_fails_once_with_its_cause_and_is_released(world, store):
    one, world.script.outcomes = add(store), {"quantize": [TypeError()]}
    world.tick(20)
    assert (store.get(one).status, store.get(one).error) == ("failed", "TypeError")
    assert (world.stages(one), store.active()) == (["preflight", "quantize", "release"], [])


def test_a_transient_fault_is_retried_with_growing_waits_until_the_attempts_run_out(world, store):
    one, world.script.outcomes = add(store), {"quantize": [LOST, ConnectionError("reset"), LOST]}
    world.tick(30)
    first, second, third = (attempt for attempt in store.get(one).attempts if attempt.stage == "quantize")
    assert (second.started_at - first.finished_at, third.started_at - second.finished_at) == (2, 4)
    assert (store.get(one).status, store.get(one).error) == ("failed", "node lost")


def test_a_lost_replica_is_deployed_again_and_only_the_broken_measurement_is_repeated(world, store):
    one, world.script.outcomes = add(store), {"sweep": [LOST]}
    world.tick(30)
    assert world.stages(one) == [*LIFE[:5], "deploy", "sweep", "teardown"]
    assert store.get(one).status == "torndown"


def test_a_stage_that_hangs_fails_at_its_deadline(world, store):
    one, world.script.outcomes = add(store, settings=Settings(stage_timeout=5)), {"deploy": None}
    world.tick(20)
    assert "deploy did not finish within 5 s" in store.get(one).error
    assert world.stages(one)[-1] == "release"


def test_a_day_without_a_driver_does_not_count_against_a_stage(world, store):
    one, world.script.outcomes = add(store), {"deploy": None}
    world.tick(8)
    world.now += 86_400
    world.driver().take_over()
    world.tick(3)
    assert store.get(one).running.stage == "deploy"


def test_work_on_another_cluster_is_adopted_only_once_that_cluster_is_gone(world, store, monkeypatch):
    monkeypatch.setattr(driver, "_SHUTDOWN_SECONDS", 0)
    one, world.script.outcomes = add(store), {"sweep": None}
    with socket.create_server(("127.0.0.1", 0)) as first_cluster:
        world.address = first = f"127.0.0.1:{first_cluster.getsockname()[1]}"
        world.tick(12)
        world.address = f"127.0.0.1:{free_port()}"
        with pytest.raises(Fault, match=f"Run with RAY_ADDRESS={first}"):
            world.driver().take_over()
    world.driver().take_over()
    assert store.get(one).cluster_address == world.address


def test_a_hiccup_of_the_dashboard_does_not_fail_a_teardown(world, store):
    hiccups = [RuntimeError("Request failed with status code 503: busy."), ServerUnavailable("down")]
    one, world.script.outcomes = add(store), {"teardown": hiccups}
    world.tick(30)
    assert store.get(one).status == "torndown"


def test_a_teardown_that_never_finishes_fails_the_submission(world, store):
    one = add(store, settings=Settings(stage_timeout=3))
    world.script.outcomes = {"teardown": None, "release": None}
    world.tick(30)
    assert (store.get(one).status, store.active()) == ("failed", [])


@pytest.mark.parametrize("ticks", range(11))
def test_a_stop_at_any_moment_releases_whatever_had_been_started(world, store, ticks):
    one = add(store)
    world.tick(ticks)
    started = world.stages(one)
    store.interrupt(one, "Interrupted.")
    world.tick(6)
    state = store.get(one)
    assert (state.status, state.error, state.running, store.active()) == (
        "failed",
        "Interrupted.",
        None,
        [],
    )
    assert world.stages(one) == started + ["release"] * ("quantize" in started)


@pytest.mark.parametrize(("gpus", "replicas", "at_once"), [(0, 1, 1), (1, 1, 1), (2, 1, 2), (5, 2, 2)])
def test_submissions_take_slots_in_order_and_wait_when_there_are_none(world, store, gpus, replicas, at_once):
    ids = [add(store, settings=Settings(replicas=replicas)) for _ in range(3)]
    world.script.outcomes = {"sweep": None}
    world.tick(12, gpus)
    assert [one for one in ids if "quantize" in world.stages(one)] == ids[:at_once]
    world.script.outcomes = {}
    world.tick(36, gpus)
    assert [store.get(one).status for one in ids] == ["torndown"] * 3


def test_a_small_request_does_not_overtake_a_large_one_that_waits(world, store):
    _, large, small = (add(store, settings=Settings(replicas=replicas)) for replicas in (1, 2, 1))
    world.script.outcomes = {"sweep": None}
    world.tick(12, gpus=2)
    assert world.stages(large) == world.stages(small) == ["preflight"]


def test_on_a_cpu_nothing_starts_beside_a_measurement(world, store):
    add(store)
    world.script.outcomes = {"sweep": None}
    world.tick(12)
    late = add(store)
    world.tick(3)
    assert world.stages(late) == []


@pytest.mark.parametrize(("days", "kept"), [(0, False), (7, True)])
def test_a_shared_artifact_stays_until_its_last_user_has_gone_and_the_retention_is_over(
    world, store, days, kept
):
    for key, maker in (("key", store.id), ("reused", "another")):
        with world.artifacts.create(key, {}, Names(maker).application("model_v1")) as draft:
            (draft / "weights").write_text("w")
    settings = Settings(artifact_retention_days=days)
    first, second = add(store, settings=settings), add(store, settings=settings)
    for one in (first, second):
        store.use_artifacts(one, ["key", "reused"])
    world.tick(18)
    assert [state.id for state in store.active()] == [second]
    assert world.artifacts.find("key")
    world.tick(18)
    assert bool(world.artifacts.find("key")) == kept
    world.now += 8 * 86_400
    add(store, settings=settings)
    world.tick(18)
    assert not world.artifacts.folder("key").exists()
    assert world.artifacts.find("reused") and store.artifacts_unused_since(world.now) == []


def test_the_replica_is_freed_before_any_scoring_and_the_status_says_why(world, store):
    one = add(store)
    in_the_arena(world)
    world.tick(30)
    assert world.stages(one) == [*LIFE[:-1], *ARENA, "teardown"]
    assert "Status is inactive: it underperforms." in [line.entry for line in store.log_lines([one])]


@pytest.mark.parametrize(
    ("gpus", "url", "goes_on"), [(1, None, True), (0, "http://judge", True), (0, None, False)]
)
def test_a_slow_judge_holds_up_the_next_submission_only_if_it_needs_the_same_cores(
    world, store, gpus, url, goes_on
):
    first, second = add(store), add(store)
    in_the_arena(world, judge_url=url)
    world.script.outcomes = {"battles": None}
    world.tick(50, gpus)
    assert store.get(first).running.stage == "battles"
    assert world.stages(second)[-1] == ("safety" if goes_on else "preflight")


def test_an_endpoint_takes_no_gpu_and_is_swept_only_on_request(world, store):
    add(store)
    plain, swept = (
        add(store, endpoint={"url": "http://host/v1", "model": "m", "sweep": s}) for s in (False, True)
    )
    in_the_arena(world)
    world.script.outcomes = {"deploy": None}
    world.tick(30, gpus=1)
    assert world.stages(plain) == ["preflight", "answer", "safety", "battles", "teardown"]
    assert world.stages(swept) == ["preflight", "sweep", *world.stages(plain)[1:]]


@pytest.mark.parametrize("stage", ["answer", "safety", "battles"])
def test_a_stop_in_the_arena_releases_everything(world, store, stage):
    one = add(store)
    in_the_arena(world)
    world.script.outcomes = {stage: None}
    world.tick(30)
    store.interrupt(one, "Interrupted.")
    world.tick(6)
    assert (store.get(one).status, world.stages(one)[-2:], store.active()) == (
        "failed",
        [stage, "release"],
        [],
    )


def test_an_outage_of_the_bucket_is_waited_out_and_costs_a_retry_only_if_it_lasts(world, store):
    one, world.script.outcomes = add(store), {"quantize": [Outage("S3 is away")] * 400}
    same = world.driver()
    for _ in range(450):
        world.now += 1
        same.tick()
    tries = [attempt for attempt in store.get(one).attempts if attempt.stage == "quantize"]
    assert [attempt.outcome for attempt in tries] == ["retried", "done"]
    assert (tries[0].finished_at - tries[0].started_at, store.get(one).status) == (301, "torndown")


def test_gpu_time_is_one_gpu_while_quantizing_and_all_replicas_until_they_are_gone(world, store):
    one, on_cpu = add(store, settings=Settings(replicas=2)), add(store, settings=Settings(gpus=0))
    assert gpu_seconds(store.get(one), world.now) is None
    world.tick(50, gpus=2)
    at = {attempt.stage: attempt for attempt in store.get(one).attempts}
    served = at["teardown"].finished_at - at["deploy"].started_at
    assert gpu_seconds(store.get(one), world.now) == 1 + 2 * served > 10
    assert gpu_seconds(store.get(on_cpu), world.now) == 0


@pytest.mark.parametrize(
    ("location", "nodes", "is_fixed", "settings", "is_refused"),
    [
        ("/folder", [0, 1], True, {}, True),
        ("/folder", [0], False, {"gpus": 4}, True),
        ("/folder", [2], False, {"gpus": 2}, False),
        ("/folder", [0, 1], True, {"shared_disk": True}, False),
        ("s3://bucket/artifacts", [0, 1], True, {}, False),
    ],
)
def test_a_folder_is_refused_where_another_node_would_need_it(
    monkeypatch, location, nodes, is_fixed, settings, is_refused
):
    monkeypatch.setattr(Cluster, "gpus_by_node", lambda _: nodes)
    with pytest.raises(Fault, match="shared_disk") if is_refused else nullcontext():
        require_artifact_access(
            location, Cluster("", "", sum(nodes), is_fixed=is_fixed), Settings(**settings)
        )
