"""Which lines of a conversations file are one conversation, and which prompts are asked."""

import json
import logging

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tiltyard.arena.prompts import arena_prompts
from tiltyard.chat.conversation import Conversation, fingerprint_of
from tiltyard.chat.conversation_files import read_conversations
from tiltyard.chat.merging import merge
from tiltyard.load.prompts import Traffic, choose_prompts


def line(*texts, **fields):
    roles = ("user", "assistant")
    return {"messages": [{"role": roles[n % 2], "content": text} for n, text in enumerate(texts)], **fields}


@pytest.fixture
def read(tmp_path):
    def read(*lines):
        (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, lines)))
        return read_conversations(tmp_path / "log.jsonl")

    return read


def counts(chats):
    return merge(chats).conversations, merge(chats).prompts


def test_a_log_with_a_line_for_each_request_is_merged_and_the_merge_is_logged(read, store, caplog):
    ferry = ["Is the ferry running?", "Until dusk.", "And tomorrow?", "If the wind drops.", "The fare?"]
    with caplog.at_level(logging.INFO, "tiltyard"):
        chats = read(line(ferry[0]), line("Do you sell bait?"), line(*ferry[:3]), line(*ferry))
    stored = store.add_conversations("log", chats)
    assert (stored.conversations, stored.prompts) == (2, 4)
    assert "merged 4 chats into 2 conversations" in caplog.text and "3 repeats left out" in caplog.text
    prompts = [(p.request.chat_history[-1].message, p.is_first) for p in arena_prompts(chats, "f")[:100]]
    assert sorted(text for text, _ in prompts) == sorted([*ferry[::2], "Do you sell bait?"])
    assert sum(is_first for _, is_first in prompts) == 2


def test_the_same_words_from_another_character_or_from_the_system_are_another_prompt(read):
    def chat(*senders):
        return {"chat_history": [{"sender": sender, "message": "Hi"} for sender in (*senders, "user")]}

    assert counts(
        read(chat("Odo", "Ilse"), chat("Ilse", "Odo"), chat("Odo", "system"), chat("Odo", "Odo"))
    ) == (4, 4)
    assert counts(read(chat("Odo"), chat("Bot"))) == (1, 1)


def test_a_sweep_replays_a_logged_chat_once_and_whole(read):
    chats = read(line("Hi"), line("Hi", "Hey", "Tea?"), line("Hi", "Hey", "Tea?", "Yes", "Milk?"))
    assert Traffic.of("replay", chats, 1024).conversations == (chats[2],)
    assert sorted(len(prompt.chat_history) for prompt in choose_prompts(chats, 3)) == [1, 3, 5]


def test_copies_are_one_conversation_whatever_their_ids_spacing_and_last_replies(read):
    copies = [line(f"Question{' ' * (1 + n % 5)}{n % 12}", f"Reply {n}", session_id=n) for n in range(360)]
    assert counts(read(*copies)) == (12, 12)


@pytest.mark.parametrize(
    "fields",
    [
        lambda number: {"conversation_id": number},
        lambda number: {"sessionId": f"s{number}"},
        lambda number: {"metadata": {"session_id": number}},
        lambda number: {"Chat ID": number, "session_id": ""},
    ],
)
def test_lines_that_share_an_id_are_one_conversation_with_all_their_prompts(read, store, fields):
    chats = read(*(line(f"Window {n}", **fields(n % 3)) for n in range(12)))
    assert counts(chats) == (3, 12)
    assert counts(store.conversations(store.add_conversations("log", chats).fingerprint)) == (3, 12)
    assert [prompt.is_first for prompt in arena_prompts(chats, "f")[:5]] == [True] * 3 + [False] * 2


def test_strangers_who_open_alike_stay_apart_and_their_opening_is_asked_once(read):
    lines = [
        chat for n in range(5) for chat in (line("Hi", session_id=n), line("Hi", "Hey", str(n), session_id=n))
    ]
    assert counts(read(*lines)) == (5, 6)


def test_two_branches_of_one_chat_are_one_conversation_and_another_persona_is_not(read):
    start = ["Hi", "Hey", "Tell me a story"]
    chats = read(
        line(*start), line(*start, "Once", "More"), line(*start, "No", "Why?"), line(*start, system="Odo")
    )
    assert counts(chats) == (2, 6)


def test_ids_that_no_two_lines_share_leave_the_fingerprint_alone(read):
    with_ids = read(*(line(str(n), session_id=n) for n in range(3)))
    assert fingerprint_of(with_ids) == fingerprint_of(read(*(line(str(n)) for n in range(3))))


@given(st.lists(st.text("ab", min_size=1, max_size=4), min_size=1, max_size=8), st.randoms())
def test_each_prompt_is_asked_once_and_copies_add_no_conversation(words, random):
    chats = [Conversation(chat_history=[{"sender": "user", "message": m} for m in word]) for word in words]
    more = [*chats, *random.choices(chats, k=5)]
    prompts = ["".join(m.message for m in p.request.chat_history) for p in arena_prompts(more, "f")[:100]]
    assert sorted(prompts) == sorted({word[: n + 1] for word in words for n in range(len(word))})
    assert counts(more) == counts(chats)
