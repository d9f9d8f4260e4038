"""What a sweep makes of an OpenAI-compatible server: its probe, its streams and its odd replies."""

import json
import time

import pytest

from support.endpoints import strict_roles
from support.load import END, OPENAI, TEXT, drive, stream
from support.servers import completion, serving
from tiltyard.chat.conversation import GREETING, Conversation, Message
from tiltyard.chat.conversation_files import read_conversations
from tiltyard.cluster.local import free_port
from tiltyard.errors import Fault
from tiltyard.load.probe import probe_server, send_one
from tiltyard.load.prompts import Traffic
from tiltyard.load.statistics import summarize_level
from tiltyard.load.targets import OpenAiModel, Target
from tiltyard.results.wording import load_wording
from tiltyard.submissions.generation import GenerationParams


@pytest.mark.parametrize("key", ["right", "x", "token"])
def test_a_probe_learns_another_name_for_max_tokens_and_stops_at_a_wrong_key(key):
    def respond(request):
        if request.headers["Authorization"] != f"Bearer {key}":
            return 401, {"error": "Bad key wrong"}, {}
        is_old = "max_tokens" in json.loads(request.body)
        return (400, {"error": "Use max_completion_tokens"}, {}) if is_old else completion("Hi")

    traffic = Traffic.of("replay", read_conversations(), 64)
    with serving(respond) as url:
        model = probe_server(Target(url=url, timeout=60, key=key, openai=OPENAI), traffic)[0].openai
        assert (model.renamed, model.streaming) == ({"max_tokens": "max_completion_tokens"}, "with usage")
        with pytest.raises(Fault, match=r"HTTP 401.*Bad key \[key\]"):
            probe_server(Target(url=url, timeout=60, key="wrong", openai=OPENAI), traffic)


@pytest.mark.parametrize("key", [None, "e"])
def test_a_probe_stops_at_a_server_that_is_down_whatever_the_key(key):
    target = Target(url=f"http://127.0.0.1:{free_port()}", timeout=60, key=key, openai=OPENAI)
    with pytest.raises(Fault, match="cannot be measured"):
        probe_server(target, Traffic.of("replay", [GREETING], 64))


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
        target, _ = probe_server(
            Target(url=url, timeout=60, openai=model), Traffic.of("replay", [GREETING], 64)
        )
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
    result = summarize_level(timings)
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
        result = summarize_level(drive(url, 1, 2, openai=OPENAI))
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
        target, traffic = probe_server(target, Traffic.of("cold", read_conversations(), 1000))
        sizes = [send_one(target, target.request(prompt)).input_tokens for _, prompt in traffic.turns(20)]
    assert target.openai.streaming == streaming
    assert min(sizes) > 880 and max(sizes) <= 1000


def streamed_reply(delta, ending="stop", **usage):
    events = {"choices": [{"delta": delta}]}, {"choices": [{"finish_reason": ending}], "usage": usage}
    return stream(*events, "[DONE]")


def measure_level(response):
    with serving(lambda _: response) as url:
        return summarize_level(drive(url, 1, 2, openai=OPENAI), output_limit=64)


def warnings_of(result):
    return " ".join(load_wording.notes([result], "cold")[1])


def test_an_error_line_fails_a_stream_that_is_otherwise_whole():
    status, content, headers = stream(TEXT, END, "[DONE]")
    result = measure_level((status, b'error: {"code": 500, "message": "no slot"}\n\n' + content, headers))
    assert (result.succeeded, result.failed) == (0, 2)


def test_a_200_with_no_text_and_no_tokens_is_a_failure():
    result = measure_level((200, {"choices": [{"message": {"content": ""}, "finish_reason": "stop"}]}, {}))
    assert (result.succeeded, result.failed) == (0, 2)


