"""The same command takes up its run where it stopped. The stages are scripted."""

import json

import pytest

import tiltyard
from support.history import finished
from support.world import ARENA, LIFE, in_the_arena, retirement
from tiltyard.api.driving import Run
from tiltyard.api.run_request import RunOptions, RunRequest
from tiltyard.errors import Fault
from tiltyard.lifecycle import resuming


@pytest.fixture
def queue(world, tmp_path, monkeypatch):
    in_the_arena(world, "http://judge", "http://guard")
    world.script.results["answer"] = retirement(replies=9, detail="stored.")
    monkeypatch.setattr(resuming, "_has_other_weights", lambda *_: False)  # A scripted plan has none.
    (path := tmp_path / "model.json").write_text(json.dumps({"model_repo": "org/model", "hf_token": "hf_a"}))
    return lambda *more: Run.queue(RunRequest.to_run([path, *more], RunOptions()))


def settle(world):
    world.until(lambda: not world.store.active())


@pytest.mark.parametrize(
    ("stage", "then"),
    [
        ("quantize", [*LIFE[:-1], *ARENA]),
        ("sweep", ["quantize", "deploy", "sweep", *ARENA]),
        ("answer", ["quantize", "deploy", *ARENA]),
        ("battles", ["retire", "battles"]),
    ],
)
@pytest.mark.parametrize("trouble", ["Ctrl-C", "outage"])
def test_a_resumed_run_goes_on_as_the_same_submission_and_repeats_no_finished_stage(
    world, store, queue, stage, then, trouble
):
    (one,), world.script.outcomes = queue().ids, {stage: None}
    world.until(lambda: world.is_in(one, stage))
    if trouble == "Ctrl-C":
        store.interrupt(one, "The run was interrupted.")
    else:
        world.script.outcomes = {stage: [Fault("The endpoint gave no answer.")]}
    settle(world)
    before, world.script.outcomes = len(world.stages(one)), {}
    assert (store.get(one).status, store.hf_token(one)) == ("failed", None)

    assert (queue().ids, store.hf_token(one)) == ([one], "hf_a")
    settle(world)
    assert (store.get(one).status, store.get(one).error) == ("torndown", None)
    assert world.stages(one)[before:] == [*then, "teardown"]


@pytest.mark.parametrize("ticks", [0, 1, 2])
def test_a_run_is_resumed_after_a_second_ctrl_c_left_it_unreleased(world, store, queue, ticks):
    (one,), world.script.outcomes = queue().ids, {"answer": None}
    world.until(lambda: world.is_in(one, "answer"))
    store.interrupt(one, "The run was interrupted.")
    world.tick(ticks)
    world.script.outcomes = {}
    assert queue().ids == [one]
    settle(world)
    assert store.get(one).status == "torndown"


def test_a_run_is_over_only_once_its_command_has_ended_well(world, queue):
    first = queue()
    settle(world)  # As another driver does, after a kill.
    assert (again := queue()).ids == first.ids
    assert again.conclude() and queue().ids != first.ids


def test_other_settings_start_another_run_but_longer_timeouts_do_not(store, queue, monkeypatch):
    (one,) = queue().ids
    monkeypatch.setenv("TILTYARD_ENDPOINT_DEADLINE", "9000")
    assert (queue().ids, store.get(one).settings.endpoint_deadline) == ([one], 9000)
    assert one not in queue("org/other").ids
    monkeypatch.setenv("TILTYARD_ARENA_PROMPTS", "7")
    assert queue().ids != [one]


@pytest.mark.parametrize("ticks", [0, 20])
def test_a_run_is_not_resumed_once_its_teardown_was_requested(world, queue, ticks):
    (one,) = queue().ids
    world.tick(8)
    tiltyard.teardown(one)
    world.tick(ticks)
    assert queue().ids != [one]


@pytest.mark.parametrize(("outcomes", "ends_well"), [([], True), ([Fault("The judge is down.")], False)])
def test_a_run_does_not_end_well_if_work_that_it_took_over_is_half_done(world, queue, outcomes, ends_well):
    earlier, world.script.outcomes = queue(), {"battles": list(outcomes)}
    run = queue("org/other")
    run._adopted = earlier.ids
    settle(world)
    assert run.conclude() == ends_well


def test_a_folder_whose_weights_have_changed_starts_afresh(store, home, model_copy, tiny_reward):
    state = store.get(finished(store, home, model_copy, tiny_reward))
    assert not resuming._has_other_weights(state, state.submission)
    with (model_copy / "model.safetensors").open("ab") as file:
        file.write(b"more training")
    assert resuming._has_other_weights(state, state.submission)
