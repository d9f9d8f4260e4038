"""The load actor: it sends its part of one level, and times each request from its planned start."""

import asyncio
import gc
import itertools
import random
import secrets
import time
from collections import deque
from collections.abc import Coroutine, Iterator
from dataclasses import dataclass

import aiohttp

from tiltyard.chat.protocol import CACHE_SALT_HEADER
from tiltyard.endpoints.connection import describe_connection_error, key_headers
from tiltyard.endpoints.stream import is_stream
from tiltyard.load.schedule import ActorSchedule, ChatRequests, Lane
from tiltyard.load.targets import FIRST_TOKEN, LoadRequest, Target
from tiltyard.load.timing import Phase, ResponseFields, Timing

SaltedRequest = tuple[LoadRequest, str]  # A request and its cache salt.
SaltedRequests = Iterator[SaltedRequest]

_HEARTBEAT_SECONDS = 0.02
_MIN_GAP, _MAX_GAP = 0.001, 0.002  # The seconds by which two lanes' requests are staggered.
_SHARE_OF_MEAN_GAP = 0.9
_KEEPALIVE_SECONDS = 2  # Less than servers allow, so that none closes a connection just as it is used.


@dataclass(frozen=True)
class LoadResult:
    timings: list[Timing]  # An actor counts `started_at` from its own start, as the nodes' clocks may differ.
    busy: float  # The share of the time that the actor spent computing, from 0 to 1.


def _salt() -> str:
    return secrets.token_hex(4)


def _salted(chats: Iterator[ChatRequests]) -> SaltedRequests:
    """The chats' requests with a new cache salt for each pass through a chat, so no repeat is a cache hit."""
    for chat in chats:
        salt = _salt()
        yield from ((request, salt) for request in chat)


