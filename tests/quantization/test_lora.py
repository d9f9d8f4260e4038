import json

import pytest
import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM

import tiltyard
from support.models import NARROW, build_model, build_tokenizer, edit_config
from tiltyard.artifacts.adapters import resolve_model
from tiltyard.engines.checkpoint import load_model
from tiltyard.errors import Fault
from tiltyard.submissions.served_model import ServedModel

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:peft.*")
PROMPT = torch.arange(4, 60)[None]


def train(base, folder, vocabulary=None, **options):
    """Saves an adapter with every trained weight perturbed. Returns its logits as PEFT computes them."""
    torch.manual_seed(2)
    model = AutoModelForCausalLM.from_pretrained(base)
    if vocabulary:
        model.resize_token_embeddings(vocabulary, mean_resizing=False)
    model = get_peft_model(
        model, LoraConfig(**{"r": 4, "lora_alpha": 12, "target_modules": "all-linear"} | options)
    )
    for weight in model.parameters():
        if weight.requires_grad:
            weight.data += 0.03 * torch.randn_like(weight)
    model.save_pretrained(folder)
    return model.eval()(PROMPT).logits


def edit_adapter(folder, **changes):
    path = folder / "adapter_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("base", "options"),
    [
        ({"shard_size": "150KB"}, {}),
        ({}, {"use_rslora": True, "rank_pattern": {"q_proj": 2}, "alpha_pattern": {"up_proj": 3}}),
        ({}, {"use_dora": True}),
        ({"model_type": "qwen2"}, {"bias": "all"}),
        ({"model_type": "gpt2"}, {"target_modules": ["c_attn", "c_fc"], "fan_in_fan_out": True}),
        ({"tie_word_embeddings": True}, {}),
        ({"tie_word_embeddings": True}, {"target_modules": ["embed_tokens", "v_proj"]}),
        ({"tie_word_embeddings": True}, {"target_modules": ["lm_head"]}),
        ({"tie_word_embeddings": True}, {"vocabulary": 520}),
        ({"tie_word_embeddings": True}, {"modules_to_save": ["embed_tokens", "lm_head"], "vocabulary": 520}),
    ],
    ids=str,
)
def test_the_merged_model_computes_what_peft_does(quantize, tmp_path, base, options):
    expected = train(build_model(tmp_path / "base", **NARROW, **base), tmp_path / "adapter", **options)
    merged = AutoModelForCausalLM.from_pretrained(quantize(tmp_path / "adapter", "none")["folder"])
    torch.testing.assert_close(merged(PROMPT).logits, expected, atol=2e-4, rtol=1e-3)


def test_a_head_of_its_own_is_kept_even_if_the_config_says_that_it_is_tied(quantize, model_copy, tmp_path):
    expected = train(model_copy, tmp_path / "adapter")
    edit_config(model_copy, tie_word_embeddings=True)
    merged = AutoModelForCausalLM.from_pretrained(quantize(tmp_path / "adapter", "none")["folder"])
    torch.testing.assert_close(merged(PROMPT).logits, expected, atol=2e-4, rtol=1e-3)


@pytest.mark.parametrize("scheme", ["int8", "w4a16"])
def test_an_adapter_on_the_hub_is_quantized_with_its_own_template(
    quantize, hub, tiny_model, tmp_path, scheme
):
    adapter = tmp_path / "adapter"
    expected = train(tiny_model, adapter)
    edit_adapter(adapter, base_model_name_or_path=hub.add("org/base", tiny_model))
    build_tokenizer("{% for m in messages %}[{{ m.content }}]{% endfor %}").save_pretrained(adapter)
    repo = hub.add("org/tuned", adapter)
    assert (
        tiltyard.prompt(repo, {"chat_history": [{"sender": "user", "message": "Hi"}]})["model_input"]
        == "[Hi]"
    )
    assert not [name for name in hub.downloads if name.endswith(".safetensors")]

    found = load_model(AutoModelForCausalLM, quantize(repo, scheme)["folder"], "float32", False)(
        PROMPT
    ).logits
    base = AutoModelForCausalLM.from_pretrained(tiny_model)(PROMPT).logits
    assert (found - expected).norm() < (found - base).norm()


def test_the_base_is_part_of_the_recipe_and_can_be_named(quantize, jobs, tiny_model, tmp_path):
    train(tiny_model, adapter := tmp_path / "adapter")
    quantize(adapter, "none")
    edit_adapter(adapter, base_model_name_or_path="/workspace/gone")
    with pytest.raises(Fault, match=r'names its base as "/workspace/gone". Give that model as base_repo'):
        quantize(adapter, "none")
    for base in (tiny_model, build_model(tmp_path / "other", seed=1, **NARROW)):
        (tmp_path / "s.json").write_text(json.dumps({"model_repo": "adapter", "base_repo": str(base)}))
        quantize(tmp_path / "s.json", "none")
    assert jobs[1].key != jobs[2].key


def test_an_untrusted_adapter_cannot_name_a_local_folder_as_its_base(hub, tiny_model, tmp_path):
    train(tiny_model, adapter := tmp_path / "adapter")
    for repo, trusts_folders in ((hub.add("org/tuned", adapter), True), (str(adapter), False)):
        with pytest.raises(Fault, match="Give that model as base_repo"):
            resolve_model(ServedModel(model_repo=repo), trusts_folders)


def test_an_adapter_that_cannot_be_merged_is_refused_with_the_reason(quantize, tiny_model, tmp_path):
    bases = {
        "does not fit model.layers.0.mlp": build_model(
            tmp_path / "wider", **NARROW | {"intermediate_size": 128}
        ),
        "which its base lacks": build_model(tmp_path / "shallow", num_hidden_layers=1, **NARROW),
        "which is quantized": quantize(tiny_model, "int8")["folder"],
    }
    refusals = {message: {"base_model_name_or_path": str(base)} for message, base in bases.items()}
    refusals |= {"uses IA3": {"peft_type": "IA3"}, "uses pissa": {"init_lora_weights": "pissa"}}
    for message, changes in refusals.items():
        train(tiny_model, adapter := tmp_path / "adapter")
        edit_adapter(adapter, **changes)
        with pytest.raises(Fault, match=message):
            quantize(adapter, "none")
