import shutil
from dataclasses import replace
from types import SimpleNamespace

import pytest
from transformers import Mistral3Config

from support.chats import template
from support.models import (
    build_model,
    build_reward_model,
    change_weights,
    edit_config,
    edit_json,
    tiny_config,
)
from tiltyard.artifacts.local import LocalArtifactStore
from tiltyard.errors import Fault, InputError
from tiltyard.lifecycle.preflight.placement import Placement
from tiltyard.lifecycle.preflight.planning import preflight
from tiltyard.settings.gpu_types import KNOWN
from tiltyard.settings.operator import Settings
from tiltyard.submissions.served_model import ServedModel


@pytest.fixture
def plan(tiny_model, tiny_reward):
    def plan(model=tiny_model, reward=tiny_reward, gpus=0, settings=None, place=None, **fields):
        submission = ServedModel(model_repo=str(model), reward_repo=str(reward), **fields)
        return preflight(submission, (settings or Settings()).for_hardware(gpus), print, place)

    return plan


def test_auto_is_fp8_on_a_gpu_and_int8_with_transformers_on_a_cpu(plan):
    assert plan(gpus=1).model.scheme == "fp8"
    assert (plan().model.scheme, plan().engine) == ("int8", "transformers")


@pytest.mark.vllm
def test_auto_is_vllm_on_a_gpu(plan):
    assert plan(gpus=1).engine == "vllm"


def test_a_mistral_repo_with_a_tekken_file_keeps_its_chat_template(plan, tmp_path):
    folder = build_model(tmp_path / "nemo", model_type="mistral")
    (folder / "tekken.json").write_text("{}")
    assert plan(folder).submission.formatter == "chat_template"


def test_a_chat_model_that_only_comes_with_a_vision_tower_is_taken_with_its_processor(plan, model_copy):
    Mistral3Config(text_config=tiny_config("mistral")).save_pretrained(model_copy)
    (model_copy / "preprocessor_config.json").write_text("{}")
    assert "preprocessor_config.json" in plan(model_copy).model.source.description


def test_the_key_follows_the_weights_and_the_scheme_but_not_the_name(plan, model_copy):
    key = plan().model.key
    assert plan(model_copy, generation_params={"temperature": 0.5}).model.key == key
    assert plan(quantization="fp8").model.key != key
    change_weights(model_copy, lambda tensors: tensors["model.norm.weight"].mul_(2))
    assert plan(model_copy).model.key != key


def test_what_was_made_from_prompts_of_an_earlier_formatting_is_not_reused(plan, monkeypatch):
    def keys():
        plain, calibrated = plan(quantization="int8"), plan(quantization="w4a16")
        return plain.model.key, plain.gate.key(plain.model), calibrated.model.key

    now = keys()
    monkeypatch.setattr("tiltyard.quantization.samples.FORMATTING_VERSION", 1)
    assert [old == new for old, new in zip(keys(), now, strict=True)] == [True, False, False]


def test_a_model_that_cannot_be_quantized_is_served_as_it_is_unless_a_scheme_was_asked_for(plan, tmp_path):
    gpt2 = build_model(tmp_path / "gpt2", model_type="gpt2")
    assert plan(gpt2).model.scheme == "none"
    with pytest.raises(Fault, match=r"no linear layers.*Set quantization to none"):
        plan(gpt2, quantization="int8")


def test_experts_that_load_only_stacked_are_left_as_they_are(plan, model_copy):
    tiny_config("gpt_oss", num_local_experts=4, architectures=["GptOssForCausalLM"]).save_pretrained(
        model_copy
    )
    assert plan(model_copy).model.scheme == "none"
    with pytest.raises(Fault, match=r"all experts in one tensor.*Set quantization to none"):
        plan(model_copy, quantization="fp8")


def test_one_candidate_needs_no_reward_model(plan):
    assert plan(reward="/nowhere", generation_params={"temperature": 0}).reward is None


