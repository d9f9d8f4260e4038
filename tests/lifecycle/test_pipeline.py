"""The pipeline's table: its rows are whole, and the driver follows them."""

import pytest

from support.history import add
from support.world import LIFE, in_the_arena
from tiltyard.lifecycle import history
from tiltyard.lifecycle.conditions import is_served
from tiltyard.lifecycle.pipeline import DEPLOY, PENDING, PIPELINE
from tiltyard.lifecycle.stage import Stage
from tiltyard.lifecycle.stages.runner import StageRunner, load_runners

ENDPOINT = {"endpoint": {"url": "http://127.0.0.1:1/v1", "model": "m"}}


def test_every_row_names_a_runner():
    runners = load_runners(context=None)
    assert list(runners) == [stage.name for stage in PIPELINE]
    assert all(isinstance(runner, StageRunner) for runner in runners.values())


@pytest.mark.parametrize(
    ("fields", "life"),
    [
        ({}, "preflight quantize deploy stress sweep answer retire safety battles teardown"),
        ({"origin": "api"}, "preflight quantize deploy stress sweep answer safety battles chat retire"),
        (ENDPOINT, "preflight answer safety battles teardown"),
        (ENDPOINT | {"origin": "api"}, "preflight answer retire safety battles"),
    ],
)
def test_each_kind_and_origin_gets_the_stages_that_the_manual_gives_it(world, store, fields, life):
    in_the_arena(world)
    submission_id = add(store, **fields)
    world.until(lambda: history.has_plan(store.get(submission_id)))
    assert [stage.name for stage in history.stages_of(store.get(submission_id))] == life.split()


def test_one_new_row_is_a_new_stage_for_the_submissions_that_need_it(world, store, monkeypatch):
    at = PIPELINE.index(DEPLOY) + 1
    table = (*PIPELINE[:at], Stage("smoke", "smoke:Smoke", {PENDING: is_served}), *PIPELINE[at:])
    monkeypatch.setattr(history, "PIPELINE", table)
    monkeypatch.setattr("support.world.PIPELINE", table)
    served, endpoint = add(store), add(store, **ENDPOINT)
    world.until(lambda: not store.active())
    assert world.stages(served) == [*LIFE[:3], "smoke", *LIFE[3:]]
    assert world.stages(endpoint) == ["preflight", "teardown"]
