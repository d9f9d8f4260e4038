"""A side that fails, or does other work than it was given, ends the benchmark."""

import asyncio
import math
from dataclasses import replace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from shapes import NEMO
from sides import Answer, Prompts, Reranked, WrongWork, check_answer, new_session

TEXTS = [" ".join([word] * 64) for word in "abcdefgh"]
GOOD = Answer(1020, 512, TEXTS, rewards=[0.5] * 8, reward_input="word " * 980, cached_tokens=0)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"candidates": [*TEXTS[:7], "too short"]}, "there must be 8 with 64"),
        ({"candidates": TEXTS[:7]}, "there must be 8 with 64"),
        ({"output_tokens": 511}, "511 tokens"),
        ({"candidates": [TEXTS[0]] * 8}, "equal"),
        ({"input_tokens": 1025}, "the window is 1024"),
        ({"rewards": [math.nan] * 8}, "must be a number"),
        ({"reward_input": "word " * 256}, "read 256 words"),
    ],
)
def test_an_answer_with_other_work_is_refused(change, complaint):
    check_answer(GOOD, NEMO)
    with pytest.raises(WrongWork, match=complaint):
        check_answer(replace(GOOD, **change), NEMO)


@pytest.mark.parametrize(
    ("change", "complaint"), [({"input_tokens": 500}, "760 tokens"), ({"cached_tokens": 1020}, "50% cached")]
)
def test_prompts_that_are_short_or_cached_are_refused(change, complaint):
    Prompts.of([GOOD, GOOD]).check(least_tokens=970, most_cached=0.05)
    with pytest.raises(WrongWork, match=complaint):
        Prompts.of([GOOD, replace(GOOD, **change)]).check(least_tokens=970, most_cached=0.05)


def test_an_error_is_reported_in_the_servers_words():
    async def refuse(request):
        return web.Response(status=500, text="CUDA out of memory")

    async def ask():
        (app := web.Application()).add_routes([web.post("/", refuse)])
        async with TestServer(app) as server, new_session() as session:
            await Reranked(str(server.make_url("/"))).ask(session, {})

    with pytest.raises(WrongWork, match="HTTP 500: CUDA out of memory"):
        asyncio.run(ask())
