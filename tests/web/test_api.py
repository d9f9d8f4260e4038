"""The HTTP API on a real server and store. The models are stand-ins; tests/end_to_end has real ones."""

import json
import re

import pytest

from support.arena import answered, chats
from support.service import CHAT, call, chai_client
from tiltyard.errors import Fault
from tiltyard.lifecycle.api_restrictions import refuse_pickles
from tiltyard.lifecycle.preflight.planning import preflight
from tiltyard.schema.models import from_store
from tiltyard.service.requests import Caller
from tiltyard.service.voting import next_ballot
from tiltyard.settings.operator import Settings
from tiltyard.submissions.served_model import ServedModel


def every_route(api, submission_id):
    routes = [(method, route.path) for route in api.app.routes for method in route.methods]
    assert len(routes) > 30
    fill = {"submission_id": submission_id, "action": "teardown", "upload_id": "0" * 16, "name": "a"}
    return [(method, path.format(**fill)) for method, path in routes]


def open_routes(api, submission_id, **options):
    return {
        path
        for method, path in every_route(api, submission_id)
        if api(path, b"{" if method == "POST" else None, method=method, **options)[0] != 401
    }


def test_no_route_but_the_health_check_and_the_login_answers_without_a_valid_key(api, store):
    model_id = api.submit("deployed")
    assert open_routes(api, model_id, by=None) == {"/health", "/login"}
    store.keys.revoke("ann")
    assert open_routes(api, model_id, by="ann") == {"/health", "/login"}
    assert (api.requests, store.get(model_id).stop_request) == ([], None)


def test_public_pages_open_nothing_that_changes_or_costs_anything(api):
    api.configure(public_pages=True)
    model_id = api.submit("deployed")
    pages = {
        "/",
        "/submissions",
        f"/submissions/{model_id}",
        f"/submissions/{model_id}/news",
        "/docs",
        "/openapi.json",
    }
    assert open_routes(api, model_id, by=None) == {"/health", "/login", "/docs/swagger-ui.js", *pages}


def test_a_key_is_stored_only_as_a_hash_and_can_be_revoked_alone(api, cli, home):
    status, key, _ = cli("keys", "add", "ann")
    assert (status, bool(re.fullmatch(r"\w{40,}\n", key))) == (0, True)
    key = key.strip()
    assert not [path for path in home.iterdir() if key[12:].encode() in path.read_bytes()]
    assert call(f"{api.url}/leaderboard", headers={"developer_key": key}) == (200, {})
    assert key[12:] not in cli("keys", "list")[1] and key[:11] in cli("keys", "list")[1]
    cli("keys", "revoke", key[:11])
    assert (call(f"{api.url}/models/", key)[0], api("/models/")[0]) == (401, 200)
    assert cli("keys", "revoke", "anne") == (2, "", "No key has that id or name. Did you mean ann?\n")


@pytest.mark.parametrize("action", ["deactivate", "redeploy", "teardown"])
def test_a_developer_changes_only_their_own_and_an_admin_any(api, store, action):
    ids = [api.submit("failed" if action == "redeploy" else "deployed") for _ in range(2)]
    before = store.all()
    assert api(f"/models/{ids[0]}/{action}", by="bob")[0] == 403
    assert api(f"/submissions/{ids[0]}/{action}", b"", by="bob")[0] == 403
    assert (store.all(), api("/models/", by="bob")[1], list(api("/models/")[1])) == (before, {}, ids)
    assert [
        api(f"/models/{model_id}/{action}", by=by)[0]
        for model_id, by in zip(ids, ("ann", "root"), strict=True)
    ] == [200] * 2
    assert not set(map(repr, store.all())) & set(map(repr, before))


