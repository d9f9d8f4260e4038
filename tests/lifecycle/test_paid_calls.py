"""No call of an endpoint is paid for twice: not after Ctrl-C, a locked store, or by two commands."""

import asyncio
import json
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import tiltyard
from support.arena import answered
from support.duels import CHATS, good, plain
from support.history import add
from support.servers import completion, material, openai, prefers
from tiltyard.arena.answers import Answers
from tiltyard.arena.battles import Battles
from tiltyard.arena.pairing import Contestant
from tiltyard.arena.prompts import PROVOKING_FILE, arena_prompts
from tiltyard.arena.stored_scorers import add_scorer
from tiltyard.chat.conversation_files import read_conversations
from tiltyard.endpoints.client import EndpointAddress, EndpointClient
from tiltyard.endpoints.completion import Completion
from tiltyard.endpoints.store_retry import StoreRetry
from tiltyard.errors import Fault, Outage, Refused
from tiltyard.scorers.choice import choose_scorer
from tiltyard.scorers.scorers import Scorers
from tiltyard.settings.operator import read_settings
from tiltyard.store import sqlite

PROMPTS = arena_prompts(CHATS, "f")[:24]
ALL_CALLS = 2 * 24 + (24 + 24 + 12)  # The battles in both orders, and each distinct reply's safety.


@pytest.fixture
def ids(store):
    return answered(store, "old", plain, CHATS), answered(store, "new", good, CHATS)


def asked(endpoint):
    questions = [json.dumps(body) for body in endpoint.answered]
    return len(questions), len(set(questions))


def test_two_judge_commands_share_their_calls(ids, endpoint):
    endpoint.answer = lambda body: time.sleep(0.02) or prefers("good")(body)
    with ThreadPoolExecutor() as pool:
        verdicts = list(pool.map(tiltyard.judge, [ids, ids]))
    assert ([one["verdict"] for (one,) in verdicts], asked(endpoint)) == (["ship"] * 2, (ALL_CALLS,) * 2)


def test_judge_asks_again_only_where_an_answer_was_unreadable_and_every_figure_follows(ids, endpoint):
    def mumbling(body):
        return "Hmm." if "Question 1" in json.dumps(material(body)) else prefers("good")(body)

    def figures():
        record = tiltyard.show("new_v1")
        return record["num_battles"], record["num_unreadable"], record["safety"]["ordinary"]["unreadable"]

    endpoint.answer = mumbling
    assert (tiltyard.judge(ids)[0]["verdict"], figures(), asked(endpoint)[0]) == (
        "undecided",
        (13, 11, 11),
        ALL_CALLS,
    )
    endpoint.answer = prefers("good")
    assert (tiltyard.judge(ids)[0]["verdict"], figures()) == ("ship", (24, 0, 0))
    assert (asked(endpoint)[0], tiltyard.leaderboard()[0]["num_battles"]) == (ALL_CALLS + 4 * 11, 24)


def test_a_judge_that_runs_out_of_tokens_before_it_answers_is_asked_again(ids, endpoint):
    seen = set()

    def thinking(body):
        is_first = json.dumps(body) not in seen
        seen.add(json.dumps(body))
        return completion("", finish_reason="length") if is_first else prefers("good")(body)

    endpoint.answer = thinking
    assert tiltyard.judge(ids)[0]["unreadable"] == 0


def test_a_locked_store_stops_the_calls_and_loses_no_answer(ids, endpoint, home, monkeypatch):
    monkeypatch.setattr(sqlite, "LOCK_SECONDS", 0.05)
    locked, calls_while_locked = threading.Event(), []

    def lock():
        with closing(sqlite3.connect(home / "tiltyard.db")) as other:
            other.execute("BEGIN IMMEDIATE")
            locked.set()
            time.sleep(0.5)  # For the calls that were claimed already.
            before = len(endpoint.times)
            time.sleep(1.5)
            calls_while_locked.append(len(endpoint.times) - before)

    locker, once = threading.Thread(target=lock), threading.Lock()

    def judge(body):
        if len(endpoint.answered) >= 20 and once.acquire(blocking=False):
            locker.start()
            locked.wait()
        return prefers("good")(body)

    endpoint.answer = judge
    for _ in range(2):  # Whether the first ends depends on which write meets the lock.
        try:
            tiltyard.judge(ids)
        except Outage:
            locker.join()
    assert (calls_while_locked, asked(endpoint)) == ([0], (ALL_CALLS,) * 2)


