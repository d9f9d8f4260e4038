import asyncio

import pytest
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from support.models import build_tokenizer, change_weights, edit_config, plain_greedy
from tiltyard.artifacts.sources import fetch
from tiltyard.chat.conversation_files import read_conversations
from tiltyard.engines.engine import start_engine
from tiltyard.errors import Fault
from tiltyard.lifecycle.preflight.planning import preflight
from tiltyard.scorers.reward import load_reward
from tiltyard.serving.responder import Responder
from tiltyard.settings.operator import Settings
from tiltyard.submissions.served_model import ServedModel

ENGINES = ["transformers", pytest.param("vllm", marks=pytest.mark.vllm)]
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def replies(submission, conversations):
    settings = Settings(dtype="float32").for_hardware(torch.cuda.device_count())
    plan = preflight(submission, settings, print)
    config = plan.serving_config("name", settings, [fetch(recipe.source, None) for recipe in plan.recipes])

    async def main():
        responder = Responder(config)
        try:
            await responder.warm_up()
            return await asyncio.gather(*map(responder.reply, conversations))
        finally:
            responder.engine.shutdown()

    return asyncio.run(main())


@pytest.mark.parametrize("engine", ENGINES)
def test_the_best_of_8_is_the_candidate_that_the_reward_model_alone_scores_highest(
    engine, tiny_model, tiny_reward
):
    params = {"best_of": 8, "max_output_tokens": 6}
    submission = ServedModel(
        model_repo=str(tiny_model), reward_repo=str(tiny_reward), engine=engine, generation_params=params
    )
    scorer = AutoModelForSequenceClassification.from_pretrained(tiny_reward)
    tokenizer = AutoTokenizer.from_pretrained(tiny_reward)
    for reply in replies(submission, read_conversations()[:6]):
        texts = [f"{reply.reward_input} {candidate.text}".rstrip() for candidate in reply.candidates]
        rewards = [scorer(**tokenizer(text, return_tensors="pt")).logits.item() for text in texts]
        assert [candidate.reward for candidate in reply.candidates] == pytest.approx(rewards, abs=1e-3)
        assert len(rewards) == 8
        assert reply.model_output == max(reply.candidates, key=lambda candidate: candidate.reward).text


@pytest.mark.hub
@pytest.mark.parametrize("engine", ENGINES)
def test_a_real_models_reply_at_temperature_0_equals_that_of_transformers_generate(engine):
    params = {"temperature": 0, "max_output_tokens": 20}
    submission = ServedModel(model_repo=SMOL, engine=engine, generation_params=params)
    tokenizer = AutoTokenizer.from_pretrained(SMOL)
    for reply in replies(submission, [c.up_to(c.prompt_lengths()[0]) for c in read_conversations()[:2]]):
        expected = plain_greedy(SMOL, tokenizer.encode(reply.model_input), 20)
        assert reply.model_output == tokenizer.decode(expected, skip_special_tokens=True).strip() != ""
        assert (reply.reward_input, len(reply.candidates)) == (None, 1)


def test_a_model_that_only_reasons_fails_as_it_starts(model_copy):
    tokenizer = build_tokenizer()
    tokenizer.add_tokens(["<think>", "</think>"])
    tokenizer.save_pretrained(model_copy)
    edit_config(model_copy, vocab_size=len(tokenizer))

    def only_think(tensors):
        tensors["model.embed_tokens.weight"] = torch.full((len(tokenizer), 128), 1e3)
        tensors["lm_head.weight"] = torch.zeros(len(tokenizer), 128)
        tensors["lm_head.weight"][tokenizer.convert_tokens_to_ids("<think>")] = 1

    change_weights(model_copy, only_think)
    params = {"temperature": 0, "max_output_tokens": 8}
    with pytest.raises(Fault, match="only reasons"):
        replies(ServedModel(model_repo=str(model_copy), engine="transformers", generation_params=params), [])


def test_on_a_gpu_the_reward_models_full_batch_runs_before_the_engine_takes_memory_and_again_after(
    tiny_model, tiny_reward, monkeypatch
):
    settings, events = Settings().for_hardware(1), []
    submission = ServedModel(model_repo=str(tiny_model), reward_repo=str(tiny_reward), engine="transformers")
    config = preflight(submission, settings, print).serving_config("m", settings, [tiny_model, tiny_reward])

    def start_on_the_cpu(engine):
        events.append(engine.headroom_bytes)
        return start_engine(engine.model_copy(update={"on_gpu": False}))

    monkeypatch.setattr("tiltyard.serving.responder.start_engine", start_on_the_cpu)
    monkeypatch.setattr("tiltyard.serving.responder.load_reward", lambda *call: load_reward(*call[:3], False))
    monkeypatch.setattr("tiltyard.scorers.reward.peak_gpu_bytes", lambda _: events.append("batch") or 600)
    asyncio.run(Responder(config).warm_up())
    assert events == ["batch", 300, "batch"]
