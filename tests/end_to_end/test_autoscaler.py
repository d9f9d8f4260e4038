"""Ray's real autoscaler, a provider that refuses each launch, and workers with no Hub login."""

import os
from pathlib import Path
from types import SimpleNamespace

import httpx2
import psutil
import pytest
import yaml

import tiltyard
from support.commands import ROOT, log_text, stages, write_submission
from support.hub import TOKEN
from tiltyard.cluster.connection import environment
from tiltyard.cluster.local import free_port, local_cluster

pytestmark = [pytest.mark.ray, pytest.mark.slow]
CLUSTER = {
    "cluster_name": "no-quota",
    "max_workers": 2,
    "provider": {"type": "external", "module": "support.cloud.NoQuota"},
    "auth": {},
    **{f"{whose}setup_commands": [] for whose in ("", "head_", "worker_")},
    **{f"{whose}_start_ray_commands": [] for whose in ("head", "worker")},
    "file_mounts": {},
    "cluster_synced_files": [],
    "head_node_type": "head",
    "available_node_types": {
        "head": {"resources": {"CPU": 1}, "node_config": {}},
        "l40s": {"resources": {"CPU": 8, "GPU": 1}, "node_config": {}, "max_workers": 2},
    },
}
AS_BY_RAY_UP = {
    "RAY_enable_autoscaler_v2": "1",
    "RAY_CLOUD_INSTANCE_ID": "head",
    "RAY_NODE_TYPE_NAME": "head",
}


@pytest.fixture(scope="module")
def dashboard_port():
    return free_port()


@pytest.fixture(scope="module")
def joining(hub, folder, dashboard_port):
    (folder / "cluster.yaml").write_text(yaml.safe_dump(CLUSTER))
    no_login = hub.env | {"HF_TOKEN": "", "HF_HOME": str(folder / "workers-hub")}
    path = {"PYTHONPATH": f"{os.environ['PYTHONPATH']}:{ROOT / 'tests'}"}
    arguments = ["--num-gpus=0", f"--autoscaling-config={folder / 'cluster.yaml'}"]
    arguments.append(f"--dashboard-port={dashboard_port}")
    with environment(AS_BY_RAY_UP | no_login | path), local_cluster(folder / "ray", arguments) as joining:
        yield joining


def contents(folder):
    return [path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()]


def logs_of_ray(joining):
    port = f"--gcs_server_port={joining['RAY_ADDRESS'].rpartition(':')[2]}"
    servers = [child for child in psutil.Process().children(recursive=True) if child.name() == "gcs_server"]
    (words,) = (server.cmdline() for server in servers if port in server.cmdline())
    return contents(next(word.partition("=")[2] for word in words if word.startswith("--log_dir=")))


def pages_of_dashboard(joining, port):
    key = {"Authorization": f"Bearer {Path(joining['RAY_AUTH_TOKEN_PATH']).read_text()}"}
    for page in ("jobs/", "serve/applications/", "v0/tasks", "v0/actors", "v0/runtime_envs"):
        response = httpx2.get(
            f"http://127.0.0.1:{port}/api/{page}?detail=1&limit=10000", headers=key, timeout=60
        )
        response.raise_for_status()
        yield response.content


@pytest.fixture(scope="module")
def life(joining, dashboard_port, run, hub, store, folder, tiny_model, tiny_reward):
    """Two submissions of a gated repo, until each has been told why it has no GPU."""
    repos = hub.add("org/gated", tiny_model), hub.add("org/reward", tiny_reward)
    hub.gated |= set(repos)
    paths = [
        write_submission(folder / f"{scheme}.json", *repos, quantization=scheme) for scheme in ("fp8", "none")
    ]
    settings = {"TILTYARD_GPUS": "2", "TILTYARD_SHARED_DISK": "true"}
    command = run(*paths, env=joining | hub.env | settings | {"HF_TOKEN": TOKEN})

    def told():
        records = tiltyard.list_submissions()
        return [
            record for record in records if "(VcpuLimitExceeded): Your" in log_text(record["submission_id"])
        ]

    command.until(lambda: {stages(record)[-1][0] for record in told()} == {"quantize", "deploy"})
    waiting, shown_by_ray = told(), [*logs_of_ray(joining), *pages_of_dashboard(joining, dashboard_port)]
    command.process.terminate()
    command.process.wait(120)
    return SimpleNamespace(repos=repos, command=command, waiting=waiting, shown_by_ray=shown_by_ray)


def test_each_wait_for_a_gpu_gives_the_clouds_reason(life):
    assert [stages(record)[-1] for record in life.waiting] == [("quantize", "running"), ("deploy", "running")]


def test_a_gated_model_is_fetched_with_the_heads_login(life, hub):
    assert {f"{repo}/model.safetensors" for repo in life.repos} <= set(hub.downloads)


def test_the_heads_login_is_in_no_log_dashboard_page_or_file(life, home):
    for words in (b"Fetching org/gated", b"Quantizer.download", b"-m tiltyard.quantization"):
        assert any(words in text for text in life.shown_by_ray)  # The search does cover the download.
    texts = [*life.shown_by_ray, *contents(home), life.command.stdout.encode(), life.command.stderr.encode()]
    assert not any(TOKEN.encode() in text for text in texts)
