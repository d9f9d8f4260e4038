"""Closed-loop load, and the search for the request rate at which its mean latency reaches a limit."""

import asyncio
import math
import statistics
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

Send = Callable[[], Awaitable[object]]  # Sends a user's next request, and waits for the reply.

_TIMED_REPLIES = 3  # For each user, at each level.
_AIM, _MAX_GROWTH = 1.2, 8


@dataclass(frozen=True)
class Level:
    users: int
    requests: int
    latency: float  # The mean, in seconds.

    @property
    def rate(self) -> float:
        """Requests a second, by Little's law. Replies come in waves, so a count in a short time is off."""
        return self.users / self.latency

    def __str__(self) -> str:
        return f"{self.users} in flight: {self.rate:.1f} requests/s, mean latency {self.latency:.2f} s"


class ClosedLoop:
    """Users who each send a request as soon as their last is answered. They stay on between levels."""

    def __init__(self, new_user: Callable[[int], Send], tasks: asyncio.TaskGroup) -> None:
        self._new_user, self._tasks, self._users = new_user, tasks, 0
        self._now = asyncio.get_running_loop().time
        self._replies = asyncio.Queue[tuple[int, float]]()
        self.is_draining = False

    async def level(self, users: int, seconds: float, replies: int = _TIMED_REPLIES) -> Level:
        """Adds users up to `users`, warms up until each has a reply, and then times `replies` for each."""
        for number in range(self._users, users):
            self._tasks.create_task(self._run(number))
        self._users = max(self._users, users)
        await self._collect(1, seconds)
        latencies = await self._collect(replies, seconds)
        return Level(self._users, len(latencies), statistics.fmean(latencies))

    async def _collect(self, replies: int, seconds: float) -> list[float]:
        """After `seconds`, one reply for each user will do. With none, the slowest would go unseen."""
        counts, latencies, deadline = Counter[int](), [], self._now() + seconds
        while len(counts) < self._users or (self._now() < deadline and min(counts.values()) < replies):
            number, latency = await self._replies.get()
            counts[number] += 1
            latencies.append(latency)
        return latencies

    async def _run(self, number: int) -> None:
        send = self._new_user(number)
        while not self.is_draining:
            started = self._now()
            await send()
            self._replies.put_nowait((number, self._now() - started))


@asynccontextmanager
async def closed_loop(new_user: Callable[[int], Send]) -> AsyncIterator[ClosedLoop]:
    """It ends with the server idle, or else with the error of the first request that fails."""
    try:
        async with asyncio.TaskGroup() as tasks:
            yield (load := ClosedLoop(new_user, tasks))
            load.is_draining = True
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None


async def raise_load(
    new_user: Callable[[int], Send],
    users: int,
    limit: float,
    seconds: float,
    on_level: Callable[[Level], None],
) -> list[Level]:
    """Levels from `users` upwards, the last of which is the first with a mean latency over `limit`."""
    levels: list[Level] = []
    async with closed_loop(new_user) as load:
        while not levels or levels[-1].latency <= limit:
            levels.append(await load.level(next_users(levels[-1], limit) if levels else users, seconds))
            on_level(levels[-1])
    return levels


def next_users(last: Level, limit: float) -> int:
    """The load that would be a little over the limit, if the server could go no faster than at `last`."""
    return math.ceil(last.users * min(_AIM * limit / last.latency, _MAX_GROWTH))


def level_seconds(search_seconds: float, limit: float) -> float:
    """How long to time each level, at most twice `limit`, for a search to end in about `search_seconds`."""
    # A search has about three levels that take any time. Their warm-ups and the drain take four latencies.
    return min(max(0, (search_seconds - 4 * limit) / 3), 2 * limit)


def rate_at(limit: float, levels: Sequence[Level]) -> float | None:
    """Requests a second at a mean latency of `limit`. None if even the first level was over it.

    A busy server's latency is linear in its users, and its rate is not, so the users are interpolated.
    """
    if len(levels) < 2:
        return None
    under, over = levels[-2:]
    share = (limit - under.latency) / (over.latency - under.latency)
    return (under.users + share * (over.users - under.users)) / limit
