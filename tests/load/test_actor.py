"""How a load actor sends and times its requests."""

import json
import threading
import time
from collections import Counter, defaultdict

import pytest

from support.load import OPENAI, drive
from support.servers import REPLY, completion, replying_after, serving
from tiltyard.cluster.local import free_port
from tiltyard.load.statistics import summarize_level


def test_more_than_a_hundred_requests_are_in_flight_at_once():
    everyone, arrived = threading.Event(), []

    def respond(request):
        arrived.append(request)
        if len(arrived) == 128:
            everyone.set()
        return (200, REPLY, {}) if everyone.wait(20) else (500, {}, {})

    with serving(respond) as url:
        result = summarize_level(drive(url, 128, 128))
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
    assert (phases["warm-up"] >= 2, phases["measured"]) == (True, 4)
    assert phases["warm-up"] >= 11  # The free lane kept the load on until the other had been answered.


def test_a_known_delay_is_in_every_latency_and_bounds_the_throughput():
    with serving(replying_after(0.05)) as url:
        timings = drive(url, 4, 12)
    result = summarize_level(timings)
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
    assert summarize_level(timings).throughput is None
    assert all(words in t.error and "out of memory" in t.error and t.server_lost == lost for t in timings)


def test_a_timeout_is_the_models_failure_and_a_refused_connection_is_not():
    with serving(replying_after(1)) as url:
        slow = drive(url, 1, 1, timeout=0.05)[-1]
    gone = drive(f"http://127.0.0.1:{free_port()}", 1, 1)[-1]
    assert ("No reply in 0.05 s" in slow.error, slow.server_lost, gone.server_lost) == (True, False, True)


def test_a_stalled_server_is_charged_for_the_requests_that_waited_and_arrivals_go_on():
    everyone, arrived = threading.Event(), []

    def respond(request):
        arrived.append(request)
        if len(arrived) == 21:
            everyone.set()
        return (200, REPLY, {}) if everyone.wait(20) else (500, {}, {})

    with serving(respond) as url:
        result = summarize_level(drive(url, None, 20, rate=50))
    assert (result.rate, result.batch_size, result.succeeded, result.failed) == (50, None, 20, 0)
    assert result.latency_mean >= 0.19  # The 20 that came over 0.4 s all waited for the last.


def test_a_stall_of_the_generator_counts_from_the_plan_and_is_reported_as_its_own():
    with serving(replying_after(0)) as url:
        timings = drive(url, None, 30, rate=50, meanwhile=lambda: time.sleep(0.5))
    late = max(timings, key=lambda timing: timing.latency)
    assert late.latency >= late.lag > 0.45
    assert [t.started_at for t in timings[:31]] == pytest.approx([n / 50 for n in range(31)], abs=0.005)
    assert summarize_level(timings).generator_limited


@pytest.mark.parametrize("rate", [None, 200])
@pytest.mark.parametrize("openai", [None, OPENAI], ids=["chat", "openai"])
def test_a_replay_continues_each_chat_under_one_salt_and_repeats_nothing_under_it(rate, openai):
    chats = defaultdict(list)

    def respond(request):
        body = json.loads(request.body)
        salt = body["messages"][0]["content"][:10] if openai else request.headers["X-Cache-Salt"]
        chats[salt].append(body["messages" if openai else "chat_history"])
        return completion("Hi") if openai else (200, REPLY, {})

    with serving(respond) as url:
        drive(url, 3, 60, rate=rate, traffic="replay", openai=openai)
    assert max(map(len, chats.values())) > 1
    for turns in chats.values():
        for earlier, later in zip(turns, turns[1:], strict=False):  # noqa: RUF007
            is_warm_up_again = later == earlier == turns[0]
            assert (len(later) > len(earlier) or is_warm_up_again) and later[: len(earlier)] == earlier


def test_no_measured_request_queues_behind_a_cold_warm_up_and_none_is_left_on_the_server():
    one_at_a_time, seen, waiting = threading.Lock(), set(), []

    def respond(request):
        waiting.append(salt := request.headers["X-Cache-Salt"])
        with one_at_a_time:
            time.sleep(0.01 if salt in seen else 0.1)
            seen.add(salt)
        waiting.remove(salt)
        return completion("Hi")

    with serving(respond) as url:
        timings = drive(url, 3, 3, traffic="replay", openai=OPENAI)
        assert waiting == []
    firsts = [next(t for t in timings if t.lane == lane) for lane in range(3)]
    assert min(t.started_at for t in timings if t.phase == "measured") >= max(
        t.started_at + t.latency for t in firsts
    )
