"""One life in which the quantizer, the replica, the gateway and then the replica again are killed.

The model also misses a stress check that is not required, and loses to its baseline.
"""

import json
import os
import signal
import threading
from types import SimpleNamespace

import pytest

from support.cluster import actor_named, kill_during_stress_check, process_of
from support.commands import ARENA_LIFE, arena_settings, log_text, stages, write_chats, write_endpoint
from support.processes import is_alive
from support.servers import material, openai, prefers

pytestmark = [pytest.mark.ray, pytest.mark.slow]
SETTINGS = {
    "TILTYARD_GPUS": "0",
    "TILTYARD_STRESS_REQUESTS": "100",
    "TILTYARD_STRESS_ROUNDS": "1",
    "TILTYARD_STRESS_REQUIRED": "false",
    "TILTYARD_BEST_OF_PROMPTS": "0",
}


@pytest.fixture(scope="module")
def life(run, cluster, store, home, folder, submission):
    is_judging = threading.Event()

    def judge(body):
        is_down = "reply_A" in material(body) and not is_judging.is_set()
        return (503, {}, {}) if is_down else prefers("good")(body)

    def is_in_first_attempt_after_more_replies():
        before = len(store.arena.replies("tiny_v1"))
        command.until(lambda: len(store.arena.replies("tiny_v1")) > before + 3)
        return "Starting answer, attempt 2" not in log_text("tiny_v1")

    with openai(judge) as scorers, openai(lambda _: "It is good.") as baseline:
        command = run(
            write_endpoint(folder / "prod.json", baseline.url, "prod", requests_per_second=1000),
            submission(quantization="int8", latency_limit=0.0001),
            *("--conversations", write_chats(folder, 300), "--json"),
            env=arena_settings(scorers, 300) | SETTINGS,
        )
        quantizer = command.until(lambda: actor_named(cluster, store, ".quantizer"))
        command.until((home / "artifacts" / ".drafts").exists)  # The log would tell only when it is too late.
        os.kill(quantizer.pid, signal.SIGKILL)

        losses = [
            kill_during_stress_check(command, cluster, store, 1, lambda replica: replica),
            kill_during_stress_check(
                command, cluster, store, 2, lambda _: process_of(cluster, store, "#gateway#")
            ),
        ]

        # A kill that falls between two requests fails neither: Serve holds the next one for a new replica.
        while is_in_first_attempt_after_more_replies():
            process_of(cluster, store, "#tiny-v1#").kill()
        is_judging.set()
        prod, tiny = json.loads(command.finish().stdout)
    return SimpleNamespace(prod=prod, tiny=tiny, losses=losses)


def test_a_lost_quantizer_is_retried(life):
    assert stages(life.tiny)[:3] == [("preflight", "done"), ("quantize", "retried"), ("quantize", "done")]
    assert life.tiny["artifact"]["reused"] is False


def test_a_lost_quantizer_leaves_no_draft(life, home):
    assert list((home / "artifacts" / ".drafts").iterdir()) == []


def test_a_lost_replica_and_a_lost_gateway_each_cost_one_retry_of_the_stress_check(life):
    deploy, retry = ("deploy", "done"), ("stress", "retried")
    assert stages(life.tiny)[3:9] == [deploy, retry, deploy, retry, deploy, ("stress", "done")]


def test_no_request_to_a_lost_server_is_in_the_figures(life):
    assert (life.tiny["stress_check"]["succeeded"], life.tiny["stress_check"]["failed"]) == (100, 0)


def test_a_replicas_processes_are_marked_and_none_outlives_the_run(life):
    for loss in life.losses:
        assert loss.processes <= loss.marked
        assert not any(map(is_alive, loss.processes))


def test_a_missed_stress_check_that_is_not_required_fails_nothing(life):
    assert (life.tiny["status"], life.tiny["stress_check"]["passed"]) == ("torndown", False)


def test_a_replica_that_is_lost_in_the_arena_is_deployed_again(life):
    assert stages(life.tiny)[9:] == [
        ("sweep", "done"),
        ("answer", "retried"),
        ("deploy", "done"),
        *ARENA_LIFE[5:],
    ]


def test_a_loser_retires_early_and_its_baseline_answers_every_prompt(life):
    tiny, prod = life.tiny, life.prod
    assert (tiny["retirement"]["reason"], prod["retirement"]["replies"]) == ("underperformed", 302)
    assert tiny["num_battles"] == tiny["retirement"]["replies"] - 2 < 300
    assert "Status is inactive: it underperforms. It won 0% against prod_v1" in log_text("tiny_v1")
