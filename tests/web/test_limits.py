"""Each limit of docs/limits.md: what is just within it is taken, and what is past it is refused."""

import asyncio
import json
import threading
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import openai
import pytest
from fastapi import FastAPI

from support.backends import eventually
from support.commands import ROOT
from support.service import CHAT, listening
from tiltyard import InputError, limits
from tiltyard.api.clients.remote import RemoteClient
from tiltyard.chat import conversation
from tiltyard.cluster.names import Names
from tiltyard.errors import Outage
from tiltyard.serving import gateway
from tiltyard.serving.keys import issue_key
from tiltyard.store.statuses import Status

MODEL = {"model_repo": "org/model"}


def send(url, key, body=None, **headers):
    """The status, `Retry-After` and the text."""
    data = body if isinstance(body, bytes | None) else json.dumps(body).encode()
    request = urllib.request.Request(url, data, {"Authorization": f"Bearer {key}", **headers})
    try:
        response = urllib.request.urlopen(request, timeout=120)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return response.status, response.headers["Retry-After"], response.read().decode()


def chat_requests(model_id, messages=1, text="Hello"):
    """The path and the body of the same chat on each chat route."""
    history = {"chat_history": [{"sender": "user", "message": text}] * messages}
    completion = {"model": model_id, "messages": [{"role": "user", "content": text}] * messages}
    return [
        (f"/models/{model_id}/chat", history),
        (f"/chat/{model_id}", history),
        ("/v1/chat/completions", completion),
    ]


class SlowModels:
    """Models that do not reply to "Wait" until `holding` ends."""

    def __init__(self, reply):
        self._reply, self._released, self._held = reply, threading.Event(), 0

    async def reply(self, submission_id, conversation, *_, **__):
        if conversation.chat_history[-1].message == "Wait":
            self._held += 1
            while not self._released.is_set():  # noqa: ASYNC110 - it is set from another thread.
                await asyncio.sleep(0.01)
        return self._reply

    @contextmanager
    def holding(self, requests):
        with ThreadPoolExecutor(len(requests)) as threads:
            answers = [threads.submit(send, *request) for request in requests]
            try:
                eventually(lambda: self._held == len(requests))
                yield
            finally:
                self._released.set()
        assert {answer.result()[0] for answer in answers} == {200}


def test_a_chat_may_be_as_long_and_as_large_as_the_limits_on_every_route(api):
    model_id = api.submit("deployed")
    assert [api(*request)[0] for request in chat_requests(model_id, 10_000)] == [200] * 3
    answers = [api(*request) for request in chat_requests(model_id, 10_001)]
    assert [status for status, _ in answers] == [422, 422, 400]
    assert all("has 10,001 items; it may have at most 10,000" in str(answer) for _, answer in answers)
    for path, body in chat_requests(model_id):
        assert [api(path, json.dumps(body).encode().ljust(4 * 2**20 + n))[0] for n in (0, 1)] == [200, 413]


@pytest.mark.parametrize("item", ["{}", "[]", "0", '""', "null", '{"a":[{}]}'])
def test_a_body_of_small_items_is_refused_on_every_route_however_they_are_nested(api, item):
    model_id, lists = api.submit("deployed"), ",".join([f"[{','.join([item] * 400)}]"] * 400)
    paths = [
        *(path for path, _ in chat_requests(model_id)),
        "/models/submit",
        "/api/submissions",
        "/api/uploads",
    ]
    answers = [api(path, f'{{"chat_history": [], "ignored": [{lists}]}}'.encode()) for path in paths]
    assert [status for status, _ in answers] == [422, 422, 400, 422, 422, 422]
    assert all("at most 100,000 items in all" in str(answer) for _, answer in answers)


def test_openais_route_accepts_the_longest_chat_even_full_of_json_punctuation(api):
    message = {"role": "user", "name": "ann", "content": [{"type": "text", "text": '\\",[{,' * 20}]}
    body = {"model": api.submit("deployed"), "messages": [message] * 10_000}
    assert api("/v1/chat/completions", body)[0] == 200


def test_a_chats_unknown_fields_are_spellchecked_up_to_a_hundred_and_off_the_event_loop(api, monkeypatch):
    on_loop = []
    monkeypatch.setattr(conversation, "nearest", lambda *_, **__: on_loop.append(asyncio._get_running_loop()))
    for path, body in chat_requests(api.submit("deployed"))[:2]:
        assert api(path, body | {f"field_{number}": 0 for number in range(9999)})[0] == 200
    assert on_loop == [None] * 200


def test_only_the_first_wrong_item_of_a_list_is_validated(api):
    path, body = chat_requests(api.submit("deployed"))[0]
    status, answer = api(path, body | {"shared_ids": [{}] * 10_000})
    assert (status, answer["error"]) == (422, "The request: shared_ids[0] is a mapping; it must be text.")