class LoadActor:
    """Sends a warm-up, then the measured requests, then keeps the load on until it is stopped.

    Every measured request therefore meets the full load: ramp-up and drain are never in the figures.
    """

    def __init__(self, target: Target) -> None:
        self._target = target

    async def load(self, schedule: ActorSchedule) -> None:
        """Prepares to send a schedule. It is separate from `measure`, so that all actors start together."""
        self._schedule = schedule
        self._timings: list[Timing] = []
        self._tasks: set[asyncio.Task[None]] = set()
        self._unanswered, self._cold_lanes, self._is_stopping = schedule.measured, len(schedule.lanes), False
        self._in_flight = 0
        self._outcome: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._headers = {"Content-Type": "application/json"} | key_headers(self._target.url, self._target.key)
        self._session = aiohttp.ClientSession(
            proxy=self._target.proxy,
            timeout=aiohttp.ClientTimeout(total=self._target.timeout),
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_KEEPALIVE_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
        )
        gc.freeze()  # A collection that went through every module would be a stall of our own.

    async def measure(self) -> None:
        """Starts the load, and returns when the measured requests are answered or the server is lost."""
        self._started_at = self._beat_due = self._next_slot = time.perf_counter()
        self._loop_lag, self._cpu_at_start = 0.0, time.thread_time()
        self._start(self._heartbeat())
        for lane in self._schedule.lanes:
            self._start(self._run_lane(lane))
        if self._schedule.arrivals:
            self._start(self._run_arrivals())
        if self._unanswered:
            await self._outcome

    async def stop(self) -> LoadResult:
        """Ends the load, and hands over every finished request."""
        busy = (time.thread_time() - self._cpu_at_start) / (time.perf_counter() - self._started_at)
        self._is_stopping = True
        # Our own server drops a request whose caller has left. Another's may carry it into the next level.
        while self._target.openai and self._in_flight:  # noqa: ASYNC110 - each has its own time limit.
            await asyncio.sleep(_HEARTBEAT_SECONDS)
        for task in (tasks := list(self._tasks)):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self._session.close()
        gc.unfreeze()
        return LoadResult(self._timings, busy)

    def _start(self, work: Coroutine[None, None, None]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._on_task_done)

    def _on_task_done(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()) and not self._outcome.done():
            self._outcome.set_exception(error)

    async def _heartbeat(self) -> None:
        """Measures the event loop's lag, which is about how long a reply waits to be read."""
        while True:
            self._beat_due = time.perf_counter() + _HEARTBEAT_SECONDS
            await asyncio.sleep(_HEARTBEAT_SECONDS)
            self._loop_lag = time.perf_counter() - self._beat_due

    async def _run_lane(self, lane: Lane) -> None:
        async def send(turn: SaltedRequest, phase: Phase) -> bool:
            timing = await self._send(turn, lane.number, phase, None)
            await self._stagger(timing.latency)
            return timing.error is None

        await asyncio.sleep(lane.number * _MIN_GAP)
        requests = _salted(itertools.cycle(lane.chats))
        is_answered = await send(first := next(requests), "warm-up")
        self._cold_lanes -= 1
        # Every lane warms up first, or measured requests would queue behind uncached first requests.
        while self._cold_lanes and is_answered:
            is_answered = await send(first if len(lane.chats[0]) > 1 else (first[0], _salt()), "warm-up")
        for _ in range(lane.measured):
            await send(next(requests), "measured")
        while self._schedule.batch_size != 1 and not self._is_stopping:
            if not await send(next(requests), "drain"):
                return  # A server that refuses at once would otherwise be flooded.

    async def _stagger(self, latency: float) -> None:
        """Staggers the lanes, which would otherwise finish together and queue for the generator each time.

        The spacing is less than the lanes' mean gap, so it does not limit their rate.
        """
        now = time.perf_counter()
        slot = max(now, self._next_slot)
        self._next_slot = slot + min(_MAX_GAP, _SHARE_OF_MEAN_GAP * latency / len(self._schedule.lanes))
        if slot - now >= _MIN_GAP:  # No timer is finer.
            await asyncio.sleep(slot - now)

    async def _run_arrivals(self) -> None:
        """Sends a request at each arrival: the next turn of an idle chat, or else a turn of a new chat."""
        idle: deque[tuple[int, SaltedRequests]] = deque()
        numbers, chats = itertools.count(), itertools.cycle(self._schedule.chats)

        def join(number: int) -> tuple[int, SaltedRequests]:
            """Starts a chat at a random turn, or a higher load would hold more short openings."""
            chat = next(chats)
            first_turn = random.Random(number).randrange(len(chat))
            return number, _salted(itertools.chain([chat[first_turn:]], chats))

        async def take_turn(phase: Phase, due: float) -> None:
            number, requests = idle.popleft() if idle else join(next(numbers))
            await self._send(next(requests), number, phase, due)
            idle.append((number, requests))

        for offset, phase in self._schedule.arrivals:
            await asyncio.sleep(self._started_at + offset - time.perf_counter())
            if self._is_stopping:
                return
            self._start(take_turn(phase, self._started_at + offset))

    async def _send(self, turn: SaltedRequest, lane: int, phase: Phase, due: float | None) -> Timing:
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
            round=self._schedule.round,
            batch_size=self._schedule.batch_size,
            rate=self._schedule.rate,
            lane=lane,
            phase=phase,
            started_at=due - self._started_at,
            latency=ended - due,
            first_token=first_token and first_token - due,
            lag=min(ended - due, sent - due + max(0.0, self._loop_lag, ended - self._beat_due)),
            last_message=request.last_message,
            **outcome,
        )
        self._timings.append(timing)
        if phase == "measured":
            self._unanswered -= 1
        if (not self._unanswered or timing.server_lost) and not self._outcome.done():
            self._outcome.set_result(None)
        return timing

    async def _exchange(
        self, request: LoadRequest, body: bytes, headers: dict[str, str]
    ) -> tuple[float, float | None, ResponseFields]:
        """Posts a request. Returns when the response ended, when its first token came, and what it held."""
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
            message = f"No reply in {target.timeout:g} s (the setting request_timeout)"
            return time.perf_counter(), None, {"error": message}
        except aiohttp.ClientError as error:
            message = describe_connection_error(error, target.key)
            return time.perf_counter(), None, {"error": message, "server_lost": not target.openai}
        return time.perf_counter(), first_token, target.outcome(request, response.status, bytes(content))
