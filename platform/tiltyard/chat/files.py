"""Reading conversations."""

import sys
from collections import Counter
from functools import cache
from pathlib import Path
from typing import Any

from tiltyard.chat.conversation import Conversation, fingerprint_of
from tiltyard.chat.merging import merge
from tiltyard.chat.transcripts import SYSTEM_FIELDS, TURN_FIELDS, TURN_LISTS, chat_request
from tiltyard.errors import InputError
from tiltyard.narration import remark
from tiltyard.reading.documents import read_document
from tiltyard.reading.fields import parse, plain_name, respelt
from tiltyard.reading.records import parse_records
from tiltyard.reading.text import open_text

STARTER = Path(__file__).with_name("starter.jsonl")
STARTER_NAME = "the starter set"

_LISTS = ("chat_history", *TURN_LISTS)
_FIELDS = {*Conversation.model_fields, "tag", *TURN_LISTS, *SYSTEM_FIELDS}
_MESSAGE_FIELDS = {"sender", "message", *TURN_FIELDS}
_ID_FIELDS = {"conversationid", "sessionid", "chatid", "threadid"}


def read_conversation(path: Path) -> Conversation:
    return parse_conversation(read_document(path), str(path))


def parse_conversation(data: Any, where: str) -> Conversation:
    """A chat request, or OpenAI's or ShareGPT's form of one."""
    left_out: Counter[str] = Counter()
    conversation = _conversation(data, where, left_out)
    _say(left_out, where)
    return conversation


def is_starter(fingerprint: str) -> bool:
    return fingerprint == _starter_fingerprint()


@cache
def _starter_fingerprint() -> str:
    return fingerprint_of(read_conversations())


def read_conversations(path: Path | None = None) -> list[Conversation]:
    """The conversations in a file, or the model-written starter set."""
    path = path or STARTER
    left_out: Counter[str] = Counter()
    conversations, ids = [], []
    with open_text(path) as file:
        for where, data in parse_records(file, str(path)):
            conversations.append(_conversation(data, where, left_out))
            ids.append(_ids(data))
    if not conversations:
        raise InputError(f"{path}: there are no conversations in it. Write one chat request a line.")
    silent = sum(not any(message.from_user for message in one.chat_history) for one in conversations)
    if silent == len(conversations):
        raise InputError(f'{path}: no message has the sender "user", so there is nothing to reply to.')
    if silent:
        remark(f"{path}: the user never speaks in {silent:,} of the conversations, so they give no prompt.")
    _say(left_out, str(path))
    conversations = _with_shared_ids(conversations, ids)
    _say_merged(conversations, str(path))
    return conversations


def _ids(data: Any) -> list[tuple[str, str]]:
    """A line's conversation and session ids, each after its field's name. Request logs nest them."""
    if not isinstance(data, dict):
        return []
    own = [
        (field, str(value).strip())
        for name, value in data.items()
        if type(value) in (str, int) and (field := plain_name(name).replace("_", "")) in _ID_FIELDS
    ]
    return [(field, value) for field, value in own if value] + _ids(data.get("metadata"))


def _with_shared_ids(chats: list[Conversation], ids: list[list[tuple[str, str]]]) -> list[Conversation]:
    """The ids themselves are not kept, as a session's may be a secret."""
    counts = Counter(one for its in ids for one in dict.fromkeys(its))
    numbers = {one: str(number) for number, one in enumerate(one for one in counts if counts[one] > 1)}
    shared = (tuple(numbers[one] for one in its if one in numbers) for its in ids)
    return [
        chat.model_copy(update={"shared_ids": its}) if its else chat
        for chat, its in zip(chats, shared, strict=True)
    ]


def _say_merged(chats: list[Conversation], where: str) -> None:
    merged = merge(chats)
    if merged.conversations < len(chats):
        remark(
            f"{where}: merged {len(chats):,} chats into {merged.conversations:,} conversations. Chats are "
            "one conversation if one starts with the other, or if they share a conversation or session id."
        )
    if repeats := sum(len(chat.prompt_lengths()) for chat in chats) - merged.prompts:
        remark(f"{where}: {merged.prompts:,} prompts are asked once each, and {repeats:,} repeats left out.")


def _conversation(data: Any, where: str, left_out: Counter[str]) -> Conversation:
    try:
        request = _request(data, left_out)
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    return parse(Conversation, request, where)


def _request(data: Any, left_out: Counter[str]) -> Any:
    if isinstance(data, list):
        data = _one_of(data)
    if not isinstance(data, dict):
        return data
    record = respelt(data, _FIELDS)
    # A table that was saved as JSON has a null in every column that a row does not use.
    field = next((name for name in _LISTS if record.get(name) is not None), None)
    if field is None:
        if _is_message(record):
            raise InputError('this is one message. Write each conversation as {"messages": [...]}.')
        return record
    if isinstance(record[field], list):
        record[field] = [_message(message) for message in record[field]]
    return record if field == "chat_history" else chat_request(record, field, left_out)


def _one_of(items: list[Any]) -> Any:
    """A list is of one conversation's messages, or of that conversation alone."""
    if items and not _is_message(items[0]) and isinstance(items[0], dict):
        if len(items) > 1:
            raise InputError(f"this is a list of {len(items):,} conversations, and only one is read here.")
        return items[0]
    return {"messages": items}


def _is_message(data: Any) -> bool:
    return isinstance(data, dict) and not {"role", "from", "sender"}.isdisjoint(_message(data))


def _message(message: Any) -> Any:
    if not isinstance(message, dict):
        return message
    if not message.keys() <= _MESSAGE_FIELDS:
        message = respelt(message, _MESSAGE_FIELDS)
    if type(sender := message.get("sender")) is str:  # One copy, for millions of messages.
        return message | {"sender": sys.intern(sender)}
    return message


def _say(left_out: Counter[str], where: str) -> None:
    for what, count in left_out.items():
        remark(f"{where}: left out {what}: {count:,}.")
