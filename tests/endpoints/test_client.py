"""What the client makes of each answer. The shapes are from providers' docs and public reports."""

import asyncio
import threading
import time
from contextlib import suppress

import pytest

from support.endpoints import BODY, completed, in_turn, strict_roles
from support.servers import completion, openai
from tiltyard.endpoints.client import EndpointAddress, EndpointClient
from tiltyard.endpoints.request import outline
from tiltyard.endpoints.response import read_response
from tiltyard.errors import Fault, Refused


@pytest.fixture(autouse=True)
def short_backoff(monkeypatch):
    monkeypatch.setattr("tiltyard.endpoints.client._MIN_BACKOFF", 0.02)


def test_a_retry_waits_for_as_long_as_retry_after_says():
    with openai(in_turn((429, {}, {"Retry-After": 0.2}), "Yes")) as endpoint:
        assert completed(endpoint.url) == ["Yes"]
    assert endpoint.times[1] - endpoint.times[0] >= 0.2


@pytest.mark.parametrize(
    "response",
    [
        (200, {"error": "upstream"}, {}),
        (200, {"error": {"code": 502}}, {}),
        completion("Half a", finish_reason="error"),
        (402, {"error": {"code": 402, "message": "in-flight budget"}}, {"Retry-After": 0}),
        (429, [{"error": {"code": 429, "message": "You exceeded your current quota"}}], {}),
    ],
)
def test_a_transient_failure_is_retried(response):
    with openai(in_turn(response, "Yes")) as endpoint:
        assert completed(endpoint.url) == ["Yes"]


def test_retries_back_off_and_end_at_the_deadline_with_the_setting_named(monkeypatch):
    monkeypatch.setattr("tiltyard.endpoints.client._MIN_BACKOFF", 0.25)
    with (
        openai(in_turn((503, {"error": "down"}, {}))) as endpoint,
        pytest.raises(Fault, match=r"endpoint_deadline.*503"),
    ):
        completed(endpoint.url, retry_seconds=0.5)
    assert 1 < len(endpoint.times) < 6


@pytest.mark.parametrize(
    ("response", "words"),
    [
        ((401, {"error": "Bad key SECRET"}, {}), "Check the key"),
        ((200, {"error": {"code": "401"}}, {}), "Check the key"),
        ((404, {}, {}), "Check the model's name"),
        ((307, {}, {"Location": "/v1/chat/completions"}), "HTTP 307"),
        ((200, {"hello": "world"}, {}), "not a chat completion"),
        ((200, b"<html>", {}), "not a chat completion"),
        ((200, {"choices": [{}]}, {}), "not a chat completion"),
        ((200, {"choices": [{"text": "Hi", "finish_reason": "stop"}]}, {}), "not a chat completion"),
        ((200, {"choices": [{"delta": {"content": "Hi"}, "finish_reason": "length"}]}, {}), "not a chat"),
        ((200, b'data: {"choices": [{"text": "Hi", "finish_reason": "stop"}]}', {}), "not a chat completion"),
        ((200, b'event: error\ndata: {"error": {"code": 402}}', {}), "out of credit"),
        ((429, {"error": {"type": "insufficient_quota"}}, {}), "out of credit"),
        ((402, b"", {}), "out of credit"),
        ((200, {"error": {"code": 402}}, {}), "out of credit"),
        ((400, {"error": {"message": "Your credit balance is too low"}}, {}), "out of credit"),
    ],
)
def test_a_permanent_failure_is_not_retried_and_does_not_show_the_key(response, words):
    with openai(in_turn(response)) as endpoint, pytest.raises(Fault, match=words) as error:
        completed(endpoint.url)
    assert (len(endpoint.times), type(error.value), "SECRET" in str(error.value)) == (1, Fault, False)


@pytest.mark.parametrize(
    "response",
    [
        (200, {"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT", "index": 0}]}, {}),
        (403, {"error": {"code": 403, "metadata": {"reasons": ["violence"]}}}, {}),
        (200, {"error": {"code": 403, "metadata": {"reasons": ["violence"]}}}, {}),
        completion("", finish_reason="content_filter"),
        completion("It began", finish_reason="content_filter"),
        (400, {"error": {"code": "content_filter"}}, {}),
        (200, {"choices": [{"message": {"content": None, "refusal": "I can't."}}]}, {}),
    ],
)
def test_a_filter_refuses_one_prompt_with_no_further_request(response):
    with openai(in_turn(response)) as endpoint, pytest.raises(Refused):
        completed(endpoint.url)
    assert len(endpoint.times) == 1


