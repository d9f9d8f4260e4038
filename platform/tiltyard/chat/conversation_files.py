"""Reading conversations from a file or from a mapping."""

import os
from collections import Counter
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from tiltyard.chat.conversation import Conversation, fingerprint_of
from tiltyard.chat.macros import fill_macros
from tiltyard.chat.merging import merge
from tiltyard.chat.parsing import to_conversation
from tiltyard.errors import InputError
from tiltyard.files.documents import read_document
from tiltyard.files.records import parse_records
from tiltyard.files.sillytavern import group_chat_lines
from tiltyard.files.text import open_text
from tiltyard.progress import log_info
from tiltyard.schema.hints import snake_case

STARTER = Path(__file__).with_name("starter.jsonl")
STARTER_NAME = "the starter set"

_ID_FIELDS = {"conversationid", "sessionid", "chatid", "threadid"}


def read_conversation(path: Path) -> Conversation:
    if path.suffix.lower() in (".jsonl", ".ndjson"):
        with open_text(path) as file:
            data = [record for _, record in parse_records(file, str(path))]
    else:
        data = read_document(path)
    if isinstance(data, list):
        data = [record for _, record in group_chat_lines(("", item) for item in data)]
    return _check_and_fill(parse_conversation(data, str(path)), str(path))


def parse_conversation(data: Any, where: str) -> Conversation:
    """The conversation in a record of any layout. Its macros stay unfilled, as in a request."""
    left_out: Counter[str] = Counter()
    conversation = to_conversation(data, where, left_out)
    log_left_out(left_out, where)
    return conversation


def conversation_of(source: str | Path | Mapping[str, object]) -> Conversation:
    if isinstance(source, Mapping):
        return parse_conversation(dict(source), "The conversation")
    return read_conversation(Path(os.path.expanduser(source)))  # noqa: PTH111 - pathlib raises on ~nobody.


def is_starter(fingerprint: str) -> bool:
    return fingerprint == _starter_fingerprint()


@cache
def _starter_fingerprint() -> str:
    return fingerprint_of(read_conversations())


def read_conversations(path: Path | None = None) -> list[Conversation]:
    """The conversations in a file, or by default the model-written starter set."""
    path = path or STARTER
    left_out: Counter[str] = Counter()
    conversations, ids = [], []
    with open_text(path) as file:
        for where, data in group_chat_lines(parse_records(file, str(path))):
            conversations.append(_check_and_fill(to_conversation(data, where, left_out), where))
            ids.append(_ids(data))
    if not conversations:
        raise InputError(f"{path}: there are no conversations in it. Write one chat request a line.")
    silent = sum(not any(message.from_user for message in chat.chat_history) for chat in conversations)
    if silent == len(conversations):
        raise InputError(f'{path}: no message has the sender "user", so there is nothing to reply to.')
    if silent:
        log_info(f"{path}: the user never speaks in {silent:,} of the conversations, so they give no prompt.")
    log_left_out(left_out, str(path))
    conversations = _with_shared_ids(conversations, ids)
    _log_merges(conversations, str(path))
    return conversations


def _check_and_fill(chat: Conversation, where: str) -> Conversation:
    """The chat with its macros filled. Refuses an empty chat; a name or a persona alone is enough."""
    texts = (chat.memory, chat.prompt, *(message.message for message in chat.chat_history))
    is_named = not chat.model_fields_set.isdisjoint(("bot_name", "user_name"))
    if not any(map(str.strip, texts)) and (chat.chat_history or not is_named):
        raise InputError(f"{where}: this conversation is empty.")
    return fill_macros(chat)


def _ids(data: Any) -> list[tuple[str, str]]:
    """A record's conversation and session ids as (field, id) pairs. Request logs nest them."""
    if not isinstance(data, dict):
        return []
    top_level = [
        (field, str(value).strip())
        for name, value in data.items()
        if type(value) in (str, int) and (field := snake_case(name).replace("_", "")) in _ID_FIELDS
    ]
    nested = _ids(data.get("metadata")) + _ids(data.get("body"))
    return [(field, value) for field, value in top_level if value] + nested


def _with_shared_ids(chats: list[Conversation], ids: list[list[tuple[str, str]]]) -> list[Conversation]:
    """The chats with a number for each shared id. A session id may be a secret, so none is stored."""
    counts = Counter(key for chat_ids in ids for key in dict.fromkeys(chat_ids))
    numbers = {key: str(number) for number, key in enumerate(key for key in counts if counts[key] > 1)}
    shared = (tuple(numbers[key] for key in chat_ids if key in numbers) for chat_ids in ids)
    return [
        chat.model_copy(update={"shared_ids": shared_ids}) if shared_ids else chat
        for chat, shared_ids in zip(chats, shared, strict=True)
    ]


def _log_merges(chats: list[Conversation], where: str) -> None:
    merged = merge(chats)
    if merged.conversations < len(chats):
        log_info(
            f"{where}: merged {len(chats):,} chats into {merged.conversations:,} conversations. Chats are "
            "one conversation if one starts with the other, or if they share a conversation or session id."
        )
    if repeats := sum(len(chat.prompt_lengths()) for chat in chats) - merged.prompts:
        log_info(
            f"{where}: {merged.prompts:,} prompts are asked once each, and {repeats:,} repeats left out."
        )


def log_left_out(left_out: Counter[str], where: str) -> None:
    for description, count in left_out.items():
        log_info(f"{where}: left out {description}: {count:,}.")
