"""The load actor: it sends its share of one level, and times each request from when it was due."""

import asyncio
import gc
import itertools
import random
import secrets
import time
from collections import deque
from collections.abc import Coroutine, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import aiohttp

from tiltyard.chat.protocol import CACHE_SALT_HEADER
from tiltyard.endpoints.connection import describe_connection, key_headers
from tiltyard.endpoints.stream import is_stream
from tiltyard.load.schedule import ActorSchedule, ChatRequests, Lane
from tiltyard.load.targets import FIRST_TOKEN, LoadRequest, Target
from tiltyard.load.timing import Phase, Timing

ScheduledRequest = tuple[LoadRequest, str]  # With its salt.
Script = Iterator[ScheduledRequest]

_HEARTBEAT_SECONDS = 0.02
_FIRST_GAP, _WIDEST_GAP = 0.001, 0.002  # Seconds between two lanes' requests.
_OF_THE_MEAN_GAP = 0.9
_IDLE_SECONDS = 2  # Less than servers allow, so that none closes a connection just as it is used.


@dataclass(frozen=True)
class Sent:
    timings: list[Timing]  # Their starts count from the actor's own, as the nodes' clocks may differ.
    busy: float  # The share of the time in which it was computing.


def _salt() -> str:
    return secrets.token_hex(4)


def _script(chats: Iterator[ChatRequests]) -> Script:
    """Only the turns of one pass through a chat share a salt, so no repeat comes from the cache."""
    for chat in chats:
        salt = _salt()
        yield from ((request, salt) for request in chat)


