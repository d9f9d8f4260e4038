"""`tiltyard run`, and the jobs, on an existing cluster."""

import contextlib
import json
import os
import shutil
import signal
import sys
import threading
import time

import psutil
import pytest
import ray
from ray import serve
from ray.job_submission import JobSubmissionClient

import tiltyard
from support.arena import chats, scorers_at
from support.cluster import actor_named, actors_of
from support.commands import ARENA_LIFE, WHOLE_LIFE, log_text, stages
from support.models import build_model, change_weights
from support.quantizing import quantized
from support.servers import material, openai, prefers, serving
from support.service import CHAT, call
from tiltyard.cluster.applications import Applications
from tiltyard.cluster.names import Names
from tiltyard.cluster.processes import APPLICATION_MARK, marked

pytestmark = pytest.mark.ray
ON_CPU_BUILD = [
    pytest.mark.vllm,
    pytest.mark.skipif(bool(shutil.which("nvidia-smi")), reason="For the CPU build."),
]


def test_a_life_by_ray_job_submit_is_named_in_the_dashboard_and_keeps_its_token_out(
    python, cluster, store, home, tmp_path, submission
):
    path = submission(quantization="auto", hf_token="hf_SECRET", latency_limit=45)
    variables = {
        "TILTYARD_HOME": str(home),
        "TILTYARD_SWEEP_SEARCH": "false",
        "TILTYARD_SWEEP_REQUESTS": "10",
        "TILTYARD_ARENA_PROMPTS": "0",
    }
    job = python(
        *("-m", "ray.scripts.scripts", "job", "submit", "--working-dir", "jobs"),
        *("--runtime-env-json", json.dumps({"env_vars": variables})),
        *("--", sys.executable, "driver.py", path, "--out", tmp_path / "out"),
    ).finish()

    (record,) = json.loads((tmp_path / "out" / "records.json").read_text())
    assert record == tiltyard.show("tiny_v1")
    assert (record["status"], stages(record), record["quantization"]) == ("torndown", WHOLE_LIFE, "fp8")
    assert (record["stress_check"]["succeeded"], record["stress_check"]["passed"]) == (30, True)
    assert (record["quality"]["passed"], record["settings"]["tensor_parallel"]) == (True, 1)
    levels = [(row["batch_size"], row["succeeded"], row["failed"]) for row in record["latencies"]]
    assert levels == [(size, 10, 0) for size in (1, 3, 5, 6, 8, 10)]
    requests = [json.loads(line) for line in (tmp_path / "out" / "requests.jsonl").read_text().splitlines()]
    assert sum(request["phase"] == "measured" for request in requests) == record["traffic"]["replies"] == 90
    assert {request["input_tokens"] > 1000 for request in requests if request["stage"] == "sweep"} == {True}
    assert (record["sweep_traffic"], {row["cache_hit_rate"] for row in record["latencies"]}) == ("cold", {0})

    actors = [actor for actor in actors_of(cluster, store) if "tiny-v1" in actor.name]
    with_gpu = sorted(
        actor.class_name.partition(":")[0] for actor in actors if actor.required_resources.get("GPU")
    )
    assert with_gpu == ["Quantizer", "ServeReplica"]
    assert sum(actor.class_name == "LoadActor" for actor in actors) == 3
    client = JobSubmissionClient(cluster.dashboard_url)
    jobs = [job for job in client.list_jobs() if store.id in (job.submission_id or "")]
    expected = [f"tiny-v1.tiltyard-{store.id}.{stage}-1" for stage in ("quantize", "stress", "sweep")]
    assert sorted(job.submission_id for job in jobs) == expected

    on_show = [job.stdout, client.list_jobs(), actors, *(client.get_job_logs(name) for name in expected)]
    assert "SECRET" not in repr(on_show)
    files = [file for folder in (home, tmp_path / "out") for file in folder.rglob("*") if file.is_file()]
    assert [file for file in files if b"hf_SECRET" in file.read_bytes()] == []


