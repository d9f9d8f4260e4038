"""/v1 through OpenAI's own client."""

import openai
import pytest

from tiltyard import InputError
from tiltyard.chat.conversation import Turn
from tiltyard.web.openai_request import parse_completion

HELLO = [{"role": "user", "content": "Hello"}]


@pytest.fixture
def client(api):
    return openai.OpenAI(base_url=f"{api.url}/v1", api_key=api.keys["bob"], max_retries=0)


def parse(**body):
    return parse_completion({"model": "a_v1", "messages": HELLO} | body)


def conversation_of(*messages):
    fields = ("role", "content", "name")
    return parse(messages=[dict(zip(fields, message, strict=False)) for message in messages]).conversation()


def test_the_openai_client_is_understood_and_understands_each_refusal(api, client):
    model_id, pending = api.submit("deployed"), api.submit()
    create = client.chat.completions.create
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "assistant", "content": "Hi."},
        {"role": "user", "content": [{"type": "text", "text": "Hello"}]},
    ]
    with client.chat.completions.stream(
        model=model_id, messages=messages, stop="!", temperature=0, stream_options={"include_usage": True}
    ) as stream:
        completion = stream.get_final_completion()
    choice = completion.choices[0]
    assert (choice.message.content, choice.finish_reason, completion.usage.total_tokens) == (
        "Hello",
        "stop",
        7,
    )
    ((_, conversation, overrides),) = api.requests
    assert (conversation.memory, [m.from_user for m in conversation.chat_history]) == (
        "Be brief.",
        [False, True],
    )
    assert overrides.model_dump(exclude_unset=True) == {"stopping_words": ("!",), "temperature": 0}
    assert ([model.id for model in client.models.list()], client.models.retrieve(model_id).owned_by) == (
        [model_id],
        "ann",
    )

    for error, words, request in [
        (openai.NotFoundError, "no submission gpt", {"model": "gpt"}),
        (openai.BadRequestError, "is pending", {"model": pending}),
        (openai.BadRequestError, "n is not supported", {"n": 2}),
        (openai.BadRequestError, "at most 2", {"temperature": 3}),
        (
            openai.BadRequestError,
            "only parts of text",
            {"messages": [{"role": "user", "content": [{"type": "image_url"}]}]},
        ),
    ]:
        with pytest.raises(error, match=words):
            create(**{"model": model_id, "messages": HELLO} | request)
    with pytest.raises(openai.AuthenticationError):
        client.with_options(api_key="wrong").models.list()


def test_what_a_client_sends_reaches_the_model(api, client):
    sampling = {"top_k": 0, "min_p": 0.05, "repetition_penalty": 1.1, "best_of": 2}
    messages = [*HELLO, {"role": "assistant", "content": None}, {"role": "system", "content": "Whisper."}]
    client.chat.completions.create(
        model=api.submit("deployed"), messages=messages, top_p=0, stop="", max_tokens=300, extra_body=sampling
    )
    ((_, conversation, overrides),) = api.requests
    assert overrides.model_dump(exclude_unset=True) == sampling | {"temperature": 0, "max_output_tokens": 300}
    assert conversation.turns() == (Turn("user", "Hello"), Turn("assistant", ""), Turn("system", "Whisper."))


def test_a_reply_can_be_sent_back_as_the_client_dumps_it(api, client):
    create, model_id = client.chat.completions.create, api.submit("deployed")
    reply = create(model=model_id, messages=HELLO).choices[0].message
    create(model=model_id, messages=[*HELLO, reply.model_dump(), *HELLO])
    assert api.requests[1][1].turns()[1] == Turn("assistant", reply.content)