@pytest.mark.parametrize(
    ("pattern", "message"),
    [("config.json", "has no config.json"), ("*.safetensors", "has no weights"), ("tokenizer*", "tokenizer")],
)
def test_a_missing_file_is_named(plan, model_copy, pattern, message):
    for path in model_copy.glob(pattern):
        path.unlink()
    with pytest.raises(Fault, match=message):
        plan(model_copy)


@pytest.mark.parametrize("name", ["config.json", "generation_config.json"])
@pytest.mark.parametrize("content", ['{"eos_token_id": ', "[2]"])
def test_a_damaged_config_is_named(plan, model_copy, name, content):
    (model_copy / name).write_text(content)
    with pytest.raises(Fault, match=f" {name} .*cannot be"):
        plan(model_copy)


def test_a_file_that_cannot_be_read_is_named(plan, model_copy, monkeypatch):
    def refuse(path):
        raise PermissionError(13, "Permission denied", str(path))

    monkeypatch.setattr("tiltyard.artifacts.sources.sha256", refuse)  # No file's mode would stop root.
    with pytest.raises(Fault, match=r"copy/\S+ cannot be read: Permission denied"):
        plan(model_copy)


def test_what_cannot_work_is_refused_with_what_to_change(plan, tiny_model, tiny_reward, model_copy, tmp_path):
    refusals = {
        "come to 4160, but the context of .* is 2048": {"generation_params": {"max_input_tokens": 4096}},
        "not a model that continues text": {"model": tiny_reward},
        "must be a sequence classifier or a causal": {
            "reward": edit_config(build_model(tmp_path / "bare"), architectures=["LlamaModel"])
        },
        "has 3 labels": {"reward": build_reward_model(tmp_path / "three", labels=3)},
        "takes 4 GPUs, but there are 2": {"gpus": 2, "settings": Settings(replicas=2, tensor_parallel=2)},
        "only the engine vllm splits": {"engine": "transformers", "settings": Settings(tensor_parallel=2)},
        "config.json of .* cannot be used": {"model": edit_config(model_copy, model_type="unheard_of")},
    }
    for message, given in refusals.items():
        with pytest.raises(Fault, match=message):
            plan(**given)


def test_a_tokenizer_that_does_not_give_text_back_is_refused(plan, model_copy):
    edit_json(model_copy / "tokenizer.json", normalizer={"type": "Lowercase"})
    with pytest.raises(InputError, match=r"does not give text back as it was.*becomes 'two pears"):
        plan(model_copy)


@pytest.mark.parametrize(
    ("chat_template", "lost"),
    [
        ("{{ messages[-1].content }}", "the persona"),
        ("{{ messages[0].content }}", "the user's last message"),
        ("{% for m in messages %}{{ m.text }}{% endfor %}", "the persona and the user's last message"),
    ],
)
def test_a_chat_template_that_loses_text_is_refused(plan, model_copy, chat_template, lost):
    (model_copy / "chat_template.jinja").write_text(chat_template)
    with pytest.raises(InputError, match=f"leaves {lost} out of the prompt. Fix it, or set formatter"):
        plan(model_copy)
    with pytest.raises(InputError, match=r"out of the prompt\. Fix it, or set reward_formatter"):
        plan(reward=model_copy)


def test_five_templates_may_leave_the_persona_out_but_not_the_users_messages(plan, capsys):
    plan(formatter={"memory_template": ""})
    assert "so the persona is left out" in capsys.readouterr().out
    with pytest.raises(InputError, match="Give it a user_template"):
        plan(formatter={"user_template": ""})


def test_a_reward_model_gets_the_form_that_it_was_trained_on(plan, tmp_path):
    def form(name, card="", **config):
        folder = build_reward_model(tmp_path / name, **config)
        (folder / "README.md").write_text(card)
        return plan(reward=folder).submission.model_dump()["reward_formatter"]

    qwen = {"model_type": "qwen3", "chat_template": template("optional_thoughts")}
    assert form("other", **qwen) == "chat_template"
    no_system = {"name": "chat_template", "system_role": False}
    assert form("Skywork-Reward-V2", **qwen) == form("saved", "# Skywork-Reward-V2", **qwen) == no_system