@pytest.mark.parametrize("field", ["files", "Files"])
@pytest.mark.parametrize(("count", "words"), [(1000, "0.size is missing"), (1001, "may have at most 1,000")])
def test_an_uploads_files_are_counted_before_they_are_validated(api, field, count, words):
    status, answer = api("/api/uploads", {"name": "a", field: {str(number): {} for number in range(count)}})
    assert (status, words in answer["error"]) == (422, True)


def test_a_long_text_is_measured_before_it_is_validated_or_quoted(api):
    for path in ("/models/submit", "/api/submissions"):
        answer = api(path, MODEL | {"formatter": {"bot_template": "{wrong}" * 2000}})[1]
        assert "bot_template has 14,000 characters" in answer["error"]
    path, body = chat_requests("a_v1")[2]
    assert "stop has 101 items" in str(api(path, body | {"stop": [{}] * 101})[1])
    assert "stream is a text of 200,000 characters" in str(api(path, body | {"stream": "?a" * 100_000})[1])


def test_a_forms_fields_and_the_values_of_its_yaml_are_counted(api):
    assert [api("/login", b"&".join([b"a=b"] * count), by=None)[0] for count in (1000, 1001)] == [401, 422]
    status, answer = api("/submit", b"more=a: [" + b"{}," * 1000 + b"]")
    assert (status, "YAML may hold 1,000 values" in answer["error"]) == (422, True)


@pytest.mark.parametrize("name", [b"Zo%EB", b"Zo\xeb"])
def test_a_form_that_is_not_utf_8_is_refused(api, name):
    status, answer = api("/submit", b"model_repo=a/b&model_name=" + name)
    assert (status, "Send it as UTF-8" in answer["error"]) == (422, True)


def test_a_form_is_limited_even_before_the_login(api):
    assert api("/login", b"key=".ljust(2**17, b"a"), by=None)[0] == 401
    assert api("/login", b"key=".ljust(2**17 + 1, b"a"), by=None) == (
        413,
        {"error": "The request is over 128 KiB."},
    )


@pytest.mark.parametrize(
    ("fields", "limit", "name"),
    [
        (lambda n: {"formatter": {"bot_template": "{message}".ljust(n)}}, 10_000, "formatter.bot_template"),
        (lambda n: {"reward_formatter": {"memory_template": "a" * n}}, 10_000, "formatter.memory_template"),
        (lambda n: {"hf_token": "S" * n}, 10_000, "hf_token"),
        (lambda n: {"generation_params": {"stopping_words": ["a" * n]}}, 10_000, "stopping_words[0]"),
        (lambda n: {"generation_params": {"stopping_words": ["a"] * n}}, 100, "stopping_words"),
    ],
)
def test_every_field_of_a_submission_has_a_size_limit(api, fields, limit, name):
    assert api("/models/submit", MODEL | fields(limit))[0] == 200
    body = MODEL | fields(limit + 1)
    for status, answer in (
        api("/api/submissions", body),
        api("/submit", b"more=" + json.dumps(body).encode()),
    ):
        assert (status, f"{name} has {limit + 1:,} " in answer["error"], "SS" in str(answer)) == (
            422,
            True,
            False,
        )


def test_a_chat_cannot_bring_more_stop_words_than_a_submission(api):
    path, body = chat_requests(api.submit("deployed"))[2]
    assert [api(path, body | {"stop": ["a"] * count})[0] for count in (100, 101)] == [200, 400]


def test_a_refusal_does_not_send_a_long_request_back(api):
    status, answer = api("/models/submit", MODEL | {"x" * 100_000: 1})
    assert (status, len(answer["error"]) < 2100, "The choices are" in answer["error"]) == (422, True, True)


def test_a_nul_never_reaches_the_database(api):
    answers = [api("/models/a%00"), api("/api/ranking?judge=%00"), api("/vote", b"choice=left&ballot=%00")]
    assert [(status, "NUL" in answer["error"]) for status, answer in answers] == [(422, True)] * 3
    assert api("/v1/chat/completions", chat_requests("a\0")[2][1])[0] == 400


@pytest.mark.parametrize("odd", [{"size": 10**400}, {"sha256": "\ud800"}], ids=["size", "sha256"])
def test_an_offer_of_a_file_that_cannot_exist_is_refused(api, odd):
    files = dict.fromkeys(("config.json", "model.safetensors"), {"size": 2, "sha256": "0" * 64} | odd)
    status, answer = api("/api/uploads", {"name": "model", "files": files})
    assert (status, f"The {next(iter(odd))} of config.json must be" in answer["error"]) == (422, True)