class LoadActor:
    """It warms up, sends its measured requests, then keeps the load on until it is stopped.

    So every measured request meets the full load: ramp-up and drain are never in the figures.
    """

    def __init__(self, target: Target) -> None:
        self._target = target

    async def load(self, share: ActorSchedule) -> None:
        """Apart from `measure`, so that all actors can start together."""
        self._share = share
        self._timings: list[Timing] = []
        self._tasks: set[asyncio.Task[None]] = set()
        self._unanswered, self._cold_lanes, self._is_stopping = share.measured, len(share.lanes), False
        self._in_flight = 0
        self._outcome: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._headers = {"Content-Type": "application/json"} | key_headers(self._target.url, self._target.key)
        self._session = aiohttp.ClientSession(
            proxy=self._target.proxy,
            timeout=aiohttp.ClientTimeout(total=self._target.timeout),
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
        )
        gc.freeze()  # A collection that went through every module would be a stall of our own.

    async def measure(self) -> None:
        """Returns when the measured requests have been answered, or the server is lost."""
        self._zero = self._beat_due = self._next_turn = time.perf_counter()
        self._late, self._computed = 0.0, time.thread_time()
        self._start(self._heartbeat())
        for lane in self._share.lanes:
            self._start(self._lane(lane))
        if self._share.arrivals:
            self._start(self._arrivals(self._share.arrivals, itertools.cycle(self._share.chats)))
        if self._unanswered:
            await self._outcome

    async def stop(self) -> Sent:
        """Ends the load, and hands over every finished request."""
        busy = (time.thread_time() - self._computed) / (time.perf_counter() - self._zero)
        self._is_stopping = True
        # Our own server drops a request whose caller has left. Another's may carry it into the next level.
        while self._target.openai and self._in_flight:  # noqa: ASYNC110 - each has its own time limit.
            await asyncio.sleep(_HEARTBEAT_SECONDS)
        for task in (tasks := list(self._tasks)):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self._session.close()
        gc.unfreeze()
        return Sent(self._timings, busy)

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._ended)

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()) and not self._outcome.done():
            self._outcome.set_exception(error)

    async def _heartbeat(self) -> None:
        """A reply waits to be read for about as long as this waits to be woken."""
        while True:
            self._beat_due = time.perf_counter() + _HEARTBEAT_SECONDS
            await asyncio.sleep(_HEARTBEAT_SECONDS)
            self._late = time.perf_counter() - self._beat_due

    async def _lane(self, lane: Lane) -> None:
        async def send(turn: ScheduledRequest, phase: Phase) -> bool:
            timing = await self._send(turn, lane.number, phase, None)
            await self._keep_apart(timing.latency)
            return timing.error is None

        await asyncio.sleep(lane.number * _FIRST_GAP)
        script = _script(itertools.cycle(lane.chats))
        is_answered = await send(first := next(script), "warm-up")
        self._cold_lanes -= 1
        # Or its measured requests would queue behind the others' first ones, which no cache helps.
        while self._cold_lanes and is_answered:
            is_answered = await send(first if len(lane.chats[0]) > 1 else (first[0], _salt()), "warm-up")
        for _ in range(lane.measured):
            await send(next(script), "measured")
        # A server that refuses at once would otherwise be flooded.
        while self._share.batch_size != 1 and not self._is_stopping and await send(next(script), "drain"):
            pass

    async def _keep_apart(self, latency: float) -> None:
        """Lanes that were answered together would stay together, and queue for the generator each time.

        So their next requests are spaced out, by less than the lanes' mean gap, which no rate is held to.
        """
        now = time.perf_counter()
        turn = max(now, self._next_turn)
        self._next_turn = turn + min(_WIDEST_GAP, _OF_THE_MEAN_GAP * latency / len(self._share.lanes))
        if turn - now >= _FIRST_GAP:  # No timer is finer.
            await asyncio.sleep(turn - now)

    async def _arrivals(self, arrivals: Sequence[tuple[float, Phase]], chats: Iterator[ChatRequests]) -> None:
        """Each is the next turn of a chat that has had its reply, or else a turn of a new one."""
        idle: deque[tuple[int, Script]] = deque()
        numbers = itertools.count()

        def join(number: int) -> tuple[int, Script]:
            """Anywhere in a chat, or the more there were in flight, the more would be short openings."""
            chat = next(chats)
            return number, _script(
                itertools.chain([chat[random.Random(number).randrange(len(chat)) :]], chats)
            )

        async def take_turn(phase: Phase, due: float) -> None:
            number, script = idle.popleft() if idle else join(next(numbers))
            await self._send(next(script), number, phase, due)
            idle.append((number, script))

        for at, phase in arrivals:
            await asyncio.sleep(self._zero + at - time.perf_counter())
            if self._is_stopping:
                return
            self._start(take_turn(phase, self._zero + at))

    async def _send(self, turn: ScheduledRequest, lane: int, phase: Phase, due: float | None) -> Timing:
        request, salt = turn
        body, headers = salt.encode().join(request.pieces), self._headers | {CACHE_SALT_HEADER: salt}
        sent = time.perf_counter()
        due = sent if due is None else min(due, sent)
        self._in_flight += 1
        try:
            ended, first_token, outcome = await self._exchange(request, body, headers)
        finally:
            self._in_flight -= 1
        timing = Timing(
            round=self._share.round,
            batch_size=self._share.batch_size,
            rate=self._share.rate,
            lane=lane,
            phase=phase,
            started_at=due - self._zero,
            latency=ended - due,
            first_token=first_token and first_token - due,
            lag=min(ended - due, sent - due + max(0.0, self._late, ended - self._beat_due)),
            last_message=request.last_message,
            **outcome,
        )
        self._timings.append(timing)
        self._unanswered -= phase == "measured"
        if (not self._unanswered or timing.server_lost) and not self._outcome.done():
            self._outcome.set_result(None)
        return timing

    async def _exchange(
        self, request: LoadRequest, body: bytes, headers: dict[str, str]
    ) -> tuple[float, float | None, dict[str, Any]]:
        """When the answer ended, when its first token came, and what it was."""
        target, content, first_token = self._target, bytearray(), None
        try:
            async with self._session.post(
                target.url, data=body, headers=headers, allow_redirects=False
            ) as response:
                async for piece in response.content.iter_any():
                    content += piece
                    if first_token is None and is_stream(content) and FIRST_TOKEN.search(content):
                        first_token = time.perf_counter()
        except TimeoutError:
            trouble = f"No reply in {target.timeout:g} s (the setting request_timeout)"
            return time.perf_counter(), None, {"error": trouble}
        except aiohttp.ClientError as error:
            trouble = describe_connection(error, target.key)
            return time.perf_counter(), None, {"error": trouble, "server_lost": not target.openai}
        return time.perf_counter(), first_token, target.outcome(request, response.status, bytes(content))