def test_a_reward_window_with_no_room_for_a_message_is_refused(plan):
    with pytest.raises(Fault, match="window of 16 tokens has no room"):
        plan(settings=Settings(reward_max_tokens=16))


LLAMA_70B = {
    "vocab_size": 128256,
    "hidden_size": 8192,
    "intermediate_size": 28672,
    "num_hidden_layers": 80,
    "num_attention_heads": 64,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "dtype": "bfloat16",
}


@pytest.fixture
def on(plan, monkeypatch):
    """A plan for so many GPUs of a kind, as if vLLM were installed."""
    monkeypatch.setattr("tiltyard.engines.support.find_spec", lambda _: SimpleNamespace(origin=None))
    return lambda gpu, gpus=1, memory=None, **given: plan(
        gpus=gpus, place=Placement(gpu=KNOWN[gpu], gpus_on_a_node=gpus, worker_memory=memory), **given
    )


def test_auto_follows_vllms_table_of_hardware_and_says_why(on, capsys):
    expected = {"V100": "none", "T4": "int8", "A100-80G": "int8", "L40S": "fp8", "B200": "fp8"}
    for gpu, scheme in (expected | {"MI250X": "none", "MI300X": "fp8"}).items():
        assert on(gpu).model.scheme == scheme
        assert gpu in capsys.readouterr().out.partition(f"Quantization: {scheme}, as")[2].splitlines()[0]
    for gpu, scheme, instead in (
        ("V100", "w4a16", "none"),
        ("B200", "int8", "fp8"),
        ("MI250X", "fp8", "none"),
    ):
        with pytest.raises(Fault, match=f"cannot run {scheme} on the {gpu}. Set quantization to {instead}"):
            on(gpu, quantization=scheme)


def test_the_gate_rounds_activations_where_the_engine_will(on):
    plans = on("H100"), on("A10G"), on("A10G", quantization="fp8"), on("H100", engine="transformers")
    assert [plan.gate.rounds_activations for plan in plans] == [True, True, False, False]


def test_a_70b_model_gets_the_gpus_that_it_is_known_to_need(on, model_copy):
    large = edit_config(model_copy, **LLAMA_70B)
    cases = [
        ("H200", "fp8"),
        ("H100", "fp8"),
        ("L40S", "fp8"),
        ("L40S", "none"),
        ("H100", "w4a16"),
        ("L4", "fp8"),
    ]
    plans = [on(gpu, 8, model=large, quantization=scheme) for gpu, scheme in cases]
    assert (plans[0].parameters, [plan.tensor_parallel for plan in plans]) == (
        70_553_706_496,
        [1, 2, 2, 4, 1, 4],
    )
    refusals = {
        r"does not fit 1 x L40S of 44 GiB: it takes 67.7 GiB of weights.*w4a16, or give it more GPUs": {},
        "raise tensor_parallel": {"gpus": 4, "settings": Settings(tensor_parallel=1)},
        "does not fit 1 x": {"gpus": 2, "settings": Settings(replicas=2)},
        "use vllm": {"gpus": 8, "engine": "transformers"},
        r"heads \(64\).*It can be 1, 2, 4, 8": {"gpus": 4, "settings": Settings(tensor_parallel=3)},
    }
    for message, given in refusals.items():
        with pytest.raises(Fault, match=message):
            on("L40S", model=large, **given)


def test_w4a16_is_advised_and_taken_only_where_the_worker_can_hold_the_model(on, model_copy):
    large, small_worker = edit_config(model_copy, **LLAMA_70B), 64 * 2**30
    for memory, scheme, advice in [
        (small_worker, "fp8", "fit, give it more GPUs on one node. If"),
        (small_worker, "none", "fit, set quantization to fp8, or give"),
        (256 * 2**30, "fp8", "to w4a16, or give it more GPUs on one node. If"),
        (136 * 2**30, "fp8", "fit, give it more GPUs on one node. If"),  # It holds the weights, and no more.
        (None, "fp8", "Only a worker with 146.0 GiB of memory can make w4a16"),
    ]:
        with pytest.raises(Fault, match=advice):
            on("L40S", model=large, memory=memory, quantization=scheme)
    with pytest.raises(Fault, match=r"131.4 GiB, and takes 146.0 GiB in all, but .* has 64.0 GiB"):
        on("H100", model=large, memory=small_worker, quantization="w4a16")