def test_a_developer_has_a_limit_on_unfinished_submissions(api, store, tmp_path):
    api.configure(api_submissions_limit=2)
    failed, _, deployed, _ = map(api.submit, ("failed", "inactive", "deployed", "pending"))
    before, key = store.all(), api.keys["ann"]
    for path, body, by in [
        ("/models/submit", MODEL, "ann"),
        ("/api/submissions", MODEL, "ann"),
        ("/submit", b"model_repo=org/model", "ann"),
        (f"/submissions/{failed}/redeploy", b"", "ann"),
        (f"/models/{failed}/redeploy", None, "root"),
    ]:
        status, retry_after, text = send(api.url + path, api.keys[by], body, Accept="text/html")
        assert (status, retry_after, "ann has 2 pending or deployed" in text) == (429, "60", True), path
    with pytest.raises(InputError, match=r"api_submissions_limit\)\. Wait for one to finish"):
        RemoteClient(api.url, key).submit("org/model")
    assert store.all() == before
    assert api("/models/submit", MODEL, by="bob")[0] == 200
    store.set_status(store.get(deployed), Status.INACTIVE, "scripted.")
    assert api(f"/models/{failed}/redeploy")[0] == 200


def test_submissions_that_come_at_once_do_not_pass_the_limit_together(api, store):
    api.configure(api_submissions_limit=3)
    with ThreadPoolExecutor(12) as threads:
        statuses = sorted(threads.map(lambda _: api("/models/submit", MODEL)[0], range(12)))
    assert (statuses, len(store.all())) == ([200] * 3 + [429] * 9, 3)


def test_a_models_queue_is_one_for_all_routes_and_empties_however_a_request_ends(api):
    api.configure(chat_queue_limit=3)
    model_id, other, key = api.submit("deployed"), api.submit("deployed"), api.keys["bob"]
    reply, api.reply = api.reply, Outage("The replica was lost.")
    assert [api(*request)[0] for request in chat_requests(model_id)] == [503] * 3
    api.app.state.ask_model = (models := SlowModels(reply)).reply
    with models.holding([(api.url + path, key, body) for path, body in chat_requests(model_id, text="Wait")]):
        for path, body in chat_requests(model_id):
            status, retry_after, text = send(api.url + path, key, body)
            assert (status, retry_after, "has 3 requests waiting" in text) == (429, "5", True)
        with pytest.raises(openai.RateLimitError, match="chat_queue_limit"):
            openai.OpenAI(base_url=f"{api.url}/v1", api_key=key, max_retries=0).chat.completions.create(
                **body
            )
        assert api(*chat_requests(other)[0])[0] == 200
    assert api(*chat_requests(model_id)[0])[0] == 200


def test_the_gateway_limits_a_chat_and_never_a_measurement(api, monkeypatch):
    models, app = SlowModels(api.reply), FastAPI()
    monkeypatch.setattr(gateway, "listen_on_node_address", lambda: None)
    monkeypatch.setattr(gateway, "ModelHandles", lambda _: models)
    app.post("/{submission_id}")(gateway.Gateway(Names("store"), "secret").chat)
    measuring, chatting = (issue_key("secret", "a_v1", time.time() + 600, limit) for limit in (None, 2))
    waiting, long = chat_requests("a_v1", text="Wait")[0][1], chat_requests("a_v1", 10_001)[0][1]
    large = json.dumps(CHAT).encode().ljust(4 * 2**20 + 1)
    with listening(app) as url:
        url += "/a_v1"
        assert [send(url, chatting, body)[0] for body in (CHAT, long, large)] == [200, 422, 413]
        assert "100,000 items in all" in send(url, chatting, [[{}] * 400] * 400)[2]
        assert send(url, chatting.replace("-2.", "."), CHAT)[0] == 401
        with models.holding([(url, measuring, waiting)] * 3):
            assert send(url, chatting, CHAT)[:2] == (429, "5")
            assert [send(url, measuring, body)[0] for body in (CHAT, long, large)] == [200] * 3


def test_an_outage_of_the_store_is_a_503_in_each_routes_own_form(api, store, monkeypatch):
    def full(*_):
        raise Outage("The disk is full.")

    monkeypatch.setattr(store.keys, "find", full)
    ours, theirs, page = (
        send(api.url + path, "key", Accept="text/html") for path in ("/models/", "/v1/models", "/submissions")
    )
    assert {answer[:2] for answer in (ours, theirs, page)} == {(503, "5")}
    assert json.loads(ours[2])["error"] == json.loads(theirs[2])["error"]["message"] == "The disk is full."
    assert page[2].lower().startswith("<!doctype") and "The disk is full." in page[2]


def test_the_manual_states_each_fixed_limit():
    manual = (ROOT / "docs" / "limits.md").read_text()
    assert (
        f"| {limits.REQUEST_BYTES >> 20} MiB |" in manual and f"| {limits.FORM_BYTES >> 10} KiB |" in manual
    )
    for name, value in vars(limits).items():
        if name[0] != "_" and name.isupper() and not name.endswith("_BYTES"):
            assert f"| {value:,} " in manual, name