def test_each_failure_ends_once_with_its_cause_and_spoils_no_other(run, tmp_path, model_copy, submission):
    unloadable = quantized(model_copy, "int8", tmp_path / "odd")
    change_weights(unloadable, lambda tensors: tensors.pop("model.norm.weight"))
    (model_copy / "model.safetensors").write_bytes(b"not a checkpoint")
    given = [
        submission("absent", "nobody/nothing"),
        submission("corrupt", model_copy, quantization="int8"),
        submission("unloadable", unloadable),
        submission("slow", latency_limit=0.0001),
        submission("good"),
    ]
    with serving(lambda _: (404, {"error": "Not found"}, {"X-Error-Code": "RepoNotFound"})) as hub:
        command = run(*given, "--json", env={"HF_ENDPOINT": hub, "HF_HUB_OFFLINE": "0"}).finish(1)
    absent, corrupt, refused, slow, good = records = json.loads(command.stdout)
    assert [record["status"] for record in records] == ["failed"] * 4 + ["torndown"]
    assert "Traceback" not in command.stderr

    assert "nobody/nothing does not exist" in absent["error"]
    assert stages(absent) == [("preflight", "failed")]
    assert "is corrupt: model.safetensors cannot be read" in corrupt["error"]
    assert stages(corrupt)[1:] == [("quantize", "failed"), ("release", "done")]
    assert "The last output of the Ray Job" in log_text(corrupt["submission_id"])
    assert refused["error"].startswith("The checkpoint lacks 1 of the model's weights")
    assert stages(refused)[2:] == [("deploy", "failed"), ("release", "done")]
    assert "The last output of the replica" in log_text(refused["submission_id"])
    assert "over the limit of 0.0001 s" in slow["error"]
    assert (len(slow["stress_check"]["rounds"]), slow["latencies"], slow["throughput_3p7s"]) == (
        3,
        None,
        None,
    )
    assert stages(slow)[3:] == [("stress", "failed"), ("release", "done")]
    assert "tiny" not in log_text(corrupt["submission_id"]).replace(str(tmp_path), "")
    assert good["artifact"]["key"] == slow["artifact"]["key"]


def test_a_lost_quantizer_is_retried_its_weights_are_reused_and_an_export_serves_and_sweeps_alone(
    run, python, cluster, store, home, tmp_path, submission, hub
):
    lenient = {"TILTYARD_GPUS": "0", "TILTYARD_STRESS_REQUIRED": "false"}
    given = submission("a", quantization="int8", latency_limit=0.0001), submission("b", quantization="int8")
    command = run(*given, "--json", env=lenient)
    quantizer = command.until(lambda: actor_named(cluster, store, ".quantizer"))
    command.until((home / "artifacts" / ".drafts").exists)  # The log trails by as long as the job has left.
    os.kill(quantizer.pid, 9)
    first, second = json.loads(command.finish().stdout)
    assert stages(first) == [WHOLE_LIFE[0], ("quantize", "retried"), *WHOLE_LIFE[1:]]
    assert list((home / "artifacts" / ".drafts").iterdir()) == []
    assert (first["status"], first["stress_check"]["passed"]) == ("torndown", False)
    assert (first["artifact"]["reused"], second["artifact"]) == (False, first["artifact"] | {"reused": True})
    assert "quantize-1" not in log_text("tiny_v2")

    exported = tiltyard.export("tiny_v2", tmp_path / "exported")
    alone = python(
        "jobs/quantize.py", given[1], "--out", tmp_path / "alone", "--push-to=acme", env=hub.env
    ).finish()
    assert (json.loads(alone.stdout)["passed"], hub.commits) == (True, ["acme/tiny-INT8"])
    assert (tmp_path / "alone/model.safetensors").read_bytes() == (
        exported / "model.safetensors"
    ).read_bytes()

    arguments = [f"submission={exported}/submission.yaml", f"config={exported}/settings.yaml"]
    serve_run = [
        "-c",
        "from ray.serve.scripts import cli; cli()",
        "run",
        "--non-blocking",
        "serve_apps.chat:app",
    ]
    python(*serve_run, *arguments, env={"TILTYARD_GPUS": "0"}).finish()
    try:
        url = Applications(cluster).root_url()
        status, reply = call(url, body=CHAT)
        assert (status, reply["model_name"], len(reply["candidates"])) == (200, "tiny_v2", 4)
        swept = python("jobs/sweep.py", "--url", url, "--batch-sizes", "2", "--requests", "4").finish()
        assert [(row["batch_size"], row["succeeded"]) for row in json.loads(swept.stdout)["latencies"]] == [
            (2, 4)
        ]
    finally:
        serve.delete("default")


