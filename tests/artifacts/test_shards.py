"""A checkpoint's shards are the ones that its index names."""

import json
import shutil

import huggingface_hub
import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM

from support.models import NARROW, build_model
from support.quantizing import quantized
from tiltyard.artifacts.checkpoint_files import choose_files
from tiltyard.artifacts.sources import fetch, resolve
from tiltyard.errors import Fault
from tiltyard.quantization.recipes import Recipe

INDEX = "model.safetensors.index.json"
ODD_NAMES = ("model-00000.safetensors", "output-1.safetensors")


def index_of(*shards):
    weight_map = {f"w{number}": shard for number, shard in enumerate(shards)}
    return json.dumps({"metadata": {}, "weight_map": weight_map}).encode()


@pytest.fixture(scope="module")
def sharded(tmp_path_factory):
    return build_model(tmp_path_factory.mktemp("shards") / "sharded", shard_size="300KB", **NARROW)


def renamed(sharded, folder, names):
    index = (shutil.copytree(sharded, folder) / INDEX).read_text()
    for shard, name in zip(sorted(folder.glob("*.safetensors")), names, strict=True):
        index = index.replace(shard.name, name)
        shard.rename(folder / name)
    (folder / INDEX).write_text(index)
    return folder


@pytest.fixture(params=["folder", "hub"])
def publish(request, hub):
    """A function that makes a folder available as a source, and returns the source's name."""
    return str if request.param == "folder" else lambda folder: hub.add("org/model", folder)


def test_shards_of_any_name_are_fetched_and_one_that_is_not_listed_is_not(sharded, publish, tmp_path):
    folder = renamed(sharded, tmp_path / "odd", ODD_NAMES)
    (folder / "model-00001-of-00003.safetensors").write_text("of an earlier save")
    source = resolve(publish(folder), None, None)
    assert set(source.weights) == {INDEX, *ODD_NAMES}
    assert [(fetch(source, None) / name).read_bytes() for name in ODD_NAMES] == [
        (folder / name).read_bytes() for name in ODD_NAMES
    ]


def test_a_missing_shard_is_named_before_any_is_fetched(sharded, publish, tmp_path):
    (renamed(sharded, tmp_path / "odd", ODD_NAMES) / ODD_NAMES[1]).unlink()
    with pytest.raises(Fault, match=f"is corrupt: {INDEX} lists {ODD_NAMES[1]}, which is missing"):
        resolve(publish(tmp_path / "odd"), None, None)


@pytest.mark.parametrize(
    "names",
    [
        ODD_NAMES,
        ("model.safetensors", "more.safetensors"),
        ("consolidated-1.safetensors", "consolidated-2.safetensors"),
    ],
    ids=str,
)
def test_the_stored_copy_is_the_same_model(sharded, tmp_path, names):
    stored = quantized(renamed(sharded, tmp_path / "odd", names), "none", tmp_path / "stored")
    found, expected = (AutoModelForCausalLM.from_pretrained(path).state_dict() for path in (stored, sharded))
    assert all(torch.equal(found[name], expected[name]) for name in expected)
    assert not list(stored.glob("consolidated*"))  # vLLM would take it for Mistral's format.


def test_the_shards_names_do_not_change_what_is_quantized(sharded, tmp_path):
    found, expected = (
        load_file(quantized(folder, "int8", tmp_path / f"{folder.name}-int8") / "model.safetensors")
        for folder in (renamed(sharded, tmp_path / "odd", ODD_NAMES), sharded)
    )
    assert found.keys() == expected.keys() and all(
        torch.equal(found[name], expected[name]) for name in expected
    )


@pytest.mark.parametrize(
    "shard",
    [
        *("../other/model.safetensors", "/models/model.safetensors", "sub/model.safetensors"),
        *(".hidden.safetensors", "pickled.bin", "config.json", ""),
    ],
)
def test_an_index_names_only_files_of_its_own_kind_beside_it(shard):
    with pytest.raises(Fault, match=r"must be a \.safetensors file in the same folder"):
        choose_files("org/model", ["config.json", INDEX, shard], lambda _: index_of(shard))


@pytest.mark.parametrize("content", [b"", b"[]", b"{}", index_of(), index_of(1), b"[" * 5000], ids=len)
def test_a_damaged_index_is_named(content):
    with pytest.raises(Fault, match=f"{INDEX} is not JSON with a weight_map"):
        choose_files("org/model", ["config.json", INDEX], lambda _: content)


def test_an_index_left_over_beside_an_unsharded_file_is_ignored(model_copy, tmp_path):
    clean = resolve(str(model_copy), None, None)
    (model_copy / INDEX).write_bytes(index_of("model-00001-of-00002.safetensors"))
    assert resolve(str(model_copy), None, None) == clean
    assert not (quantized(model_copy, "none", tmp_path / "stored") / INDEX).exists()


def test_offline_shards_that_were_never_downloaded_are_not_called_corrupt(hub, sharded, monkeypatch):
    resolve(hub.add("org/model", sharded), None, None)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(Fault, match="not in the local cache"):
        resolve("org/model", None, None)


SHARDS = ("model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors")
PICKLES = ("pytorch_model-00001-of-00002.bin", "pytorch_model-00002-of-00002.bin")
QWEN = "model.safetensors-00001-of-00001.safetensors"
# The keys were made by the release that chose shards by their names.
LAYOUTS = [
    (["model.safetensors", "pytorch_model.bin"], {}, "4f57709eaa66a22f188a57f8"),
    (["model.safetensors"], {INDEX: ["model.safetensors"]}, "d7ba4115f900b6a339393a89"),
    ([*SHARDS, "consolidated.safetensors"], {INDEX: SHARDS}, "390961d630fc1fba93b7e441"),
    (SHARDS, {}, "3f559d7d406f90b322742446"),
    ([QWEN], {INDEX: [QWEN]}, "d108a1d33ebd43cb57d3d051"),
    ([*PICKLES, "training_args.bin"], {"pytorch_model.bin.index.json": PICKLES}, "4174594c5762d84d249a6ca1"),
]


@pytest.mark.parametrize(("files", "indexes", "key"), LAYOUTS)
def test_stored_artifacts_keep_their_keys(tmp_path, files, indexes, key):
    for name in ["config.json", *files]:
        (tmp_path / name).write_text(name)
    for name, shards in indexes.items():
        (tmp_path / name).write_bytes(index_of(*shards))
    assert Recipe.of(resolve(str(tmp_path), None, None), "none").key == key
