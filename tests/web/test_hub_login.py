"""What comes over the API is read with the server's Hub login only if the operator allows it.

The API, the stages and the Hub's client are real. Where a stage would start a Ray Job, its order is kept.
"""

import json
import shutil
from types import SimpleNamespace

import huggingface_hub
import pytest

from support.attempts import attempted, begin
from support.backends import eventually
from support.hub import TOKEN
from tiltyard.api.sweep_jobs import sweep_again
from tiltyard.artifacts.local import LocalArtifactStore
from tiltyard.artifacts.sources import fetch, resolve
from tiltyard.cluster.connection import Cluster
from tiltyard.cluster.names import Names
from tiltyard.errors import Fault, Forbidden
from tiltyard.lifecycle.stages.context import StageContext
from tiltyard.lifecycle.stages.preflight import Preflight
from tiltyard.lifecycle.stages.quantize import Quantize
from tiltyard.quantization.job import Quantizer
from tiltyard.store.statuses import Status

OPERATORS = "acme/operators-reward"
PRIVATE = [
    {"model_repo": "acme/private"},
    {"model_repo": "acme/gated"},
    {"model_repo": "org/adapter"},
    {"model_repo": "org/adapter", "base_repo": "acme/gated"},
    {"model_repo": "org/public", "reward_repo": "acme/private"},
]


class Server:
    """Its login reads everything, and its cache already holds every repo that is not public."""

    def __init__(self, api, hub, home):
        self.api, self.hub, self.store, self._orders = api, hub, api.store, []
        jobs = SimpleNamespace(
            exists=lambda _: False,
            stop_all=lambda _: [],
            submit=lambda name, module, order, one: self._orders.append(order),
        )
        applications = SimpleNamespace(state=lambda _: "running")
        artifacts, names = LocalArtifactStore(home / "artifacts"), Names(api.store.id)
        self._context = StageContext(api.store, artifacts, Cluster("", "", 0), names, jobs, applications)
        for repo in hub.private | hub.gated:
            fetch(resolve(repo, None, None), None)
        hub.tokens.clear()
        self.configure()

    def configure(self, **settings):
        self.api.configure(reward_repo=OPERATORS, arena_prompts=0, **settings)

    def preflight(self, **fields):
        """The id of a new submission that has passed it."""
        store, stage = self.store, Preflight(self._context)
        one = self.api.submit(quantization="none", **fields)
        store.apply_settings(one, store.get(one).settings.for_hardware(0))
        attempt = begin(store, one, "preflight")
        report = eventually(lambda: stage.poll(store.get(one), attempt))
        store.finish_attempt(attempt, "done", None, report.result)
        return one

    def download(self, one):
        """As a worker with an empty cache and no login does for the quantization job."""
        shutil.rmtree(huggingface_hub.constants.HF_HUB_CACHE)
        attempt = begin(self.store, one, "quantize")
        Quantize(self._context).poll(self.store.get(one), attempt)
        self.store.finish_attempt(attempt, "done")
        order = self._orders.pop()
        with pytest.MonkeyPatch.context() as worker:
            worker.delenv("HF_TOKEN")
            for source in (step.recipe.source for step in order.steps):
                Quantizer().download(source, order.token_of(source), {})
        assert TOKEN not in repr(order)
        return order

    def measured(self, **fields):
        one = self.preflight(**fields)
        attempted(self.store, one, "stress")
        self.store.set_status(self.store.get(one), Status.INACTIVE, "scripted.")
        return one


@pytest.fixture
def server(api, hub, home, tiny_model, tiny_reward):
    for repo in ("org/public", "acme/private", "acme/gated"):
        hub.add(repo, tiny_model)
    hub.add(OPERATORS, tiny_reward)
    hub.repos["org/adapter"] = {
        "adapter_config.json": json.dumps({"base_model_name_or_path": "acme/private"}).encode(),
        "adapter_model.safetensors": b"weights",
    }
    hub.private, hub.gated = {"acme/private", OPERATORS}, {"acme/gated"}
    return Server(api, hub, home)


@pytest.mark.parametrize("fields", PRIVATE, ids=str)
def test_what_only_the_server_may_read_takes_a_token_or_the_operators_leave(server, fields):
    for given in ({}, {"hf_token": "hf_OTHER"}):
        with pytest.raises(Fault, match="hf_token"):
            server.preflight(**fields, **given)
    assert set().union(*server.hub.tokens.values()) == {None, "hf_OTHER"}
    server.download(server.preflight(**fields, hf_token=TOKEN))
    server.configure(api_hub_login=True)
    server.download(server.preflight(**fields))


@pytest.mark.parametrize("token", [None, "hf_OTHER"])
def test_only_the_operators_reward_model_is_read_with_the_servers_login(server, token):
    server.download(server.preflight(model_repo="org/adapter", base_repo="org/public", hf_token=token))
    assert server.hub.tokens == {"org/adapter": {token}, "org/public": {token}, OPERATORS: {TOKEN}}
    with pytest.raises(Fault, match="needs hf_token"):
        server.preflight(model_repo=OPERATORS, hf_token=token)


def test_an_order_that_has_no_use_for_the_servers_login_does_not_hold_it(server):
    order = server.download(server.preflight(model_repo="org/public", generation_params={"best_of": 1}))
    assert list(order.tokens.values()) == [False]


@pytest.mark.parametrize("token", [None, "hf_OTHER"])
def test_offline_the_servers_cache_is_closed_too(server, token, tiny_model, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    server.configure(api_folders=[str(tiny_model)])
    server.preflight(model_repo=str(tiny_model), hf_token=token)
    for fields in (
        {"model_repo": "acme/private"},
        {"model_repo": str(tiny_model), "reward_repo": "acme/gated"},
    ):
        with pytest.raises(Fault, match=r"HF_HUB_OFFLINE .* set api_hub_login"):
            server.preflight(**fields, hf_token=token)
    server.configure(api_hub_login=True)
    server.preflight(model_repo="acme/private", hf_token=token)


@pytest.mark.parametrize("fields", PRIVATE, ids=str)
def test_once_the_leave_is_withdrawn_neither_a_redeploy_nor_a_sweep_serves_it(server, store, fields):
    server.configure(api_hub_login=True)
    one, with_token = server.measured(**fields), server.measured(**fields, hf_token=TOKEN)
    server.configure()
    status, answer = server.api(f"/models/{one}/redeploy", by="root")
    assert (status, "api_hub_login" in answer["error"]) == (403, True)
    state = store.get(one)
    with pytest.raises(Forbidden, match="api_hub_login"):
        sweep_again(store, state, state.conversations, state.settings)
    assert [state.status for state in store.all()] == ["inactive"] * 2
    assert server.api(f"/models/{with_token}/redeploy")[1]["status"] == "pending"


def test_a_redeploy_of_what_never_had_the_login_does_not_depend_on_the_hub(server):
    one = server.measured(model_repo="org/public")
    server.hub.repos.clear()
    assert server.api(f"/models/{one}/redeploy")[1]["status"] == "pending"