@pytest.mark.parametrize("engine", ["transformers", pytest.param("vllm", marks=ON_CPU_BUILD)])
def test_a_lost_server_costs_a_retry_and_no_wrong_figure(run, cluster, store, submission, engine):
    """First the replica is killed, and then vLLM's engine or else the gateway."""
    env = {"TILTYARD_STRESS_REQUESTS": "100", "TILTYARD_GPUS": "0"}
    command, orphans = run(submission(engine=engine), "--json", env=env), []
    for loss in (1, 2):
        command.until(lambda loss=loss: command.stderr.count("Stress check, round 1") == loss)
        victim = replica = psutil.Process(actor_named(cluster, store, "#tiny-v1#").pid)
        children = replica.children(recursive=True)
        assert {replica, *children} <= set(marked(APPLICATION_MARK, Names(store.id).application("tiny_v1")))
        orphans += children
        if loss == 2 and engine == "vllm":
            victim = next(child for child in children if "EngineCore" in " ".join(child.cmdline()))
        elif loss == 2:
            victim = psutil.Process(actor_named(cluster, store, "#gateway#").pid)
        victim.kill()
    (record,) = json.loads(command.finish().stdout)
    assert stages(record) == [*WHOLE_LIFE[:3], *[("stress", "retried"), WHOLE_LIFE[2]] * 2, *WHOLE_LIFE[3:]]
    assert (record["stress_check"]["succeeded"], record["stress_check"]["failed"]) == (100, 0)
    for child in orphans:
        with contextlib.suppress(psutil.NoSuchProcess):
            assert child.status() == psutil.STATUS_ZOMBIE


@pytest.mark.vllm
@pytest.mark.skipif(bool(shutil.which("nvidia-smi")), reason="For the CPU build.")
def test_when_vllm_cannot_start_the_record_has_its_own_words(run, tmp_path, submission):
    path = submission(model=build_model(tmp_path / "odd", head_dim=24), engine="vllm")
    (record,) = json.loads(run(path, "--json", env={"TILTYARD_GPUS": "0"}).finish(1).stdout)
    assert "head dim" in record["error"].lower().replace("_", " ")
    assert stages(record)[2:] == [("deploy", "failed"), ("release", "done")]


def test_two_at_once_quantize_once_and_neither_is_served_past_the_gates_limit(
    run, cluster, store, submission, tmp_path
):
    path = submission(quantization="w4a16")
    command = run(path, path, "--json", env={"TILTYARD_MAX_KL_DIVERGENCE": "1e-4"}).finish(1)
    records = json.loads(command.stdout)
    for record in records:
        assert stages(record)[1:] == [("quantize", "failed"), ("release", "done")]
        assert "w4a16 does too much damage" in record["error"]
        assert record["quality"] == records[0]["quality"] | {"passed": False}
    with pytest.raises(tiltyard.InputError, match="failed the quality gate"):
        tiltyard.export("tiny_v1", tmp_path / "exported")
    assert sorted(record["artifact"]["reused"] for record in records) == [False, True]
    assert "Waiting for a job that is already making the same weights" in command.stderr
    jobs = JobSubmissionClient(cluster.dashboard_url).list_jobs()
    assert len([job for job in jobs if store.id in (job.submission_id or "")]) == 1


