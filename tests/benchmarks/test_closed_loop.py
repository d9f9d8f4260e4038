"""The closed loop and its search, against servers whose capacity is known, on a simulated clock."""

import asyncio
import selectors

import pytest

from closed_loop import Level, closed_loop, level_seconds, raise_load, rate_at

LIMIT = 3.7


class SkippingSelector(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        self.now += timeout
        return super().select(0)


def simulate(coroutine):
    """Its result, and the seconds that it took on a clock that skips every wait."""
    loop = asyncio.SelectorEventLoop(selector := SkippingSelector())
    loop.time = lambda: selector.now
    with asyncio.Runner(loop_factory=lambda: loop) as runner:
        return runner.run(coroutine), selector.now


class Server:
    """It works on one request at a time, `rate` a second, and a reply then takes half a second to arrive."""

    def __init__(self, rate, first_reply_seconds=0):
        self._rate, self._first_reply_seconds, self._turn = rate, first_reply_seconds, asyncio.Lock()
        self.in_flight = 0

    def new_user(self, number):
        delays = [self._first_reply_seconds]

        async def send():
            self.in_flight += 1
            async with self._turn:
                await asyncio.sleep(1 / self._rate)
            await asyncio.sleep(0.5 + (delays.pop() if delays else 0))
            self.in_flight -= 1

        return send


def search(server, seconds=2 * LIMIT):
    return simulate(raise_load(server.new_user, 4, LIMIT, seconds, lambda level: None))


@pytest.mark.parametrize("search_seconds", [30, 45])
@pytest.mark.parametrize("rate", [5, 15, 35, 100])
def test_the_search_finds_a_servers_capacity_in_its_time_and_leaves_it_idle(rate, search_seconds):
    levels, took = search(server := Server(rate), level_seconds(search_seconds, LIMIT))
    assert rate_at(LIMIT, levels) == pytest.approx(rate, rel=0.01)
    assert [level.latency > LIMIT for level in levels] == [False] * (len(levels) - 1) + [True]
    assert took < search_seconds
    assert server.in_flight == 0


def test_with_no_time_left_a_level_still_times_every_user():
    levels, _ = search(Server(35), level_seconds(-10, LIMIT))
    assert all(level.requests >= level.users for level in levels)
    assert rate_at(LIMIT, levels) == pytest.approx(35, rel=0.01)


def test_a_users_first_request_is_not_timed():
    levels, _ = search(Server(35, first_reply_seconds=20))
    assert levels[0].latency == pytest.approx(0.5 + 1 / 35)


def test_a_level_waits_for_a_user_who_is_starved():
    async def level():
        async with closed_loop(lambda number: lambda: asyncio.sleep(60.5 if number else 1)) as load:
            return await load.level(2, seconds=5)

    found, _ = simulate(level())
    assert found.rate == pytest.approx(1 + 1 / 60.5, rel=0.02)


def test_a_failed_request_ends_the_search_with_its_error():
    async def fail():
        raise ConnectionError("refused")

    def new_user(number):
        return fail if number == 9 else lambda: asyncio.sleep(1)

    with pytest.raises(ConnectionError, match="refused"):
        simulate(raise_load(new_user, 4, LIMIT, 5, lambda level: None))


def test_the_rate_is_exact_where_latency_is_linear_in_the_users():
    levels = [Level(users, requests=1, latency=0.7 + 0.03 * users) for users in (4, 40, 130)]
    assert rate_at(LIMIT, levels) == pytest.approx(100 / LIMIT)


def test_a_server_that_is_over_the_limit_from_the_start_has_no_rate():
    levels, _ = search(Server(0.5))
    assert rate_at(LIMIT, levels) is None
