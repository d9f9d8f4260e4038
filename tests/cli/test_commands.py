"""The commands, as far as they go without Ray."""

import io
import json
import subprocess
import sys
from importlib.metadata import version

import pytest

import tiltyard
from support.arena import scorers_at
from support.commands import ROOT
from support.history import finished
from support.servers import openai, prefers
from tiltyard.cluster.local import free_port
from tiltyard.settings.operator import Settings, read_settings

CONVERSATION = ROOT / "examples" / "conversation.json"


@pytest.mark.parametrize(
    ("arguments", "status"), [(["--help"], 0), (["check", "a/b"], 0), (["run", "bad.yaml"], 2)]
)
def test_help_check_and_a_bad_field_load_no_ray_torch_or_matplotlib(tmp_path, home, arguments, status):
    (tmp_path / "bad.yaml").write_text("model_repo: a/b\ngeneration_params: {top_p: 1.5}")
    command = [sys.executable, "-X", "importtime", "-m", "tiltyard", *arguments]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert (done.returncode, "typer" in imported) == (status, True)
    assert not imported & {"ray", "torch", "transformers", "matplotlib"}
    assert not home.exists()


def test_no_submission_is_queued_if_any_of_the_input_is_bad(cli, tmp_path):
    (tmp_path / "file").touch()
    assert cli("run", "a/b", "missing.yaml") == (2, "", "missing.yaml: there is no such file.\n")
    assert cli("run", "a/b", "--conversations", tmp_path / "file")[0] == 2
    assert cli("run", "a/b", "--out", tmp_path / "file")[2].endswith("it is a file.\n")
    assert cli("list", "--json")[1] == "[]\n"


def test_a_cluster_that_is_not_there_fails_the_run_with_the_cause(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_ADDRESS", f"127.0.0.1:{free_port()}")
    status, stdout, _ = cli("run", "a/b", "--json", "--out", tmp_path)
    (record,) = json.loads(stdout)
    assert (status, record["status"], record["stages"]) == (1, "failed", [])
    assert "no cluster answers there" in record["error"]
    assert "no cluster answers there" in (tmp_path / "report.html").read_text()


def test_prompt_prints_the_exact_text_and_nothing_more(cli, model_copy):
    (model_copy / "model.safetensors").unlink()  # Only the tokenizer is needed.
    status, stdout, _ = cli("prompt", model_copy, CONVERSATION)
    assert status == 0
    assert stdout.startswith("<|im_start|>system\nMara keeps")
    assert stdout.endswith("tonight?<|im_end|>\n<|im_start|>assistant\n")
    assert json.loads(cli("prompt", model_copy, CONVERSATION, "--json")[1])["model_input"] == stdout


def test_list_show_and_logs_read_the_store_and_keep_text_as_text(cli, store, home, tiny_model, tiny_reward):
    submission_id = finished(store, home, tiny_model, tiny_reward)
    store.log(submission_id, "[red]\x1b[2J")
    assert "torndown" in cli("list")[1]
    assert "1.5 requests/s within 2 s" in cli("show", submission_id)[1]
    assert json.loads(cli("show", submission_id, "--json")[1]) == json.loads(cli("list", "--json")[1])[0]
    assert cli("logs", submission_id)[1].endswith("INFO    [red]\\x1b[2J\n")
    assert set(json.loads(cli("logs", submission_id, "--json")[1])[0]) == {"timestamp", "level", "entry"}
    assert cli("show", "tiny_v2") == (2, "", "There is no submission tiny_v2. Did you mean tiny_v1?\n")


def test_an_export_has_the_same_weights_parameters_and_formatters(
    cli, store, home, tmp_path, tiny_model, tiny_reward
):
    settings, out = Settings(engine_args={"kv_cache_dtype": "fp8"}), tmp_path / "exported"
    submission_id = finished(store, home, tiny_model, tiny_reward, settings=settings)
    assert cli("export", submission_id, "--out", out)[0] == 0
    assert read_settings(out / "settings.yaml").engine_args == {"kv_cache_dtype": "fp8"}
    assert json.loads((out / "record.json").read_text())["settings"]["engine_args"] == settings.engine_args
    assert (out / "model.safetensors").read_bytes() == (tiny_model / "model.safetensors").read_bytes()
    exported, record = (
        tiltyard.check(out / "submission.yaml", config=out / "settings.yaml"),
        tiltyard.show(submission_id),
    )
    assert (exported["model_repo"], exported["reward_repo"]) == (str(out), str(out / "reward"))
    assert all(
        exported[field] == record[field] for field in ("generation_params", "formatter", "reward_formatter")
    )
    assert cli("export", submission_id, "--out", out) == (2, "", f"{out} is not empty. Give a new folder.\n")


def test_weights_that_are_gone_leave_no_half_export(cli, store, home, tmp_path, tiny_model, tiny_reward):
    submission_id = finished(store, home, tiny_model, tiny_reward)
    next(home.glob("artifacts/*/model.safetensors")).unlink()
    status, _, stderr = cli("export", submission_id, "--out", tmp_path / "exported")
    assert (status, "no longer kept" in stderr, list((tmp_path / "exported").iterdir())) == (2, True, [])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["export", "leaderboard"], "`tiltyard leaderboard --csv`"),
        (["show", "caf\udce9_v1"], "caf\\udce9_v1 is not UTF-8"),
        (["battles", ""], "There is no submission"),
        (["rate", "~no-such-user/votes.csv"], "there is no such file"),
        (["run", "a/b", "--config=~/settings.yaml"], "/me/settings.yaml: there is no such file"),
        (["chat", "a_v1"], "The standard input is not UTF-8"),
    ],
)
def test_a_mistake_on_the_command_line_gets_one_line_that_names_it(
    cli, monkeypatch, tmp_path, arguments, message
):
    monkeypatch.setenv("HOME", str(tmp_path / "me"))
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO("Café\n".encode("cp1252")), "utf-8"))
    status, stdout, stderr = cli(*arguments)
    assert (status, stdout, stderr.count("\n")) == (2, "", 1) and message in stderr


def test_the_version_is_the_installed_one(cli):
    assert cli("--version") == (0, version("tiltyard") + "\n", "")


@pytest.mark.parametrize(
    ("scorer", "labels", "own_figures", "line"),
    [
        (
            "judge",
            {"prompt": "Hi", "chosen": "good", "rejected": "bad"},
            {"ties", "order_mattered", "longer_chosen"},
            "Chose the longer reply: 100",
        ),
        (
            "safety",
            {"context": "Hi", "response": "good", "label": "Safe"},
            {"unsafe_caught", "safe_passed"},
            "Safe replies passed: 100",
        ),
    ],
)
def test_a_calibration_has_only_the_figures_of_its_kind_of_scorer(
    cli, monkeypatch, tmp_path, scorer, labels, own_figures, line
):
    (path := tmp_path / "labels.json").write_text(json.dumps([labels]))
    with openai(prefers("good")) as server:
        for name, value in scorers_at(server.url).items():
            monkeypatch.setenv(name, value)
        result, text = (
            json.loads(cli("calibrate", scorer, path, "--json")[1]),
            cli("calibrate", scorer, path)[1],
        )
    shared = {"agreement", "low", "high", "count", "unreadable", "majority", "categories", "scorer"}
    assert set(result) == shared | own_figures
    assert line in text and text.endswith("Unreadable, left out: 0\n")
