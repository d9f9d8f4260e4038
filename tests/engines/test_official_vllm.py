"""Checks our calls against the source of the vLLM release that users get, as the CPU build is older."""

import ast
import json
import os
import subprocess
import sys
from collections import defaultdict
from importlib.util import find_spec
from pathlib import Path

import pytest

import support
from support.models import build_tokenizer, tiny_config
from tiltyard.chat.stop_words import StopWords
from tiltyard.engines import vllm as ours
from tiltyard.engines.engine import EngineConfig
from tiltyard.engines.support import check_engine_args, vllm_architectures, vllm_engine_args
from tiltyard.errors import Fault
from tiltyard.settings.engine_args import RESERVED
from tiltyard.submissions.generation import GenerationParams

pytestmark = pytest.mark.vllm

NEMO = {"num_hidden_layers": 40, "num_attention_heads": 32, "num_key_value_heads": 8, "head_dim": 128}
CASES = {
    "H100": ("NVIDIA H100 80GB HBM3", 80, {}),
    "H100, best of 1": ("NVIDIA H100 80GB HBM3", 80, {"candidates": 1}),
    "L40S": ("NVIDIA L40S", 44, {}),
    "L4": ("NVIDIA L4", 22, {"headroom_bytes": 2**29}),
    "the operator's sequences": ("H100", 80, {"arguments": {"max_num_seqs": 64, "kv_cache_dtype": "fp8"}}),
    "the operator's step": ("H100", 80, {"arguments": {"max_num_batched_tokens": 1024}}),
}


@pytest.fixture(scope="module")
def official():
    """The release's package folder: unpacked by the Makefile, or the installed one on a GPU machine."""
    return Path(os.environ.get("OFFICIAL_VLLM") or Path(find_spec("vllm").origin).parent)


def definition(official, file, *names):
    node = ast.parse((official / file).read_text())
    for name in names:
        node = next(child for child in node.body if getattr(child, "name", None) == name)
    return node


def fields(node):
    return {child.target.id for child in node.body if isinstance(child, ast.AnnAssign)}