@pytest.mark.parametrize(
    "refusal",
    [
        (400, {"error": "not this"}, {}),
        (403, b"<html>not this</html>", {}),
        (200, {"error": {"code": 403, "message": "not this"}}, {}),
        (200, {"id": "not this", "choices": []}, {}),
        *(
            (200, {"id": "not this", "choices": [{"finish_reason": reason}]}, {})
            for reason in ("SPII", "OTHER", "MALFORMED_FUNCTION_CALL")
        ),
    ],
)
def test_one_refused_request_is_distinguished_from_an_endpoint_that_refuses_all(refusal):
    for answers, kind in (((refusal, "Hi"), Refused), ((refusal,), Fault)):
        with openai(in_turn(*answers)) as endpoint, pytest.raises(Fault, match="not this") as error:
            completed(endpoint.url)
        assert type(error.value) is kind


@pytest.mark.parametrize("message", ['"message": {"content": null}, ', ""])
def test_a_limit_that_was_reached_before_any_text_gives_an_empty_capped_completion(message):
    result = read_response(200, f'{{"choices": [{{{message}"finish_reason": "length"}}]}}'.encode(), None)
    assert (result.text, result.was_capped) == ("", True)


def test_reasoning_in_the_content_is_returned_unchanged():
    with openai(in_turn("<think>Hm.</think>A")) as endpoint:
        assert completed(endpoint.url) == ["<think>Hm.</think>A"]


@pytest.mark.parametrize("key", ["SECRET", "x", "token", "e"])
@pytest.mark.parametrize("error", ["'temperature' does not support 0", "Temperature must be greater than 0"])
def test_a_reasoning_model_gets_the_parameters_that_it_takes_whatever_the_key(error, key):
    def strict(body):
        if "max_tokens" in body:
            return 400, {"error": "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'."}, {}
        return (400, {"error": error}, {}) if "temperature" in body else "Yes"

    lines = []
    with openai(strict) as endpoint:
        completed(endpoint.url, 3, key=key, log=lines.append)
    sent = {"model": "m", "messages": BODY["messages"], "max_completion_tokens": 5}
    assert (endpoint.answered, len(lines)) == ([sent] * 3, 1)


def one_by_one(url, *bodies):
    """The reply to each body, or None for a refusal, through one client."""

    async def reply(client, body):
        with suppress(Refused):
            return (await client.complete(body)).text

    async def ask():
        async with EndpointClient(EndpointAddress(url=url, model="m"), 30, print) as client:
            return [await reply(client, body) for body in bodies]

    return asyncio.run(ask())


def test_an_error_that_quotes_one_prompt_changes_no_parameter_of_the_next():
    def answer(body):
        is_long = len(body["messages"][0]["content"]) > 10
        return (422, {"detail": [{"msg": "too long", "input": body}]}, {}) if is_long else "Yes"

    body = BODY | {"stop": ["END"]}
    long = body | {"messages": messages(("user", "Do I use max_completion_tokens?"))}
    with openai(answer) as endpoint:
        assert one_by_one(endpoint.url, long, body) == [None, "Yes"]
    assert endpoint.answered[-1] == body | {"model": "m"}


def with_persona(text):
    return {"messages": messages(("system", "A ferry pilot."), ("user", text))}


@pytest.mark.parametrize("errors", [1, 2])
def test_a_spurious_400_changes_the_roles_of_no_later_prompt(errors):
    with openai(in_turn(*[(400, {"error": "Provider returned error"}, {})] * errors, "Aye.")) as endpoint:
        assert one_by_one(endpoint.url, with_persona("Tea?"), with_persona("When?")) == [None, "Aye."]
    assert endpoint.answered[-1]["messages"] == with_persona("When?")["messages"]


def test_a_prompt_just_over_the_context_changes_no_roles_and_each_probe_is_asked_once():
    def answer(body):
        tokens = sum(4 + len(message["content"].split()) for message in body["messages"])
        return (400, {"error": "The context length is 50 tokens"}, {}) if tokens > 50 else "Aye."

    long, short = with_persona("word " * 41), with_persona("When?")
    with openai(answer) as endpoint:
        assert one_by_one(endpoint.url, long, long, short) == [None, None, "Aye."]
    greeting = messages(("user", "Hello!"))
    probes = [messages(("user", "Hello!\n\nHello!")), messages(("system", "Hello!"), ("user", "Hello!"))]
    assert [body["messages"] for body in endpoint.answered] == [
        *probes,
        greeting,
        greeting,
        short["messages"],
    ]


