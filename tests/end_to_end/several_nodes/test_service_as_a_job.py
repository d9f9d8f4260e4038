"""`serve deploy` for the API, and `ray job submit` for its driver."""

import re

import pytest

from support.arena import answered, scorers_at
from support.backends import eventually
from support.commands import ROOT, write_submission
from support.models import build_model
from support.nodes import HEAD, LAPTOP, WORKERS
from support.servers import openai, prefers
from support.service import CHAT, call
from tiltyard.chat.conversation_files import STARTER_NAME, read_conversations

pytestmark = [pytest.mark.ray, pytest.mark.nodes, pytest.mark.long, pytest.mark.timeout(1500)]


def scraped(laptop):
    pages = [laptop.get(f"http://{node}:8080") for node in (HEAD, *WORKERS)]
    return re.findall(r"^(ray_tiltyard_\w+)\{(.*)\} (\S+)$", "\n".join(pages), re.MULTILINE)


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
    assert laptop.leftovers() == []
