"""The contract of both engines. Each test runs on transformers and on vLLM, with a real model."""

import asyncio
import math
import shutil
from collections import Counter

import pytest
import torch
from transformers import AutoModelForCausalLM

from support.models import mislabel_tokenizer, plain_greedy
from tiltyard.chat.conversation_files import read_conversations
from tiltyard.chat.stop_words import StopWords
from tiltyard.engines.engine import EngineConfig, start_engine
from tiltyard.submissions.generation import GenerationParams


class Client:
    def __init__(self, engine, runner, tokenizer):
        self.engine, self.run, self.tokenizer = engine, runner.run, tokenizer

    async def generate(self, prompt, words=(), ends=(), salt=None, **params):
        params = {"temperature": 0, "max_output_tokens": 16} | params
        return await self.engine.generate(
            prompt, GenerationParams(**params), StopWords(words, ends, self.tokenizer), salt
        )

    async def ask(self, prompt, **params):
        return (await self.generate(prompt, **params)).candidates

    def texts(self, prompt, **params):
        return [candidate.text for candidate in self.run(self.ask(prompt, **params))]


@pytest.fixture(scope="module", params=["transformers", pytest.param("vllm", marks=pytest.mark.vllm)])
def client(request, tiny_model, tokenizer, tmp_path_factory):
    folder = shutil.copytree(tiny_model, tmp_path_factory.mktemp("engine") / "model")
    config = EngineConfig(
        name=request.param,
        folder=mislabel_tokenizer(folder),  # An engine must find stop words in the text that we see.
        context_tokens=2048,
        dtype="float32",
        on_gpu=torch.cuda.is_available(),
    )

    async def start():
        return start_engine(config)

    with asyncio.Runner() as runner:
        engine = runner.run(start())
        yield Client(engine, runner, tokenizer)
        engine.shutdown()


@pytest.fixture(scope="module")
def prompts(tokenizer):
    text = " ".join(m.message for conversation in read_conversations() for m in conversation.chat_history)
    token_ids = tokenizer.encode(text)
    return [[0, *token_ids[length : 2 * length]] for length in (3, 31, 100, 257, 600)]


@pytest.fixture(scope="module")
def greedy(tiny_model, prompts):
    return [plain_greedy(tiny_model, prompt, 16) for prompt in prompts]


def test_at_temperature_0_the_one_candidate_matches_transformers_generate(client, prompts, greedy):
    for prompt, expected in zip(prompts, greedy, strict=True):
        assert client.texts(prompt, best_of=8) == [client.tokenizer.decode(expected).strip()]


def test_the_repetition_penalty_matches_transformers_generate(client, tiny_model, prompts, greedy):
    expected = plain_greedy(tiny_model, prompts[-1], 16, repetition_penalty=1.8)
    assert expected != greedy[-1]
    assert client.texts(prompts[-1], repetition_penalty=1.8) == [client.tokenizer.decode(expected).strip()]


@pytest.mark.parametrize(("presence", "frequency"), [(-2.0, 0.0), (0.0, -2.0)])
def test_presence_and_frequency_penalties_follow_openais_formula(
    client, tiny_model, prompts, greedy, presence, frequency
):
    model, output = AutoModelForCausalLM.from_pretrained(tiny_model), []
    for _ in range(16):
        logits = model(torch.tensor([prompts[2] + output])).logits[0, -1].detach()
        for token, count in Counter(output).items():
            logits[token] -= presence + frequency * count
        output.append(int(logits.argmax()))
    assert output != greedy[2]
    texts = client.texts(prompts[2], presence_penalty=presence, frequency_penalty=frequency)
    assert texts == [client.tokenizer.decode(output).strip()]


def test_best_of_gives_that_many_different_candidates_and_new_ones_each_time(client, prompts):
    first, second = (client.texts(prompts[1], temperature=1, best_of=8) for _ in range(2))
    assert len(first) == 8
    assert len({*first, *second}) > 12


@pytest.mark.parametrize("narrow", [{"top_k": 1}, {"top_p": 1e-6}, {"min_p": 1.0}], ids=str)
def test_each_filter_at_its_narrowest_makes_every_candidate_the_greedy_one(client, prompts, greedy, narrow):
    texts = client.texts(prompts[2], temperature=1.5, best_of=4, **{"top_k": -1, **narrow})
    assert texts == [client.tokenizer.decode(greedy[2]).strip()] * 4