@pytest.fixture(scope="module")
def resolved(official, tmp_path_factory):
    """What the release's configuration code makes of each of CASES, for 13 GiB in Mistral-Nemo's shape."""
    folder = tmp_path_factory.mktemp("nemo")
    tiny_config("mistral", architectures=["MistralForCausalLM"], dtype="bfloat16", **NEMO).save_pretrained(
        folder
    )
    build_tokenizer().save_pretrained(folder)
    with (folder / "model.safetensors").open("wb") as weights:
        weights.truncate(13 * 2**30)  # A sparse file.
    usual = {
        "name": "vllm",
        "folder": str(folder),
        "on_gpu": True,
        "context_tokens": 1088,
        "reply_tokens": 64,
    }
    cases = [(gpu, gib, usual | {"candidates": 8} | changes) for gpu, gib, changes in CASES.values()]
    program = [sys.executable, "-P", Path(support.__path__[0], "official_limits.py"), json.dumps(cases)]
    variables = os.environ | ours.FORCED_ENV | {"PYTHONPATH": str(official.parent)}
    done = subprocess.run(program, env=variables, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    version, *results = json.loads(done.stdout.splitlines()[-1])
    assert f"vllm=={version}" in (Path(__file__).parents[2] / "pyproject.toml").read_text()
    return dict(zip(CASES, results, strict=True))


@pytest.mark.parametrize(
    ("case", "requests", "sequences", "step_tokens"),
    [
        # 0.9 x 80 GiB, less 14 for the weights and a step, hold 380,108 tokens. A request takes 1,664.
        ("H100", 228, 1824, 8192),
        ("H100, best of 1", 1024, 1024, 8192),
        ("L40S", 64, 512, 2048),
        ("L4", 32, 256, 2048),
        ("the operator's sequences", 8, 64, 8192),
        ("the operator's step", 128, 1024, 1024),
    ],
)
def test_the_limits_follow_the_gpu(resolved, case, requests, sequences, step_tokens):
    names = ("requests", "max_num_seqs", "max_num_batched_tokens", "prefix_caching")
    assert [resolved[case][name] for name in names] == [requests, sequences, step_tokens, True]


def test_candidates_get_smaller_cache_blocks_than_vllms_default(resolved):
    assert [resolved[case]["block_size"] for case in ("H100", "H100, best of 1")] == [16, 64]


@pytest.mark.parametrize("family", ["deepseek_v3", "qwen3_next"])
def test_a_model_with_another_kind_of_cache_keeps_vllms_block_size(tmp_path, monkeypatch, family):
    from vllm.engine.arg_utils import AsyncEngineArgs

    monkeypatch.setattr(AsyncEngineArgs, "get_batch_defaults", lambda _: (None, defaultdict(lambda: 1024)))
    tiny_config(family).save_pretrained(tmp_path)
    config = EngineConfig(name="vllm", folder=tmp_path, context_tokens=1088, on_gpu=True, candidates=8)
    assert "block_size" not in ours.engine_arguments(config, ours.GpuMemory(2**36, 2**36))


def test_the_operators_arguments_arrive(resolved):
    assert [resolved[case]["cache_dtype"] for case in ("H100", "the operator's sequences")] == ["auto", "fp8"]


def test_vllm_leaves_the_memory_that_the_reward_model_needs(resolved):
    """Of the L4's 22 GiB, 2 are taken, 1.5 are for vLLM's context, and the reward model wants 0.5 more."""
    assert [resolved[case]["share"] for case in ("H100", "L4")] == [0.9, pytest.approx(18 / 22)]


def test_every_engine_argument_exists(official):
    config = EngineConfig(name="vllm", folder="/m", context_tokens=1088, tensor_parallel=2)
    arguments, known = ours.engine_arguments(config, None), vllm_engine_args(official)
    assert set(arguments) | set(RESERVED) <= known
    assert (arguments["enable_prefix_caching"], arguments["tensor_parallel_size"]) == (True, 2)


def test_a_misspelt_engine_argument_is_refused_before_vllm_starts():
    check_engine_args({"max_num_seqs": 8})
    with pytest.raises(Fault, match=r"engine_args has max_num_seq, .* Did you mean max_num_seqs\?"):
        check_engine_args({"max_num_seq": 8})


def test_every_sampling_argument_exists(official, tokenizer):
    arguments = {*ours.sampling_arguments(GenerationParams(), StopWords([], [], tokenizer)), "output_kind"}
    assert arguments <= fields(definition(official, "sampling_params.py", "SamplingParams"))


@pytest.mark.parametrize(
    ("place", "parameters"),
    [
        (("v1/engine/async_llm.py", "AsyncLLM", "from_vllm_config"), ["cls", "vllm_config"]),
        (
            ("v1/engine/async_llm.py", "AsyncLLM", "generate"),
            ["self", "prompt", "sampling_params", "request_id"],
        ),
        (("v1/engine/async_llm.py", "AsyncLLM", "check_health"), ["self"]),
        (("v1/engine/async_llm.py", "AsyncLLM", "shutdown"), ["self"]),
        (("inputs/engine.py", "tokens_input"), ["prompt_token_ids"]),
    ],
)
def test_every_call_gives_exactly_the_required_arguments(official, place, parameters):
    signature = definition(official, *place).args
    assert [
        argument.arg for argument in signature.args[: len(signature.args) - len(signature.defaults)]
    ] == parameters


def test_an_output_counts_its_cached_tokens(official):
    assert "num_cached_tokens" in ast.unparse(definition(official, "outputs.py", "RequestOutput"))


def test_every_vllm_variable_exists(official):
    declared = (official / "envs.py").read_text()
    names = [name for name in ours.FORCED_ENV | ours.DEFAULT_ENV | ours.SHARED_CPU_ENV if "VLLM_" in name]
    assert [name for name in names if f'"{name}"' not in declared] == []


def test_the_registry_of_architectures_can_be_read(official):
    known, dropped = vllm_architectures(official)
    assert {"LlamaForCausalLM", "Gemma3ForConditionalGeneration", "MixtralForCausalLM"} <= known
    assert "Phi3SmallForCausalLM" in dropped
