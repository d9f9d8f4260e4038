import asyncio
import json
import threading
import time
from collections import Counter, defaultdict

import pytest

from support.endpoints import strict_roles
from support.servers import REPLY, completion, replying_after, serving
from tiltyard.chat.conversation import GREETING, Conversation, Message
from tiltyard.chat.files import read_conversations
from tiltyard.cluster.local import free_port
from tiltyard.errors import Fault
from tiltyard.load.actor import LoadActor
from tiltyard.load.probe import alone, fitted
from tiltyard.load.prompts import Traffic
from tiltyard.load.schedule import AFTER, at_rate, in_lanes
from tiltyard.load.statistics import level
from tiltyard.load.targets import OpenAiModel, Target
from tiltyard.submissions.generation import GenerationParams
from tiltyard.web import load_wording

OPENAI = OpenAiModel(name="m", params=GenerationParams())
TEXT = {"choices": [{"delta": {"content": "Hi"}}]}
END = {"choices": [{"delta": {}, "finish_reason": "length"}]}


def drive(url, batch_size, requests, timeout=60, rate=None, traffic="cold", meanwhile=None, **target):
    target = Target(url=url, timeout=timeout, **target)
    turns = Traffic.of(traffic, read_conversations(), 32).turns(1 + requests + AFTER)
    line = [(chat, target.request(prompt)) for chat, prompt in turns]
    (share,) = at_rate(line, rate, "even", 0, 1) if rate else in_lanes(line, batch_size, 1)

    async def main():
        actor = LoadActor(target)
        await actor.load(share)
        if meanwhile:
            asyncio.get_running_loop().call_later(0.1, meanwhile)
        await actor.measure()
        return sorted((await actor.stop()).timings, key=lambda timing: timing.started_at)

    return asyncio.run(main())


def stream(*events):
    lines = (event if isinstance(event, str) else json.dumps(event) for event in events)
    return (
        200,
        "".join(f"data: {line}\r\n\r\n" for line in lines).encode(),
        {"Content-Type": "text/event-stream"},
    )


def test_more_than_a_hundred_requests_are_in_flight_at_once():
    everyone, arrived = threading.Event(), []

    def respond(request):
        arrived.append(request)
        if len(arrived) == 128:
            everyone.set()
        return (200, REPLY, {}) if everyone.wait(20) else (500, {}, {})

    with serving(respond) as url:
        result = level(drive(url, 128, 128))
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
    result = level(timings)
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
    assert level(timings).throughput is None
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
        result = level(drive(url, None, 20, rate=50))
    assert (result.rate, result.batch_size, result.succeeded, result.failed) == (50, None, 20, 0)
    assert result.latency_mean >= 0.19  # The 20 that came over 0.4 s all waited for the last.


def test_a_stall_of_the_generator_counts_from_the_plan_and_is_reported_as_its_own():
    with serving(replying_after(0)) as url:
        timings = drive(url, None, 30, rate=50, meanwhile=lambda: time.sleep(0.5))
    late = max(timings, key=lambda timing: timing.latency)
    assert late.latency >= late.lag > 0.45
    assert [t.started_at for t in timings[:31]] == pytest.approx([n / 50 for n in range(31)], abs=0.005)
    assert level(timings).generator_limited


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


@pytest.mark.parametrize("key", ["right", "x", "token"])
def test_a_probe_learns_another_name_for_max_tokens_and_stops_at_a_wrong_key(key):
    def respond(request):
        if request.headers["Authorization"] != f"Bearer {key}":
            return 401, {"error": "Bad key wrong"}, {}
        is_old = "max_tokens" in json.loads(request.body)
        return (400, {"error": "Use max_completion_tokens"}, {}) if is_old else completion("Hi")

    traffic = Traffic.of("replay", read_conversations(), 64)
    with serving(respond) as url:
        model = fitted(Target(url=url, timeout=60, key=key, openai=OPENAI), traffic)[0].openai
        assert (model.renamed, model.streaming) == ({"max_tokens": "max_completion_tokens"}, "with usage")
        with pytest.raises(Fault, match=r"HTTP 401.*Bad key \[key\]"):
            fitted(Target(url=url, timeout=60, key="wrong", openai=OPENAI), traffic)


@pytest.mark.parametrize("key", [None, "e"])
def test_a_probe_stops_at_a_server_that_is_away_whatever_the_key(key):
    target = Target(url=f"http://127.0.0.1:{free_port()}", timeout=60, key=key, openai=OPENAI)
    with pytest.raises(Fault, match="cannot be measured"):
        fitted(target, Traffic.of("replay", [GREETING], 64))


