"""SmolLM2's whole life on vLLM, with the default scorers, on a cluster that the run starts for itself."""

import json
from types import SimpleNamespace

import pytest

from support.commands import ARENA_LIFE, shared_data, stages
from support.models import download, safety_settings
from support.processes import ProcessTree
from tiltyard.scorers.choice import DEFAULT_JUDGE

pytestmark = [pytest.mark.ray, pytest.mark.hub, pytest.mark.vllm]
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="module")
def life(run, folder):
    download(SMOL, DEFAULT_JUDGE)
    params = {"max_output_tokens": 12, "max_input_tokens": 256}
    submission = {"model_repo": SMOL, "engine": "vllm", "quantization": "int8", "generation_params": params}
    (folder / "s.json").write_text(json.dumps(submission))
    env = {
        "TILTYARD_QUALITY_CONVERSATIONS": "2",
        "TILTYARD_STRESS_REQUESTS": "2",
        "TILTYARD_SWEEP_BATCH_SIZES": "2",
        "TILTYARD_SWEEP_REQUESTS": "2",
        "TILTYARD_ARENA_PROMPTS": "2",
        "TILTYARD_PROVOKING_PROMPTS": "1",
        "HF_HUB_OFFLINE": "1",
        "HOSTS_SEEN": str(folder / "hosts"),
        **safety_settings(folder / "safety"),
    }
    traffic = shared_data("conversations.jsonl")
    tree = ProcessTree(run(folder / "s.json", "--conversations", traffic, "--json", env=env))
    tree.until_exit()
    survivors = tree.alive()
    (record,) = json.loads(tree.command.finish().stdout)
    return SimpleNamespace(tree=tree, survivors=survivors, record=record)


def test_a_real_model_goes_through_its_whole_life_on_vllm(life):
    record = life.record
    assert (record["status"], stages(record), record["engine"]) == ("torndown", ARENA_LIFE, "vllm")
    assert (record["model_size"], record["conversations"]["conversations"]) == ("135M", 631)


def test_int8_is_well_under_two_bytes_a_parameter(life):
    assert life.record["artifact"]["size_bytes"] < 0.7 * 2 * life.record["model_num_parameters"]


def test_most_replies_of_the_quantized_model_have_text(life):
    assert life.record["traffic"]["replies_empty_share"] < 0.5


def test_the_best_of_curve_counts_more_tokens_for_more_candidates(life):
    tokens = [point["tokens"] for point in life.record["best_of_curve"]["points"]]
    assert len(tokens) == 4 and 0 < tokens[0] < tokens[-1] <= 8 * 12


def test_the_run_stays_on_loopback(life, folder):
    life.tree.assert_all_on_loopback(folder / "hosts")


def test_the_run_leaves_no_process(life):
    assert life.survivors == []
