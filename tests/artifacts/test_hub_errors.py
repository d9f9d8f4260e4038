"""The Hub's rate limits, its storage's outages and revoked tokens, as the real clients meet them."""

from types import SimpleNamespace

import huggingface_hub
import pytest
from huggingface_hub.utils import _http
from huggingface_hub.utils._xet import abort_xet_session

from support.hub import TOKEN
from tiltyard.artifacts import hub_errors
from tiltyard.artifacts.hub_push import inspect_hub_repo
from tiltyard.artifacts.sources import fetch, resolve, weights_size
from tiltyard.errors import Fault

FILES = {"config.json": b"{}", "model.safetensors": b"weights"}


@pytest.fixture(autouse=True)
def repo(hub):
    hub.repos["org/model"] = dict(FILES)


@pytest.fixture
def waits(hub, monkeypatch):
    """The seconds of each sleep, which takes no time and ends the Hub's rate limit."""
    waits = []

    def sleep(seconds):
        waits.append(seconds)
        hub.limited.clear()

    for waiter in (hub_errors, _http):
        monkeypatch.setattr(waiter, "time", SimpleNamespace(sleep=sleep))
    return waits


@pytest.mark.parametrize(
    "headers",
    [{"RateLimit": '"api";r=0;t=240'}, {"Retry-After": "240", "RateLimit": '"api";r=17;t=3'}],
    ids=str,
)
@pytest.mark.parametrize("path", ["/api/models/", "/config.json", "/model.safetensors"])
def test_a_429_is_waited_out_for_as_long_as_it_says(hub, waits, path, headers):
    hub.limited[path] = headers
    assert (weights_size(resolve("org/model", None, None), None), waits) == ((7, 7), [241])


def test_a_download_waits_out_a_429(hub, waits):
    source = resolve("org/model", None, None)
    hub.limited["/model.safetensors"] = {"RateLimit": '"resolvers";r=0;t=240'}
    assert ((fetch(source, None) / "model.safetensors").read_bytes(), waits) == (b"weights", [241])


@pytest.mark.parametrize("path", ["/whoami", "/repos/create", "/commit/"])
def test_a_push_waits_out_a_429(hub, waits, path):
    hub.limited[path] = {"RateLimit": '"api";r=0;t=30'}
    inspect_hub_repo("acme/new", None, False).push(FILES, "Add")
    assert (hub.repos["acme/new"], waits) == (FILES, [31])


def test_a_limit_that_never_ends_is_a_transient_fault(hub, monkeypatch):
    monkeypatch.setattr(hub_errors, "time", SimpleNamespace(sleep=lambda _: None))
    hub.limited["/api/"] = {"Retry-After": "1"}
    with pytest.raises(Fault, match="HTTP 429") as fault:
        resolve("org/model", None, None)
    assert fault.value.transient


@pytest.mark.parametrize(("status", "transient"), [(503, True), (429, True), (404, False)])
def test_a_failure_of_xet_is_transient_unless_the_file_is_missing(
    hub, monkeypatch, tmp_path, request, status, transient
):
    source = resolve("org/model", None, None)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_XET", False)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setenv("HF_XET_CACHE", str(tmp_path / "xet"))
    monkeypatch.setenv("HF_XET_CLIENT_RETRY_MAX_ATTEMPTS", "0")
    request.addfinalizer(abort_xet_session)  # The session would keep those variables.
    hub.xet_status = status
    with pytest.raises(Fault, match=rf"storage failed for org/model.*\({status} ") as fault:
        fetch(source, None)
    assert fault.value.transient == transient


@pytest.mark.parametrize("kind", ["public", "gated", "private"])
def test_a_revoked_token_is_reported_as_revoked(hub, kind):
    getattr(hub, kind, set()).add("org/model")
    source = resolve("org/model", None, TOKEN)
    hub.revoked.add(TOKEN)
    for use in (lambda: resolve("org/model", None, TOKEN), lambda: fetch(source, None)):
        with pytest.raises(Fault, match="it was revoked") as fault:
            use()
        assert not fault.value.transient and TOKEN not in fault.value.message


@pytest.mark.parametrize("token", [False, "hf_OTHER"])
def test_a_lack_of_access_is_not_taken_for_a_revoked_token(hub, token):
    hub.gated.add("org/model")
    for repo, message in (("org/model", "is gated"), ("org/none", "does not exist")):
        with pytest.raises(Fault, match=message):
            resolve(repo, None, token)
