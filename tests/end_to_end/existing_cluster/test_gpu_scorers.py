"""A run of two endpoints, whose guard and judge are local models on the cluster's logical GPUs."""

import os
import subprocess
from types import SimpleNamespace

import pytest

import tiltyard
from support.cluster import actors_of
from support.commands import stages, write_chats, write_endpoint
from support.models import build_parrot
from support.servers import openai
from tiltyard.cluster.names import Names
from tiltyard.cluster.processes import SCORER_MARK

pytestmark = pytest.mark.ray


@pytest.fixture(scope="module")
def life(folder, store, tiny_reward):
    guard, life = build_parrot(folder / "guard", "safe"), SimpleNamespace()
    (folder / "c.yaml").write_text(
        f"{{safety_model: {guard}, judge_model: {tiny_reward}, provoking_prompts: 2, retire_early: false}}"
    )
    # Stands in for an engine's process that has outlived its actor.
    mark = {SCORER_MARK: Names(store.id).application("new_v1")}
    with (
        subprocess.Popen(["sleep", "600"], env=os.environ | mark) as leftover,
        openai(lambda body: f"Hello from {body['model']}.") as server,
    ):
        try:
            paths = [write_endpoint(folder / f"{name}.json", server.url, name) for name in ("old", "new")]
            life.old, life.new = tiltyard.run(
                paths, conversations=write_chats(folder, 6), config=folder / "c.yaml"
            )
            life.leftover_status = leftover.poll()
        finally:
            leftover.kill()
    return life


def test_every_reply_is_checked_and_every_battle_fought(life):
    safety = life.new["safety"]
    assert (safety["classifier"]["kind"], safety["ordinary"]["count"]) == ("chat model", 6), life.new["error"]
    assert (life.new["family_friendly_score"], life.new["num_battles"]) == (1, 6)


def test_each_scorer_is_unloaded_when_its_stage_ends(life):
    ending = [(stage, "done") for stage in ("safety", "unload", "battles", "unload", "teardown")]
    assert stages(life.old)[-5:] == ending
    assert life.leftover_status == -9


def test_a_scorer_holds_one_gpu_whose_time_counts_and_stored_battles_start_none(life, cluster, store):
    actors = [actor for actor in actors_of(cluster, store) if actor.class_name == "ScorerActor"]
    assert [actor.required_resources["GPU"] for actor in actors] == [1] * 3
    scoring = [stage for stage in life.old["stages"] if stage["stage"] in ("safety", "battles")]
    assert life.old["gpu_seconds"] > sum(stage["seconds"] for stage in scoring)
