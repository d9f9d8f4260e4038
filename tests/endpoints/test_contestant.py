"""An endpoint as a contestant: from the user's file, through the store, to what is sent and recorded."""

import asyncio
import json
import pickle
from types import SimpleNamespace

import pytest
from sqlalchemy import update

import tiltyard
from support.endpoints import in_turn
from support.servers import completion, openai
from tiltyard.chat.conversation import GREETING, Conversation
from tiltyard.endpoints.request import chat_body
from tiltyard.errors import Fault
from tiltyard.lifecycle.stages.clients import DriverClients
from tiltyard.service.permissions import admit
from tiltyard.settings.operator import Settings
from tiltyard.store import tables
from tiltyard.store.lineup import Lineup
from tiltyard.submissions.endpoint_model import EndpointModel
from tiltyard.submissions.generation import GenerationParams
from tiltyard.submissions.reading import read_for_sending, read_submission
from tiltyard.web.submit_form import filled_in, read_form

PENALTIES = {"presence_penalty": 0.0, "frequency_penalty": 0.0, "repetition_penalty": 1.0}
DEFAULTS = {"temperature": 1.0, "top_p": 1.0, "min_p": 0.0, "top_k": 40} | PENALTIES
HELLO = {"model": "m", "messages": [{"role": "user", "content": "Hello!"}], "max_tokens": 64}


@pytest.fixture
def context(store):
    return SimpleNamespace(store=store, log=lambda _: print)


@pytest.fixture
def written(tmp_path):
    def write(url, **params):
        endpoint = {"url": url, "model": "m", "requests_per_second": 1000}
        (tmp_path / "s.json").write_text(json.dumps({"endpoint": endpoint, "generation_params": params}))
        return tmp_path / "s.json"

    return write


def stored(store, submission):
    if not isinstance(submission, EndpointModel):
        submission = read_submission(submission, Settings())
    return store.get(
        store.add(Lineup.of([submission]), Settings(), store.add_conversations("c", [GREETING]), "ann")[0]
    )


def reply_of(context, state):
    async def ask():
        async with state.submission.client(DriverClients(context, state)) as asking:
            return await asking(GREETING)

    return asyncio.run(ask())


def greet(context, state):
    return DriverClients(context, state).greet(state.submission.endpoint, state.submission.generation_params)


def swept_with(context, state):
    target = pickle.loads(pickle.dumps(DriverClients(context, state).load_target(deadline=0)))
    return target.openai.model_copy(update={"streaming": "off"}).body(GREETING)


def test_the_persona_and_the_scene_are_the_system_message():
    history = [{"sender": "Mara", "message": "Hi"}, {"sender": "user", "message": "Tea?"}]
    body = chat_body(
        Conversation(memory="Keeper.", prompt="Storm.", chat_history=history), GenerationParams()
    )
    roles = [("system", "Keeper.\n\nStorm."), ("assistant", "Hi"), ("user", "Tea?")]
    assert body == {"messages": [{"role": role, "content": text} for role, text in roles], "max_tokens": 64}


@pytest.mark.parametrize("params", [{}, {"top_k": 40, "top_p": 0.9}, {"temperature": 1}, DEFAULTS])
def test_exactly_what_was_written_is_sent_and_recorded_by_every_way_in(context, store, written, params):
    shown = dict.fromkeys(DEFAULTS) | params
    with openai(in_turn("Hi")) as endpoint:
        path, settings = written(endpoint.url, **params), Settings(api_endpoints=[endpoint.url])
        first, checked = stored(store, path), tiltyard.check(path)
        others = (
            EndpointModel.model_validate(read_for_sending(path, str)),
            read_form(filled_in(first)),
            EndpointModel.model_validate(checked),
        )
        for state in (first, *(stored(store, admit(one, settings, "Here")) for one in others)):
            reply_of(context, state)
            assert endpoint.answered[-1] == swept_with(context, state) == HELLO | params
            assert tiltyard.show(state.id)["generation_params"].items() >= shown.items()
    assert checked["generation_params"].items() >= shown.items()


def test_an_endpoint_that_was_stored_with_every_default_keeps_its_record_and_its_requests(
    context, store, written
):
    rest = {"stopping_words": ["\n"], "max_input_tokens": 1024, "best_of": 1, "max_output_tokens": 64}
    params = DEFAULTS | {"top_p": 0.9} | rest
    with openai(in_turn("Hi")) as endpoint:
        old = stored(store, written(endpoint.url)).submission.model_dump() | {"generation_params": params}
        with store._write() as connection:
            connection.execute(update(tables.submissions).values(submission=old))
        reply_of(context, state := store.get("m_v1"))
    sent = HELLO | {"temperature": 1, "top_p": 0.9, "stop": ["\n"]}
    assert (endpoint.answered, swept_with(context, state)) == ([sent], sent)
    assert tiltyard.show("m_v1")["generation_params"] == params


@pytest.mark.parametrize(
    ("error", "advice"),
    [
        ("'temperature' does not support 0", "Remove generation_params.temperature."),
        ("`temperature` and `top_p` cannot both be given", "temperature or generation_params.top_p."),
        ("Bad request", "It may not take generation_params.temperature or generation_params.top_p."),
    ],
)
def test_a_written_parameter_that_is_refused_is_named_and_not_dropped(context, store, written, error, advice):
    with (
        openai(lambda body: (400, {"error": error}, {}) if "temperature" in body else "Hi") as endpoint,
        pytest.raises(Fault) as fault,
    ):
        asyncio.run(greet(context, stored(store, written(endpoint.url, temperature=0, top_p=0.5))))
    assert (str(fault.value).endswith(advice), endpoint.answered) == (True, [])


@pytest.mark.parametrize(
    ("content", "reply", "capped"),
    [
        ("Aye.\nYou: And then", "Aye.", False),
        ("<think>\nHm.\n</think>\n\nAye. END\nMore", "Aye.", False),
        ("Hm.\n</think>\n\nAye, and", "Aye, and", True),
        (
            "Qwen ends its thoughts with </think> and then",
            "Qwen ends its thoughts with </think> and then",
            True,
        ),
        ("I end with </think> soon.</think> \r\nAye, and", "Aye, and", True),
        ("<think>\nHm, and", "", True),
    ],
)
def test_a_reply_is_what_follows_the_thoughts_up_to_a_stop_word(
    context, store, written, content, reply, capped
):
    refusal, answer = (400, {"error": "Bad request"}, {}), completion(content, finish_reason="length")
    with openai(lambda body: refusal if "stop" in body else answer) as endpoint:
        found = reply_of(context, stored(store, written(endpoint.url, stopping_words=["\n", "END"])))
    assert (found.model_output, found.reply_capped) == (reply, capped)


@pytest.mark.parametrize(
    "response",
    [
        completion("<think>Hm, and", finish_reason="length"),
        completion("<think>Hm.</think>", finish_reason="stop"),
        completion(None, finish_reason="length"),
        (200, {"choices": [{"message": {"content": "", "reasoning_content": "Hm."}}]}, {}),
    ],
)
def test_preflight_fails_an_endpoint_that_only_reasons(context, store, written, response):
    with (
        openai(in_turn(response)) as endpoint,
        pytest.raises(Fault, match=r"Raise generation_params\.max_output"),
    ):
        asyncio.run(greet(context, stored(store, written(endpoint.url))))
