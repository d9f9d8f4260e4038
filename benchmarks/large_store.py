"""A store of any size, with made-up chats and results, and the jobs that growth.py times on it."""

import json
import os
import re
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable
from itertools import count
from pathlib import Path

import numpy as np
from sqlalchemy import update
from starlette.testclient import TestClient

from tiltyard.api.battles import every_battle
from tiltyard.api.clients.local import LocalClient
from tiltyard.arena.prompts import arena_prompts
from tiltyard.arena.rankings import Rankings
from tiltyard.arena.stored_scorers import add_scorer
from tiltyard.artifacts.local import LocalArtifactStore
from tiltyard.chat.conversation_files import read_conversations
from tiltyard.cluster.connection import Cluster
from tiltyard.endpoints.completion import Completion
from tiltyard.lifecycle.driver import Driver
from tiltyard.lifecycle.metrics import DriverMetrics
from tiltyard.lifecycle.pipeline import ANSWER, PREFLIGHT, SWEEP
from tiltyard.lifecycle.stage_results import ArenaPlan, Plan, Retirement
from tiltyard.load.results import SweepResult
from tiltyard.results.battles import BattleQuery
from tiltyard.results.records import records
from tiltyard.scorers.identity import Scorer
from tiltyard.service.requests import SubmissionQueue
from tiltyard.settings.operator import Settings
from tiltyard.store import tables
from tiltyard.store.arena_rows import Battle, PromptId, SafetyCheck
from tiltyard.store.lineup import Lineup
from tiltyard.store.state import ServiceConfig
from tiltyard.store.store import Store
from tiltyard.submissions.endpoint_model import EndpointModel
from tiltyard.submissions.served_model import ServedModel
from tiltyard.web.app import create_app

Job = Callable[[], object]

_MESSAGES, _OPPONENTS, _CHECKS = 20, 8, 20
_SETTINGS = Settings(public_pages=True).for_hardware(1)
_JUDGE = Scorer(role="judge", kind="endpoint", model="made-up", url="http://127.0.0.1:1/v1")


def build(home: Path, conversations: int, submissions: int, battles: int) -> None:
    """Each submission has met the eight that came after it. Only the first and its opponents keep replies."""
    store, random = Store(home), np.random.default_rng(0)
    with (home / "chats.jsonl").open("w") as file:
        for chat in range(conversations):
            history = [
                {"sender": ("user", "Bot")[n % 2], "message": f"Message {n} of chat {chat}, as long as most."}
                for n in range(_MESSAGES)
            ]
            print(json.dumps({"chat_history": history}), file=file)
    traffic = store.add_conversations("chats.jsonl", read_conversations(home / "chats.jsonl"))
    store.open_service(ServiceConfig(url=None, settings=_SETTINGS, conversations=traffic))
    each = battles // submissions // _OPPONENTS
    prompts = [PromptId(traffic.fingerprint, int(at), 1) for at in random.choice(conversations, each, False)]
    with store.arena.kept_open():
        add_scorer(store, _JUDGE)
        ids = [_finished(store, number, random.uniform(0.5, 5), prompts) for number in range(submissions)]
        strengths = dict(zip(ids, random.normal(0, 0.5, submissions), strict=True))
        for place, own in enumerate(ids):
            others = [ids[(place + step) % submissions] for step in range(1, _OPPONENTS + 1)]
            chances = [1 / (1 + np.exp(strengths[other] - strengths[own])) for other in others]
            store.arena.add_battles(
                [
                    _battle(prompt, own, other, float(won))
                    for prompt, wins in zip(prompts, random.random((each, _OPPONENTS)) < chances, strict=True)
                    for other, won in zip(others, wins, strict=True)
                ]
            )
        for one in (*ids[: _OPPONENTS + 1], *ids[-_OPPONENTS:]):
            for prompt in prompts:
                store.arena.add_reply(one, prompt, Completion("A reply.", 1, 1, False).as_reply(one))
    with store._write() as connection:  # The driver's metrics show what has only just ended.
        connection.execute(update(tables.submissions).values(settled_at=time.time() - 3600))
    records(store, store.all())  # As the end of each run would have.


