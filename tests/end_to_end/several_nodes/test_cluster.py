"""`ray up`, then `ray job submit`, on nodes that share no disk. Artifacts are kept for 0 days."""

import json
import re
import shutil
import time

import pytest

from support.arena import answered, scorers_at
from support.backends import PASSWORD, eventually
from support.commands import ROOT, WHOLE_LIFE, stages, write_submission
from support.models import build_model
from support.nodes import HEAD, LAPTOP, WORKERS
from support.servers import openai, prefers
from support.service import CHAT, call
from tiltyard.chat.conversation_files import STARTER_NAME, read_conversations
from tiltyard.cluster.names import Names
from tiltyard.results.records import record

pytestmark = [pytest.mark.ray, pytest.mark.nodes, pytest.mark.timeout(1500)]


def working_dir(folder, model, reward, **fields):
    """Its models reach the head with the job, and no other node."""
    folder.mkdir()
    repos = [
        repo if isinstance(repo, str) else shutil.copytree(repo, folder / repo.name).name
        for repo in (model, reward)
    ]
    write_submission(folder / "model.json", *repos, engine="transformers", **fields)
    return folder


def test_the_head_reports_no_usage_after_a_plain_ray_up(laptop):
    assert laptop.dashboard("/usage_stats_enabled")["data"]["usageStatsEnabled"] is False


def test_two_people_submit_at_once_and_fetch_their_results(laptop, tmp_path, tiny_reward):
    anns = working_dir(tmp_path / "a", build_model(tmp_path / "anns"), tiny_reward, quantization="none")
    in_s3 = laptop.s3.put_folder(build_model(tmp_path / "bobs", seed=1), "models/bobs")
    bobs = working_dir(tmp_path / "b", in_s3, tiny_reward, quantization="none")
    jobs = [laptop.submit(one, "model.json", "--out", "out", LOAD_ACTORS=3) for one in (anns, bobs)]

    outputs = [laptop.finish(job) for job in jobs]
    assert sum("Another run is this store's driver" in output for output in outputs) == 1
    for output, name in zip(outputs, ("anns_v1", "bobs_v1"), strict=True):
        there = re.search(r"ray rsync-down CLUSTER_FILE (\S+) out", output)[1]
        laptop.run("ray", "rsync-down", laptop.file, there, tmp_path / name)
        (found,) = json.loads((tmp_path / name / "records.json").read_text())
        assert (found["submission_id"], found["status"], stages(found)) == (name, "torndown", WHOLE_LIFE)
        assert [(row["succeeded"], row["failed"]) for row in found["latencies"]] == [(6, 0), (6, 0)]
        assert laptop.nodes_of(f"{Names(laptop.store.id).job(name, 'sweep', 1)}.load-") == {HEAD, *WORKERS}
        assert f"The load comes from the nodes {', '.join([HEAD, *WORKERS])}." in laptop.log(name)
        assert PASSWORD not in output
    laptop.assert_nothing_is_left()
    assert len(laptop.s3.keys("models/bobs")) == len(list((tmp_path / "bobs").iterdir()))


def test_lost_workers_and_outages_cost_retries_and_no_wrong_figure(laptop, tmp_path, tiny_reward):
    folder = working_dir(tmp_path / "job", build_model(tmp_path / "tried"), tiny_reward, quantization="int8")
    job, one = laptop.submit(folder, "model.json", SWEEP_REQUESTS=80, SWEEP_BATCH_SIZES=2), "tried_v1"
    name = Names(laptop.store.id).application(one)

    laptop.until_logged(one, "Fetching", job)
    (first,) = laptop.nodes_of(f"{name}.quantize-1.quantizer", "ALIVE")
    laptop.machines[first].crash()
    laptop.s3.stop()
    laptop.until_logged(one, "Waiting, for up to 300 s: s3://tiltyard/artifacts cannot be read", job)
    laptop.s3.start()

    laptop.until_logged(one, "Quantizing", job)
    laptop.postgres.stop()
    eventually(lambda: "is not available" in job.output())
    time.sleep(3)
    laptop.postgres.start()

    laptop.wait_for_nodes()
    laptop.until_logged(one, "Batch size 2: 80 requests", job)
    (serving,) = laptop.nodes_of(f"::{name}#", "ALIVE")
    laptop.machines[serving].crash()
    laptop.finish(job)

    found = record(laptop.store, laptop.store.get(one))
    preflight, quantize, deploy, stress, *rest = WHOLE_LIFE
    retried = [("quantize", "retried"), quantize, deploy, stress, ("sweep", "retried"), deploy]
    assert stages(found) == [preflight, *retried, *rest], laptop.log(one)
    (row,) = found["latencies"]
    assert (row["succeeded"], row["failed"], found["quality"]["passed"]) == (80, 0, True)
    (quantizer,) = laptop.nodes_of(f"{name}.quantize-2.quantizer")
    assert quantizer in WORKERS and laptop.nodes_of(f"::{name}#") == set(WORKERS)
    laptop.assert_nothing_is_left()


