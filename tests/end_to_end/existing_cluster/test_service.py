"""`tiltyard up` on an existing cluster, with real clients."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from collections import Counter
from datetime import datetime

import pytest
import ray
from ray import serve
from ray.job_submission import JobSubmissionClient

import tiltyard
from support.arena import answered, chats, scorers_at
from support.cluster import actor_named, actors_of
from support.commands import ROOT, WHOLE_LIFE, log_text, stages
from support.servers import material, openai, prefers, serving
from support.service import CHAT, call, chai_client
from tiltyard.chat.conversation_files import read_conversations
from tiltyard.cluster.applications import Applications
from tiltyard.cluster.local import free_port
from tiltyard.cluster.names import Names
from tiltyard.cluster.processes import APPLICATION_MARK, marking
from tiltyard.serving.keys import issue_key
from tiltyard.store.state import StopRequest

pytestmark = pytest.mark.ray
BRIEF = {"STRESS_REQUESTS": 1, "SWEEP_BATCH_SIZES": 1, "SWEEP_REQUESTS": 1, "LOAD_ACTORS": 1}
UP_TO_DEPLOYED = WHOLE_LIFE[:-1]


def variables(**settings):
    return {f"TILTYARD_{name}": str(value) for name, value in (BRIEF | settings).items()}


@pytest.fixture
def heard():
    """What a webhook has been sent. Its `url` is that of the webhook."""

    class Heard(list):
        def __call__(self, handler):
            self.append(json.loads(handler.body))
            return 200, {}, {}

    with serving(events := Heard()) as events.url:
        yield events


@pytest.fixture
def up(python, tiny_model, tiny_reward, tmp_path):
    def start(*arguments, env=None):
        own = variables(REWARD_REPO=tiny_reward, API_FOLDERS=f"{tiny_model},{tmp_path}")
        service = python(
            "-m", "tiltyard", "up", "--port", port := free_port(), *arguments, env=own | (env or {})
        )
        service.url = f"http://127.0.0.1:{port}"
        service.until_logged(f"Tiltyard is up at {service.url}")
        return service

    return start


def stop(service):
    service.process.terminate()
    assert "Traceback" not in service.finish().stderr


def span(record):
    """From its quantization until its replica was gone."""
    times = {stage["stage"]: stage for stage in record["stages"]}
    last = times.get("retire") or times["teardown"]
    start, end = (datetime.fromisoformat(s["started_at"]).timestamp() for s in (times["quantize"], last))
    return start, end + last["seconds"]


@pytest.mark.long
def test_eight_submissions_and_a_run_share_two_gpus_in_order_and_each_log_is_its_own(
    up, run, cluster, store, home, tmp_path, tiny_model, submission, heard
):
    (tmp_path / "chats.jsonl").write_text("\n".join(chat.model_dump_json() for chat in chats(3)))
    key, names = store.keys.add("ann", False), [f"model-{letter}" for letter in "abcdefgh"]
    given = {"quantization": "none", "generation_params": {"best_of": 1, "max_output_tokens": 4}}
    with openai(prefers("e")) as scorers:
        env = variables(ARENA_PROMPTS=3, PROVOKING_PROMPTS=0, JUDGE_KEY="judge-key", WEBHOOK_URL=heard.url)
        service = up("--conversations", tmp_path / "chats.jsonl", env=env | scorers_at(scorers.url))
        ids = [
            call(
                f"{service.url}/models/submit",
                key,
                given
                | {
                    "model_repo": str(shutil.copytree(tiny_model, tmp_path / name)),
                    "hf_token": f"hf_SECRET{n}",
                },
            )[1]["submission_id"]
            for n, name in enumerate(names)
        ]
        too_large = run(submission("large"), "--json", env={"TILTYARD_GPUS": "8", "TILTYARD_REPLICAS": "3"})
        (refused,) = json.loads(too_large.finish(1).stdout)
        assert "the cluster has 2 GPUs" in refused["error"] and stages(refused) == [("preflight", "failed")]
        service.until(lambda: "Starting quantize" in log_text(ids[1]))
        places = [record["queue_position"] for record in tiltyard.list_submissions()[:8]]
        assert places == [None, None, 1, 2, 3, 4, 5, 6]

        meanwhile = run(submission(**given), "--json", env=variables(REPLICAS=2))
        (ran,) = json.loads(meanwhile.finish().stdout)
        service.until(lambda: not store.unsettled() and len(heard) == 10)

    assert (ran["status"], stages(ran)) == ("torndown", WHOLE_LIFE)
    records = [tiltyard.show(one) for one in ids]
    assert {(record["status"], record["error"], record["num_battles"]) for record in records} == {
        ("inactive", None, 7 * 3)
    }
    assert "Bearer judge-key" in scorers.keys
    starts, ends = zip(*map(span, [*records, ran]), strict=True)
    assert list(starts) == sorted(starts) and starts[-1] >= max(ends[:-1])
    assert (
        max(sum(start <= moment < end for start, end in zip(starts, ends, strict=True)) for moment in starts)
        == 2
    )
    for one, name in zip(ids, names, strict=True):
        assert set(re.findall(r"model-[a-h]\b|tiny[-_]v", log_text(one).replace("_v1", ""))) == {name}
    assert "at place 6 in the queue" in log_text(ids[-1])
    expected = [
        ("failed", refused["submission_id"]),
        *(("finished", one) for one in [*ids, ran["submission_id"]]),
    ]
    assert sorted((event["event"], event["submission_id"]) for event in heard) == sorted(expected)

    jobs = JobSubmissionClient(cluster.dashboard_url)
    paths = ["/", "/submissions", "/leaderboard", "/api/submissions", f"/submit?like={ids[0]}"]
    paths += [f"/models/{ids[0]}", f"/submissions/{ids[0]}"]
    answers = [call(service.url + path, key) for path in paths]
    assert {status for status, _ in answers} == {200}
    own_jobs = [job.submission_id for job in jobs.list_jobs() if store.id in (job.submission_id or "")]
    on_show = [answers, heard, service.stderr, jobs.list_jobs(), *map(jobs.get_job_logs, own_jobs)]
    assert "SECRET" not in repr([on_show, actors_of(cluster, store), [log_text(one) for one in ids]])
    assert {call(f"{service.url}/models/{one}/teardown", key)[1]["status"] for one in ids} == {"torndown"}
    stop(service)
    assert [file for file in home.rglob("*") if file.is_file() and b"SECRET" in file.read_bytes()] == []


def test_real_clients_take_a_submission_through_its_life_and_nothing_gets_round_the_keys(
    up, cli, cluster, store, tmp_path, tiny_model, submission, monkeypatch
):
    from openai import OpenAI

    service, key, names = up(), cli("keys", "add", "ann")[1].strip(), Names(store.id)
    path = submission(generation_params={"temperature": 0.001, "best_of": 2})
    with monkeypatch.context() as remote:
        remote.setenv("TILTYARD_URL", service.url)
        remote.setenv("TILTYARD_KEY", key)
        status, stdout, stderr = cli("submit", path, "--wait")
        assert (status, stdout, "Status is deployed" in stderr) == (0, "tiny_v1\n", True)
        longest = max(
            read_conversations(), key=lambda conversation: len(conversation.chat_history)
        ).model_dump()
        reply = tiltyard.ask("tiny_v1", longest)
        (swept,) = tiltyard.sweep("tiny_v1", batch_sizes=[2], requests=4)["latencies"]
        assert (swept["succeeded"], swept["cache_hit_rate"]) == (4, 0)
    assert (reply["input_cut"], reply["model_input"]) == (True, tiltyard.prompt(path, longest)["model_input"])
    greeting = tiltyard.ask("tiny_v1", CHAT)["model_output"]  # On this machine, with no key.

    client = OpenAI(base_url=f"{service.url}/v1", api_key=key)
    asked = {"model": "tiny_v1", "messages": [{"role": "user", "content": "Hello"}]}
    assert [model.id for model in client.models.list()] == ["tiny_v1"]
    assert client.chat.completions.create(**asked).choices[0].message.content == greeting != ""
    chunks = client.chat.completions.create(**asked, stream=True)
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == greeting
    assert client.chat.completions.create(**asked, max_tokens=2).usage.completion_tokens == 2

    assert call(f"{service.url}/-/routes")[1] == {"/": names.api, names.gateway_route: names.gateway}
    other = issue_key(store.gateway_secret, "tiny_v2", time.time() + 600)
    assert {call(service.url + names.chat_path("tiny_v1"), one, CHAT)[0] for one in (None, key, other)} == {
        401
    }
    own = issue_key(store.gateway_secret, "tiny_v1", time.time() + 600)
    assert {call(f"{service.url}/models/tiny_v1/chat", one, CHAT)[0] for one in (None, own)} == {401}

    os.kill(actor_named(cluster, store, "#tiny-v1#").pid, 9)
    service.until(lambda: "Starting chat, attempt 2" in log_text("tiny_v1"))
    assert client.chat.completions.create(**asked).choices[0].message.content == greeting
    assert tiltyard.deactivate("tiny_v1")["status"] == "inactive"
    service.until(lambda: ray.available_resources().get("GPU") == 2)
    assert tiltyard.redeploy("tiny_v1")["status"] == "pending"

    found, printed = chai_client(
        service.url, key, tmp_path, "life", tiny_model, typed=["accept", "Hi there", "exit"]
    )
    assert (
        "Model successfully deployed" in printed and "You: Hi there\nLeo (Your bodyguard) [sfw]:" in printed
    )
    assert (found["id"], found["listed"]["tiny_v2"]) == ("tiny_v2", "deployed")
    assert [row["model_name"] for row in found["leaderboard"]] == ["tiny_v1", "from-chai"]
    assert (found["feedback"], found["statuses"]) == ([], ["inactive", "torndown"])

    service.until(lambda: tiltyard.show("tiny_v1")["status"] == "deployed")
    assert client.chat.completions.create(**asked).choices[0].message.content == greeting
    assert len(re.findall("Submitted the Ray Job", log_text("tiny_v1"))) == 3
    stop(service)
    assert stages(tiltyard.show("tiny_v1"))[-1] == ("chat", "stopped")


def test_a_driver_killed_in_each_stage_adopts_the_work_repeats_nothing_and_clears_away_strays(
    python, cluster, store, tmp_path, submission, heard
):
    def slow_judge(body):
        time.sleep(0.15)
        return prefers("good")(body)

    (tmp_path / "chats.jsonl").write_text("\n".join(chat.model_dump_json() for chat in chats(24)))
    rival = answered(store, "rival", lambda number: f"good {number}", chats(24))
    one = tiltyard.submit(submission(generation_params={"best_of": 1}))["submission_id"]
    failing = tiltyard.submit(submission("slow", latency_limit=0.0001, generation_params={"best_of": 1}))
    (died_in := tmp_path / "died-in").touch()

    stray, others = Names(store.id).application("gone_v1"), Names("another").application("gone_v1")
    jobs, sleep = (
        JobSubmissionClient(cluster.dashboard_url),
        [sys.executable, "-c", "import time; time.sleep(900)"],
    )
    for owner in (stray, others):
        jobs.submit_job(entrypoint="sleep 900", submission_id=f"{owner}.quantize-1")
    processes = [subprocess.Popen(sleep, env=marking(APPLICATION_MARK, owner)) for owner in (stray, others)]
    applications, port = Applications(cluster), free_port()
    applications.listen("127.0.0.1", port)
    for owner in (stray, others):
        applications.start(
            owner, serve.deployment(lambda: None, name="stray", ray_actor_options={"num_cpus": 0}).bind()
        )

    def is_over():
        record = tiltyard.show(one)
        if stages(record)[-1:] == [("chat", "running")] and "chat" in died_in.read_text():
            store.request_stop(
                store.get(one), StopRequest(action="deactivate", by="the test", at=time.time())
            )
        if record["status"] == "inactive" and not store.unsettled():
            store.request_stop(store.get(one), StopRequest(action="teardown", by="the test", at=time.time()))
        return record["status"] == "torndown" and not store.unsettled()

    try:
        with openai(slow_judge) as scorers:
            counts = {
                "ARENA_PROMPTS": 24,
                "PROVOKING_PROMPTS": 0,
                "ARENA_CONCURRENCY": 1,
                "ENDPOINT_CONCURRENCY": 1,
            }
            env = variables(**counts, RETIRE_EARLY="false", WEBHOOK_URL=heard.url) | scorers_at(scorers.url)
            arguments = died_in, "up", "--port", port, "--conversations", tmp_path / "chats.jsonl"
            service = None
            while not is_over():
                if service is None or service.process.poll() is not None:
                    assert service is None or service.process.returncode == -9, service.stderr
                    service = python("-P", ROOT / "tests/support/dying_driver.py", *arguments, env=env)
                time.sleep(1)
            stop(service)
        assert list(applications.routes()) == [others]
        refusal = python("-m", "tiltyard", "up", "--port", free_port()).finish(2).stderr
        assert f"give --host 127.0.0.1 --port {port}" in refusal
        assert [process.poll() for process in processes] == [-9, None]
        assert [str(jobs.get_job_status(f"{owner}.quantize-1")) for owner in (stray, others)] == [
            "STOPPED",
            "RUNNING",
        ]
    finally:
        jobs.stop_job(f"{others}.quantize-1")
        for process in processes:
            process.kill()
            process.wait()
        while (
            not applications.delete(others) or not jobs.get_job_status(f"{others}.quantize-1").is_terminal()
        ):
            time.sleep(0.2)

    life = [
        *UP_TO_DEPLOYED,
        *((stage, "done") for stage in ("answer", "safety", "battles", "chat", "retire", "teardown")),
    ]
    record, failed = tiltyard.show(one), tiltyard.show(failing["submission_id"])
    assert stages(record) == life
    assert (failed["status"], stages(failed)[3:]) == ("failed", [("stress", "failed"), ("release", "done")])
    assert sorted(died_in.read_text().split()) == sorted([*dict(life), "release"])
    assert len(re.findall("Submitted the Ray Job|Started the Serve", log_text(one))) <= 4
    assert (
        sum(
            store.id in (job.submission_id or "") and "tiny-v1" in job.submission_id
            for job in jobs.list_jobs()
        )
        == 3
    )
    assert sum("#tiny-v1#" in actor.name for actor in actors_of(cluster, store)) == 1

    battles = store.arena.battles(one, record["judge"]["fingerprint"])
    assert sorted((battle.right_id, battle.prompt.position) for battle in battles) == [
        (rival, n) for n in range(24)
    ]
    assert (
        record["num_battles"],
        record["safety"]["ordinary"]["count"],
        record["retirement"]["replies"],
    ) == (24,) * 3
    # Only a call that was under way at a kill is made again.
    repeated = Counter(json.dumps(body) for body in scorers.answered if material(body))
    assert sum(count - 1 for count in repeated.values()) <= 2 * len(died_in.read_text().split())
    assert {(event["event"], event["submission_id"]) for event in heard} == {
        ("finished", one),
        ("failed", failed["submission_id"]),
    }