def arena_env(endpoint, prompts):
    counts = {
        "ARENA_PROMPTS": prompts,
        "PROVOKING_PROMPTS": 2,
        "ARENA_CONCURRENCY": 2,
        "JUDGE_KEY": "judge-SECRET",
    }
    return scorers_at(endpoint.url) | {f"TILTYARD_{name}": str(value) for name, value in counts.items()}


def test_no_gpu_waits_for_a_judge_that_is_down_and_a_restart_repeats_no_finished_call(
    run, store, home, tmp_path, submission
):
    allowed = [30]

    def judge(body):
        is_battle = "reply_A" in material(body)
        allowed[0] -= is_battle
        return (429, {}, {}) if is_battle and allowed[0] < 0 else prefers("good")(body)

    with openai(judge) as scorers, openai(lambda _: "It is good.") as production:
        endpoint = {
            "url": production.url,
            "model": "prod",
            "api_key_env": "PROD_KEY",
            "requests_per_second": 20,
        }
        (tmp_path / "prod.json").write_text(json.dumps({"endpoint": endpoint}))
        env = arena_env(scorers, 30) | {"PROD_KEY": "prod-SECRET", "TILTYARD_RETIRE_EARLY": "false"}
        first = run(submission(), tmp_path / "prod.json", env=env)
        first.until_logged("tiny_v1 Waiting for")
        first.until(lambda: ray.available_resources().get("GPU") == 2)
        waiting = tiltyard.show("tiny_v1")
        assert (waiting["status"], stages(waiting)[-1]) == ("inactive", ("battles", "running"))
        first.until(lambda: allowed[0] < -30)
        first.process.kill()
        allowed[0] = 10_000
        # The next driver has none of the first one's settings or keys, except through the store.
        (tmp_path / "swept.json").write_text(
            json.dumps({"endpoint": endpoint | {"api_key_env": None, "sweep": True}})
        )
        calls = len(production.answered)
        assert (calls, production.keys) == (1 + 32, {"Bearer prod-SECRET"})
        (home / "few.yaml").write_text("{sweep_requests: 6, sweep_batch_sizes: [1, 3], arena_prompts: 0}")
        (swept,) = tiltyard.run(tmp_path / "swept.json", config=home / "few.yaml")
        assert (home / "runs" / "prod_v2" / "report.html").exists()
        assert store.unsettled() == []  # That run also finished what it took over.

    tiny, prod = tiltyard.show("tiny_v1"), tiltyard.show("prod_v1")
    assert stages(tiny) == ARENA_LIFE
    assert [stage for stage, _ in stages(prod)] == ["preflight", "answer", "safety", "battles", "teardown"]
    assert (tiny["baseline"], tiny["num_battles"], prod["win_ratio"], prod["latencies"]) == (
        "prod_v1",
        30,
        1,
        None,
    )
    assert [point["best_of"] for point in tiny["best_of_curve"]["points"]] == [1, 2, 3]
    assert [(row["batch_size"], row["succeeded"]) for row in swept["latencies"]] == [(1, 6), (3, 6)]
    asked = [json.dumps(body) for body in scorers.answered]
    assert len(asked) == len(set(asked)) and "Bearer judge-SECRET" in scorers.keys
    assert tiltyard.compare("tiny_v1", "prod_v1")["verdict"] == "hold"
    assert [file for file in home.rglob("*") if file.is_file() and b"-SECRET" in file.read_bytes()] == []