def test_the_reward_model_takes_room_from_the_engine(on, model_copy, tmp_path):
    large, reward = edit_config(model_copy, **LLAMA_70B), build_reward_model(tmp_path / "large")
    with (reward / "model.safetensors").open("r+b") as sparse:
        sparse.truncate(15 * 2**30)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tiltyard.artifacts.sources.sha256", lambda _: "0")
        assert on("L40S", 8, model=large, reward=reward).tensor_parallel == 4


def test_a_reward_models_batch_is_sized_from_its_config(on, tmp_path, capsys):
    """8,192 tokens, each with 3 x 3,072 + 5 x 1,024 numbers and a row of the mask, in bfloat16."""
    reward = edit_config(build_reward_model(tmp_path), hidden_size=1024, intermediate_size=3072)
    on("H100", reward=reward)
    weights = (reward / "model.safetensors").stat().st_size / 2**20
    assert f"{352 + weights:.0f} MiB for the reward model" in capsys.readouterr().out


def test_a_group_size_divides_each_gpus_part_of_each_layer(on, tmp_path):
    halved = {"gpus": 2, "settings": Settings(tensor_parallel=2)}
    assert [on("H100", quantization="w4a16", **given).model.group_size for given in ({}, halved)] == [128, 64]
    with pytest.raises(Fault, match=r"have only 8 in common. Set quantization to fp8 or int8"):
        on("H100", model=build_model(tmp_path / "odd", intermediate_size=200), quantization="w4a16")


def test_too_little_memory_or_disk_is_refused_before_any_weights_come(
    plan, hub, tiny_model, tmp_path, monkeypatch
):
    repo, place = (
        hub.add("org/tiny", tiny_model),
        Placement(artifacts=LocalArtifactStore(tmp_path / "artifacts")),
    )
    with pytest.raises(Fault, match=r"on the CPU takes 32 MiB .* has 2 MiB"):
        plan(repo, settings=Settings(dtype="float32"), place=Placement(host_memory=2**21))
    with pytest.raises(Fault, match="w4a16 holds the whole model in memory, 2 MiB"):
        plan(repo, gpus=1, quantization="w4a16", place=replace(place, worker_memory=2**20))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=5 * 2**20))
    plan(repo, place=place)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=3 * 2**20))
    with pytest.raises(Fault, match=r"has 3 MiB free, and this takes about 4 MiB. Make room"):
        plan(repo, place=place)
    assert not [name for name in hub.downloads if name.endswith(".safetensors")]


def test_a_quantization_that_transformers_has_no_package_for_is_refused(plan, model_copy):
    with pytest.raises(Fault, match=r"lacks a package for its quantization, gptq.*Use vllm"):
        plan(edit_config(model_copy, quantization_config={"quant_method": "gptq", "bits": 4}))
    with pytest.raises(Fault, match="has no config_groups"):
        plan(edit_config(model_copy, quantization_config={"quant_method": "compressed-tensors"}))


@pytest.mark.vllm
def test_what_vllm_does_not_serve_goes_to_transformers_or_is_refused(plan, model_copy):
    tiny_config("rwkv", architectures=["RwkvForCausalLM"]).save_pretrained(model_copy)
    short = {"gpus": 1, "generation_params": {"max_input_tokens": 256}}
    assert plan(model_copy, **short).engine == "transformers"
    with pytest.raises(Fault, match=r"does not serve a RwkvForCausalLM. Set engine to transformers"):
        plan(model_copy, engine="vllm", **short)


@pytest.mark.vllm
def test_four_bits_on_vllm_are_refused_for_a_cpu_that_has_no_kernel(plan, monkeypatch):
    monkeypatch.setattr("tiltyard.engines.hardware._cpu_info", lambda _: "fma avx2")
    with pytest.raises(Fault, match="only with AVX-512"):
        plan(engine="vllm", quantization="w4a16", place=Placement(host_memory=2**40))
