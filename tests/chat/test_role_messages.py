"""OpenAI's and ShareGPT's conversations. The samples are model-written."""

import json
import logging

import pytest

from tiltyard import InputError
from tiltyard.chat.conversation import Conversation, Message
from tiltyard.chat.conversation_files import read_conversation, read_conversations

CHAT = Conversation(
    memory="A keeper.",
    chat_history=(Message(sender="user", message="Lit?"), Message(sender="Bot", message="Yes.")),
)
TURNS = [{"role": "user", "content": "Lit?"}, {"role": "assistant", "content": "Yes."}]
SHAREGPT_TURNS = [{"from": "human", "value": "Lit?"}, {"from": "gpt", "value": "Yes.", "weight": 1}]
SYSTEM = {"role": "system", "content": "A keeper."}
FORMS = {
    "openai": {"messages": [SYSTEM, *TURNS]},
    "parts": {
        "messages": [{"role": "developer", "content": [{"type": "text", "text": "A keeper."}]}, *TURNS]
    },
    "prompt-is-a-copy": {"prompt": "Lit?", "prompt_id": "1", "messages": [SYSTEM, *TURNS]},
    "from-a-table": {"messages": None, "conversation": [SYSTEM | {"name": None, "tool_calls": None}, *TURNS]},
    "sharegpt": {"id": 7, "conversations": [{"from": "system", "value": "A keeper."}, *SHAREGPT_TURNS]},
    "system-beside": {"system": "A keeper.", "conversations": SHAREGPT_TURNS},
    "capitals": {"Messages": [{"Role": "System", "CONTENT": "A keeper."}, *TURNS]},
    "ours-in-capitals": {
        "Memory": "A keeper.",
        "Chat History": [{"Sender": "user", "Message": "Lit?"}, {"Sender": "Bot", "Message": "Yes."}],
    },
}


@pytest.fixture
def write(tmp_path):
    def write(*values):
        (tmp_path / "chats.json").write_text("\n".join(map(json.dumps, values)))
        return tmp_path / "chats.json"

    return write


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_is_the_same_conversation_in_lines_in_a_list_and_alone(write, form):
    assert read_conversations(write(form, form)) == read_conversations(write([form, form])) == [CHAT] * 2
    assert read_conversation(write(form)) == read_conversation(write([form])) == CHAT


def test_one_conversation_may_be_just_its_messages_but_not_several(write):
    assert read_conversation(write([SYSTEM, *TURNS])) == CHAT
    with pytest.raises(InputError, match="a list of 2 conversations"):
        read_conversation(write([FORMS["openai"]] * 2))


@pytest.mark.parametrize(("name", "sender"), [("Mara", "Mara"), ("User", "Bot")])
def test_names_and_tags_are_kept_and_a_name_never_changes_a_role(write, name, sender):
    named = [TURNS[0] | {"name": "Ines"}, TURNS[1] | {"name": name}]
    chat = read_conversation(write({"messages": named, "tags": ["sea"]}))
    assert (chat.user_name, chat.bot_name, chat.tags) == ("Ines", name, ("sea",))
    assert [message.sender for message in chat.chat_history] == ["user", sender]


def test_what_is_not_a_chat_of_text_is_left_out_and_counted(write, caplog):
    caplog.set_level(logging.INFO, "tiltyard")
    picture = {"type": "image_url", "image_url": {"url": "data:,"}}
    turns = [
        SYSTEM,
        {"role": "user", "content": [picture]},
        {"role": "user", "content": [picture, {"type": "text", "text": "Lit?"}]},
        {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "look"}}]},
        {"role": "tool", "name": "look", "content": {"lit": True}},
        TURNS[1],
    ]
    chats = read_conversations(write({"messages": turns}, {"conversations": [], "system": "A cook."}))
    assert chats == [CHAT, Conversation(memory="A cook.", chat_history=())]
    for words in ("results: 2.", "images: 2.", "without text: 1.", "never speaks in 1 of"):
        assert words in caplog.text


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"messages": "[]"}, 'messages is "[]"; it must be a list of messages'),
        ({"messages": ["Hi"]}, 'messages[0] is "Hi"; it must have role and content'),
        ({"messages": [{"role": "user", "text": "Hi"}]}, "messages[0].content is missing"),
        ({"messages": [{"role": "user", "content": {}}]}, "messages[0].content is a mapping"),
        (
            {"conversations": [{"from": "Ines", "value": ""}]},
            'conversations[0].from is "Ines"; it must be human',
        ),
        (TURNS[0], "this is one message"),
    ],
)
def test_a_mistake_is_named_in_the_files_own_words(write, record, message):
    with pytest.raises(InputError) as refusal:
        read_conversations(write(FORMS["openai"], record))
    assert f"chats.json, line 2: {message}" in str(refusal.value)
