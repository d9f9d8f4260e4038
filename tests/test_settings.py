import re

import pytest
from pydantic import SecretStr

from support.commands import ROOT
from tiltyard import InputError
from tiltyard.settings.operator import Settings, read_settings

JUDGE = "judge_url: 'http://127.0.0.1:1/v1', judge_model: big"


def test_a_variable_overrides_the_file(tmp_path, monkeypatch):
    (tmp_path / "c.yaml").write_text("replicas: 2\nsweep_batch_sizes: [1]\nstress_required: no")
    monkeypatch.setenv("TILTYARD_SWEEP_BATCH_SIZES", "8, 2")
    settings = read_settings(tmp_path / "c.yaml")
    assert (settings.replicas, settings.sweep_batch_sizes, settings.stress_required) == (2, (2, 8), False)


def test_an_unknown_key_is_an_error_in_the_file_and_in_the_environment(tmp_path, monkeypatch):
    (tmp_path / "c.yaml").write_text("replica: 2")
    with pytest.raises(InputError, match=r"c\.yaml: unknown field replica\. Did you mean replicas\?"):
        read_settings(tmp_path / "c.yaml")
    monkeypatch.setenv("TILTYARD_REPLICA", "2")
    with pytest.raises(InputError, match=r"Did you mean TILTYARD_REPLICAS\?"):
        read_settings()


def test_a_bad_value_names_its_variable(monkeypatch):
    monkeypatch.setenv("TILTYARD_REPLICAS", "0")
    with pytest.raises(InputError, match="TILTYARD_REPLICAS: replicas is 0; it must be at least 1"):
        read_settings()


def test_a_hub_url_as_the_reward_model_is_kept_as_its_repo(monkeypatch):
    monkeypatch.setenv("TILTYARD_REWARD_REPO", "https://huggingface.co/org/reward")
    assert read_settings().reward_repo == "org/reward"


def test_a_gpu_gets_chaiverses_counts_unless_told_otherwise():
    on_gpu = Settings(sweep_requests=7).for_hardware(4)
    assert (on_gpu.gpus, on_gpu.stress_requests, on_gpu.sweep_requests) == (4, 30, 7)
    assert on_gpu.sweep_batch_sizes == (1, 3, 5, 6, 8, 10)
    assert Settings(gpus=0).for_hardware(4) == Settings().for_hardware(0)
    unset = {name for name, value in Settings().for_hardware(0).model_dump().items() if value is None}
    optional = (
        "arena_opponents",
        "judge_",
        "safety_",
        "gpu_price",
        "gpu_type",
        "gpus_per_node",
        "worker_memory_gib",
        "tensor_parallel",
        "sweep_traffic",
        "dashboard_",
    )
    assert [name for name in unset if not name.startswith(optional)] == []


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("judge_url: http://127.0.0.1:1/v1", "judge_url needs judge_model"),
        ("safety_rubric: Be very strict.", "safety_rubric needs safety_url"),
        (
            "{judge_model: org/big, safety_rubric: Be very strict.}",
            "safety_model, judge_url or judge_by_rubric",
        ),
        ("{judge_model: org/big, judge_rubric: Prefer rhymes.}", "needs judge_url or judge_by_rubric"),
        ("judge_by_rubric: true", "judge_by_rubric needs judge_model"),
        ("judge_rubric: Prefer rhymes.", "judge_rubric needs judge_url"),
        ("judge_rubric: rubric.md", "text itself"),
        ("judge_url: 127.0.0.1:8000", "must be a URL"),
        ("judge_url: https://me:SECRET@127.0.0.1/v1", "no password"),
        ("judge_url: https://127.0.0.1/v1?key=SECRET", "no query"),
        ("webhook_url: hooks.example.com/SECRET", "must be a URL"),
        ("api_folders: [./no/such/folder]", "not a folder that exists"),
        ("judge_key: two SECRET words", "one word"),
        ("judge_model: ./no/such/folder", "folder that exists"),
        ("engine_args: --max-num-seqs 8", "mapping of names to values"),
        (
            "engine_args: {max-model-len: 8}",
            "sets max_model_len itself. Use the submission's max_input_tokens",
        ),
        ("engine_args: {trust_remote_code: true}", "never runs a repo's own code"),
        ("engine_args: {hf_token: SECRET}", "Use the submission's hf_token"),
    ],
)
def test_a_bad_setting_is_refused_without_showing_its_secret(tmp_path, text, words):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(InputError, match=words) as error:
        read_settings(tmp_path / "c.yaml")
    assert "SECRET" not in str(error.value)


