"""What is counted as a call, the run's budget, and the token limit on a scorer's answer."""

import asyncio
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, closing
from types import SimpleNamespace

import pytest

import tiltyard
from support.arena import answered, chats
from support.duels import good, plain
from support.endpoints import in_turn, strict_roles
from support.servers import completion, openai, prefers
from tiltyard.arena.answers import Answers
from tiltyard.arena.prompts import arena_prompts
from tiltyard.chat.conversation import GREETING, Conversation
from tiltyard.endpoints.store_retry import StoreRetry
from tiltyard.errors import Fault
from tiltyard.lifecycle.stages.clients import DriverClients
from tiltyard.scorers.choice import choose_scorer
from tiltyard.scorers.identity import Scorer
from tiltyard.scorers.scorers import Scorers
from tiltyard.settings.operator import Settings
from tiltyard.store.lineup import Lineup
from tiltyard.store.spending import Usage
from tiltyard.submissions.endpoint_model import EndpointModel

CHATS = chats(4)


def run_of(store, url, **settings):
    """A baseline and a candidate at this endpoint, which is also their judge."""
    models = [EndpointModel(endpoint={"url": url, "model": m, "requests_per_second": 1e4}) for m in "ab"]
    settings = Settings(judge_url=url, judge_model="judge", **settings)
    ids = store.add(Lineup.of(models, 0), settings, store.add_conversations("chats", CHATS), "dev")
    return list(map(store.get, ids))


def pairs(count, start=0):
    return [(f"good {n}", "plain") for n in range(start, start + count)]


async def compare(store, state, pairs, scorer=None, host=None):
    scorers = Scorers(state.settings, {}, host, store.calls.charged_to(state), print)
    async with scorers.judge(scorer or choose_scorer("judge", state.settings)) as judge:
        return await judge.compare(GREETING, pairs)


def judged(store, state, pairs):
    return asyncio.run(compare(store, state, pairs))


def checked(store, state, reply):
    async def check():
        scorers = Scorers(state.settings, {}, None, store.calls.charged_to(state), print)
        async with scorers.safety(choose_scorer("safety", state.settings)) as classifier:
            return (await classifier.check(GREETING, reply))[0]

    return asyncio.run(check())


def reported(calls):
    """The usage of so many of the stand-in's answers."""
    return Usage(calls, 7 * calls, 3 * calls)


def cut_off(body):
    """A verdict, and then thoughts for as long as the limit allows."""
    status, answer, headers = completion('{"winner": "A", "verdict": "safe"} Though', finish_reason="length")
    return status, answer | {"usage": {"completion_tokens": body["max_tokens"]}}, headers


def test_a_call_counts_once_for_the_submission_that_made_it(store):
    with openai(prefers("good")) as endpoint:
        old, new = run_of(store, endpoint.url)
        judged(store, old, pairs(2))
        judged(store, new, pairs(3))
        checked(store, new, "Hi")
    assert store.spending.of(old.id) == {"judge": reported(4)}
    assert store.spending.of(new.id) == {"judge": reported(2), "safety": reported(1)}


def test_a_second_try_counts_and_an_error_does_not(store):
    busy, empty = (429, {"error": "Busy."}, {}), completion("", finish_reason="length")
    with openai(in_turn(busy, empty, "A", "B", (401, {"error": "No."}, {}))) as endpoint:
        _, new = run_of(store, endpoint.url, endpoint_concurrency=1)
        with pytest.raises(Fault, match="401"):
            judged(store, new, pairs(2))
    assert store.spending.of(new.id) == {"judge": reported(3)}


def test_submissions_that_judge_at_once_stay_within_their_runs_budget(store):
    with openai(prefers("good")) as endpoint, ThreadPoolExecutor() as pool:
        states = run_of(store, endpoint.url, judge_budget=21)
        work = [pool.submit(judged, store, one, pairs(20, 20 * n)) for n, one in enumerate(states)]
        faults = [one.exception() for one in work]
        with pytest.raises(Fault, match="budget of 21 calls"):  # As after a resume.
            judged(store, states[0], pairs(20))
        made = len(endpoint.times)
        judged(store, run_of(store, endpoint.url, judge_budget=21)[0], pairs(1, 99))
    assert [("budget of 21 calls" in fault.message, fault.transient) for fault in faults] == [
        (True, False)
    ] * 2
    assert 0 < made <= 21
    assert sum(store.spending.of(one.id).get("judge", Usage()).calls for one in states) == made


