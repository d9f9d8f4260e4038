import json
import re

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM

from support.models import NARROW, build_model, change_weights, tiny_config
from support.quantizing import quantized
from tiltyard.engines.checkpoint import load_model, quantization_config
from tiltyard.engines.weights import can_dequantize
from tiltyard.errors import Fault
from tiltyard.quantization.architecture import read_architecture
from tiltyard.quantization.recipes import PRESETS


def contents(folder):
    return {path.name: (path.read_bytes(), path.stat().st_nlink) for path in folder.iterdir()}


@pytest.mark.parametrize(("scheme", "dtype"), [("fp8", torch.float8_e4m3fn), ("int8", torch.int8)])
@pytest.mark.parametrize(
    "config", [{"tie_word_embeddings": True}, {"shard_size": "150KB"}, {"model_type": "gpt_neox"}], ids=str
)
def test_only_linear_layers_are_rounded_and_the_model_stays_close(tmp_path, scheme, dtype, config):
    source = build_model(tmp_path / "source", initializer_range=0.02, **NARROW, **config)
    before = contents(source)
    target = quantized(source, scheme, tmp_path / "target")
    assert contents(source) == before
    assert (target / "chat_template.jinja").read_bytes() == (source / "chat_template.jinja").read_bytes()

    for name, tensor in tensors_in(target).items():
        is_linear = ".layers." in name and name.endswith(".weight") and "norm" not in name
        assert (tensor.dtype == dtype) == is_linear, name

    prompt = torch.arange(4, 60)[None]
    original = AutoModelForCausalLM.from_pretrained(source)(prompt).logits
    rounded = load_model(AutoModelForCausalLM, target, "float32", on_gpu=False)(prompt).logits
    assert 0 < (rounded - original).norm() / original.norm() < 0.1


def tensors_in(folder):
    return {name: tensor for file in folder.glob("*.safetensors") for name, tensor in load_file(file).items()}


def same(ours, theirs):
    return ours.keys() == theirs.keys() and all(ours[n].float().equal(theirs[n].float()) for n in ours)


@pytest.mark.parametrize("scheme", ["fp8", "int8"])
def test_one_large_file_becomes_shards_that_hold_what_llmcompressor_makes(tiny_model, tmp_path, scheme):
    from llmcompressor import model_free_ptq

    model_free_ptq(
        tiny_model, tmp_path / "theirs", scheme=PRESETS[scheme], ignore=["lm_head", "re:.*embed.*"]
    )
    target = quantized(tiny_model, scheme, tmp_path / "ours", shard_bytes=140_000)
    assert same(tensors_in(target), tensors_in(tmp_path / "theirs"))
    assert can_dequantize(quantization_config(tmp_path / "theirs"))
    shards = sorted(target.glob("*.safetensors"))
    assert len(shards) > 2 and all(shard.stat().st_size < 145_000 for shard in shards)
    index = json.loads((target / "model.safetensors.index.json").read_text())["weight_map"]
    assert index == {name: shard.name for shard in shards for name in load_file(shard)}
    assert "null" not in json.dumps(quantization_config(target)["config_groups"][PRESETS[scheme]]["weights"])


def test_pickled_weights_with_shared_embeddings_are_quantized_like_any_others(tmp_path):
    source = build_model(tmp_path / "source", tie_word_embeddings=True, **NARROW)
    expected = tensors_in(quantized(source, "int8", tmp_path / "expected"))
    state = AutoModelForCausalLM.from_pretrained(source).state_dict()
    torch.save(state, source / "pytorch_model.bin")
    (source / "model.safetensors").unlink()
    found = tensors_in(quantized(source, "int8", tmp_path / "found"))
    assert same(found, expected | {"lm_head.weight": state["lm_head.weight"]})


def test_a_layer_that_is_not_linear_is_left_alone_whatever_its_prefix_on_disk(tmp_path):
    tiny_config("lfm2", layer_types=["conv", "full_attention"]).save_pretrained(tmp_path)
    patterns = [pattern.removeprefix("re:") for pattern in read_architecture(tmp_path, "m").ignore]
    assert any(re.match(pattern, "model.language_model.layers.0.conv.conv") for pattern in patterns)
    assert not any(re.match(pattern, "model.layers.0.conv.in_proj") for pattern in patterns)


def test_none_copies_the_checkpoint_and_nothing_else(model_copy, tmp_path):
    expected = contents(model_copy)
    for extra in ("optimizer.pt", "consolidated.safetensors", "pytorch_model.bin", "modeling_custom.py"):
        (model_copy / extra).write_text("not ours")
    assert contents(quantized(model_copy, "none", tmp_path / "target")) == expected


def cut_short(folder):
    file = folder / "model.safetensors"
    file.write_bytes(file.read_bytes()[:-1000])


def add_nan(folder):
    change_weights(folder, lambda tensors: tensors["model.norm.weight"].fill_(torch.nan))


def lose_a_weight(folder):
    change_weights(folder, lambda tensors: tensors.pop("model.layers.1.mlp.up_proj.weight"))


def resize(folder):
    change_weights(folder, lambda tensors: tensors.update({"lm_head.weight": torch.ones(9, 64)}))


def lose_a_shard(folder):
    (folder / "model.safetensors").unlink()
    (folder / "model.safetensors.index.json").write_text(
        json.dumps({"weight_map": {"w": "model-2-of-2.safetensors"}})
    )


@pytest.mark.parametrize("scheme", ["int8", "none"])
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (cut_short, "model.safetensors cannot be read"),
        (add_nan, "model.norm.weight in model.safetensors holds NaN"),
        (lose_a_weight, "lacks 1 of the model's weights, such as model.layers.1.mlp.up_proj.weight"),
        (resize, "lm_head.weight has the shape [9, 64], where config.json implies [512, 64]"),
        (lose_a_shard, "lists model-2-of-2.safetensors, which is missing"),
    ],
)
def test_a_corrupt_checkpoint_is_named_and_is_not_retried(model_copy, tmp_path, scheme, damage, message):
    damage(model_copy)
    with pytest.raises(Fault, match="is corrupt") as fault:
        quantized(model_copy, scheme, tmp_path / "target")
    assert message in fault.value.message
    assert not fault.value.transient