def test_engine_arguments_are_yaml_in_the_file_and_json_in_a_variable(tmp_path, monkeypatch):
    (tmp_path / "c.yaml").write_text("engine_args: {--max-seqs: 8_192, b: {c: [0.5, False]}, d: fp8, e: }")
    expected = {"max_seqs": 8192, "b": {"c": [0.5, False]}, "d": "fp8"}
    assert repr(read_settings(tmp_path / "c.yaml").engine_args) == repr(expected)
    monkeypatch.setenv("TILTYARD_ENGINE_ARGS", '{"enforce_eager": true}')
    assert read_settings(tmp_path / "c.yaml").engine_args == {"enforce_eager": True}
    monkeypatch.setenv("TILTYARD_ENGINE_ARGS", "{enforce_eager: true}")
    with pytest.raises(InputError, match=r"TILTYARD_ENGINE_ARGS.*JSON"):
        read_settings()


def test_a_key_is_read_from_the_file_but_never_dumped(tmp_path, monkeypatch):
    (tmp_path / "c.yaml").write_text(
        "{judge_key: SECRET, judge_url: 'http://127.0.0.1:1/v1/chat/completions/'}"
    )
    monkeypatch.setenv("TILTYARD_JUDGE_MODEL", "big model")
    settings = read_settings(tmp_path / "c.yaml")
    assert (settings.judge_key.get_secret_value(), settings.judge_url) == ("SECRET", "http://127.0.0.1:1/v1")
    assert "SECRET" not in settings.model_dump_json() + repr(settings)


@pytest.mark.parametrize(
    ("text", "key"),
    [
        (f"{JUDGE}, judge_key: J, safety_rubric: Be very strict.", "J"),
        (JUDGE, None),
        (f"{JUDGE}, judge_key: J, safety_url: 'http://127.0.0.1:2/v1', safety_model: guard", "S"),
        ("judge_key: J", "S"),
    ],
)
def test_safety_takes_the_judges_key_only_when_it_takes_the_judges_endpoint(tmp_path, text, key):
    (tmp_path / "c.yaml").write_text(f"{{{text}, safety_key: S}}")
    settings = read_settings(tmp_path / "c.yaml")
    assert settings.scorer_keys.get(settings.scorer("safety").owner) == (key and SecretStr(key))
    assert settings.scorer_keys.get(settings.scorer("judge").owner) == settings.judge_key


def documented():
    """Each row of the manual: the setting, and its default on a GPU and on a CPU."""
    for line in (ROOT / "docs" / "settings.md").read_text().splitlines():
        if re.match(r"\| `\w+` \|", line):
            name, *defaults, _ = (cell.strip().strip("`") for cell in line.split("|")[1:-1])
            yield name, defaults[0], defaults[-1]


def test_the_manual_lists_exactly_the_settings_that_exist():
    assert sorted(name for name, *_ in documented()) == sorted(Settings.model_fields)


def test_the_manual_gives_each_default_as_the_code_has_it():
    by_hardware = Settings().for_hardware(1), Settings().for_hardware(0)
    for name, *cells in documented():
        for cell, settings in zip(cells, by_hardware, strict=True):
            default = getattr(settings, name, None)  # A secret is not among them.
            if default is None or name in ("gpus", "sweep_search"):  # It is settled later, and told in words.
                assert not re.fullmatch(r"[\d.]+|true|false", cell), name
            elif cell == "none":
                assert default in ((), {}), name
            else:
                assert getattr(Settings(**{name: cell}), name) == default, name