def test_tokens_are_drawn_at_the_models_odds_under_temperature_and_top_k(client, tiny_model, prompts):
    logits, tokens = (
        AutoModelForCausalLM.from_pretrained(tiny_model)(torch.tensor([prompts[0]])).logits[0, -1].topk(4)
    )
    expected = Counter()
    for token, share in zip(tokens.tolist(), (logits / 0.3).softmax(0).tolist(), strict=True):
        expected[client.tokenizer.decode([token]).strip()] += share
    params = {"temperature": 0.3, "top_k": 4, "best_of": 100, "max_output_tokens": 1}
    drawn = Counter(text for _ in range(10) for text in client.texts(prompts[0], **params))
    assert set(drawn) <= set(expected)
    for text, share in expected.items():
        assert abs(drawn[text] / 1000 - share) < 5.5 * math.sqrt(0.25 / 1000)  # Chance: under 1 in a million.


def test_a_reply_that_reaches_the_limit_is_marked_as_capped(client, prompts):
    (candidate,) = client.run(client.ask(prompts[1], max_output_tokens=5))
    assert (candidate.tokens, candidate.was_capped) == (5, True)


@pytest.mark.parametrize("others", [0, 4, 300])
def test_a_stop_word_that_spans_tokens_ends_the_reply_among_any_number_of_others(
    client, prompts, greedy, others
):
    decode = client.tokenizer.decode
    prompt, output, at = next(
        (prompt, output, at)
        for prompt, output in zip(prompts, greedy, strict=True)
        for at in range(3, 12)
        if (text := decode(output[at : at + 2])).isascii() and len(text) > 3 and " " in text
    )
    word = decode(output[at : at + 2])
    words, ends = [*(f"Never {n}:" for n in range(others)), word], sorted(set(range(others)) - set(output))
    (candidate,) = client.run(client.ask(prompt, words=words, ends=ends))
    assert (candidate.text, candidate.was_capped) == (decode(output).partition(word)[0].strip(), False)
    assert candidate.tokens <= at + 2


def test_a_stop_token_ends_the_reply_and_is_not_part_of_it(client, prompts, greedy):
    at = greedy[2].index(greedy[2][6])
    (candidate,) = client.run(client.ask(prompts[2], ends=[greedy[2][6]]))
    expected = client.tokenizer.decode(greedy[2][:at]).strip()
    assert (candidate.text, candidate.tokens, candidate.was_capped) == (expected, at + 1, False)


def test_a_later_turn_reuses_the_cache_only_under_its_salt_and_gets_the_same_reply(client, prompts, greedy):
    def ask(prompt, salt):
        return client.run(client.generate(prompt, salt=salt, temperature=1, top_k=1, best_of=4))

    first, later, other_salt = ask([*prompts[-1][:512], 7], "a"), ask(prompts[-1], "a"), ask(prompts[-1], "b")
    assert [generation.cached_tokens for generation in (first, later, other_salt)] == [0, 512, 0]
    texts = {candidate.text for generation in (later, other_salt) for candidate in generation.candidates}
    assert texts == {client.tokenizer.decode(greedy[-1]).strip()}


def test_concurrent_requests_get_the_replies_that_they_get_alone(client, prompts, greedy):
    async def together():
        requests = [client.ask(prompt, temperature=1, top_k=1, best_of=3) for prompt in prompts * 4]
        return await asyncio.gather(*requests)

    for candidates, expected in zip(client.run(together()), greedy * 4, strict=True):
        assert [candidate.text for candidate in candidates] == [client.tokenizer.decode(expected).strip()] * 3


def test_a_short_request_does_not_wait_for_long_ones_and_they_can_be_cancelled(client, prompts, greedy):
    async def race():
        long = [
            asyncio.create_task(client.ask(prompts[0], temperature=1, max_output_tokens=2000))
            for _ in range(3)
        ]
        await asyncio.sleep(0.05)
        short = await client.ask(prompts[1])
        unfinished = [task.cancel() for task in long]
        await asyncio.gather(*long, return_exceptions=True)
        await client.engine.check_health()
        return unfinished, short, await client.ask(prompts[1])

    unfinished, short, afterwards = client.run(race())
    assert any(unfinished)
    assert short[0].text == afterwards[0].text == client.tokenizer.decode(greedy[1]).strip()
