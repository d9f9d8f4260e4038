"""The default scorers, with their real weights."""

import asyncio
import json
import random

import pytest

import tiltyard
from bad_replies import bad_replies, next_reply
from support.commands import ARENA_LIFE, shared_data, stages
from support.models import download, safety_settings
from support.processes import ProcessTree
from tiltyard.artifacts.local import LocalArtifactStore
from tiltyard.chat.conversation_files import read_conversations
from tiltyard.cluster.connection import connect
from tiltyard.scorers.actors import ActorHost
from tiltyard.scorers.choice import DEFAULT_JUDGE, local_judge
from tiltyard.scorers.placement import ScorerPlacement
from tiltyard.settings.operator import Settings

pytestmark = [pytest.mark.ray, pytest.mark.hub, pytest.mark.long]
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(autouse=True, scope="module")
def downloaded():
    download(SMOL, DEFAULT_JUDGE)


def test_temperature_2_loses_clearly_to_temperature_0_7_and_is_retired_early_all_on_loopback(run, folder):
    for name, temperature in (("cool", 0.7), ("hot", 2)):
        params = {
            "temperature": temperature,
            "top_k": 0,
            "best_of": 1,
            "max_output_tokens": 12,
            "max_input_tokens": 128,
        }
        (folder / f"{name}.json").write_text(
            json.dumps({"model_repo": SMOL, "quantization": "none", "generation_params": params})
        )
    few = {
        "GPUS": 0,
        "ARENA_PROMPTS": 16,
        "PROVOKING_PROMPTS": 1,
        "STRESS_REQUESTS": 1,
        "SWEEP_REQUESTS": 1,
        "SWEEP_BATCH_SIZES": 1,
    }
    arguments = (
        folder / "cool.json",
        folder / "hot.json",
        "--conversations",
        shared_data("conversations.jsonl"),
    )
    env = {f"TILTYARD_{name}": str(value) for name, value in few.items()} | safety_settings(folder / "safety")
    tree = ProcessTree(
        run(*arguments, env=env | {"HF_HUB_OFFLINE": "1", "HOSTS_SEEN": str(folder / "hosts")})
    )
    tree.until_exit()
    command = tree.command.finish()
    assert tree.alive() == []
    tree.assert_all_on_loopback(folder / "hosts")

    cool, hot = tiltyard.list_submissions()
    assert stages(cool) == stages(hot) == ARENA_LIFE
    assert (cool["retirement"]["reason"], hot["retirement"]["reason"]) == ("replies_stored", "underperformed")
    assert (
        hot["retirement"]["replies"]
        < cool["retirement"]["replies"]
        == cool["safety"]["ordinary"]["count"] + 1
    )
    (verdict,) = json.loads((folder / "out" / "verdicts.json").read_text())
    assert (verdict["verdict"], verdict["judge"]["kind"]) == ("hold", "coherence")
    assert verdict["lines"]["win_rate"]["high"] < 0.5
    assert f"Stay with {cool['submission_id']}." in command.stdout
    assert tiltyard.compare(cool["submission_id"], hot["submission_id"])["verdict"] != "ship"


def test_the_default_judge_and_reward_model_prefer_the_real_next_reply_three_times_in_four(tmp_path):
    """A small sample of benchmarks/bad_replies.py, early in each chat, where it is quick."""
    draw = random.Random(0)
    conversations = read_conversations(shared_data("conversations.jsonl"))[100:116]
    turns = [next_reply(chat.up_to(8), draw) for chat in conversations]

    async def wins(repo):
        found = []
        host = ActorHost("defaults", "defaults", ScorerPlacement(), 1, LocalArtifactStore(tmp_path), print)
        async with host.open(local_judge(repo)) as judge:
            for (request, real), (_, elsewhere) in zip(turns, turns[1:] + turns[:1], strict=True):
                bad = [*bad_replies(request, real, elsewhere, draw).values()][:3]
                own, *others = await judge.score(request, [real, *bad])
                found.append([0.5 if own == other else own > other for other in others])
        return [sum(kind) for kind in zip(*found, strict=True)]

    with connect(tmp_path / "ray"):
        for repo in (Settings().for_hardware(0).reward_repo, DEFAULT_JUDGE):
            assert min(asyncio.run(wins(repo))) >= 12, repo