@pytest.mark.parametrize("send", [stream, lambda body: (200, body, {})], ids=["streamed", "whole"])
def test_a_text_completion_is_a_failure(send):
    body = {"choices": [{"text": "Hello there", "finish_reason": "stop"}], "usage": {"completion_tokens": 3}}
    result = measure_level(send(body))
    assert (result.succeeded, result.failed) == (0, 2)


@pytest.mark.parametrize("content_type", ["application/json", "text/plain", "text/event-stream"])
def test_a_stream_of_parts_is_read_under_any_content_type(content_type):
    parts = [{"type": "thinking", "thinking": [{"text": "Hm."}]}, {"type": "text", "text": "Tea, please."}]
    content = streamed_reply(
        {"content": parts}, prompt_tokens=8, completion_tokens=60, prompt_cache_hit_tokens=6
    )[1]
    result = measure_level((200, b": keep-alive\n\n" + content, {"Content-Type": content_type}))
    assert (result.succeeded, result.reply_length_mean, result.output_tokens_mean) == (2, 12, 60)
    assert (result.cache_hit_rate, result.first_token_mean > 0) == (0.75, True)
    assert (result.replies_empty, result.replies_short, result.prompts_cut) == (False, False, False)


@pytest.mark.parametrize("delta", [{"reasoning_content": "Hm."}, {"content": "<think>Hm."}])
def test_replies_of_only_reasoning_are_timed_with_a_warning(delta):
    result = measure_level(streamed_reply(delta, "length"))
    assert (result.succeeded, result.reply_length_mean, result.replies_short) == (2, 0, False)
    assert "only reasoning" in warnings_of(result)


@pytest.mark.parametrize(
    ("usage", "heading", "length"),
    [({"completion_tokens": 3}, "Reply tokens", 3), ({}, "Reply characters", 4)],
)
def test_replies_far_shorter_than_asked_for_show_their_length_with_a_warning(usage, heading, length):
    result = measure_level(streamed_reply({"content": "Yes."}, **usage))
    headings, (row,) = load_wording.table([result])
    assert (float(row[headings.index(heading)][0]), "far shorter" in warnings_of(result)) == (length, True)


@pytest.mark.parametrize("context", [2050, 100_000])
def test_a_server_that_cuts_prompts_is_not_said_to_have_a_full_window(context):
    def respond(request):
        tokens = sum(len(message["content"]) // 4 for message in json.loads(request.body)["messages"])
        return streamed_reply({"content": "Hi"}, prompt_tokens=min(tokens, context))

    with serving(respond) as url:
        target = Target(url=url, timeout=60, openai=OPENAI)
        target, traffic = probe_server(target, Traffic.of("cold", read_conversations(), 8000))
        result = summarize_level([send_one(target, target.request(traffic.turns(1)[0][1]))], output_limit=64)
    method, warnings = load_wording.notes([result.model_copy(update={"batch_size": 1})], "cold")
    is_cut = context == 2050
    assert ("fill the window" in method, "only a part" in " ".join(warnings)) == (not is_cut, is_cut)


@pytest.mark.parametrize(("takes_system", "status"), [(True, 400), (False, 500)])
def test_a_probe_finds_the_order_of_roles_that_a_server_demands(takes_system, status):
    answer = strict_roles(takes_system, status)
    chat = Conversation(
        memory="A pilot.", chat_history=[Message("Bot", "Welcome."), Message("user", "When?")]
    )
    with serving(lambda request: answer(json.loads(request.body))) as url:
        target, _ = probe_server(Target(url=url, timeout=60, openai=OPENAI), Traffic.of("replay", [chat], 64))
        assert (send_one(target, target.request(chat)).reply, target.openai.streaming) == (
            "Aye.",
            "with usage",
        )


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
        target, _ = probe_server(
            Target(url=url, timeout=60, openai=model), Traffic.of("replay", [GREETING], 64)
        )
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
        probe_server(Target(url=url, timeout=60, openai=OPENAI), Traffic.of("replay", [GREETING], 64))
    assert not error.value.transient
