"""SmolLM2 tuned over temperature and `best_of`, on each engine. The submission as given is greedy."""

import json
from types import SimpleNamespace

import pytest
import yaml
from sqlalchemy import select

from support.commands import arena_settings, brief_settings, shared_data, stages
from support.models import download
from support.servers import material, openai, prefers
from tiltyard.store import tables

pytestmark = [pytest.mark.ray, pytest.mark.hub]
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPTS = 3


@pytest.fixture(scope="module", params=["transformers", pytest.param("vllm", marks=pytest.mark.vllm)])
def tuned(request, cluster, python, folder, store, submission):
    download(SMOL)
    params = {"temperature": 0, "top_k": 0, "max_input_tokens": 64, "max_output_tokens": 6}
    model = submission(request.param, SMOL, engine=request.param, generation_params=params)

    def likes_what_is_not_greedy(body):
        judged = material(body)
        if "reply_A" not in judged:
            return prefers("")(body)
        greedy = store.arena.replies(store.all()[-1].baseline).values()
        return json.dumps({"reason": "Novel.", "winner": "B" if judged["reply_A"] in greedy else "A"})

    with openai(likes_what_is_not_greedy) as judge:
        command = python(
            *("-m", "tiltyard", "tune", model, "--vary", "temperature=0.01,2", "--vary", "best_of=2,3"),
            *("--conversations", shared_data("conversations.jsonl"), "--out", folder / "out", "--json"),
            *(["--no-speed"] if request.param == "vllm" else []),  # Measuring is the same for both engines.
            env=brief_settings() | arena_settings(judge, PROMPTS) | {"HF_HUB_OFFLINE": "1"},
        ).finish()
    baseline, winner = json.loads((folder / "out/records.json").read_text())
    return SimpleNamespace(
        result=json.loads(command.stdout),
        baseline=baseline,
        winner=winner,
        log=command.stderr,
        engine=request.param,
    )


def texts(candidates):
    return [candidate["text"] for candidate in candidates]


def test_it_deploys_once_and_measures_the_winner_and_the_baseline_each_as_itself(tuned):
    assert tuned.log.count("Started the Serve application") == 1
    measured = ["stress", "sweep"] if tuned.engine == "transformers" else []
    start = ["preflight", "baseline", "quantize", "deploy", "race", *measured, "answer"]
    assert stages(tuned.winner)[: len(start)] == [(stage, "done") for stage in start]
    assert [stage for stage, _ in stages(tuned.baseline)] == [
        "preflight",
        "share",
        *measured,
        "answer",
        "teardown",
    ]
    assert tuned.winner["engine"] == tuned.engine
    assert bool(tuned.winner["latencies"]) == bool(tuned.baseline["latencies"]) == bool(measured)


def test_each_variants_parameters_reached_the_engine(tuned, store):
    greedy = [
        texts(reply["candidates"])
        for reply in store.arena.reply_details(tuned.baseline["submission_id"]).values()
    ]
    assert {len(candidates) for candidates in greedy} == {1}

    is_raced = tables.calls.c.key.startswith(f"candidates {tuned.winner['submission_id']} ", autoescape=True)
    by_temperature = {}
    for key, candidates in store.calls._rows(
        select(tables.calls.c.key, tables.calls.c.answer).where(is_raced)
    ):
        by_temperature.setdefault(key.split()[2], []).append(texts(candidates))
    cold, hot = sorted(by_temperature.values(), key=lambda sampled: len(set().union(*sampled)))
    # Best of 2 took the first two of best of 3's candidates, and cost no request.
    assert [len(candidates) for candidates in cold + hot] == [3] * 2 * PROMPTS
    assert sum([text] in greedy for candidates in cold for text in candidates) >= 6
    assert sum([text] in greedy for candidates in hot for text in candidates) <= 1

    chosen = tuned.result["winner"]["generation_params"]
    replies = store.arena.reply_details(tuned.winner["submission_id"]).values()
    assert (chosen["temperature"], chosen["best_of"]) == (2, 2)
    assert {len(set(texts(reply["candidates"]))) for reply in replies} == {2}


def test_the_winner_is_a_submission_file(tuned, folder, cli):
    written = yaml.safe_load((folder / "out/winner.yaml").read_text())
    assert (written["model_repo"], written["generation_params"]["best_of"]) == (SMOL, 2)
    assert cli("check", folder / "out/winner.yaml")[0] == 0
    assert tuned.result["verdict"]["battles"] == PROMPTS and len(tuned.result["variants"]) == 4