@pytest.mark.parametrize("answer", ["safe", completion("", finish_reason="length")])
def test_work_that_exactly_fills_the_budget_is_done_whatever_the_judge_answers(store, answer):
    with openai(lambda _: answer) as endpoint:
        old, new = run_of(store, endpoint.url, judge_budget=5)
        checked(store, new, "Hi")
        for state in (old, new):
            judged(store, state, pairs(2))
        with pytest.raises(Fault, match="judge_budget"):
            checked(store, new, "Bye")
    assert len(endpoint.times) == 5


def test_another_models_safety_checks_are_outside_the_budget(store):
    with openai(prefers("good")) as endpoint:
        _, new = run_of(store, endpoint.url, judge_budget=2, safety_url=endpoint.url, safety_model="guard")
        checked(store, new, "Hi")
        judged(store, new, pairs(1))
        assert checked(store, new, "Bye")


def test_two_submissions_share_a_local_judges_scores_and_each_is_one_call(store):
    scored = []

    async def score(conversation, replies):
        scored.extend(replies)
        await asyncio.sleep(0.01)
        return list(map(len, replies))

    @asynccontextmanager
    async def opened(scorer):
        yield SimpleNamespace(score=score)

    async def both():
        scorer, host = Scorer(role="judge", kind="classifier", model="m"), SimpleNamespace(open=opened)
        work = zip(states, (pairs(2), pairs(3)), strict=True)
        return await asyncio.gather(*(compare(store, *each, scorer, host) for each in work))

    states = run_of(store, "http://127.0.0.1:1/v1", judge_budget=4)
    assert [[one.score for one in found] for found in asyncio.run(both())] == [[1] * 2, [1] * 3]
    assert (len(scored), [store.spending.of(one.id)["judge"] for one in states]) == (4, [Usage(3), Usage(1)])


def test_a_baselines_replies_are_charged_to_the_payer_as_they_are_stored(store):
    context, counts = SimpleNamespace(store=store, log=lambda _: print), []

    def step():
        counts.append((len(store.arena.replies(old.id)), store.spending.of(new.id)["replies"].calls))

    async def collect():
        async with old.submission.client(DriverClients(context, old, payer=new)) as ask:
            answers = Answers(store, old.id, False, StoreRetry(1))
            await answers.collect([], arena_prompts(CHATS, "f"), ask, 1, step)

    with openai(in_turn("Hi", completion("", finish_reason="content_filter"), "Hi")) as endpoint:
        old, new = run_of(store, endpoint.url)
        asyncio.run(collect())
    assert counts == [(1, 1), (1, 2), (2, 3), (3, 4)]
    assert (store.spending.of(old.id), store.spending.of(new.id)) == ({}, {"replies": reported(4)})


def test_a_contestants_greeting_and_probes_count(store):
    context = SimpleNamespace(store=store, log=lambda _: print)

    async def ask():
        await DriverClients(context, new).greet(new.submission.endpoint, new.submission.generation_params)
        async with new.submission.client(DriverClients(context, new)) as asking:
            await asking(Conversation(memory="Keeper.", chat_history=GREETING.chat_history))

    with openai(strict_roles(takes_system=False)) as endpoint:
        _, new = run_of(store, endpoint.url)
        asyncio.run(ask())
    assert store.spending.of(new.id) == {"replies": reported(3)}


def test_a_cut_off_answer_names_the_setting_and_is_asked_again_only_under_a_higher_limit(
    store, home, endpoint, monkeypatch
):
    ids = answered(store, "old", plain, CHATS), answered(store, "new", good, CHATS)
    endpoint.answer = lambda body: cut_off(body) if body["max_tokens"] <= 1024 else prefers("good")(body)
    calls = 2 * 4 + (4 + 4 + 12)
    for _ in range(2):
        assert (tiltyard.judge(ids)[0]["unreadable"], len(endpoint.times)) == (4, calls)
    with closing(sqlite3.connect(home / "tiltyard.db")) as database:
        reasons = database.execute("SELECT reasons FROM battles UNION SELECT reason FROM safety_checks")
        assert all("1,024 tokens (the setting judge_max_tokens)" in reason for (reason,) in reasons)
    monkeypatch.setenv("TILTYARD_JUDGE_MAX_TOKENS", "2000")
    assert (tiltyard.judge(ids)[0]["unreadable"], len(endpoint.times)) == (0, 2 * calls)
    monkeypatch.setenv("TILTYARD_JUDGE_MAX_TOKENS", "3000")
    tiltyard.judge(ids)
    spent = [usage["calls"] for one in ids for usage in tiltyard.show(one)["spending"].values()]
    assert sum(spent) == len(endpoint.times) == 2 * calls


def test_judge_keeps_the_runs_limit_unless_it_is_set():
    run = Settings(judge_max_tokens=4000)
    assert Settings().with_scorers_of(run).judge_max_tokens == 4000
    assert Settings(judge_max_tokens=1024).with_scorers_of(run).judge_max_tokens == 1024