@pytest.mark.parametrize(
    "refusal",
    [
        lambda _: (200, {"error": {"code": 400, "message": "No stream_options"}}, {}),
        lambda body: (422, {"detail": [{"input": body}]}, {}),
    ],
    ids=["in a 200", "quotes the request"],
)
def test_a_probe_gives_up_only_stream_options_however_they_are_refused(refusal):
    def respond(request):
        return refusal(body) if "stream_options" in (body := json.loads(request.body)) else completion("Hi")

    model = OpenAiModel(name="m", params=GenerationParams(stopping_words=["END"]))
    with serving(respond) as url:
        target, _ = fitted(Target(url=url, timeout=60, openai=model), Traffic.of("replay", [GREETING], 64))
    assert (target.openai.streaming, target.openai.renamed) == ("plain", {})


def test_the_first_token_is_the_first_with_text():
    def respond(request):
        request.send_response(200)
        request.send_header("Content-Type", "text/event-stream")
        request.end_headers()
        usage = {"prompt_tokens": 8, "completion_tokens": 2, "prompt_tokens_details": {"cached_tokens": 6}}
        for event in ({"choices": [{"delta": {"role": "assistant", "content": ""}}]}, TEXT, END):
            request.wfile.write(stream(event)[1])
            time.sleep(0.1)
        request.wfile.write(stream({"choices": [], "usage": usage}, "[DONE]")[1])

    with serving(respond) as url:
        timings = drive(url, 1, 1, openai=OPENAI)
    result = level(timings)
    assert 0.1 <= result.first_token_mean < result.latency_mean >= 0.3
    assert (timings[-1].reply, timings[-1].reply_capped, result.cache_hit_rate) == ("Hi", True, 0.75)
    assert result.tokens_per_second == pytest.approx(2 * result.throughput)


@pytest.mark.parametrize(
    "events",
    [
        [TEXT],
        [TEXT, {"error": {"message": "oom"}}, "[DONE]"],
        ["[DONE]"],
        [TEXT, "{broken", END],
        [TEXT, "7", END],
        [TEXT, "[DONE]"],
        [{"choices": [{"delta": {"content": ""}, "finish_reason": "stop"}]}, "[DONE]"],
        [TEXT, {"choices": [{"delta": {}, "finish_reason": "content_filter"}]}],
    ],
    ids=[
        "breaks off",
        "error",
        "empty",
        "not JSON",
        "not an object",
        "no finish reason",
        "nothing",
        "filtered",
    ],
)
def test_a_stream_that_is_not_whole_is_a_failure(events):
    with serving(lambda _: stream(*events)) as url:
        result = level(drive(url, 1, 2, openai=OPENAI))
    assert (result.succeeded, result.failed, result.failed_unmeasured, result.failure_rate) == (0, 2, 1, 1)


