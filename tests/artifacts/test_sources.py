import functools

import huggingface_hub
import pytest

from support.commands import ROOT
from support.servers import serving
from tiltyard.artifacts.sources import fetch, resolve
from tiltyard.cluster.local import free_port
from tiltyard.errors import Fault


@pytest.fixture
def fault_at(monkeypatch):
    """A function that resolves a repo with the real Hub client at this URL, and returns the Fault."""

    def fault_at(url):
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(huggingface_hub, "model_info", huggingface_hub.HfApi(endpoint=url).model_info)
        with pytest.raises(Fault) as fault:
            resolve("org/model", "v9", token=False)
        return fault.value

    return fault_at


@pytest.mark.parametrize(
    ("status", "code", "message", "transient"),
    [
        (401, "", "does not exist on the Hugging Face Hub, or may not be read", False),
        (404, "RepoNotFound", "does not exist", False),
        (404, "RevisionNotFound", "has no revision v9", False),
        (403, "GatedRepo", "is gated", False),
        (429, "", "HTTP 429", True),
        (503, "", "HTTP 503", True),
    ],
)
def test_each_error_of_the_hub_has_its_message_and_is_retried_only_if_transient(
    fault_at, status, code, message, transient
):
    with serving(lambda _: (status, {"error": "no"}, {"X-Error-Code": code})) as url:
        fault = fault_at(url)
    assert (message in fault.message, fault.transient) == (True, transient)


def test_a_hub_that_cannot_be_reached_is_a_transient_fault(fault_at):
    fault = fault_at(f"http://127.0.0.1:{free_port()}")
    assert ("cannot be reached" in fault.message, fault.transient) == (True, True)


@pytest.mark.hub
def test_offline_a_cached_repo_is_the_same_source_and_another_is_refused(monkeypatch):
    cached = functools.partial(resolve, "cross-encoder/ms-marco-MiniLM-L6-v2", None, None)
    online = cached()
    folder = fetch(online, None)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    assert (cached(), fetch(online, None)) == (online, folder)
    with pytest.raises(Fault, match="not in the local cache") as fault:
        resolve("org/never-downloaded", None, None)
    assert not fault.value.transient


@pytest.fixture
def stale_listing(hub):
    """Downloads a repo and then commits to it. Returns the listing from before that commit."""
    hub.repos["org/model"] = {"config.json": b"{}", "pytorch_model.bin": b"old"}
    fetch(resolve("org/model", None, None), None)
    before = hub._revision("org/model")
    hub.repos["org/model"] = {"config.json": b"{}", "model.safetensors": b"new"}
    return before


def test_if_the_listing_lags_the_served_commit_is_pinned_and_found_offline(hub, stale_listing, monkeypatch):
    current = hub._revision("org/model")
    monkeypatch.setattr(hub, "_revision", lambda repo, revision, _: current if revision else stale_listing)
    online = resolve("org/model", None, None)
    assert (online.version, online.weights) == (current[1]["sha"], ("model.safetensors",))
    fetch(online, None)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    assert resolve("org/model", None, None) == online


def serve_only_by_commit(hub, monkeypatch):
    serve = hub._resolve

    def only_by_commit(repo, rest, request):
        return (404, {}, {}) if rest.startswith("main/") else serve(repo, rest, request)

    monkeypatch.setattr(hub, "_resolve", only_by_commit)


def test_a_stale_cached_commit_is_not_pinned_when_the_branch_is_not_served(hub, stale_listing, monkeypatch):
    serve_only_by_commit(hub, monkeypatch)
    source = resolve("org/model", None, None)
    assert source.version != stale_listing[1]["sha"]
    assert (fetch(source, None) / "model.safetensors").read_bytes() == b"new"


def test_a_folder_that_changes_after_it_was_pinned_is_not_stored_under_the_old_key(model_copy):
    source = resolve(str(model_copy), None, None)
    (model_copy / "chat_template.jinja").write_text("changed")
    with pytest.raises(Fault, match="changed after they were checked"):
        fetch(source, None)


def test_a_mirror_that_lists_a_repo_but_has_none_of_its_files_is_not_taken_for_an_outage(
    hub, cli, monkeypatch
):
    hub.repos["org/model"] = {"config.json": b"{}"}
    serve_only_by_commit(hub, monkeypatch)
    status, _, stderr = cli("prompt", "org/model", ROOT / "examples/conversation.json")
    assert status == 2
    assert "lists org/model, but does not serve it (HTTP 404)" in stderr
