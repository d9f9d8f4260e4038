"""The same command four times, on two endpoints: until Ctrl-C, an outage of the judge, a kill and the end."""

import json
import signal
import time
from types import SimpleNamespace

import pytest

import tiltyard
from support.commands import ROOT, arena_settings, write_chats, write_endpoint
from support.servers import material, openai, prefers

WITHOUT_RAY = ROOT / "tests/support/without_ray.py"


@pytest.fixture(scope="module")
def run(python, folder):
    return lambda *arguments, env: python(WITHOUT_RAY, "run", *arguments, "--out", folder / "out", env=env)


@pytest.fixture(scope="module")
def life(run, cli, folder):
    life = SimpleNamespace(battle_calls_left=20)

    def judge(body):
        if "reply_A" in material(body):
            life.battle_calls_left -= 1
            if life.battle_calls_left < 0:
                return 503, {}, {}
        return prefers("good")(body)

    def contestant(body):
        time.sleep(0.2)
        return {"old": "plain", "new": "good"}[body["model"]]

    with openai(judge) as life.scorers, openai(contestant) as life.models:
        paths = [
            write_endpoint(folder / f"{name}.json", life.models.url, name, requests_per_second=15)
            for name in ("old", "new")
        ]
        arguments = *paths, "--conversations", write_chats(folder, 60)
        env = arena_settings(life.scorers, 60) | {
            "TILTYARD_SAFETY_MARGIN": "0.1",
            "TILTYARD_RETIRE_EARLY": "false",
        }

        life.interrupted = run(*arguments, env=env)
        life.interrupted.until(lambda: len(life.models.answered) > 20)
        life.interrupted.process.send_signal(signal.SIGINT)
        life.interrupted.finish(130)

        life.in_outage = run(*arguments, env=env | {"TILTYARD_ENDPOINT_DEADLINE": "2"}).finish(1)
        life.early_compare_status, _, _ = cli("compare", "new_v1", "old_v1")

        life.battle_calls_left = 20
        killed = run(*arguments, env=env)
        killed.until(lambda: life.battle_calls_left < -16)
        killed.process.kill()

        life.last = run(*arguments, env=env)
        life.last.until_logged("Going on with")  # By now the judge has refused the killed run's last request.
        life.battle_calls_left = 10_000
        life.last.finish()
    return life


def test_an_interrupted_run_says_that_it_has_no_verdict(life):
    assert "There is no answer yet" in life.interrupted.stdout


def test_the_same_command_goes_on_with_the_same_submissions(life):
    assert "Going on with old_v1, new_v1" in life.in_outage.stderr
    statuses = [(record["submission_id"], record["status"]) for record in tiltyard.list_submissions()]
    assert statuses == [("old_v1", "torndown"), ("new_v1", "torndown")]


def test_compare_does_not_ship_on_battles_that_an_outage_cut_short(life):
    assert life.early_compare_status == 1


def test_the_last_run_ships_the_better_model(life):
    assert "Ship new_v1 in place of old_v1" in life.last.stdout


def test_no_reply_is_paid_for_twice(life):
    assert len(life.models.answered) == 2 * (1 + 62)


def test_no_call_to_a_scorer_is_paid_for_twice(life):
    calls = [json.dumps(body) for body in life.scorers.answered]
    assert len(calls) == len(set(calls)) == 2 * 62 + 2 * 60
