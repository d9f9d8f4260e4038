"""Conversations in each layout. The samples, here and under cases/, are model-written."""

import json
import logging
from pathlib import Path

import pytest

from tiltyard import InputError
from tiltyard.chat.conversation import fingerprint_of
from tiltyard.chat.conversation_files import parse_conversation, read_conversation, read_conversations

CASES = Path(__file__).with_name("cases")
QUESTION, ANSWER = {"role": "user", "content": "When?"}, {"role": "assistant", "content": "At dawn."}
EXCHANGE = [("user", "When?"), ("assistant", "At dawn.")]


def turns_of(chat):
    turns = [(turn.role, turn.named_text) for turn in chat.turns()]
    return [("memory", chat.memory), *turns] if chat.memory else turns


@pytest.fixture
def read(tmp_path, caplog):
    caplog.set_level(logging.INFO, "tiltyard")

    def read(*lines):
        (tmp_path / "chats.jsonl").write_text("\n".join(map(json.dumps, lines)))
        return read_conversations(tmp_path / "chats.jsonl")

    return read


FILES = {
    "value_parts.jsonl": [("user", "When do we sail?"), ("assistant", "At dawn.")],
    "turns.jsonl": [("user", "Describe a harbour.")],
    "batch_requests.jsonl": [("memory", "You run a ferry."), ("user", "When is the next crossing?")],
    "prompt_only.jsonl": [("user", "When is the next crossing?")],
    "chosen_rejected.jsonl": [("user", "When do we sail?"), ("assistant", "We sail at dawn.")],
    "tavern_chat.jsonl": [("assistant", "Pears, fresh today."), ("user", "Two, please.")],
    "card_macros.json": [
        ("memory", "Odo runs the ferry and owes Pia a favour."),
        ("assistant", "Evening, Pia."),
        ("user", "Can you take me across?"),
    ],
    "group_chat.json": [
        ("assistant", "Odo: I sell pears."),
        ("assistant", "Ilse: And I sell rope."),
        ("user", "Who sells rope?"),
    ],
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_is_the_same_conversation_alone_and_as_a_set(name):
    (chat,) = read_conversations(CASES / name)
    assert turns_of(chat) == FILES[name]
    assert len(chat.prompt_lengths()) == 1
    assert read_conversation(CASES / name) == chat


def test_a_questions_category_is_its_tag_and_its_later_turns_are_counted(caplog):
    caplog.set_level(logging.INFO, "tiltyard")
    assert read_conversation(CASES / "turns.jsonl").tags == ("writing",)
    assert read_conversation(CASES / "prompt_only.jsonl").tags == ("travel",)
    assert "left out later turns, as the file has no replies to go before them: 1." in caplog.text


RECORDS = {
    "alpaca": (
        {"instruction": "Translate.", "input": "Good evening.", "output": "Bonsoir."},
        [("user", "Translate.\n\nGood evening."), ("assistant", "Bonsoir.")],
    ),
    "alpaca-from-pandas": ({"instruction": "When?", "input": float("nan"), "output": "At dawn."}, EXCHANGE),
    "alpaca-with-history": (
        {"system": "A pilot.", "history": [["When?", "At dawn."]], "instruction": "Why?", "input": ""},
        [("memory", "A pilot."), *EXCHANGE, ("user", "Why?")],
    ),
    "dolly": (
        {"instruction": "When?", "context": "We sail at dawn."},
        [("user", "When?\n\nWe sail at dawn.")],
    ),
    "orca": ({"system_prompt": "A pilot.", "question": "When?"}, [("memory", "A pilot."), EXCHANGE[0]]),
    "trl": ({"prompt": [QUESTION], "completion": [ANSWER]}, EXCHANGE),
    "arena-hard": ({"turns": [{"content": "When?"}]}, EXCHANGE[:1]),
    "chatbot-arena": ({"conversation_a": [QUESTION, ANSWER], "conversation_b": [QUESTION, ANSWER]}, EXCHANGE),
    "hh-rlhf": ({"chosen": "\n\nHuman: When?\n\nAssistant: At dawn."}, EXCHANGE),
    "split-transcript": ({"prompt": "\n\nHuman: When?", "chosen": "\n\nAssistant: At dawn."}, EXCHANGE),
    "plain-text-asked-for": ({"messages": [QUESTION], "response_format": {"type": "text"}}, EXCHANGE[:1]),
    "responses-in-a-batch": (
        {"custom_id": "a", "body": {"instructions": "A pilot.", "input": [QUESTION]}},
        [("memory", "A pilot."), EXCHANGE[0]],
    ),
    "messages-in-a-cell": ({"messages": str([QUESTION, ANSWER])}, EXCHANGE),
    "beside-an-id-and-a-count": ({"conversation": "c-17", "turns": 1, "prompt": "When?"}, EXCHANGE[:1]),
    "late-system-message": (
        {"messages": [QUESTION, ANSWER, {"role": "system", "content": "A storm."}, QUESTION]},
        [*EXCHANGE, ("system", "A storm."), EXCHANGE[0]],
    ),
    "a-part-in-capitals": (
        {"messages": [QUESTION | {"content": [{"type": "Text", "value": "When?"}]}]},
        EXCHANGE[:1],
    ),
    "several-people": (
        {"messages": [QUESTION | {"name": "Pia"}, QUESTION | {"name": "Ines"}]},
        [("user", "Pia: When?"), ("user", "Ines: When?")],
    ),
    "a-character-called-system": (
        {"messages": [ANSWER | {"name": "Odo"}, ANSWER | {"name": "System"}, QUESTION]},
        [("assistant", "Odo: At dawn."), ("assistant", "System (character): At dawn."), EXCHANGE[0]],
    ),
}


@pytest.mark.parametrize(("record", "turns"), RECORDS.values(), ids=RECORDS)
def test_the_whole_task_is_read_and_nothing_is_left_out(read, caplog, record, turns):
    assert [turns_of(chat) for chat in read(record)] == [turns]
    assert "left out" not in caplog.text.replace("left out the field conversation_b", "")


@pytest.mark.parametrize(
    ("record", "field"),
    [
        ({"question": "Which is a knot?", "choices": ["Jib", "Bowline"]}, "choices"),
        ({"instruction": "Sum it up.", "article": "The ferry ran aground at noon."}, "article"),
        ({"instruction": "Translate.", "source": "渡し船は夜明けに出る"}, "source"),
        ({"instruction": "Translate.", "english": "Good morning"}, "english"),
        ({"instruction": "Translate.", "text": "Ahoy"}, "text"),
        ({"question": "Which is a knot?", "A": "Bowline", "answer": "A"}, "A"),
        ({"question": "Which is a knot?", "option_b": "Jib"}, "option_b"),
        ({"body": {"messages": [QUESTION], "response_format": {"type": "json_object"}}}, "response_format"),
        ({"messages": [QUESTION], "context": "Timetable"}, "context"),
        ({"chat_history": [{"sender": "user", "message": "When?"}], "system": "Pilot"}, "system"),
        ({"body": {"messages": [QUESTION], "tools": [{"function": {"name": "tides"}}]}}, "tools"),
    ],
)
def test_a_field_that_may_hold_part_of_the_task_is_named_when_it_is_left_out(read, caplog, record, field):
    read(record | {"id": "a-1", "created": "2025-05-01 10:00", "tags": ["a tag of many words"]})
    assert [line.partition("left out ")[2] for line in caplog.messages] == [f"the field {field}: 1."]


@pytest.mark.parametrize(
    ("record", "words"),
    [
        ({"conversations": []}, "this conversation is empty"),
        ({"chat_history": [{"sender": "user", "message": " "}]}, "this conversation is empty"),
        ({"user_name": "unused", "character_name": "unused"}, "this conversation is empty"),
        ({"messages": [QUESTION | {"content": [{"type": "image_url"}]}]}, "comes out empty"),
        ({"messages": [QUESTION | {"content": [{"type": "text", "data": "When?"}]}]}, "text without any"),
        ({"prompt": " "}, "there is nothing in prompt"),
        ({"chosen": "At dawn.", "rejected": "No."}, "chosen is only a reply"),
        ({"chosen": [QUESTION | {"role": "Pia"}, ANSWER]}, 'role is "Pia"'),
        ({"memory": "A pilot.", "prompt": "At sea."}, "chat_history is missing"),
        ({"chat_histroy": [], "prompt": "At sea."}, "Did you mean chat_history?"),
        ({"messages": json.dumps([QUESTION, ANSWER])[:-9]}, "Was it cut off?"),
    ],
)
def test_a_record_that_gives_no_conversation_is_refused(read, record, words):
    with pytest.raises(InputError) as refusal:
        read({"messages": [QUESTION]}, record)
    assert "chats.jsonl, line 2: " in str(refusal.value) and words in str(refusal.value)


def test_a_sillytavern_chat_keeps_the_names_of_its_character_and_its_user():
    chat = read_conversation(CASES / "tavern_chat.jsonl")
    assert (chat.bot_name, chat.user_name) == ("Odo", "Traveller")


def test_sillytavern_chats_are_read_as_sillytavern_sends_them_to_a_model(read, caplog):
    header = {"user_name": "unused", "character_name": "unused", "chat_metadata": {"scenario": "A market."}}
    lines = [
        {"name": "Odo", "is_user": False, "mes": "{{char}} has pears.", "swipes": ["Figs.", "Pears."]},
        {"name": "Ilse", "is_user": False, "mes": "{{char}} has rope, {{user}}."},
        {"name": "Odo", "is_user": False, "is_system": True, "mes": "Hidden."},
        {"name": "System", "is_user": False, "mes": "It rains.", "extra": {"type": "narrator"}},
        {"name": "Pia", "is_user": True, "mes": "Rope, please."},
    ]
    group, single = read(header, *lines, header | {"added_by": "an extension"}, lines[0], lines[-1])
    assert turns_of(group) == [
        ("memory", "A market."),
        ("assistant", "Odo: Odo has pears."),
        ("assistant", "Ilse: Ilse has rope, Pia."),
        ("system", "It rains."),
        ("user", "Rope, please."),
    ]
    assert turns_of(single)[1:] == [("assistant", "Odo has pears."), ("user", "Rope, please.")]
    assert "hides from the model: 1." in caplog.text and "not chosen: 2." in caplog.text


@pytest.mark.parametrize(
    ("text", "filled"),
    [
        ("{{Char}} greets {{USER}}.", r"O\1 greets Pia."),
        ("<BOT> greets <USER>.", r"O\1 greets Pia."),
        ("Hello {{ user }}", "Hello {{ user }}"),
        ("ssh <user>@host, <USER>x</USER>, {{time}}", "ssh <user>@host, <USER>x</USER>, {{time}}"),
    ],
)
def test_only_the_macros_for_names_are_filled(read, text, filled):
    (chat,) = read({"bot_name": r"O\1", "user_name": "Pia", "memory": text, "messages": [QUESTION]})
    assert chat.memory == filled


@pytest.mark.parametrize("fields", [{}, {"user_name": "alice"}, {"bot_name": "Bot"}])
def test_macros_stay_in_a_chat_with_no_character(read, fields):
    memory, question = "You write templates such as Hello {{user}}.", "Why is {{user}} blank in -u <USER>?"
    (chat,) = read(fields | {"system": memory, "messages": [QUESTION | {"content": question}]})
    assert turns_of(chat) == [("memory", memory), ("user", question)]


def test_a_card_that_speaks_of_its_character_needs_no_name(read):
    (chat,) = read({"system": "{{char}} greets {{user}}.", "messages": [QUESTION | {"name": "Pia"}]})
    assert chat.memory == "Bot greets Pia."


def test_macros_stay_in_a_request():
    card = json.loads((CASES / "card_macros.json").read_text())
    assert parse_conversation(card, "The conversation").memory == card["memory"]


def test_lines_that_the_last_release_read_keep_their_fingerprint(read):
    chats = read(
        {"prompt": "At sea.", "chat_history": [{"sender": "user", "message": " Hi "}], "category": "a"},
        {
            "messages": [{"role": "system", "content": "A pilot."}, QUESTION | {"name": "Pia"}],
            "prompt": "When?",
        },
        {"messages": [ANSWER | {"name": "Odo"}, QUESTION], "category": "b", "tags": ["sea"]},
        {"system": "A cook.", "conversations": [{"from": "human", "value": "Soup?"}], "id": 7},
    )
    assert fingerprint_of(chats) == "1ffc162cfc042b49"  # As 871728a gives it.
