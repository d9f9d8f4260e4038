"""What comes over the API is read with the server's Hub login only if the operator allows it.

The API, the stages and the Hub's client are real. Where a stage would start a Ray Job, its spec is recorded.
"""

import json
import shutil
import time
from types import SimpleNamespace

import huggingface_hub
import pytest

from support.attempts import attempted, begin
from support.hub import TOKEN
from support.models import NARROW, build_model, build_reward_model
from tiltyard.api.sweep_deployment import sweep_again
from tiltyard.artifacts.local import LocalArtifactStore
from tiltyard.artifacts.sources import fetch, resolve
from tiltyard.cluster.connection import Cluster
from tiltyard.cluster.names import Names
from tiltyard.errors import Fault, Forbidden
from tiltyard.lifecycle.stages.context import StageContext
from tiltyard.lifecycle.stages.joined_cluster import JoinedCluster
from tiltyard.lifecycle.stages.preflight import Preflight
from tiltyard.lifecycle.stages.quantize import Quantize
from tiltyard.quantization.job import Quantizer
from tiltyard.settings.operator import Settings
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
    """A server whose login reads everything, and whose cache holds every repo that is not public."""

    def __init__(self, api, hub, home):
        self.api, self.hub, self.store, self._specs = api, hub, api.store, []
        jobs = SimpleNamespace(
            exists=lambda _: False,
            stop_all=lambda _: [],
            submit=lambda name, module, spec, model_id: self._specs.append(spec),
        )
        applications = SimpleNamespace(state=lambda _: "running")
        artifacts, names = LocalArtifactStore(home / "artifacts"), Names(api.store.id)
        self._context = StageContext(
            api.store, JoinedCluster(artifacts, Cluster("", "", 0), names, jobs, applications)
        )
        for repo in hub.private | hub.gated:
            fetch(resolve(repo, None, None), None)
        hub.tokens.clear()
        self.configure()

    def configure(self, **settings):
        self.api.configure(reward_repo=OPERATORS, arena_prompts=0, **settings)

    def preflight(self, **fields):
        """The id of a new submission that has passed preflight."""
        store, stage = self.store, Preflight(self._context)
        model_id = self.api.submit(quantization="none", **fields)
        store.apply_settings(model_id, store.get(model_id).settings.for_hardware(0))
        attempt = begin(store, model_id, "preflight")
        state = store.get(model_id)
        while not (output := stage.poll(state, attempt)):
            time.sleep(0.005)
        store.finish_attempt(attempt, "done", None, output.result)
        return model_id

    def download(self, model_id):
        """Downloads as the quantization job does on a worker with no cache or login. Returns its spec."""
        shutil.rmtree(huggingface_hub.constants.HF_HUB_CACHE)
        attempt = begin(self.store, model_id, "quantize")
        Quantize(self._context).poll(self.store.get(model_id), attempt)
        self.store.finish_attempt(attempt, "done")
        spec = self._specs.pop()
        with pytest.MonkeyPatch.context() as worker:
            worker.delenv("HF_TOKEN")
            for source in (step.recipe.source for step in spec.steps):
                Quantizer().download(source, spec.token_of(source), {})
        assert TOKEN not in repr(spec)
        return spec

    def measured(self, **fields):
        model_id = self.preflight(**fields)
        attempted(self.store, model_id, "stress")
        self.store.set_status(self.store.get(model_id), Status.INACTIVE, "scripted.")
        return model_id


@pytest.fixture(scope="module")
def checkpoints(tmp_path_factory):
    """A model and a reward model. The stand-in Hub hashes them for every request, so they are minute."""
    folder, sizes = (
        tmp_path_factory.mktemp("checkpoints"),
        NARROW | {"hidden_size": 8, "num_hidden_layers": 1},
    )
    return build_model(folder / "model", **sizes), build_reward_model(folder / "reward", **sizes)


@pytest.fixture
def server(api, hub, home, checkpoints):
    model, reward = checkpoints
    for repo in ("org/public", "acme/private", "acme/gated"):
        hub.add(repo, model)
    hub.add(OPERATORS, reward)
    hub.repos["org/adapter"] = {
        "adapter_config.json": json.dumps({"base_model_name_or_path": "acme/private"}).encode(),
        "adapter_model.safetensors": b"weights",
    }
    hub.private, hub.gated = {"acme/private", OPERATORS}, {"acme/gated"}
    return Server(api, hub, home)


@pytest.mark.parametrize("fields", PRIVATE, ids=str)
def test_a_private_repo_needs_an_hf_token_or_api_hub_login(server, fields):
    for token in ({}, {"hf_token": "hf_OTHER"}):
        with pytest.raises(Fault, match="hf_token"):
            server.preflight(**fields, **token)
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


def test_a_job_that_has_no_use_for_the_servers_login_does_not_hold_it(server):
    spec = server.download(server.preflight(model_repo="org/public", generation_params={"best_of": 1}))
    assert list(spec.tokens.values()) == [False]


@pytest.mark.parametrize("token", [None, "hf_OTHER"])
def test_offline_the_servers_cache_is_closed_too(server, token, checkpoints, monkeypatch):
    folder = str(checkpoints[0])
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    server.configure(api_folders=[folder])
    server.preflight(model_repo=folder, hf_token=token)
    for fields in (
        {"model_repo": "acme/private"},
        {"model_repo": folder, "reward_repo": "acme/gated"},
    ):
        with pytest.raises(Fault, match=r"HF_HUB_OFFLINE .* set api_hub_login"):
            server.preflight(**fields, hf_token=token)
    server.configure(api_hub_login=True)
    server.preflight(model_repo="acme/private", hf_token=token)


@pytest.mark.parametrize("fields", PRIVATE, ids=str)
def test_once_api_hub_login_is_off_neither_a_redeploy_nor_a_sweep_serves_the_model(server, store, fields):
    server.configure(api_hub_login=True)
    model_id, with_token = server.measured(**fields), server.measured(**fields, hf_token=TOKEN)
    server.configure()
    status, answer = server.api(f"/models/{model_id}/redeploy", by="root")
    assert (status, "api_hub_login" in answer["error"]) == (403, True)
    state = store.get(model_id)
    with pytest.raises(Forbidden, match="api_hub_login"):
        sweep_again(store, state, state.conversations, Settings())
    assert [state.status for state in store.all()] == ["inactive"] * 2
    assert server.api(f"/models/{with_token}/redeploy")[1]["status"] == "pending"


def test_a_redeploy_of_what_never_had_the_login_does_not_depend_on_the_hub(server):
    model_id = server.measured(model_repo="org/public")
    server.hub.repos.clear()
    assert server.api(f"/models/{model_id}/redeploy")[1]["status"] == "pending"
