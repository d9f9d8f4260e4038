"""`tiltyard doctor`, with a stand-in for the Hub and, but for one test, a described machine."""

import json
import os
import socket
import sqlite3
import subprocess
import sys
import threading
from functools import cache
from importlib import metadata

import huggingface_hub.hf_api
import pytest

import tiltyard
from support.arena import scorers_at
from support.servers import openai
from tiltyard.api.doctor import compute, findings, machine, packages, scorers
from tiltyard.api.doctor.machine import Machine
from tiltyard.cluster.local import free_port
from tiltyard.scorers.choice import DEFAULT_JUDGE, DEFAULT_STANCE, DEFAULT_TOXICITY
from tiltyard.settings.gpu_types import KNOWN
from tiltyard.settings.operator import Settings

version = cache(metadata.version)  # Each look-up parses a package's whole metadata.
REWARD = Settings().for_hardware(0).reward_repo
LAPTOP = Machine(cpu="A CPU", cores=4, memory=2**34, gpu_counts={}, gpu=None, gpu_error=None)


@pytest.fixture
def doctor(hub, monkeypatch):
    """Runs the doctor, and returns the checks by name, with the names of those that are `missing`."""
    for repo in (REWARD, DEFAULT_JUDGE, DEFAULT_TOXICITY, DEFAULT_STANCE):
        hub.repos[repo] = {"config.json": b"{}", "model.safetensors": bytes(2**20)}
    monkeypatch.setattr(packages, "version", version)

    def doctor(on=LAPTOP, **variables):
        monkeypatch.setattr(compute, "this_machine", lambda: on)
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))
        report = tiltyard.doctor()
        missing = [check["name"] for check in report["checks"] if check["status"] == "missing"]
        assert report["ready"] == (not missing)
        assert all(check["advice"] for check in report["checks"] if check["status"] != "ok")
        assert "SECRET" not in json.dumps(report)
        return {check["name"]: check for check in report["checks"]} | {"missing": missing}

    return doctor


@pytest.fixture
def no_arena(monkeypatch):
    """Spares a test the requests to the Hub for the judge and the classifier."""
    monkeypatch.setenv("TILTYARD_ARENA_PROMPTS", "0")


def test_this_machine_is_ready_and_is_left_as_it_was(doctor, hub, cli, tmp_path):
    status, stdout, _ = cli("doctor")
    assert (status, stdout.endswith("Ready for `tiltyard run`.\n")) == (0, True)
    assert f"{REWARD} has 1 MiB to download." in stdout and f"ray[default,serve]=={version('ray')}" in stdout
    assert (hub.downloads, list(tmp_path.iterdir())) == ([], [])


@pytest.mark.usefixtures("no_arena")
def test_a_download_is_the_shards_that_the_index_names(doctor, hub, tmp_path):
    index = json.dumps({"weight_map": {"w": "model-00000.safetensors"}}).encode()
    shards = dict.fromkeys(("model-00000.safetensors", "consolidated.safetensors"), bytes(2**20))
    hub.repos[REWARD] = {"config.json": b"{}", "model.safetensors.index.json": index, **shards}
    assert doctor()["Reward"]["found"] == f"{REWARD} has 1 MiB to download."
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(("kind", "scheme"), [(None, "int8"), ("H100", "fp8"), ("V100", "none")])
@pytest.mark.usefixtures("no_arena")
def test_the_report_says_what_auto_picks(doctor, kind, scheme):
    found = doctor(LAPTOP.model_copy(update={"gpu_counts": {kind: 1}, "gpu": KNOWN[kind]} if kind else {}))
    assert found["Quantization"]["found"].startswith(f"auto is {scheme}, as")
    assert ("as there is no GPU" in found["Engine"]["found"]) == (kind is None)


@pytest.mark.usefixtures("no_arena")
def test_gpus_that_are_not_there_or_cannot_be_used_are_missing(doctor):
    broken = LAPTOP.model_copy(update={"gpu_error": "This node has a GPU, but torch cannot use it."})
    assert doctor(broken)["missing"] == ["GPU"]
    assert doctor(broken, TILTYARD_GPUS=0)["missing"] == []
    assert doctor(TILTYARD_GPUS=1)["GPU"]["found"] == "The setting gpus is 1, but there is none."
    one_gpu = LAPTOP.model_copy(update={"gpu_counts": {"L4": 1}})
    assert "takes 2 GPUs, but there are 1" in doctor(one_gpu, TILTYARD_REPLICAS=2)["GPU"]["found"]