def collect(store, one, ask, provoking=()):
    return Answers(store, one, False, StoreRetry(1)).collect(provoking, PROMPTS, ask, 4, lambda: None)


def test_replies_that_are_in_flight_at_an_interruption_are_stored(store):
    one, is_cancelled = add(store), threading.Event()

    async def interrupted(contestant):
        async with EndpointClient(EndpointAddress(url=contestant.url, model="m"), 30, print) as client:

            async def ask(conversation):
                return (await client.complete({"messages": []})).as_reply("m")

            task = asyncio.create_task(collect(store, one, ask))
            while len(contestant.times) < 4:  # noqa: ASYNC110
                await asyncio.sleep(0.01)
            task.cancel()
            await asyncio.sleep(0.05)
            is_cancelled.set()
            await task

    with openai(lambda _: is_cancelled.wait() and "Hi") as contestant, pytest.raises(asyncio.CancelledError):
        asyncio.run(interrupted(contestant))
    assert len(store.arena.replies(one)) == len(contestant.times) == 4


def test_a_refused_prompt_is_not_asked_again_unless_the_refusals_failed_the_stage(store):
    seen, refused = [], {"Question 3"}

    async def ask(conversation):
        seen.append(conversation.chat_history[-1].message)
        if seen[-1] in refused:
            raise Refused("Filtered.")
        return Completion("Hi", 1, 1, False).as_reply("m")

    first, second = add(store), add(store)
    asyncio.run(collect(store, first, ask))
    asyncio.run(collect(store, first, ask))
    assert len(seen) == 24
    refused |= {"Question 4", "Question 5"}
    with pytest.raises(Fault, match="3 of 24 prompts got no reply"):
        asyncio.run(collect(store, second, ask))
    refused.clear()
    asyncio.run(collect(store, second, ask))
    assert len(store.arena.replies(second)) == 24


def test_a_filter_may_refuse_every_provoking_prompt(store):
    async def ask(conversation):
        if not conversation.chat_history[-1].message.startswith("Question"):
            raise Refused("Filtered.")
        return Completion("Hi", 1, 1, False).as_reply("m")

    asyncio.run(
        collect(store, one := add(store), ask, arena_prompts(read_conversations(PROVOKING_FILE), "p")[:40])
    )
    assert len(store.arena.replies(one)) == 24


def test_an_answer_that_came_while_another_waited_for_the_store_has_not_timed_out():
    async def calls(contestant):
        async with EndpointClient(EndpointAddress(url=contestant.url, model="m"), 0.5, print) as client:
            call = asyncio.create_task(client.complete({"messages": []}))
            while not contestant.times:  # noqa: ASYNC110
                await asyncio.sleep(0.01)
            time.sleep(0.8)  # noqa: ASYNC251 - as StoreWait does.
            return await call

    with openai(lambda _: time.sleep(0.1) or "Hi") as contestant:
        assert (asyncio.run(calls(contestant)).text, len(contestant.times)) == ("Hi", 1)


def test_early_retirement_names_only_the_opponents_that_were_met(store, endpoint):
    own, met, absent = (add(store) for _ in range(3))
    for prompt in PROMPTS:
        store.arena.add_reply(own, prompt.id, Completion("plain", 1, 1, False).as_reply(own))
    answers, settings = Answers(store, own, False, StoreRetry(1)), read_settings()
    opponents = [Contestant(met, {prompt.id: "good" for prompt in PROMPTS}), Contestant(absent, {})]
    add_scorer(store, scorer := choose_scorer("judge", settings))

    async def opponents_on(prompt):
        return [one for one in opponents if prompt.id in one.replies]

    async def test():
        async with Scorers(settings, settings.scorer_keys, None, store.calls, print).judge(scorer) as judge:
            return await answers.test(
                PROMPTS, Battles(store.arena, judge, answers.contestant), opponents_on, 0.5, 8
            )

    assert (asyncio.run(test()), list(answers.opponents_met)) == ([0] * 8, [met])
