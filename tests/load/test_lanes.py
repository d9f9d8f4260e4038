import asyncio
import json
import threading
from collections import Counter

import pytest

from support.servers import REPLY, replying_after, serving
from tiltyard.chat.conversation import Conversation
from tiltyard.chat.files import read_conversations
from tiltyard.cluster.local import free_port
from tiltyard.load.generator import deal
from tiltyard.load.lanes import LoadActor, Target
from tiltyard.load.prompts import choose_prompts
from tiltyard.load.statistics import level


def drive(url, batch_size, requests, timeout=60, key=None):
    async def main():
        actor = LoadActor(Target(url=url, timeout=timeout, key=key))
        await actor.measure(deal(choose_prompts(read_conversations(), requests), batch_size, 1))
        return await actor.stop()

    return asyncio.run(main())


def test_more_than_a_hundred_requests_are_in_flight_at_once():
    everyone, arrived = threading.Event(), []

    def respond(request):
        arrived.append(request)
        if len(arrived) == 128:
            everyone.set()
        return (200, REPLY, {}) if everyone.wait(20) else (500, {}, {})

    with serving(respond) as url:
        result = level(128, drive(url, 128, 128))
    assert (result.succeeded, result.failed) == (128, 0)


def test_a_stalled_lane_does_not_hold_up_the_others():
    released, arrived = threading.Event(), []

    def respond(request):
        arrived.append(request)
        if len(arrived) == 12:
            released.set()
        return (200, REPLY, {}) if request is not arrived[0] or released.wait(20) else (500, {}, {})

    with serving(respond) as url:
        timings = drive(url, 2, 4)
    assert not [timing for timing in timings if timing.error]
    phases = Counter(timing.phase for timing in timings)
    assert (phases["warm-up"], phases["measured"]) == (2, 4)
    assert phases["drain"] >= 7  # The free lane kept the load on until the other had finished.


def test_a_known_delay_is_in_every_latency_and_bounds_the_throughput():
    with serving(replying_after(0.05)) as url:
        timings = drive(url, 4, 12)
    result = level(4, timings)
    assert min(timing.latency for timing in timings) >= 0.05
    assert result.throughput <= 4 / 0.05
    assert result.throughput * result.latency_mean == pytest.approx(4, rel=0.3)  # Little's law.


def test_each_request_carries_the_key_and_a_cache_salt_of_its_own():
    seen = []
    with serving(lambda request: (seen.append(request), (200, REPLY, {}))[1]) as url:
        drive(url, 1, 4, key="secret")
    assert {request.headers["Authorization"] for request in seen} == {"Bearer secret"}
    assert len({request.headers["X-Cache-Salt"] for request in seen}) == len(seen) == 5
    assert {json.loads(request.body)["chat_history"][-1]["sender"] for request in seen} == {"user"}


@pytest.mark.parametrize(
    ("status", "words", "lost"),
    [(200, "HTTP 200, but not a reply", False), (500, "HTTP 500", False), (503, "HTTP 503", True)],
)
def test_an_error_is_a_failure_whatever_its_status(status, words, lost):
    with serving(lambda _: (status, {"error": "out of memory"}, {})) as url:
        timings = drive(url, 1, 2)
    assert level(1, timings).throughput is None
    assert all(words in t.error and "out of memory" in t.error and t.server_lost == lost for t in timings)


def test_a_timeout_is_the_models_failure_and_a_refused_connection_is_not():
    with serving(replying_after(1)) as url:
        slow = drive(url, 1, 1, timeout=0.05)[-1]
    gone = drive(f"http://127.0.0.1:{free_port()}", 1, 1)[-1]
    assert ("No reply in 0.05 s" in slow.error, slow.server_lost, gone.server_lost) == (True, False, True)


def test_prompts_stand_at_even_quantiles_of_length():
    history = [{"sender": "user" if turn % 2 == 0 else "Bot", "message": "x"} for turn in range(200)]
    chosen = choose_prompts([Conversation(chat_history=history)], 5)
    assert sorted(len(prompt.chat_history) // 2 for prompt in chosen) == [10, 30, 50, 70, 90]


@pytest.mark.parametrize(("requests", "batch_size", "sent"), [(10, 3, 10), (2, 5, 5), (200, 1, 200)])
def test_a_level_sends_its_requests_and_leaves_no_lane_idle(requests, batch_size, sent):
    lanes = deal(choose_prompts(read_conversations(), requests), batch_size, 1)
    assert len(lanes) == batch_size
    assert all(lane.prompts for lane in lanes)
    assert sum(len(lane.prompts) for lane in lanes) == sent