def scraped(laptop):
    pages = [laptop.get(f"http://{node}:8080") for node in (HEAD, *WORKERS)]
    return re.findall(r"^(ray_tiltyard_\w+)\{(.*)\} (\S+)$", "\n".join(pages), re.MULTILINE)


@pytest.mark.long
def test_the_service_as_a_job_takes_an_upload_reports_its_metrics_and_can_be_stopped(
    laptop, tmp_path, tiny_reward
):
    laptop.wait_for_nodes()
    laptop.run("serve", "shutdown", "--yes")
    laptop.run("serve", "deploy", "serve_apps/config.yaml")
    url, key = f"http://{HEAD}:8000", laptop.store.keys.add("ann", False)
    remote = {"TILTYARD_URL": url, "TILTYARD_KEY": key}
    answered(laptop.store, "rival", lambda _: "Hi", read_conversations(), set_name=STARTER_NAME)
    path = write_submission(
        tmp_path / "s.json", build_model(tmp_path / "sent"), tiny_reward, quantization="none"
    )
    (tmp_path / "job").mkdir()

    with openai(prefers("Hi"), host=LAPTOP) as scorers:
        settings = scorers_at(scorers.url)
        settings |= {"ARENA_PROMPTS": 12, "PROVOKING_PROMPTS": 0, "RAY_JOB_STOP_WAIT_TIME_S": 0}
        service = laptop.submit(tmp_path / "job", "--service", options=["--submission-id=first"], **settings)
        eventually(lambda: "Tiltyard is up" in service.output() or service.poll() is not None, 300)
        assert "which `serve deploy` looks after" in service.output()
        assert "Uploading" in laptop.run("tiltyard", "submit", path, env=remote)
        laptop.until_logged("sent_v1", "Starting chat", service)
    for _ in range(2):
        assert call(f"{url}/models/sent_v1/chat", key, CHAT)[0] == 200

    asked_for = set(re.findall(r"ray_tiltyard_\w+", (ROOT / "examples/grafana.json").read_text()))
    assert len(asked_for) > 10
    eventually(lambda: {name for name, *_ in scraped(laptop)} >= asked_for, 60)
    assert call(f"{url}/models/sent_v1", key)[1]["num_battles"] == 12
    eventually(
        lambda: sum(float(n) for name, _, n in scraped(laptop) if name.endswith("battles_total")) == 12
    )

    links = re.findall(r'href="http://127.0.0.1:8265/#/(\S+)"', call(f"{url}/submissions/sent_v1", key)[1])
    known = [f"jobs/{job['submission_id']}" for job in laptop.dashboard("/api/jobs/")]
    known += [
        f"serve/applications/{name}" for name in laptop.dashboard("/api/serve/applications/")["applications"]
    ]
    assert len(links) == 4 and set(links) <= set(known)

    laptop.run("ray", "job", "stop", "first")
    assert call(f"{url}/health")[0] == 503
    assert laptop.nodes_of("::sent-v1.", "ALIVE")
    assert call(f"{url}/models/sent_v1/teardown", key)[0] == 200
    service = laptop.submit(tmp_path / "job", "--service", options=["--submission-id=second"])
    eventually(lambda: laptop.store.get("sent_v1").status == "torndown", 300)
    eventually(lambda: "Tiltyard is up" in service.output())
    laptop.run("ray", "job", "stop", "second")
    laptop.assert_nothing_is_left()