def test_only_chaiverses_route_has_chaiverses_formatter_as_its_default(api):
    theirs, ours = api("/models/submit", {"model_repo": "org/model"})[1]["submission_id"], api.submit()
    theirs, ours = (api(f"/models/{model_id}")[1] for model_id in (theirs, ours))
    assert (theirs["formatter"]["response_template"], theirs["generation_params"]["stopping_words"]) == (
        "{bot_name}:",
        ["\n"],
    )
    assert (ours["formatter"], ours["developer_uid"], list(ours["logs"][0])) == (
        None,
        "ann",
        ["timestamp", "level", "entry"],
    )


def test_the_servers_folders_and_other_hosts_are_refused_until_the_operator_allows_them(
    api, store, tmp_path, monkeypatch
):
    allowed, private = tmp_path / "models", tmp_path / "models-private"
    for folder in (allowed / "one", private):
        folder.mkdir(parents=True)
    (allowed / "link").symlink_to(private)
    endpoint = {"url": "http://127.0.0.1:1/v1", "model": "m"}
    opened = [
        {"model_repo": str(allowed / "one")},
        {"reward_repo": str(allowed / "one")},
        {"endpoint": endpoint},
    ]
    closed = [
        *(
            {"model_repo": str(repo)}
            for repo in (private, allowed / "link", f"{allowed}/../models-private", "~", "./x")
        ),
        {"model_repo": "s3://bucket/prefix"},
        {"endpoint": endpoint | {"url": "http://127.0.0.1:2/v1"}},
        {"endpoint": endpoint | {"api_key_env": "PATH"}},
    ]

    def statuses(submissions):
        bodies = [{"model_repo": "org/model"} | fields for fields in submissions]
        by_form = [api("/submit", b"more=" + json.dumps(body).encode())[0] for body in bodies]
        return {
            *by_form,
            *(api(path, body)[0] for body in bodies for path in ("/models/submit", "/api/submissions")),
        }

    assert (statuses(opened + closed), store.all()) == ({403}, [])
    api.configure(api_folders=[str(allowed)], api_endpoints=[endpoint["url"]])
    assert (statuses(opened), statuses(closed)) == ({200}, {403})
    assert api("/models/submit", {"model_repo": "a/b", "trust_remote_code": True})[0] == 422
    assert "not valid YAML" in api("/submit", b"more=a: !!timestamp x")[1]["error"]
    failed = api.submit("failed", endpoint=endpoint)
    api.configure()
    assert api(f"/models/{failed}/redeploy")[0] == 403
    monkeypatch.chdir(tmp_path)
    assert store.get(api.submit(model_repo="models/one")).submission.model_repo == "models/one"


