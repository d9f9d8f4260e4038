"""A run is killed while its judge is down. Another run, of something else, takes over."""

import json
from types import SimpleNamespace

import pytest
import ray

import tiltyard
from support.commands import ARENA_LIFE, arena_settings, brief_settings, files_holding, stages, write_endpoint
from support.servers import material, openai, prefers

pytestmark = pytest.mark.ray


@pytest.fixture(scope="module")
def life(run, home, folder, submission, stored_weights):
    life = SimpleNamespace(battle_calls_left=30)

    def judge(body):
        if "reply_A" in material(body):
            life.battle_calls_left -= 1
            if life.battle_calls_left < 0:
                return 429, {}, {}
        return prefers("good")(body)

    with openai(judge) as life.scorers, openai(lambda _: "It is good.") as production:
        endpoint = {"url": production.url, "model": "prod", "requests_per_second": 20}
        env = (
            arena_settings(life.scorers, 30)
            | brief_settings(RETIRE_EARLY="false")
            | {"PROD_KEY": "prod-SECRET"}
        )
        first = run(
            submission(), write_endpoint(folder / "prod.json", **endpoint, api_key_env="PROD_KEY"), env=env
        )
        first.until_logged("tiny_v1 Waiting for")
        first.until(lambda: ray.available_resources().get("GPU") == 2)
        life.with_gpus_free = tiltyard.show("tiny_v1")
        first.until(lambda: life.battle_calls_left < -30)
        first.process.kill()
        life.production_calls, life.production_keys = len(production.answered), set(production.keys)

        # The next driver has none of the first one's settings or keys, except through the store.
        life.battle_calls_left = 10_000
        (home / "few.yaml").write_text("{sweep_requests: 6, sweep_batch_sizes: [1, 3], arena_prompts: 0}")
        swept = write_endpoint(folder / "swept.json", **endpoint, sweep=True)
        (life.swept,) = tiltyard.run(swept, config=home / "few.yaml")
    life.tiny, life.prod = tiltyard.show("tiny_v1"), tiltyard.show("prod_v1")
    return life


def test_no_gpu_waits_for_a_judge_that_is_down(life):
    assert life.with_gpus_free["status"] == "inactive"
    assert stages(life.with_gpus_free)[-1] == ("battles", "running")


def test_an_endpoint_is_asked_once_for_each_prompt_with_its_own_key(life):
    assert (life.production_calls, life.production_keys) == (1 + 32, {"Bearer prod-SECRET"})


def test_the_next_run_finishes_what_it_took_over(life, store):
    assert store.active() == []
    assert stages(life.tiny) == ARENA_LIFE


def test_an_endpoint_is_neither_deployed_nor_measured_by_default(life):
    assert [stage for stage, _ in stages(life.prod)] == [
        "preflight",
        "answer",
        "safety",
        "battles",
        "teardown",
    ]
    assert life.prod["latencies"] is None


def test_an_endpoint_that_asks_for_a_sweep_gets_one(life):
    assert [(row["batch_size"], row["succeeded"]) for row in life.swept["latencies"]] == [(1, 6), (3, 6)]


def test_a_run_with_no_output_folder_reports_in_the_home_folder(life, home):
    assert (home / "runs" / "prod_v2" / "report.html").exists()


def test_the_endpoint_is_the_baseline_and_the_model_that_loses_to_it_is_held(life):
    assert (life.tiny["baseline"], life.tiny["num_battles"], life.prod["win_ratio"]) == ("prod_v1", 30, 1)
    assert tiltyard.compare("tiny_v1", "prod_v1")["verdict"] == "hold"


def test_the_best_of_curve_has_a_point_for_each_smaller_best_of(life):
    assert [point["best_of"] for point in life.tiny["best_of_curve"]["points"]] == [1, 2, 3]


def test_no_finished_call_to_a_scorer_is_repeated(life):
    calls = [json.dumps(body) for body in life.scorers.answered]
    assert len(calls) == len(set(calls))


def test_the_judge_gets_its_key_and_no_key_stays_on_disk(life, home):
    assert "Bearer judge-SECRET" in life.scorers.keys
    assert files_holding(b"-SECRET", home) == []
