"""The real `huggingface_hub` client, against a stand-in for the Hub."""

import json

import pytest
import yaml
from safetensors.torch import load_file

from support.models import NARROW, build_model, change_weights
from tiltyard.errors import Fault, InputError


@pytest.fixture
def first_push(quantize, hub, tiny_model):
    """The result of quantizing a model on the Hub, and pushing it for the first time."""
    return quantize(hub.add("org/Tiny.1", tiny_model), "fp8", push_to="acme")


def test_a_push_makes_a_private_repo_with_the_weights_and_a_card(first_push, jobs, hub):
    assert (first_push["hub_repo"], first_push["reused"]) == ("acme/Tiny.1-FP8", False)
    assert hub.private == {"acme/Tiny.1-FP8"}
    files = hub.repos["acme/Tiny.1-FP8"]
    assert files["model.safetensors"] == (first_push["folder"] / "model.safetensors").read_bytes()
    _, header, card = files["README.md"].decode().split("---\n", 2)
    assert yaml.safe_load(header)["base_model"] == "org/Tiny.1"
    assert f"{first_push['kl_divergence']:.4g}" in card and jobs[0].recipe.source.version in card


def test_a_pushed_checkpoint_and_its_figures_are_reused(first_push, quantize, jobs, hub):
    files = hub.repos["acme/Tiny.1-FP8"]
    jobs.clear()
    second = quantize("org/Tiny.1", "fp8", push_to="acme")
    assert (second, jobs) == (first_push | {"reused": True, "folder": second["folder"]}, [])
    assert (second["folder"] / "model.safetensors").read_bytes() == files["model.safetensors"]
    assert hub.commits == ["acme/Tiny.1-FP8"]


def test_a_pushed_checkpoint_is_only_measured_again_on_other_text(
    first_push, quantize, jobs, hub, monkeypatch
):
    jobs.clear()
    monkeypatch.setenv("TILTYARD_QUALITY_CONVERSATIONS", "3")
    second = quantize("org/Tiny.1", "fp8", push_to="acme")
    assert (second["reused"], second["conversations"], [bool(step.gate) for step in jobs]) == (
        True,
        3,
        [True],
    )
    assert hub.commits == ["acme/Tiny.1-FP8"]


def test_a_repo_that_was_pushed_from_another_model_is_not_overwritten(first_push, quantize, hub):
    hub.repos["rival/Tiny.1"] = hub.repos["org/Tiny.1"] | {"README.md": b"Another commit."}
    with pytest.raises(Fault, match="made from another model, org/Tiny"):
        quantize("rival/Tiny.1", "fp8", push_to="acme")
    assert hub.commits == ["acme/Tiny.1-FP8"]


def test_a_new_version_or_a_changed_file_is_made_again_and_no_path_is_published(quantize, hub, model_copy):
    quantize(model_copy, "int8", push_to="ann", public=True)
    files = hub.repos["ann/copy-INT8"]
    assert hub.private == set()
    assert [name for name in files if str(model_copy.parent).encode() in files[name]] == []
    files["model.safetensors"] = b"changed"
    assert not quantize(model_copy, "int8", push_to="ann", public=True)["reused"]
    change_weights(model_copy, lambda tensors: tensors["model.norm.weight"].mul_(0.5))
    (model_copy / "generation_config.json").unlink()
    result = quantize(model_copy, "int8", push_to="ann", public=True)
    assert (result["reused"], len(hub.commits), "generation_config.json" in files) == (False, 3, False)
    assert files["model.safetensors"] == (result["folder"] / "model.safetensors").read_bytes()


def test_a_repo_that_must_not_be_written_is_refused_before_any_work(
    quantize, jobs, hub, tiny_model, monkeypatch
):
    def refused(message, kind=Fault, scheme="fp8", push_to="acme", **options):
        with pytest.raises(kind, match=message):
            quantize(tiny_model, scheme, push_to=push_to, **options)

    refused("can push to ann, acme, but not rival", push_to="rival")
    refused("must be the name of an organization", InputError, push_to="acme/tiny")
    refused("nothing to push", InputError, scheme="none")
    hub.add("acme/tiny-FP8", tiny_model)
    refused("exists and is public")
    refused("did not push", public=True)
    hub.repos["acme/tiny-FP8"]["tiltyard-manifest.json"] = b'{"format_version": 2}'
    refused("acme/tiny-FP8 was written by a newer Tiltyard", public=True)
    monkeypatch.setenv("HF_TOKEN", "hf_WRONG")
    refused("HTTP 401")
    monkeypatch.delenv("HF_TOKEN")
    refused("takes a token with write access")
    assert (jobs, hub.commits) == ([], [])


def test_a_checkpoint_that_fails_the_gate_is_not_pushed(quantize, hub, tiny_model, monkeypatch):
    monkeypatch.setenv("TILTYARD_MAX_KL_DIVERGENCE", "1e-7")
    assert (quantize(tiny_model, "fp8", push_to="acme")["hub_repo"], hub.repos) == (None, {})


def test_a_failed_push_leaves_the_checkpoint_and_can_be_repeated(quantize, hub, tiny_model, tmp_path):
    hub.takes_commits = False
    with pytest.raises(Fault, match=r"(?s)storage limit reached.*The checkpoint is whole in"):
        quantize(tiny_model, "fp8", push_to="acme")
    assert (tmp_path / "out-0" / "model.safetensors").exists()
    hub.takes_commits = True
    assert quantize(tiny_model, "fp8", push_to="acme")["hub_repo"] == "acme/tiny-FP8"


def test_shards_of_any_name_are_handed_over_as_they_are_and_pushed_quantized(quantize, hub, model_copy):
    weights = (model_copy / "model.safetensors").rename(model_copy / "model-00000.safetensors")
    index = {"metadata": {}, "weight_map": dict.fromkeys(load_file(weights), weights.name)}
    (model_copy / "model.safetensors.index.json").write_text(json.dumps(index))
    repo = hub.add("org/odd", model_copy)
    assert (quantize(repo, "none")["folder"] / weights.name).read_bytes() == weights.read_bytes()
    assert quantize(repo, "fp8", push_to="acme")["passed"]
    assert [name for name in hub.repos["acme/odd-FP8"] if "safetensors" in name] == ["model.safetensors"]


def test_mistrals_consolidated_copy_is_not_downloaded(quantize, hub, tmp_path):
    hub.add("org/nemo", build_model(tmp_path / "nemo", model_type="mistral", shard_size="300KB", **NARROW))
    hub.repos["org/nemo"] |= {
        "consolidated.safetensors": b"the other",
        "params.json": json.dumps({}).encode(),
    }
    assert quantize("org/nemo", "int8")["passed"]
    assert sorted(name for name in hub.downloads if name.endswith(".safetensors")) == [
        f"org/nemo/model-0000{number}-of-00002.safetensors" for number in (1, 2)
    ]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["README.md", "model.Q4_K_M.gguf"], "only GGUF files"),
        (["config.json", "Q8_0/model-00001-of-00002.gguf"], "only GGUF files"),
        (["params.json", "consolidated.safetensors"], "only in Mistral's or Meta's own format"),
    ],
)
def test_a_repo_in_another_format_is_refused_by_that_formats_name(quantize, hub, files, message):
    hub.repos["org/other"] = dict.fromkeys(files, b"{}")
    with pytest.raises(Fault, match=message):
        quantize("org/other", "auto")