def test_a_loser_retires_early_beside_its_baseline_even_after_losing_its_replica(
    run, cluster, store, tmp_path, submission
):
    (tmp_path / "chats.jsonl").write_text("\n".join(chat.model_dump_json() for chat in chats(300)))
    is_judging = threading.Event()

    def judge(body):
        is_down = "reply_A" in material(body) and not is_judging.is_set()
        return (503, {}, {}) if is_down else prefers("good")(body)

    def is_in_first_attempt_after_more_replies(command):
        before = len(store.arena.replies("tiny_v1"))
        command.until(lambda: len(store.arena.replies("tiny_v1")) > before + 3)
        return "Starting answer, attempt 2" not in log_text("tiny_v1")

    with openai(judge) as scorers, openai(lambda _: "It is good.") as baseline:
        endpoint = {"url": baseline.url, "model": "prod", "requests_per_second": 1000}
        (tmp_path / "prod.json").write_text(json.dumps({"endpoint": endpoint}))
        given = tmp_path / "prod.json", submission(), "--conversations", tmp_path / "chats.jsonl", "--json"
        command = run(*given, env=arena_env(scorers, 300) | {"TILTYARD_BEST_OF_PROMPTS": "0"})
        # A kill that falls between two requests fails neither: Serve holds the next one for a new replica.
        while is_in_first_attempt_after_more_replies(command):
            os.kill(actor_named(cluster, store, "#tiny-v1#").pid, 9)
        is_judging.set()
        prod, tiny = json.loads(command.finish().stdout)
    assert stages(tiny) == [*ARENA_LIFE[:5], ("answer", "retried"), ("deploy", "done"), *ARENA_LIFE[5:]]
    assert (tiny["retirement"]["reason"], prod["retirement"]["replies"]) == ("underperformed", 302)
    assert tiny["num_battles"] == tiny["retirement"]["replies"] - 2 < 300
    assert "Status is inactive: it underperforms. It won 0% against prod_v1" in log_text("tiny_v1")


def test_after_ctrl_c_an_outage_and_a_kill_the_same_command_goes_on_and_pays_for_nothing_twice(
    run, cli, store, tmp_path
):
    (tmp_path / "chats.jsonl").write_text("\n".join(chat.model_dump_json() for chat in chats(60)))
    battle_calls = [20]

    def judge(body):
        if "reply_A" not in material(body):
            return prefers("good")(body)
        battle_calls[0] -= 1
        return (503, {}, {}) if battle_calls[0] < 0 else prefers("good")(body)

    def contestant(body):
        time.sleep(0.2)
        return {"old": "plain", "new": "good"}[body["model"]]

    with openai(judge) as scorers, openai(contestant) as models:
        for name in ("old", "new"):
            endpoint = {"url": models.url, "model": name, "requests_per_second": 15}
            (tmp_path / f"{name}.json").write_text(json.dumps({"endpoint": endpoint}))
        given = tmp_path / "old.json", tmp_path / "new.json", "--conversations", tmp_path / "chats.jsonl"
        env = arena_env(scorers, 60) | {"TILTYARD_SAFETY_MARGIN": "0.1", "TILTYARD_RETIRE_EARLY": "false"}

        command = run(*given, env=env)
        command.until(lambda: len(models.answered) > 20)
        command.process.send_signal(signal.SIGINT)
        assert "There is no answer yet" in command.finish(130).stdout

        command = run(*given, env=env | {"TILTYARD_ENDPOINT_DEADLINE": "2"}).finish(1)
        assert "Going on with old_v1, new_v1" in command.stderr and cli("compare", "new_v1", "old_v1")[0] == 1

        battle_calls[0] = 20
        command = run(*given, env=env)
        command.until(lambda: battle_calls[0] < -16)
        command.process.kill()

        battle_calls[0] = 10_000
        assert "Ship new_v1 in place of old_v1" in run(*given, env=env).finish().stdout
    assert [(state.id, state.status) for state in store.all()] == [
        ("old_v1", "torndown"),
        ("new_v1", "torndown"),
    ]
    assert len(models.answered) == 2 * (1 + 62)
    asked = [json.dumps(body) for body in scorers.answered]
    assert len(asked) == len(set(asked)) == 2 * 62 + 2 * 60