def _finished(store: Store, number: int, cost: float, prompts: list[PromptId]) -> str:
    endpoint = {"url": "http://127.0.0.1:1/v1", "model": f"model-{number}", "cost_per_1000_replies": cost}
    (one,) = store.add(
        Lineup.of([EndpointModel(endpoint=endpoint)]), _SETTINGS, store.service_config().conversations, "dev"
    )
    level = {"throughput": 5, "latency_p50": 1, "latency_p90": 1, "latency_p99": 1, "failed": 0}
    levels = [level | {"batch_size": n, "latency_mean": n / 2, "succeeded": 100} for n in (1, 3, 5, 6, 8, 10)]
    results = {
        PREFLIGHT: Plan(arena=ArenaPlan(judge=_JUDGE, safety=None, provoking="")),
        SWEEP: SweepResult.model_validate({"latencies": levels}),
        ANSWER: Retirement(reason="replies_stored", detail="", replies=len(prompts), refused=0),
    }
    for stage, result in results.items():
        store.finish_attempt(store.begin_attempt(store.get(one), stage.name, None, 60), "done", None, result)
    for prompt in prompts[:_CHECKS]:
        store.arena.add_safety_check(one, _JUDGE.fingerprint, SafetyCheck(prompt, True, ""))
    store.finish(store.get(one))
    return one


def _battle(prompt: PromptId, own: str, other: str, score: float) -> Battle:
    reasons = ((own, "It answers the question, and keeps to its part."),)
    return Battle(_JUDGE.fingerprint, prompt, own, other, score, 80, 90, False, None, reasons)


def conversations(store: Store) -> Job:
    """Reading the file, storing it, and drawing the arena's prompts from the store."""

    def job() -> None:
        with tempfile.TemporaryDirectory() as home:
            empty = Store(Path(home))
            stored = empty.add_conversations("chats", read_conversations(store.home / "chats.jsonl"))
            arena_prompts(empty.conversations(stored.fingerprint), stored.fingerprint)[:5000]

    return job


def rating(store: Store) -> Job:
    """Fitting the whole ranking, as a submission's battles end."""
    fingerprint = store.service_config().conversations.fingerprint

    def job() -> None:
        store.arena.summaries.drop(store.arena.summaries.key(f"ratings {_JUDGE.fingerprint} {fingerprint}"))
        Rankings(store).refit(_JUDGE.fingerprint, fingerprint)

    return job


def page(store: Store, path: str) -> Job:
    client = TestClient(create_app(SubmissionQueue(store), None))
    return lambda: client.get(path).raise_for_status()


def leaderboard_page_in_battle(store: Store) -> Job:
    """A submission is under way, and a new battle comes before each view."""
    traffic, view, (own, other, *_) = store.service_config().conversations, page(store, "/"), store.ids()
    if store.is_idle():
        store.add(Lineup.of([ServedModel(model_repo="org/new")]), _SETTINGS, traffic, "dev")
    turns = count(store.arena.battles_after(None)[1])

    def job() -> None:
        store.arena.add_battles([_battle(PromptId(traffic.fingerprint, 0, next(turns)), own, other, 1)])
        view()

    return job


def idle_tick(store: Store) -> Job:
    """All that the service's loop asks of the store, with its chores."""
    for state in store.active():
        store.finish(state)
    driver = Driver(store, LocalArtifactStore(store.home / "artifacts"), {}, Cluster("", "", 0, True))

    def job() -> None:
        driver.tick()
        driver.expire(_SETTINGS)
        metrics._seen_until = time.time() - 5  # Or it would skip its turn.
        metrics.update()

    metrics = DriverMetrics(store)
    return job


JOBS: dict[str, Callable[[Store], Job]] = {
    "conversations": conversations,
    "rating": rating,
    "records": lambda store: lambda: records(store, store.all()),
    "leaderboard_page": lambda store: page(store, "/"),
    "leaderboard_page_in_battle": leaderboard_page_in_battle,
    "submission_page": lambda store: page(store, f"/submissions/{store.ids()[0]}"),
    "export": lambda store: lambda: deque(every_battle(LocalClient(store.home), BattleQuery()), 0),
    "idle_tick": idle_tick,
}


def seconds(job: Job) -> float:
    started = time.perf_counter()
    job()
    return time.perf_counter() - started


def timed(job: Job) -> float:
    """A long job is run once. A short one is run again for two seconds, which leaves out its warm-up."""
    first, times = seconds(job), []
    while first < 3 and sum(times) < 2:
        times.append(seconds(job))
    return float(np.median(times or [first]))


if __name__ == "__main__":
    os.environ.pop("TILTYARD_DATABASE", None)  # Never a real store.
    name, home, sizes = sys.argv[1], Path(sys.argv[2]), map(int, sys.argv[3:])
    taken = seconds(lambda: build(home, *sizes)) if name == "build" else timed(JOBS[name](Store(home)))
    # getrusage would count the parent's memory too.
    (peak,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    print(json.dumps([taken, int(peak) / 1024]))