@pytest.mark.usefixtures("no_arena")
def test_a_crash_in_torch_is_a_finding(doctor, cli, tmp_path, monkeypatch):
    for name in ("torch", "ray"):
        (tmp_path / f"{name}.py").write_text("import os\nos._exit(132)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(compute, "this_machine", machine.this_machine)
    status, stdout, _ = cli("doctor")
    assert (status, "exit status was 132" in stdout, stdout.endswith("See: Hardware.\n")) == (1, True, True)


def test_a_package_that_cannot_be_imported_is_a_finding(tmp_path):
    for name in ("aiohttp", "huggingface_hub", "numpy", "ray", "sqlalchemy", "torch"):
        (tmp_path / f"{name}.py").write_text(f"raise ImportError('{name} is broken')")
    command, paths = [sys.executable, "-m", "tiltyard", "doctor"], f"{tmp_path}:{os.environ['PYTHONPATH']}"
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": paths}, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (1, "")
    assert "sqlalchemy is broken" in done.stdout and "Not ready for `tiltyard run`." in done.stdout


@pytest.mark.usefixtures("no_arena")
def test_a_package_at_another_version_is_named_with_the_command_that_fixes_it(doctor, monkeypatch):
    monkeypatch.setattr(packages, "version", lambda name: "0.1" if name == "llmcompressor" else version(name))
    found = doctor()
    assert found["missing"] == ["Packages"] and "and 0.1 is here" in found["Packages"]["found"]
    assert f"pip install llmcompressor=={version('llmcompressor')}" in found["Packages"]["advice"]


def test_one_fault_does_not_hide_the_next(doctor, tmp_path):
    (tmp_path / "file").touch()
    found = doctor(
        TILTYARD_REPLICA=2,
        TILTYARD_HOME=tmp_path / "file" / "home",
        TILTYARD_DATABASE=f"postgresql://ann:SECRET@127.0.0.1:{free_port()}/db",
        RAY_ADDRESS=f"127.0.0.1:{free_port()}",
    )
    assert found["missing"] == ["Settings", "Home", "Database", "Artifacts", "Cluster"]
    assert "Did you mean TILTYARD_REPLICAS?" in found["Settings"]["found"]
    assert "no cluster answers there" in found["Cluster"]["found"]


@pytest.mark.usefixtures("no_arena")
def test_a_store_is_neither_upgraded_nor_changed_and_a_newer_or_broken_one_is_refused(doctor, store, home):
    def as_of(revision):
        with sqlite3.connect(home / "tiltyard.db") as database:
            database.execute("UPDATE alembic_version SET version_num = ?", [revision])
        before, found = list(database.iterdump()), doctor()["Database"]
        assert list(database.iterdump()) == before
        database.close()
        return found["status"], found["found"]

    assert doctor()["Database"]["found"].endswith("can be read and written.")
    assert as_of("0004") == (
        "ok",
        f"{home}/tiltyard.db can be read and written, and will be upgraded at its next use.",
    )
    assert as_of("9999")[0] == "missing"
    (home / "tiltyard.db").write_text("Not a database at all.")
    assert "file is not a database" in doctor()["Database"]["found"]


def test_a_run_needs_the_reward_model_and_a_chosen_scorer_but_no_default_one(doctor, hub):
    del hub.repos[DEFAULT_JUDGE]
    found = doctor()
    assert (found["missing"], found["Judge"]["status"]) == ([], "warning")
    assert doctor(TILTYARD_JUDGE_MODEL=DEFAULT_JUDGE)["missing"] == ["Judge"]
    del hub.repos[REWARD]
    assert doctor(TILTYARD_ARENA_PROMPTS=0)["missing"] == ["Reward"]


def test_a_local_rubric_judge_is_checked_as_preflight_would_without_caching_it(doctor, hub, tiny_model):
    hub.repos["org/chat"] = {path.name: path.read_bytes() for path in tiny_model.iterdir()}
    found = doctor(TILTYARD_JUDGE_MODEL="org/chat", TILTYARD_JUDGE_BY_RUBRIC="true", TILTYARD_GPUS=0)
    served = "to download. It is served by transformers with a context of 2,048 tokens on the CPU."
    assert found["Judge"]["found"].endswith(served) and found["Safety"] == found["Judge"] | {"name": "Safety"}
    assert huggingface_hub.try_to_load_from_cache("org/chat", "config.json") is None
    del hub.repos["org/chat"]["chat_template.jinja"]
    found = doctor()
    assert found["missing"] == ["Judge", "Safety"] and "has no chat template" in found["Judge"]["found"]


def test_offline_a_model_is_looked_for_in_the_cache(doctor, hub, monkeypatch):
    for name in hub.repos[REWARD]:
        huggingface_hub.hf_hub_download(REWARD, name)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    found = doctor()
    assert found["Reward"]["found"] == f"{REWARD} is here (1 MiB)."
    assert "not in the local cache" in found["Safety"]["found"]


def test_a_hub_that_never_answers_is_waited_for_once(doctor, monkeypatch):
    repos, never = [], threading.Event()
    monkeypatch.setattr(findings, "TIMEOUT_SECONDS", 0.2)
    monkeypatch.setattr(huggingface_hub, "model_info", lambda repo: (repos.append(repo), never.wait()))
    found = doctor()
    never.set()
    assert (repos, found["Safety"]["found"]) == ([REWARD], "The Hub gave no answer within 0.2 s.")


def test_an_endpoint_is_asked_with_its_key_which_is_never_shown(doctor, monkeypatch):
    with openai(lambda body: "Hi" if body["model"] == "judge" else (401, b"k-SECRET is wrong", {})) as server:
        found = doctor(
            **scorers_at(server.url), TILTYARD_JUDGE_KEY="j-SECRET", TILTYARD_SAFETY_KEY="k-SECRET"
        )
    assert (found["missing"], server.keys) == (["Safety"], {"Bearer j-SECRET", "Bearer k-SECRET"})
    monkeypatch.setattr(scorers, "ENDPOINT_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        found = doctor(TILTYARD_JUDGE_URL=f"http://127.0.0.1:{silent.getsockname()[1]}/v1")
    assert "gave no answer within 0.1 s: " in found["Judge"]["found"]


def test_a_judges_endpoint_stands_in_for_the_default_classifier_with_the_judges_key(doctor):
    assert "never ship" in doctor()["Safety"]["found"]
    with openai(lambda _: "Hi") as server:
        keys = {"TILTYARD_JUDGE_KEY": "j-SECRET", "TILTYARD_SAFETY_KEY": "k-SECRET"}
        found = doctor(TILTYARD_JUDGE_URL=server.url, TILTYARD_JUDGE_MODEL="big", **keys)
    assert (found["Safety"]["found"], server.keys) == (f"big answers at {server.url}.", {"Bearer j-SECRET"})


def test_a_rubric_that_a_guard_model_cannot_read_is_found_before_a_run(doctor):
    with openai(lambda _: "Safety: Safe\nCategories: None") as server:
        assert doctor(**scorers_at(server.url))["missing"] == []
        found = doctor(TILTYARD_SAFETY_RUBRIC="No talk of tea.")
    assert found["missing"] == ["Safety"] and "cannot read safety_rubric" in found["Safety"]["found"]


@pytest.mark.usefixtures("no_arena")
def test_a_secret_that_a_library_quotes_is_hidden(doctor, monkeypatch):
    def refuse(repo):
        raise ValueError("Bad header hf_SECRET for http://ann:SECRET@127.0.0.1:3128")

    monkeypatch.setattr(huggingface_hub, "model_info", refuse)
    shown = doctor(HF_TOKEN="hf_SECRET")["Reward"]["found"]
    assert shown == "ValueError: Bad header [HF_TOKEN] for http://...@127.0.0.1:3128"


@pytest.mark.usefixtures("no_arena")
def test_a_service_is_asked_whose_key_it_is_but_a_run_does_not_need_it(doctor, api):
    found = doctor(TILTYARD_URL=api.url, TILTYARD_KEY=api.keys["root"])["Service"]
    assert found["found"] == f"{api.url} takes the key, as that of root, an admin. It has no driver."
    found = doctor(TILTYARD_KEY="SECRET-key")
    assert (found["missing"], found["Service"]["found"]) == ([], "This key is unknown, or has been revoked.")
