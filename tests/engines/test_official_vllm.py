"""Checks our calls against the source of the vLLM release that users get, as the CPU build is older."""

import ast
import os
from importlib.util import find_spec
from pathlib import Path

import pytest

from tiltyard.chat.stop_words import StopWords
from tiltyard.engines import vllm as ours
from tiltyard.engines.engine import EngineConfig
from tiltyard.engines.support import vllm_architectures
from tiltyard.submissions.generation import GenerationParams

pytestmark = pytest.mark.vllm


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


@pytest.mark.parametrize("on_gpu", [True, False])
def test_every_engine_argument_exists(official, on_gpu):
    config = EngineConfig(name="vllm", folder="/m", context_tokens=1088, on_gpu=on_gpu, tensor_parallel=2)
    arguments = ours.engine_arguments(config)
    assert set(arguments) <= fields(definition(official, "engine/arg_utils.py", "EngineArgs"))
    assert (arguments["enable_prefix_caching"], arguments["tensor_parallel_size"]) == (True, 2)


def test_every_sampling_argument_exists(official, tokenizer):
    arguments = {*ours.sampling_arguments(GenerationParams(), StopWords([], [], tokenizer)), "output_kind"}
    assert arguments <= fields(definition(official, "sampling_params.py", "SamplingParams"))


@pytest.mark.parametrize(
    ("place", "parameters"),
    [
        (("v1/engine/async_llm.py", "AsyncLLM", "from_engine_args"), ["cls", "engine_args"]),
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
