import runpy
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from support.commands import ROOT
from tiltyard.api import sweep
from tiltyard.errors import Fault


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("", "either a submission's id or --url"),
        ("a_v1 --model m", "either a submission's id or --url"),
        ("a_v1", "There is no submission a_v1"),
        ("--url http://127.0.0.1:1/v1", "needs --model"),
        ("--url 127.0.0.1:1 --model m", "must be a URL"),
        ("--url http://127.0.0.1:1/v1 --model m --rates 5,0", "is 0; it must be above 0"),
        ("--url http://127.0.0.1:1/v1 --model m --traffic warm", "it must be cold or replay"),
        ("--url http://127.0.0.1:1/v1 --model m --api-key-env sk-SECRET", "is not set"),
    ],
)
def test_a_mistake_is_named_before_anything_starts(cli, arguments, words):
    status, stdout, stderr = cli("sweep", *arguments.split())
    assert (status, stdout, words in stderr, "SECRET" in stderr) == (2, "", True, False), stderr


@pytest.mark.parametrize(
    ("arguments", "key", "proxy"),
    [
        ("--url http://127.0.0.1:1/models/a_v1/chat", "SECRET", None),
        ("--url http://127.0.0.1:12/", None, None),
        ("--url http://127.0.0.1:12/v1 --model m", None, "http://127.0.0.1:3"),
    ],
)
def test_the_job_gives_the_key_only_to_its_own_tiltyard_and_a_proxy_only_to_a_third_party(
    monkeypatch, arguments, key, proxy
):
    targets = []

    def instead_of_sweeping(target, *_):
        targets.append(target)
        raise Fault("Far enough.")

    variables = {"TILTYARD_URL": "http://127.0.0.1:1", "TILTYARD_KEY": "SECRET", "no_proxy": "other"}
    for name, value in (variables | {"http_proxy": "http://127.0.0.1:3"}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(sweep, "_load_cluster", lambda: nullcontext(SimpleNamespace(gpus=0)))
    monkeypatch.setattr(sweep, "_sweep_target", instead_of_sweeping)
    monkeypatch.setattr("sys.argv", ["sweep.py", *arguments.split()])
    with pytest.raises(SystemExit):
        runpy.run_path(str(ROOT / "jobs/sweep.py"), run_name="__main__")
    assert [(target.key, target.proxy) for target in targets] == [(key, proxy)]