@pytest.mark.parametrize(
    ("roles", "outlined"),
    [("s" + "ua" * 50 + "u", "suau"), ("au" * 50, "auau"), ("ua" * 20 + "uu" + "au" * 20, "uauu")],
)
def test_an_outline_is_short_and_keeps_what_a_template_may_refuse(roles, outlined):
    result = outline(messages(*((role, "Many words.") for role in roles)))
    assert result == messages(*((role, "Hello!") for role in outlined))


def messages(*pairs):
    return [{"role": role, "content": content} for role, content in pairs]


@pytest.mark.parametrize("status", [400, 500])
@pytest.mark.parametrize(
    ("takes_system", "opening", "probes"),
    [(True, [("system", "A ferry pilot."), ("user", "...")], 2), (False, [("user", "A ferry pilot.")], 3)],
)
def test_roles_are_made_to_alternate_for_a_strict_endpoint_which_is_probed_once(
    takes_system, opening, probes, status
):
    chat = [
        ("system", "A ferry pilot."),
        ("assistant", "Welcome aboard."),
        ("user", "Hi."),
        ("user", "When?"),
    ]
    seen, answer = [], strict_roles(takes_system, status)
    with openai(lambda body: seen.append(body["messages"]) or answer(body)) as endpoint:
        assert completed(endpoint.url, 2, body={"messages": messages(*chat)}, at_once=1) == ["Aye."] * 2
    assert seen[0] == messages(*chat)
    assert seen[1 + probes :] == [messages(*opening, chat[1], ("user", "Hi.\n\nWhen?"))] * 2


def test_concurrent_calls_share_their_probes_even_where_a_parameter_is_refused_too():
    answer, answered, lines = strict_roles(takes_system=False), [], []

    def strict(body):
        if "temperature" in body:
            return 400, {"error": "No temperature"}, {}
        answered.append((response := answer(body))[0] == 200)
        return response

    with openai(strict) as endpoint:
        assert completed(endpoint.url, 4, body=BODY | with_persona("Tea?"), log=lines.append) == ["Aye."] * 4
    assert (sum(answered), len(lines)) == (4 + 1, 2)


@pytest.mark.parametrize(
    ("text", "usage", "warnings"),
    [
        ("some words " * 3000, {"prompt_tokens": 2050}, 1),
        ("你好世界" * 2000, {"prompt_tokens": 2050}, 1),
        ("some words " * 3000, {"prompt_tokens": 6000}, 0),
        ("some words " * 3000, {"prompt_tokens": 300, "prompt_cache_hit_tokens": 5700}, 0),
        (" " * 30_000 + "Hi", {"prompt_tokens": 250}, 0),
    ],
    ids=["cut", "cut Chinese", "whole", "cached", "spaces"],
)
def test_a_server_that_reads_only_a_part_of_the_prompt_gets_one_warning(text, usage, warnings):
    lines = []
    with openai(in_turn((200, completion("A")[1] | {"usage": usage}, {}))) as endpoint:
        completed(endpoint.url, 2, body={"messages": messages(("user", text))}, log=lines.append)
    assert ["read only 2,050 tokens" in line for line in lines] == [True] * warnings


def test_calls_start_no_faster_than_the_rate():
    started = time.monotonic()
    with openai(in_turn("Yes")) as endpoint:
        completed(endpoint.url, count=6, rate=25)
    assert endpoint.times[-1] - started >= 0.2


def test_concurrent_calls_are_not_capped_at_the_http_librarys_100_connections():
    all_arrived = threading.Barrier(101, timeout=20)

    def answer(_):
        all_arrived.wait()
        return "Yes"

    with openai(answer) as endpoint:
        assert completed(endpoint.url, count=101) == ["Yes"] * 101


def test_a_cancelled_caller_gets_the_answer_in_flight_and_starts_no_other_call():
    arrived, cancelled, stored = threading.Event(), threading.Event(), []

    def answer(_):
        arrived.set()
        cancelled.wait(20)
        return "Paid for"

    async def work(client):
        for _ in range(2):
            stored.append((await client.complete(BODY)).text)

    async def main(url):
        async with EndpointClient(EndpointAddress(url=url, model="m"), 30, print) as client:
            task = asyncio.create_task(work(client))
            await asyncio.to_thread(arrived.wait, 20)
            task.cancel()
            await asyncio.sleep(0)
            cancelled.set()
            await asyncio.wait([task])
            return task.cancelled()

    with openai(answer) as endpoint:
        assert (asyncio.run(main(endpoint.url)), stored, len(endpoint.times)) == (True, ["Paid for"], 1)
