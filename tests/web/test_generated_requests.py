"""schemathesis against every route, in this process. docs/limits.md has the command for a long run."""

import os
import socket
import traceback

import pytest
from fastapi import FastAPI
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from support.arena import answered, chats
from support.service import CHAT
from tiltyard.arena.stored_scorers import add_scorer
from tiltyard.scorers.identity import Scorer
from tiltyard.store.arena_rows import Battle
from tiltyard.web import login, pages

EXAMPLES = int(os.environ.get("EXAMPLES", "0"))
JUDGE = Scorer(role="judge", kind="coherence", model="judge")
FILES = {name: {"size": 2, "sha256": "0" * 64} for name in ("config.json", "model.safetensors")}
FORMS = {
    "/login": ["key", "next"],
    "/submit": ["model_repo", "revision", "hf_token", "formatter", "reward_repo", "top_k", "more"],
    "/vote": ["ballot", "choice"],
}


@pytest.fixture
def connections(valid_inputs, monkeypatch):
    """The attempts to connect or to resolve a name, each of which is made to fail."""
    attempts = []

    def refuse(*arguments, **options):
        attempts.append(arguments)
        raise OSError("The API must contact nobody.")

    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    return attempts


@pytest.fixture
def spec(api):
    """The OpenAPI document with the pages added. They are not in it, and read their own bodies."""
    spec, app = api("/openapi.json")[1], FastAPI()
    for router in (login.router, pages.readable, pages.private):
        app.include_router(router)
    paths = app.openapi()["paths"]
    for path, operations in paths.items():
        for operation in operations.values():
            operation["responses"] = {"default": {"description": ""}}
        if fields := FORMS.get(path):
            form = {"type": "object", "properties": {name: {"type": "string"} for name in fields}}
            content = {"application/x-www-form-urlencoded": {"schema": form}}
            operations["post"]["requestBody"] = {"required": True, "content": content}
    chat = spec["paths"]["/models/{submission_id}/chat"]["post"]["requestBody"]
    paths["/chat/{submission_id}"]["post"]["requestBody"] = chat
    return spec | {"paths": spec["paths"] | paths}


@pytest.fixture
def valid_inputs(api, store):
    """Values that exist, by parameter name; and a valid body, by the last segment of a route."""
    rated = [answered(store, name, lambda n, name=name: f"{name} {n}", chats(3)) for name in ("a", "b")]
    answered(store, "unjudged", str, chats(2))
    add_scorer(store, JUDGE)
    prompts = store.arena.replies(rated[0])
    store.arena.add_battles(
        [Battle(JUDGE.fingerprint, prompt, *rated, 1, 3, 3, False, None, ()) for prompt in prompts]
    )
    ids = [*(api.submit(status) for status in ("deployed", "failed", "pending")), *rated]
    upload = {"name": "model", "files": FILES}
    values = {"submission_id": ids, "candidate": ids, "baseline": ids, "like": ids, "model": ids}
    values |= {"upload_id": [api("/api/uploads", upload)[1]["upload_id"]], "name": list(FILES)}
    values |= {"judge": ["people", JUDGE.fingerprint], "offset": [0]}
    bodies = dict.fromkeys(("submit", "submissions"), {"model_repo": "org/model"})  # noqa: RUF024
    bodies |= {"chat": CHAT, "{submission_id}": CHAT, "uploads": upload}
    bodies["completions"] = {"model": ids[0], "messages": [{"role": "user", "content": "Hello"}]}
    return values, bodies


def make_nearly_valid(case, draw, values, bodies):
    """Puts valid values into a request, as one that is all random never gets past the first check."""
    for part in (case.path_parameters, case.query):
        for name in sorted(values.keys() & (part or {}).keys()):
            part[name] = draw(st.sampled_from(values[name]))
    if isinstance(case.body, dict) and case.body and (body := bodies.get(case.path.rpartition("/")[2])):
        name = draw(st.sampled_from(sorted(case.body)))
        case.body = body | {name: case.body[name]}


def test_no_generated_request_gets_a_500_or_raises(api, spec, valid_inputs, connections):
    import schemathesis

    schema = schemathesis.openapi.from_dict(spec)
    schema.app = api.app
    operations, statuses, faults = [result.ok() for result in schema.get_all_operations()], set(), {}

    def send(case, is_nearly_valid, data):
        if is_nearly_valid:
            make_nearly_valid(case, data.draw, *valid_inputs)
        try:
            response = case.call(
                headers={"Authorization": f"Bearer {api.keys['ann']}"}, allow_redirects=False
            )
        except Exception as error:  # The application's own, which a server would log with its traceback.
            faults[case.operation.label, type(error)] = case, traceback.format_exc(-3)
            return
        statuses.add(status := response.status_code)
        # No driver is running, and an upload may not fit on the disk.
        if status >= 500 and not (status == 503 and case.path in ("/health", "/api/uploads")):
            faults[case.operation.label, status] = case, response.text

    for operation in operations:
        modes = schemathesis.GenerationMode
        has_input = operation.body or operation.path_parameters or operation.query
        cases = [
            operation.as_strategy(generation_mode=mode) for mode in (modes if has_input else [modes.POSITIVE])
        ]
        count = EXAMPLES or (8 if operation.body else 3) if has_input else 1
        sending = given(st.one_of(cases), st.booleans(), st.data())(send)
        settings(max_examples=count, suppress_health_check=list(HealthCheck))(sending)()
    assert not faults, "\n".join(f"{case.as_curl_command()}\n{cause}" for case, cause in faults.values())
    assert connections == []
    assert len(operations) > 30 and statuses >= {200, 400, 404, 422}
