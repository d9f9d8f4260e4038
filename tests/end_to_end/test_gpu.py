"""`tiltyard run` on a real GPU, with models that are built here."""

import json
from importlib.metadata import version

import pytest

from support.commands import WHOLE_LIFE, stages, write_submission
from support.models import CHATML, build_model, build_reward_model
from support.processes import ProcessTree

pytestmark = [pytest.mark.ray, pytest.mark.gpu]


def test_on_a_gpu_an_fp8_model_goes_through_its_life_on_the_official_vllm(run, folder):
    assert version("vllm")  # The CPU build is another distribution.
    model = build_model(folder / "model", model_type="mistral", dtype="bfloat16", initializer_range=0.04)
    reward = build_reward_model(folder / "reward", model_type="qwen3", dtype="bfloat16", chat_template=CHATML)
    # By default, the official vLLM takes four stop words.
    params = {"best_of": 8, "stopping_words": ["\n", "You:", "User:", "Bot:", "###"]}
    submission = write_submission(folder / "s.json", model, reward, generation_params=params)
    env = {"TILTYARD_LATENCY_LIMIT": "", "HF_HUB_OFFLINE": "1", "HOSTS_SEEN": str(folder / "hosts")}
    tree = ProcessTree(run(submission, "--json", env=env))
    tree.until_exit()

    (record,) = json.loads(tree.command.finish().stdout)
    assert (record["status"], stages(record)) == ("torndown", WHOLE_LIFE)
    assert (record["quantization"], record["engine"], record["reward_model"]) == ("fp8", "vllm", str(reward))
    assert (sum(record["gpu_counts"].values()), record["latency_limit"]) == (1, 3.5)
    assert "on cuda:0" in tree.command.stderr
    assert tree.alive() == []
    tree.assert_all_on_loopback(folder / "hosts")
