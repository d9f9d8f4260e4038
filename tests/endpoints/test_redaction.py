import json
from urllib.parse import quote

import pytest

from support.endpoints import completed, in_turn
from support.servers import completion, openai, serving
from tiltyard.chat.conversation import GREETING
from tiltyard.endpoints.redaction import redact_error, redact_reply
from tiltyard.errors import Fault
from tiltyard.load.probe import send_one
from tiltyard.load.targets import OpenAiModel, Target
from tiltyard.submissions.generation import GenerationParams

KEY = 'sk-Ab1/Cd2+Ef3&Gh4"Ij5%41Kl6\\Mn7='


def as_json(text):
    return json.dumps(text)[1:-1].replace("/", "\\/")


def as_unicode(text):
    return "".join(f"\\u{ord(letter):04X}" for letter in text)


def as_percent(text):
    return quote(text, safe="")


def as_html(text):
    names = {"&": "&amp;", '"': "&quot;", "/": "&#x2F;", "+": "&#43;", "=": "&equals;"}
    return "".join(names.get(letter, letter) for letter in text)


ESCAPES = [str, as_json, as_unicode, as_percent, as_html]


@pytest.mark.parametrize("outer", ESCAPES)
def test_a_key_is_hidden_under_any_two_escapes(outer):
    for inner in ESCAPES:
        assert redact_error(f"Bad key {outer(inner(KEY))}, sorry.", KEY) == "Bad key [key], sorry."


@pytest.mark.parametrize("escape", ESCAPES)
def test_the_start_and_end_of_a_shortened_key_are_hidden(escape):
    assert redact_error(f"{escape(KEY[:12])}...{escape(KEY[-8:])}", KEY) == "[key]...[key]"


@pytest.mark.parametrize("key", ["EMPTY", "anything", "A", "sk-no-key-required"])
def test_a_placeholder_for_a_key_changes_no_reply(key):
    reply = "A: is anything required? It is EMPTY."
    assert redact_reply(reply, key) == reply


@pytest.mark.parametrize("padding", [0, 480])
def test_the_client_and_the_sweep_show_no_part_of_a_key_where_they_cut_an_error(padding):
    response = (401, f'{{"error": "{"x" * padding}{as_json(KEY)}"}}'.encode(), {})
    with openai(in_turn(response)) as endpoint, pytest.raises(Fault) as error:
        completed(endpoint.url, key=KEY)
    for message in (str(error.value), sweep_timing(response).error):
        assert ("[key]" in message, "Ab1" in message) == (True, False)


def test_a_key_in_a_reply_is_hidden():
    with openai(in_turn(f"Your key is {KEY}.")) as endpoint:
        assert completed(endpoint.url, key=KEY) == ["Your key is [key]."]
    assert sweep_timing(completion(f"Your key is {KEY}.")).reply == "Your key is [key]."


def test_a_key_in_an_answer_that_is_not_http_is_hidden():
    with serving(lambda request: request.wfile.write(f"{KEY}\r\n\r\n".encode()) and None) as url:
        target = Target(url=url, timeout=60, key=KEY)
        error = send_one(target, target.request(GREETING)).error
    assert ("[key]" in error, "Ab1" in error, "Mn7" in error) == (True, False, False), error


def sweep_timing(response):
    with serving(lambda _: response) as url:
        target = Target(url=url, timeout=60, key=KEY, openai=OpenAiModel(name="m", params=GenerationParams()))
        return send_one(target, target.request(GREETING))
