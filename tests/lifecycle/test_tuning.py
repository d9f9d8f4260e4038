"""How a tune's submissions share a replica, and wait for each other."""

import json
from types import SimpleNamespace

import pytest

from support.history import add
from support.world import LOST, in_the_arena
from tiltyard.api.driving import Run
from tiltyard.api.run_request import RunOptions, RunRequest
from tiltyard.errors import Fault
from tiltyard.lifecycle.preflight.planning import check_room_for_judge, preflight
from tiltyard.lifecycle.stages.share import ShareReplica
from tiltyard.settings.operator import Settings

GRID = {"temperature": [0, 0.8], "best_of": [2, 4]}


@pytest.fixture
def queue(world, tmp_path):
    in_the_arena(world, "http://127.0.0.1:1/v1", "http://127.0.0.1:1/v1")

    def queue(*repos, **options):
        return Run.queue(RunRequest.to_tune(repos, GRID, RunOptions(**options))).ids

    return queue


def history(store, ids):
    """Every attempt of these submissions, in order, as the submission's index and the stage."""
    attempts = [(a.id, f"{ids.index(one)}:{a.stage}") for one in ids for a in store.get(one).attempts]
    return [name for _, name in sorted(attempts)]


def in_order(names, wanted):
    return [name for name in names if name in wanted.split()] == wanted.split()


@pytest.mark.parametrize("gpus", [0, 1, 4])
def test_one_deployment_serves_the_baseline_then_the_race_then_the_winner(world, store, queue, gpus):
    ids = queue("org/a", "org/b")
    world.until(lambda: not store.active(), gpus)
    names = history(store, ids)
    assert [store.get(one).status for one in ids] == ["torndown"] * 3
    assert [name for name in names if "deploy" in name] == ["1:deploy", "2:deploy"]
    assert in_order(names, "1:deploy 0:share 0:stress 0:sweep 0:answer 1:race 1:stress 1:sweep 1:answer")
    assert in_order(names, "0:answer 2:quantize")  # It holds no GPU while it waits for the baseline.
    assert not {"0:safety", "0:battles"} & set(names)


def test_a_baseline_of_other_weights_has_answered_before_the_tune_takes_a_gpu(world, store, queue):
    ids = queue("org/a", baseline="org/old", speed=False)
    world.until(lambda: not store.active(), gpus=2)
    assert in_order(history(store, ids), "0:deploy 0:answer 1:quantize 1:deploy 1:race 1:answer")
    assert not any("stress" in name or "sweep" in name for name in history(store, ids))


def test_a_replica_that_is_lost_in_the_race_is_deployed_again(world, store, queue):
    world.script.outcomes["race"] = [LOST]
    _, racer = queue("org/a")
    world.until(lambda: not store.active())
    assert world.stages(racer)[3:8] == ["deploy", "race", "deploy", "race", "stress"]


def test_variants_are_resolved_as_if_each_were_submitted_alone(tiny_model, tiny_reward, tmp_path):
    (path := tmp_path / "s.json").write_text(
        json.dumps({"model_repo": str(tiny_model), "reward_repo": str(tiny_reward)})
    )
    grid = GRID | {"formatter": ["pygmalion", "chat_template"], "max_output_tokens": [8, 100]}
    _, racer = RunRequest.to_tune([path], grid, RunOptions()).lineup.entrants
    assert len(racer.variants) == 3 * 2 * 2  # At temperature 0 there is one candidate, whatever best_of is.
    plan = preflight(racer.submission, Settings().for_hardware(0), print, variants=racer.variants)
    params = plan.submission.generation_params
    assert (params.candidates, params.max_output_tokens) == (8, 100)  # The baseline has the default best_of.
    stops = {
        (one.formatter == "chat_template", one.generation_params.stopping_words) for one in plan.variants
    }
    assert stops == {(True, ()), (False, ("\n",))}
    assert (plan.for_winner(0).reward, plan.for_winner(-1).reward) == (None, plan.reward)


@pytest.fixture
def sharing(world, store, monkeypatch):
    """The stage `share` is the real one."""
    scripted, real = world.script.poll, ShareReplica(SimpleNamespace(store=store)).poll
    monkeypatch.setattr(world.script, "poll", lambda s, a: (real if a.stage == "share" else scripted)(s, a))


def test_a_replica_that_is_lost_while_the_baseline_answers_is_deployed_again(world, store, queue, sharing):
    world.script.outcomes["answer"] = [LOST]
    ids = queue("org/a", speed=False)
    world.until(lambda: not store.active())
    names = [name for name in history(store, ids) if name[2:] in ("deploy", "share", "answer")]
    assert names == ["1:deploy", "0:share", "0:answer", "0:share", "1:deploy", "0:answer", "1:answer"]
    assert [store.get(one).error for one in ids] == [None, None]


def test_the_baseline_fails_with_the_replica_that_it_was_to_share(world, store, queue, sharing):
    world.script.outcomes["quantize"] = [Fault("No room.")]
    guest, _ = queue("org/a")
    world.until(lambda: not store.active())
    assert store.get(guest).error.endswith("which is failed. No room.")


def test_a_model_that_waits_for_the_baseline_lets_a_resumed_host_pass(world, store, queue, sharing):
    world.script.outcomes["quantize"] = [Fault("No room.")]
    ids = queue("org/a", "org/b")
    world.until(lambda: store.get(ids[1]).error)
    assert queue("org/a", "org/b") == ids
    world.until(lambda: not store.active())
    assert [store.get(one).status for one in ids] == ["torndown"] * 3


def test_a_deployed_baseline_keeps_its_gpu_while_it_is_asked_the_new_prompts(world, store, queue):
    baseline = add(store, origin="submit")
    world.until(lambda: world.is_in(baseline, "chat"))
    world.script.outcomes["baseline"] = None
    (candidate,) = queue("org/a", baseline=baseline)
    world.tick(10, gpus=1)
    assert world.is_in(candidate, "baseline") and world.is_in(baseline, "chat")
    world.script.outcomes["baseline"] = []
    world.until(lambda: store.get(candidate).status == "torndown")


@pytest.mark.parametrize(("gpus", "other_starts"), [(2, False), (3, True)])
def test_a_race_keeps_a_gpu_for_a_chat_model_that_judges_it(world, store, queue, gpus, other_starts):
    in_the_arena(world, kind="chat model", scorer_gpus=1)
    world.script.outcomes["race"] = None
    _, racer = queue("org/a")
    world.until(lambda: world.is_in(racer, "race"), gpus)
    other = add(store, "org/other")
    world.tick(10, gpus)
    assert ("quantize" in world.stages(other)) == other_starts
    world.script.outcomes["race"] = []
    world.until(lambda: not store.active(), gpus)


def test_a_tune_is_refused_if_its_model_and_its_judge_cannot_both_have_a_gpu(world):
    in_the_arena(world, kind="chat model", scorer_gpus=1)
    plan = world.script.results["preflight"]
    check_room_for_judge(plan.arena, plan, Settings().for_hardware(2))
    with pytest.raises(Fault, match="takes 2 GPUs, and there are 1"):
        check_room_for_judge(plan.arena, plan, Settings().for_hardware(1))