def test_pickled_weights_are_refused_unless_the_operator_allows_them(model_copy, tiny_model):
    (model_copy / "model.safetensors").rename(model_copy / "pytorch_model.bin")
    for model, reward in ((model_copy, tiny_model), (tiny_model, model_copy)):
        submission = ServedModel(model_repo=str(model), reward_repo=str(reward))
        plan = preflight(submission, Settings().for_hardware(0), print)
        with pytest.raises(Fault, match="are pickled"):
            refuse_pickles(plan, Settings())
        refuse_pickles(plan, Settings(api_pickles=True))
    refuse_pickles(plan, Settings(reward_repo=str(model_copy)))


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        (b'{"hf_token": "hf_SECRET",}', 422, "a comma after the last item"),
        (b'["hf_SECRET"]', 422, "must be a mapping"),
        (b"", 422, "is empty"),
        (b"\xff\xfe\xfd", 422, "Send it as UTF-8"),
        ('{"model_repo": "a/b"}'.encode("utf-16"), 422, "Send it as UTF-8"),
        (b"1" * 5000, 422, "too long"),
        (b'{"model_repo": "a/b", "\\ud800": 1}', 422, "unknown field"),
        (b" " * (4 * 2**20 + 1), 413, "over 4 MiB"),
        ({"hf_token": "hf_SECRET"}, 422, "model_repo is missing"),
        ({"model_repo": "a/b", "hf_token": "hf_SECRET here"}, 422, "one word"),
        ({"model_repo": "a/b", "revision": "../../x"}, 422, "branch, tag or commit"),
        ({"model_repo": "a/b", "generation_params": {"best_of": 17}}, 422, "at most 16"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_submission_gets_its_cause_as_json_and_never_its_token(api, body, status, words):
    result, answer = api("/models/submit", body)
    assert (result, words in answer["error"], "SECRET" in answer["error"]) == (status, True, False), answer


def test_a_token_is_in_no_answer_of_any_route(api, store):
    model_id = api.submit(hf_token="hf_SECRET")
    store.log(model_id, "A library quotes hf_SECRET.")
    paths = [path for method, path in every_route(api, model_id) if method == "GET"] + [
        f"/submit?like={model_id}"
    ]
    paths.remove("/docs/swagger-ui.js")  # A static file, in which React has the word SECRET.
    answers = [api(path) for path in paths]
    assert "SECRET" not in repr(answers) and "A library quotes [hf_token]" in repr(answers)
    assert 500 not in [status for status, _ in answers]


def test_only_a_deployed_model_is_asked_and_its_faults_have_a_status(api):
    for status in ("pending", "inactive", "failed"):
        result, answer = api(f"/models/{api.submit(status)}/chat", CHAT)
        assert (result, f"is {status}." in answer["error"], api.requests) == (409, True, [])
    assert api("/models/nothing/chat", CHAT)[0] == 404
    path = f"/models/{api.submit('deployed')}/chat"
    assert api(path, {}) == (422, {"error": "The request: chat_history is missing."})
    assert {"model_input", "reward_input", "model_output", "model_name"} <= set(api(path, CHAT, by="bob")[1])
    api.reply = Fault("The replica was lost.", transient=True)
    assert api(path, CHAT) == (503, {"error": "The replica was lost."})


def test_two_developers_never_share_a_prefix_cache(api):
    path = f"/models/{api.submit('deployed')}/chat"
    assert [api(path, CHAT, by=name)[0] for name in ("ann", "ann", "bob")] == [200] * 3
    assert api.salts[0] == api.salts[1] != api.salts[2]


@pytest.mark.parametrize("override", [{"temperature": 0}, {"generation_params": {"best_of": 1}}])
def test_chaiverses_chat_route_refuses_a_parameter_that_it_would_not_apply(api, override):
    status, answer = api(f"/models/{api.submit('deployed')}/chat", CHAT | override)
    assert (status, f"{next(iter(override))} cannot be set" in answer["error"], api.requests) == (
        422,
        True,
        [],
    )


def test_a_template_that_loses_the_message_is_refused_as_input_but_opens_from_the_store(api, store):
    body = {"model_repo": "a/b", "formatter": {"bot_template": "{{message}}"}}
    form = b"more=" + json.dumps(body).encode()
    for status, answer in (api("/models/submit", body), api("/api/submissions", body), api("/submit", form)):
        assert (status, "no placeholder for the message" in answer["error"]) == (422, True)
    stored = api.app.state.queue.admit(from_store(ServedModel, body), Caller("ann", is_admin=False), "Before")
    assert api(f"/models/{stored}")[1]["formatter"]["bot_template"] == "{{message}}"


def test_chaiverses_client_reads_peoples_votes_as_thumbs(api, store, tmp_path):
    good, bad = (
        answered(store, name, lambda n, name=name: f"{name} {n}", chats(3)) for name in ("good", "bad")
    )
    for voter in ("ann", "ann", "bob"):
        ballot = next_ballot(store, voter)
        store.ballots.cast(ballot.id, voter, "left" if ballot.left_id == good else "right")
    result, _ = chai_client(api.url, api.keys["ann"], tmp_path, "read", good)
    assert result["thumbs"] == [3, 0]
    assert {row["submission_id"]: row["thumbs_down"] for row in result["leaderboard"]} == {good: 0, bad: 3}