def test_only_the_leading_system_messages_are_the_memory():
    chat = conversation_of(
        ("system", "A keeper."),
        ("system", None),
        ("developer", "Who goes there?", "example_assistant"),
        ("user", "Hello"),
        ("developer", "It is night."),
        ("assistant", "Hush."),
    )
    assert chat.memory == "A keeper.\n\nexample_assistant: Who goes there?"
    assert chat.turns() == (Turn("user", "Hello"), Turn("system", "It is night."), Turn("assistant", "Hush."))


def test_two_speakers_names_are_the_bots_and_the_users():
    chat = conversation_of(("assistant", "Welcome.", "Odo"), ("user", "Hi", "Pia"), ("assistant", "Sit."))
    assert (chat.bot_name, chat.user_name) == ("Odo", "Pia")
    assert chat.turns() == (Turn("assistant", "Welcome."), Turn("user", "Hi"), Turn("assistant", "Sit."))


def test_each_line_of_a_group_keeps_its_speaker():
    chat = conversation_of(
        ("user", "Hi", "Pia"),
        ("assistant", "Hm.", "Ilse"),
        ("user", "Ho", "Bo"),
        ("assistant", "Sit.", "Odo"),
    )
    assert [turn.named_text for turn in chat.turns()] == ["Pia: Hi", "Ilse: Hm.", "Bo: Ho", "Odo: Sit."]
    assert (chat.bot_name, chat.user_name) == ("Odo", "You")


def test_a_name_never_changes_a_role():
    chat = conversation_of(("assistant", "a", "User"), ("assistant", "b", "System"), ("system", "c"))
    assert [turn.role for turn in chat.turns()] == ["assistant", "assistant", "system"]


@pytest.mark.parametrize(
    ("body", "params"),
    [
        ({"n": 1, "stream": False, "logprobs": False, "stop": [], "tools": [], "logit_bias": {}}, {}),
        ({"seed": -1, "top_a": 0, "typical_p": 1.0, "min_tokens": 0, "reasoning_effort": "none"}, {}),
        ({"user": "u", "metadata": {"a": "b"}, "tool_choice": "auto", "stop": None, "grammar": None}, {}),
        ({"temperature": 0, "seed": 42}, {"temperature": 0}),
        ({"temperature": 1, "top_p": 0}, {"temperature": 0}),
        ({"stop": ["", "\n", "C:\\new"]}, {"stopping_words": ("\n", "C:\\new")}),
        ({"max_tokens": 9, "max_completion_tokens": 9}, {"max_output_tokens": 9}),
    ],
)
def test_values_that_have_no_effect_are_accepted(body, params):
    overrides = parse(**body).params()
    assert (overrides.model_dump(exclude_unset=True) if overrides else {}) == params


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"seed": 0}, "seed is not supported. Remove it, or send -1."),
        ({"min_tokens": 5}, "min_tokens is not supported"),
        ({"reasoning_effort": "high"}, 'Remove it, or send "none".'),
        ({"add_generation_prompt": False}, "Remove it, or send true."),
        ({"web_search_options": {}}, "web_search_options is not supported"),
        ({"top_a": 0.2}, "top_a is not supported"),
        ({"do_sample": False}, "do_sample is not supported. Remove it."),
        ({"temprature": 0.5}, "Did you mean temperature?"),
        ({"max_tokens": 9, "max_completion_tokens": 8}, "differ. Remove one."),
        ({"top_k": 2**64}, "at most 500000"),
        ({"repetition_penalty": 1e-45}, "at least 0.01"),
        ({"messages": [{"role": "tool", "content": "4"}]}, 'messages[0].role is "tool"'),
        (
            {"messages": [*HELLO, {"role": "assistant", "content": None, "tool_calls": [{}]}]},
            "messages[1].tool_calls is not",
        ),
        ({"messages": [{"role": "assistant", "content": "I", "prefix": True}]}, "prefix is not supported"),
        ({"messages": [{"role": "user", "contents": "Hi"}]}, "messages[0].content is missing"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(body, words):
    with pytest.raises(InputError) as refusal:
        parse(**body)
    assert words in str(refusal.value)
