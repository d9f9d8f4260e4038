"""A service whose driver is killed once in every stage, beside orphans and another store's work."""

import json
import re
import subprocess
import time
from collections import Counter
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from ray import serve
from ray.job_submission import JobSubmissionClient

import tiltyard
from support.arena import answered, chats, scorers_at
from support.backends import eventually
from support.cluster import actors_of, job_names
from support.commands import ROOT, WHOLE_LIFE, brief_settings, log_text, stages, write_chats
from support.servers import material, openai, prefers
from tiltyard.cluster.applications import Applications
from tiltyard.cluster.local import free_port
from tiltyard.cluster.names import Names
from tiltyard.cluster.processes import APPLICATION_MARK, mark_variables
from tiltyard.store.state import StopRequest

pytestmark = [pytest.mark.ray, pytest.mark.slow]
SERVICE_LIFE = [
    *WHOLE_LIFE[:-1],
    *((stage, "done") for stage in ("answer", "safety", "battles", "chat", "retire", "teardown")),
]
SETTINGS = brief_settings(
    ARENA_PROMPTS=24, PROVOKING_PROMPTS=0, ARENA_CONCURRENCY=1, ENDPOINT_CONCURRENCY=1, RETIRE_EARLY="false"
)


@contextmanager
def work_of(owner, cluster):
    """Starts a job, a process and an application. Yields a function that gives the state of each."""
    jobs, applications, job = (
        JobSubmissionClient(cluster.dashboard_url),
        Applications(cluster),
        f"{owner}.quantize-1",
    )
    jobs.submit_job(entrypoint="sleep 900", submission_id=job)
    process = subprocess.Popen(["sleep", "900"], env=mark_variables(APPLICATION_MARK, owner))
    try:
        deployment = serve.deployment(lambda: None, name="idle", ray_actor_options={"num_cpus": 0})
        applications.start(owner, deployment.bind())
        yield lambda: (str(jobs.get_job_status(job)), process.poll(), owner in applications.routes())
    finally:
        jobs.stop_job(job)
        process.kill()
        process.wait()
        eventually(lambda: applications.delete(owner) and jobs.get_job_status(job).is_terminal())


def slow_judge(body):
    time.sleep(0.15)
    return prefers("good")(body)


@pytest.fixture(scope="module")
def life(python, cluster, store, folder, submission, webhook):
    life = SimpleNamespace(port=free_port(), rival=answered(store, "rival", lambda n: f"good {n}", chats(24)))
    tiltyard.submit(submission(generation_params={"best_of": 1}))
    tiltyard.submit(submission("slow", latency_limit=0.0001, generation_params={"best_of": 1}))
    (deaths := folder / "deaths").touch()

    def request(action):
        store.request_stop(store.get("tiny_v1"), StopRequest(action=action, by="the test", at=time.time()))

    def is_over():
        record = tiltyard.show("tiny_v1")
        if stages(record)[-1:] == [("chat", "running")] and "chat" in deaths.read_text():
            request("deactivate")
        if record["status"] == "inactive" and not store.active():
            request("teardown")
        return record["status"] == "torndown" and not store.active()

    Applications(cluster).listen("127.0.0.1", life.port)
    with (
        work_of(Names(store.id).application("gone_v1"), cluster) as orphans,
        work_of(Names("another").application("gone_v1"), cluster) as neighbours,
        openai(slow_judge) as life.scorers,
    ):
        env = SETTINGS | scorers_at(life.scorers.url) | {"TILTYARD_WEBHOOK_URL": webhook.url}
        arguments = deaths, "up", "--port", life.port, "--conversations", write_chats(folder, 24)
        service = None
        while not is_over():
            if service is None or service.process.poll() is not None:
                assert service is None or service.process.returncode == -9, service.stderr
                service = python("-P", ROOT / "tests/support/dying_driver.py", *arguments, env=env)
            time.sleep(0.5)
        service.stop()
        life.applications = list(Applications(cluster).routes())
        life.on_another_port = python("-m", "tiltyard", "up", "--port", free_port()).finish(2)
        life.orphans, life.neighbours = orphans(), neighbours()
    life.deaths, life.tiny, life.slow = (
        deaths.read_text().split(),
        *map(tiltyard.show, ("tiny_v1", "tiny_v2")),
    )
    return life


def test_a_driver_that_is_killed_in_every_stage_repeats_none(life):
    assert sorted(life.deaths) == sorted([*dict(SERVICE_LIFE), "release"])
    assert stages(life.tiny) == SERVICE_LIFE


def test_a_failing_submission_fails_once_and_is_released(life):
    assert life.slow["status"] == "failed"
    assert stages(life.slow)[3:] == [("stress", "failed"), ("release", "done")]


def test_each_driver_adopts_the_last_ones_jobs_and_replica(life, cluster, store):
    assert len(re.findall("Submitted the Ray Job|Started the Serve", log_text("tiny_v1"))) <= 4
    assert len(job_names(cluster, store, "tiny-v1")) == 3
    assert sum("#tiny-v1#" in actor.name for actor in actors_of(cluster, store)) == 1


def test_each_prompt_has_one_reply_one_safety_score_and_one_battle(life, store):
    tiny = life.tiny
    battles = store.arena.battles("tiny_v1", tiny["judge"]["fingerprint"])
    fought = sorted((battle.right_id, battle.prompt.position) for battle in battles)
    assert fought == [(life.rival, position) for position in range(24)]
    assert tiny["num_battles"] == tiny["safety"]["ordinary"]["count"] == tiny["retirement"]["replies"] == 24


def test_only_a_call_that_was_under_way_at_a_kill_is_made_again(life):
    calls = Counter(json.dumps(body) for body in life.scorers.answered if material(body))
    assert sum(count - 1 for count in calls.values()) <= 2 * len(life.deaths)


def test_the_webhook_hears_how_each_submission_ended(life, webhook):
    events = {(event["event"], event["submission_id"]) for event in webhook}
    assert events == {("finished", "tiny_v1"), ("failed", "tiny_v2")}


def test_the_stores_orphaned_job_process_and_application_are_removed(life):
    assert life.orphans == ("STOPPED", -9, False)


def test_only_another_stores_work_is_left(life):
    assert life.neighbours == ("RUNNING", None, True)
    assert life.applications == [Names("another").application("gone_v1")]


def test_a_service_does_not_move_a_serve_that_others_use(life):
    assert f"give --host 127.0.0.1 --port {life.port}" in life.on_another_port.stderr
