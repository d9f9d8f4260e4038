"""The commands for one submission, on this machine and at a service. No driver is running."""

import io
import json
import socket
import threading
import time

import pytest

import tiltyard
from support.arena import answered, chats, scorers_at
from support.servers import openai, prefers, serving
from tiltyard.cluster.local import free_port
from tiltyard.settings.operator import Settings
from tiltyard.store.state import ServiceConfig
from tiltyard.store.statuses import Status


@pytest.fixture
def remote(api, monkeypatch, tmp_path):
    monkeypatch.setenv("TILTYARD_HOME", str(tmp_path / "elsewhere"))
    monkeypatch.setenv("TILTYARD_URL", api.url + "/")
    monkeypatch.setenv("TILTYARD_KEY", api.keys["ann"])
    yield api
    assert not (tmp_path / "elsewhere").exists()


@pytest.fixture(params=["api", "remote"])
def service(request):
    return request.getfixturevalue(request.param)


def test_a_file_gives_the_same_submission_locally_and_remotely_with_the_services_defaults(
    service, cli, store, tmp_path
):
    service.configure(reward_repo="org/reward", best_of_limit=32)
    (tmp_path / "s.yaml").write_text(
        "{model_repo: org/model, formatter: chatml, hf_token: hf_SECRET, generation_params: {best_of: 32}}"
    )
    assert cli("submit", tmp_path / "s.yaml")[:2] == (0, "org-model_v1\n")
    submission = store.get("org-model_v1").submission
    assert (submission.reward_repo, submission.generation_params.best_of) == ("org/reward", 32)
    assert submission.formatter.response_template == "<|im_start|>assistant\n{bot_name}:"
    assert store.hf_token("org-model_v1") == "hf_SECRET"


def test_a_queued_submission_is_listed_and_shown_alike(service, cli):
    cli("submit", "org/model")
    assert "pending, at place 1 in the queue" in cli("list")[1]
    assert json.loads(cli("show", "org-model_v1", "--json")[1]) == json.loads(cli("list", "--json")[1])[0]


def test_the_services_refusal_is_printed_with_status_2(service, cli):
    cli("submit", "org/model")
    status, _, stderr = cli("redeploy", "org-model_v1")
    assert (status, "Only an inactive or failed one" in stderr) == (2, True)
    assert cli("show", "org model")[::2] == (
        2,
        "There is no submission org model. Did you mean org-model_v1?\n",
    )


def test_waiting_shows_each_line_once_and_exits_with_1_for_a_failure(service, cli, store, monkeypatch):
    monkeypatch.setattr("tiltyard.api.submissions._POLL_SECONDS", 0.05)

    def fail():
        while not store.all():
            time.sleep(0.01)
        store.log("org-model_v1", "\x1b[2JLater.")
        store.set_status(store.get("org-model_v1"), Status.FAILED, "the cause")
        store.finish(store.get("org-model_v1"))

    threading.Timer(0.1, fail).start()
    status, stdout, stderr = cli("submit", "org/model", "--wait")
    assert (status, stdout, stderr.count("Status is"), "\x1b" in stderr) == (1, "org-model_v1\n", 2, False)
    followed = [json.loads(line) for line in cli("logs", "org-model_v1", "-f", "--json")[1].splitlines()]
    assert followed == json.loads(cli("logs", "org-model_v1", "--json")[1]) and len(followed) == 3
    assert cli("redeploy", "org-model_v1")[:2] == (0, "org-model_v1 is pending.\n")


def test_the_ranking_and_the_verdict_are_the_same_from_a_service(api, store, monkeypatch):
    old, new = (answered(store, name, lambda _, name=name: name, chats(4)) for name in ("bad", "good"))
    with openai(prefers("good")) as judge:
        for name, value in scorers_at(judge.url).items():
            monkeypatch.setenv(name, value)
        tiltyard.judge([old, new])
    monkeypatch.setenv("TILTYARD_WIN_MARGIN", "0.4")
    here = tiltyard.leaderboard(), tiltyard.compare(new, old)
    monkeypatch.setenv("TILTYARD_URL", api.url)
    monkeypatch.setenv("TILTYARD_KEY", api.keys["ann"])
    assert [tiltyard.leaderboard(), tiltyard.compare(new, old)] == json.loads(json.dumps(here))


def test_a_chat_keeps_its_history_from_line_to_line(remote, cli, monkeypatch):
    submission_id = remote.submit("deployed")
    monkeypatch.setattr("sys.stdin", io.StringIO("Hi\n\nAgain\n"))
    assert cli("chat", submission_id, "--candidates") == (0, "Hello\n" * 2, "   0.500  Hello\n" * 2)
    assert [message.message for message in remote.requests[-1][1].chat_history] == ["Hi", "Hello", "Again"]


def test_an_endpoints_key_is_read_on_the_submitters_machine(remote, cli, store, tmp_path, monkeypatch):
    remote.configure(api_endpoints=["http://127.0.0.1:1/v1"])
    monkeypatch.setenv("MY_KEY", "k-SECRET")
    (tmp_path / "s.yaml").write_text(
        "endpoint: {url: 'http://127.0.0.1:1/v1', model: m, api_key_env: MY_KEY}"
    )
    assert cli("submit", tmp_path / "s.yaml")[0] == 0
    assert store.endpoint_key("m_v1", "contestant") == "k-SECRET"


def test_a_wrong_address_or_key_is_named_and_the_key_follows_no_redirect(remote, cli, monkeypatch):
    def failure(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(f"TILTYARD_{name}", value)
        status, _, stderr = cli("list")
        return status, stderr

    assert failure(KEY="wrong") == (2, "This key is unknown, or has been revoked.\n")
    assert failure(KEY="")[1].startswith("With TILTYARD_URL, TILTYARD_KEY must be")
    assert "must be a URL such as" in failure(KEY="key", URL="localhost:8000")[1]
    assert "gave no answer" in failure(URL=f"http://127.0.0.1:{free_port()}")[1]
    assert "with no #" in failure(URL=f"{remote.url}/#top")[1]
    with serving(lambda _: (413, b"<html>", {})) as url:
        assert "takes no request as large as this" in failure(URL=url)[1]
    with serving(lambda _: (302, "moved", {"Location": remote.url})) as url:
        assert failure(URL=url) == (1, f"{url} answered HTTP 302, and not as Tiltyard's service does.\n")


def test_what_was_submitted_before_the_service_started_gets_its_settings(cli, store):
    assert "this waits for `tiltyard up`" in cli("submit", "org/model")[2]
    traffic = store.add_conversations("ours", chats(2))
    store.open_service(ServiceConfig(url=None, settings=Settings(replicas=2), conversations=traffic))
    record = tiltyard.show("org-model_v1")
    assert (record["settings"]["replicas"], record["conversations"]["name"]) == (2, "ours")


def test_a_port_that_is_taken_is_refused_before_ray_is_started(cli, home):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        status, _, stderr = cli("up", "--port", taken.getsockname()[1])
    assert (status, "Address already in use" in stderr, (home / "ray").exists()) == (2, True, False)


def test_a_command_that_is_always_local_says_so_where_a_service_is_named(cli, monkeypatch):
    monkeypatch.setenv("TILTYARD_URL", "http://127.0.0.1:1")
    for command in (["keys", "list"], ["judge", "a_v1"], ["export", "a_v1", "--out", "out"]):
        assert cli(*command)[2].startswith("This works on this machine's store, whatever TILTYARD_URL says.")
