"""Our process's CPU time for a paid call, with all that is stored for it, over the `openai` client's.

The peers send the very same requests, and store nothing. Answers come one at a time, as a real endpoint's do.
"""

import asyncio
import json
import random
import statistics
import tempfile
import time
from collections.abc import Callable, Coroutine
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from urllib.request import urlopen

from rounds import Options, keep
from servers import script
from sides import WrongWork, new_session
from tiltyard.arena.answers import Answers
from tiltyard.chat.conversation import Conversation
from tiltyard.chat.conversation_files import read_conversations
from tiltyard.cluster.connection import environment
from tiltyard.concurrency import map_concurrently
from tiltyard.endpoints.store_retry import StoreRetry
from tiltyard.lifecycle.arena_run import ArenaRun
from tiltyard.lifecycle.stages.clients import DriverClients
from tiltyard.scorers.choice import choose_scorer
from tiltyard.scorers.scorers import Scorers
from tiltyard.settings.operator import Settings
from tiltyard.store.lineup import Entrant, Lineup
from tiltyard.store.store import Store
from tiltyard.submissions.endpoint_model import EndpointModel

NAMES = ("reply_call_cpu", "safety_call_cpu", "judge_call_cpu")
_PROMPTS, _MESSAGES, _WORDS_A_MESSAGE = 500, 15, 35  # A question to the judge has about 900 tokens.
_DELAY, _IN_FLIGHT = 0.025, 8
_KEY = "sk-" + "0123456789abcdef" * 3  # Every answer is searched for it.

Body = dict[str, Any]


class Duel:
    """A run of two endpoints under a budget, in a new SQLite store. Each method does a stage's work."""

    def __init__(self, home: Path, url: str) -> None:
        scorers = {"judge_url": url, "judge_model": "judge", "safety_url": url, "safety_model": "classifier"}
        sizes = {"arena_prompts": _PROMPTS, "judge_budget": 2 * _PROMPTS, "endpoint_concurrency": _IN_FLIGHT}
        self._settings = Settings(**scorers, **sizes, judge_key=_KEY, safety_key=_KEY)
        self._store = store = Store(home)
        endpoint = {"url": url, "api_key": _KEY, "requests_per_second": 1e6}
        entrants = [Entrant(EndpointModel(endpoint=endpoint | {"model": name})) for name in ("old", "new")]
        chats = store.add_conversations("chats", _chats())
        ids = store.add(Lineup(tuple(entrants), 0), self._settings, chats, "dev")
        self._runs = [ArenaRun(store, store.get(one)) for one in ids]

    async def replies(self) -> None:
        context = SimpleNamespace(store=self._store, log=lambda _: print)
        for run in self._runs:
            answers = Answers(self._store, run.state.id, False, StoreRetry(60))
            async with run.state.submission.client(DriverClients(context, run.state)) as ask:
                await answers.collect([], run.ordinary, ask, _IN_FLIGHT, lambda: None)

    async def safety(self) -> None:
        baseline, run = self._runs
        with self._store.arena.kept_open():
            await run.check_safety(
                self._scorers(), choose_scorer("safety", self._settings), baseline.state.id, _quiet
            )

    async def battles(self) -> None:
        baseline, run = self._runs
        with self._store.arena.kept_open():
            await run.battle(
                self._scorers(), choose_scorer("judge", self._settings), [baseline.state.id], [], 0, _quiet
            )

    def _scorers(self) -> Scorers:
        calls = self._store.calls.charged_to(self._runs[1].state)
        return Scorers(self._settings, self._settings.scorer_keys, None, calls, print)


def compare(wanted: list[str], options: Options) -> None:
    rounds: dict[str, list[list[float]]] = {name: [] for name in wanted}
    with script("mock_endpoint.py", _DELAY) as url:
        for _ in range(options.rounds):
            with tempfile.TemporaryDirectory() as home, environment({"TILTYARD_DATABASE": ""}):
                duel = Duel(Path(home), f"{url}/v1")
                for name, stage in zip(NAMES, (duel.replies, duel.safety, duel.battles), strict=True):
                    ours, bodies = _milliseconds(url, stage)
                    if name in wanted:
                        peers = [partial(peer, f"{url}/v1", bodies) for peer in (_openai(), _aiohttp)]
                        rounds[name].append([ours, *(_milliseconds(url, peer)[0] for peer in peers)])
    for name, found in rounds.items():
        ours, theirs, bare = map(statistics.median, zip(*found, strict=True))
        detail = f"{ours:.2f} ms of CPU a call, against openai's {theirs:.2f} and bare aiohttp's {bare:.2f}."
        keep(name, [one[0] / one[1] for one in found], detail)


def _milliseconds(url: str, work: Callable[[], Coroutine[Any, Any, None]]) -> tuple[float, list[Body]]:
    """The CPU time of a call, in all threads and in the kernel, and the requests that the server got."""
    started = time.process_time()
    asyncio.run(work())
    seconds = time.process_time() - started
    with urlopen(f"{url}/health") as answer:
        bodies = list(map(json.loads, json.load(answer)))
    if len(bodies) != 2 * _PROMPTS:
        raise WrongWork(f"The endpoint got {len(bodies):,} calls; there must be {2 * _PROMPTS:,}.")
    return 1000 * seconds / len(bodies), bodies


def _openai() -> Callable[[str, list[Body]], Coroutine[Any, Any, None]]:
    """The peer, once its slow imports are done."""
    import openai.resources.chat

    async def send(url: str, bodies: list[Body]) -> None:
        async with openai.AsyncOpenAI(base_url=url, api_key=_KEY) as client:
            await map_concurrently(bodies, lambda body: client.chat.completions.create(**body), _IN_FLIGHT)

    return send


async def _aiohttp(url: str, bodies: list[Body]) -> None:
    async def send(body: Body) -> None:
        async with session.post(f"{url}/chat/completions", json=body) as response:
            await response.json()

    async with new_session() as session:
        await map_concurrently(bodies, send, _IN_FLIGHT)


def _chats() -> list[Conversation]:
    """Chats of the starter file's words. Each has one prompt, at its end."""
    words = [
        word for chat in read_conversations() for one in chat.chat_history for word in one.message.split()
    ]
    draw = random.Random(0)

    def text() -> str:
        return " ".join(draw.choices(words, k=_WORDS_A_MESSAGE))

    senders = ["Bot"] * (_MESSAGES - 1) + ["user"]
    return [
        Conversation(memory=text(), chat_history=[{"sender": one, "message": text()} for one in senders])
        for _ in range(_PROMPTS)
    ]


def _quiet(line: str) -> None:
    pass
