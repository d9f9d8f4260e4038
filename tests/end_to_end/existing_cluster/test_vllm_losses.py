"""One run on vLLM's CPU build: a replica and then an engine are killed, and a second model cannot start."""

import json
import shutil
from types import SimpleNamespace

import pytest

from support.cluster import kill_during_stress_check
from support.commands import WHOLE_LIFE, stages
from support.models import build_model
from support.processes import is_alive

pytestmark = [
    pytest.mark.ray,
    pytest.mark.vllm,
    pytest.mark.skipif(bool(shutil.which("nvidia-smi")), reason="For the CPU build."),
]


def engine_of(replica):
    return next(
        child for child in replica.children(recursive=True) if "EngineCore" in " ".join(child.cmdline())
    )


@pytest.fixture(scope="module")
def life(run, cluster, store, folder, submission, stored_weights):
    odd = submission("odd", build_model(folder / "odd", head_dim=24), engine="vllm")
    env = {"TILTYARD_STRESS_REQUESTS": "100", "TILTYARD_GPUS": "0"}
    command = run(submission(engine="vllm"), odd, "--json", env=env)
    losses = [
        kill_during_stress_check(command, cluster, store, 1, lambda replica: replica),
        kill_during_stress_check(command, cluster, store, 2, engine_of),
    ]
    tiny, odd = json.loads(command.finish(1).stdout)
    return SimpleNamespace(tiny=tiny, odd=odd, losses=losses)


def test_a_lost_replica_and_a_lost_engine_each_cost_one_retry(life):
    retry = [("stress", "retried"), ("deploy", "done")]
    assert stages(life.tiny) == [*WHOLE_LIFE[:3], *retry, *retry, *WHOLE_LIFE[3:]]


def test_no_request_to_a_lost_server_is_in_the_figures(life):
    assert (life.tiny["stress_check"]["succeeded"], life.tiny["stress_check"]["failed"]) == (100, 0)


def test_the_engines_processes_are_marked_and_none_outlives_the_run(life):
    for loss in life.losses:
        assert loss.processes <= loss.marked
        assert not any(map(is_alive, loss.processes))


def test_when_vllm_cannot_start_the_record_has_its_own_words(life):
    assert "head dim" in life.odd["error"].lower().replace("_", " ")
    assert stages(life.odd)[2:] == [("deploy", "failed"), ("release", "done")]