@pytest.mark.parametrize(
    ("refused", "streaming"), [("-", "with usage"), ("stream_options", "plain"), ("stream", "off")]
)
def test_a_probe_finds_what_the_server_takes_and_fills_its_window_by_its_count(refused, streaming):
    def respond(request):
        body = json.loads(request.body)
        tokens = 30 + sum(5 + len(message["content"]) // 3 for message in body["messages"])
        status, answer, _ = completion("Hi")
        return 400 if refused in body else status, answer | {"usage": {"prompt_tokens": tokens}}, {}

    with serving(respond) as url:
        target = Target(url=url, timeout=60, openai=OPENAI)
        target, traffic = fitted(target, Traffic.of("cold", read_conversations(), 1000))
        sizes = [alone(target, target.request(prompt)).input_tokens for _, prompt in traffic.turns(20)]
    assert target.openai.streaming == streaming
    assert min(sizes) > 880 and max(sizes) <= 1000


def said(delta, ending="stop", **usage):
    events = {"choices": [{"delta": delta}]}, {"choices": [{"finish_reason": ending}], "usage": usage}
    return stream(*events, "[DONE]")


def swept(response):
    with serving(lambda _: response) as url:
        return level(drive(url, 1, 2, openai=OPENAI), asked_tokens=64)


def warnings_of(result):
    return " ".join(load_wording.notes([result.model_dump()], "cold")[1])


def test_an_error_line_fails_a_stream_that_is_otherwise_whole():
    status, content, headers = stream(TEXT, END, "[DONE]")
    result = swept((status, b'error: {"code": 500, "message": "no slot"}\n\n' + content, headers))
    assert (result.succeeded, result.failed) == (0, 2)


def test_a_200_with_no_text_and_no_tokens_is_a_failure():
    result = swept((200, {"choices": [{"message": {"content": ""}, "finish_reason": "stop"}]}, {}))
    assert (result.succeeded, result.failed) == (0, 2)


@pytest.mark.parametrize("send", [stream, lambda body: (200, body, {})], ids=["streamed", "whole"])
def test_a_text_completion_is_a_failure(send):
    body = {"choices": [{"text": "Hello there", "finish_reason": "stop"}], "usage": {"completion_tokens": 3}}
    result = swept(send(body))
    assert (result.succeeded, result.failed) == (0, 2)


@pytest.mark.parametrize("content_type", ["application/json", "text/plain", "text/event-stream"])
def test_a_stream_of_parts_is_read_under_any_content_type(content_type):
    parts = [{"type": "thinking", "thinking": [{"text": "Hm."}]}, {"type": "text", "text": "Tea, please."}]
    content = said({"content": parts}, prompt_tokens=8, completion_tokens=60, prompt_cache_hit_tokens=6)[1]
    result = swept((200, b": keep-alive\n\n" + content, {"Content-Type": content_type}))
    assert (result.succeeded, result.reply_length_mean, result.output_tokens_mean) == (2, 12, 60)
    assert (result.cache_hit_rate, result.first_token_mean > 0) == (0.75, True)
    assert (result.replies_empty, result.replies_short, result.prompts_cut) == (False, False, False)


@pytest.mark.parametrize("delta", [{"reasoning_content": "Hm."}, {"content": "<think>Hm."}])
def test_replies_of_only_reasoning_are_timed_with_a_warning(delta):
    result = swept(said(delta, "length"))
    assert (result.succeeded, result.reply_length_mean, result.replies_short) == (2, 0, False)
    assert "only reasoning" in warnings_of(result)


@pytest.mark.parametrize(
    ("usage", "heading", "length"),
    [({"completion_tokens": 3}, "Reply tokens", 3), ({}, "Reply characters", 4)],
)
def test_replies_far_shorter_than_asked_for_show_their_length_with_a_warning(usage, heading, length):
    result = swept(said({"content": "Yes."}, **usage))
    headings, (row,) = load_wording.table([result.model_dump()])
    assert (float(row[headings.index(heading)][0]), "far shorter" in warnings_of(result)) == (length, True)


@pytest.mark.parametrize("context", [2050, 100_000])
def test_a_server_that_cuts_prompts_is_not_said_to_have_a_full_window(context):
    def respond(request):
        tokens = sum(len(message["content"]) // 4 for message in json.loads(request.body)["messages"])
        return said({"content": "Hi"}, prompt_tokens=min(tokens, context))

    with serving(respond) as url:
        target = Target(url=url, timeout=60, openai=OPENAI)
        target, traffic = fitted(target, Traffic.of("cold", read_conversations(), 8000))
        result = level([alone(target, target.request(traffic.turns(1)[0][1]))], asked_tokens=64)
    method, warnings = load_wording.notes([result.model_dump() | {"batch_size": 1}], "cold")
    is_cut = context == 2050
    assert ("fill the window" in method, "only a part" in " ".join(warnings)) == (not is_cut, is_cut)


@pytest.mark.parametrize(("takes_system", "status"), [(True, 400), (False, 500)])
def test_a_probe_finds_the_order_of_roles_that_a_server_demands(takes_system, status):
    answer = strict_roles(takes_system, status)
    chat = Conversation(
        memory="A pilot.", chat_history=[Message("Bot", "Welcome."), Message("user", "When?")]
    )
    with serving(lambda request: answer(json.loads(request.body))) as url:
        target, _ = fitted(Target(url=url, timeout=60, openai=OPENAI), Traffic.of("replay", [chat], 64))
        assert (alone(target, target.request(chat)).reply, target.openai.streaming) == ("Aye.", "with usage")


@pytest.mark.parametrize(
    ("with_stop", "renamed"),
    [
        (completion("Hi"), {}),
        (completion("<think>"), {"stop": None}),
        ((400, {"error": "Unsupported parameter: 'stop'"}, {}), {"stop": None}),
    ],
)
def test_a_sweep_sends_stop_words_unless_they_are_refused_or_end_a_thought(with_stop, renamed):
    model = OpenAiModel(name="m", params=GenerationParams(stopping_words=["\n"]))
    with serving(
        lambda request: with_stop if "stop" in json.loads(request.body) else completion("Hi")
    ) as url:
        target, _ = fitted(Target(url=url, timeout=60, openai=model), Traffic.of("replay", [GREETING], 64))
    assert (target.openai.renamed, target.openai.streaming) == (renamed, "with usage")


@pytest.mark.parametrize(
    ("response", "words"),
    [
        ((429, {"error": {"code": "insufficient_quota"}}, {}), "out of credit"),
        ((200, {"error": {"code": 401}}, {}), "Check the key"),
        (stream({"error": {"code": 404}}), "Check the model's name"),
    ],
)
def test_a_sweep_ends_at_its_first_request_when_no_load_could_get_through(response, words):
    with serving(lambda _: response) as url, pytest.raises(Fault, match=words) as error:
        fitted(Target(url=url, timeout=60, openai=OPENAI), Traffic.of("replay", [GREETING], 64))
    assert not error.value.passing
