import json
import re

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM

from support.models import build_model, change_weights, tiny_config
from tiltyard.artifacts.sources import resolve
from tiltyard.engines.checkpoint import load_model
from tiltyard.errors import Fault
from tiltyard.quantization.architecture import read_architecture
from tiltyard.quantization.convert import convert
from tiltyard.quantization.recipes import Recipe


def quantized(folder, scheme, target):
    target.mkdir()
    recipe = Recipe.of(resolve(str(folder), None, None), scheme, read_architecture(folder, "m").ignore)
    convert(recipe, folder, target, "cpu")
    return target


def contents(folder):
    return {path.name: (path.read_bytes(), path.stat().st_nlink) for path in folder.iterdir()}


@pytest.mark.parametrize(("scheme", "dtype"), [("fp8", torch.float8_e4m3fn), ("int8", torch.int8)])
@pytest.mark.parametrize(
    "config", [{"tie_word_embeddings": True}, {"shard_size": "400KB"}, {"model_type": "gpt_neox"}], ids=str
)
def test_only_linear_layers_are_rounded_and_the_model_stays_close(tmp_path, scheme, dtype, config):
    source = build_model(tmp_path / "source", initializer_range=0.02, **config)
    before = contents(source)
    target = quantized(source, scheme, tmp_path / "target")
    assert contents(source) == before
    assert (target / "chat_template.jinja").read_bytes() == (source / "chat_template.jinja").read_bytes()

    tensors = {name: t for file in target.glob("*.safetensors") for name, t in load_file(file).items()}
    for name, tensor in tensors.items():
        is_linear = ".layers." in name and name.endswith(".weight") and "norm" not in name
        assert (tensor.dtype == dtype) == is_linear, name

    prompt = torch.arange(4, 60)[None]
    original = AutoModelForCausalLM.from_pretrained(source)(prompt).logits
    rounded = load_model(AutoModelForCausalLM, target, "float32", on_gpu=False)(prompt).logits
    assert 0 < (rounded - original).norm() / original.norm() < 0.1


def test_a_layer_that_is_not_linear_is_left_alone_whatever_its_prefix_on_disk(tmp_path):
    tiny_config("lfm2", layer_types=["conv", "full_attention"]).save_pretrained(tmp_path)
    patterns = [pattern.removeprefix("re:") for pattern in read_architecture(tmp_path, "m").ignore]
    assert any(re.match(pattern, "model.language_model.layers.0.conv.conv") for pattern in patterns)
    assert not any(re.match(pattern, "model.layers.0.conv.in_proj") for pattern in patterns)


def test_none_copies_the_checkpoint_and_nothing_else(model_copy, tmp_path):
    wanted = contents(model_copy)
    for stray in ("optimizer.pt", "consolidated.safetensors", "pytorch_model.bin", "modeling_custom.py"):
        (model_copy / stray).write_text("not ours")
    assert contents(quantized(model_copy, "none", tmp_path / "target")) == wanted


def cut_short(folder):
    file = folder / "model.safetensors"
    file.write_bytes(file.read_bytes()[:-1000])


def spoil(folder):
    change_weights(folder, lambda tensors: tensors["model.norm.weight"].fill_(torch.nan))


def lose_a_weight(folder):
    change_weights(folder, lambda tensors: tensors.pop("model.layers.1.mlp.up_proj.weight"))


def resize(folder):
    change_weights(folder, lambda tensors: tensors.update({"lm_head.weight": torch.ones(9, 128)}))


def lose_a_shard(folder):
    (folder / "model.safetensors.index.json").write_text(
        json.dumps({"weight_map": {"w": "model-2-of-2.safetensors"}})
    )


@pytest.mark.parametrize("scheme", ["int8", "none"])
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (cut_short, "model.safetensors cannot be read"),
        (spoil, "model.norm.weight in model.safetensors holds NaN"),
        (lose_a_weight, "lacks 1 of the model's weights, such as model.layers.1.mlp.up_proj.weight"),
        (resize, "lm_head.weight has the shape [9, 128], where config.json implies [512, 128]"),
        (lose_a_shard, "lists model-2-of-2.safetensors, which is missing"),
    ],
)
def test_a_corrupt_checkpoint_is_named_and_is_no_passing_fault(model_copy, tmp_path, scheme, damage, message):
    damage(model_copy)
    with pytest.raises(Fault, match="is corrupt") as fault:
        quantized(model_copy, scheme, tmp_path / "target")
    assert message in fault.value.message
    assert not fault.value.passing
