"""Parses a record in any layout into a conversation, and counts the fields that were left out."""

import re
import sys
from collections import Counter
from collections.abc import Container, Iterator
from typing import Any

from tiltyard.chat.conversation import Conversation
from tiltyard.chat.role_messages import COPIED_FIELDS, SYSTEM_FIELDS, TURN_FIELDS, chat_request
from tiltyard.errors import InputError
from tiltyard.files.cells import RawRecord, has_value
from tiltyard.files.layouts import CHATS, ChatLayout, chat_layout
from tiltyard.files.messages import is_message, texts_in, unpack
from tiltyard.schema.hints import nearest, normalize_keys, shortened, snake_case
from tiltyard.schema.models import parse

_KEYS = [layout.key for layout in CHATS]
# Fields that are reported when a layout has no place for them, however short their text.
_TASK_FIELDS = {
    *SYSTEM_FIELDS,
    *("instruction", "instructions", "history", "context", "input", "prompt", "question"),
    *("persona", "scenario", "description", "passage", "document", "documents"),
    *("options", "choices", "tools", "functions", "response_format"),
}
# Reported likewise: the subject of an instruction, and numbered or lettered options.
_TASK_PART = re.compile(
    r"(text|content|sentence|paragraph|article|premise|hypothesis|query|code|table|schema)_?[a-j\d]?"
    r"|(option|choice|answer|ending|sol|op)_?[a-j\d]|[a-j]"
)
_PROSE = re.compile(r"[A-Za-z][,.:;!?]? +[A-Za-z]|\n|[^\x00-\x7f]")
_NAMES_AND_TAGS = {*COPIED_FIELDS, "category"}
_KNOWN_FIELDS = {*Conversation.model_fields, *_NAMES_AND_TAGS, *_TASK_FIELDS, *_KEYS}.union(
    *(layout.fields for layout in CHATS)
)
_MESSAGE_FIELDS = {"sender", "message", *TURN_FIELDS}


def to_conversation(
    data: Any, where: str, left_out: Counter[str], extra: RawRecord | None = None
) -> Conversation:
    """The record's conversation. The `extra` fields are not read, but are counted like its unread ones."""
    try:
        request, unread = _to_request(data, left_out)
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    conversation = parse(Conversation, request, where)
    lost = _lost_fields((extra or {}) | unread, conversation)
    left_out.update(f"the field {shortened(name)}" for name in lost)
    return conversation


def _to_request(data: Any, left_out: Counter[str]) -> tuple[Any, RawRecord]:
    """The record as a chat request, and the fields that were not read."""
    if not isinstance(data, dict | list):
        return data, {}
    record = _to_record(data)
    layout = _find_layout(record)
    if layout.read:
        remaining = {name: value for name, value in record.items() if has_value(value)}
        fields = {name: remaining.pop(name) for name in layout.fields or (layout.key,) if name in remaining}
        known = {name: remaining.pop(name) for name in [*remaining] if name in _KNOWN_FIELDS}
        inner = _to_record(layout.read(fields, left_out))
        request, unread = _to_request({"tag": known.get("category")} | known | inner, left_out)
        return request, remaining | unread
    messages = unpack(layout.key, record[layout.key])
    record[layout.key] = [*map(_normalize_message, messages)] if isinstance(messages, list) else messages
    if layout.key == "chat_history":
        return record, _without(record, Conversation.model_fields)
    return chat_request(record, layout.key, left_out), _without(record, (layout.key, *SYSTEM_FIELDS))


def _to_record(data: dict[Any, Any] | list[Any]) -> RawRecord:
    """The data as one record. A list holds one conversation's messages, or that conversation alone."""
    if isinstance(data, dict):
        return normalize_keys(data, _KNOWN_FIELDS)
    if not data or is_message(data[0]) or not isinstance(data[0], dict):
        return {"messages": data}
    if len(data) > 1:
        raise InputError(f"this is a list of {len(data):,} conversations, and only one is read here.")
    return _to_record(data[0])


def _find_layout(record: RawRecord) -> ChatLayout:
    layout = chat_layout(record)
    if layout and not (layout.key == "prompt" and _is_chat_request(record)):
        return layout
    if is_message(record):
        raise InputError('this is one message. Write each conversation as {"messages": [...]}.')
    for name in map(str, record):
        if name not in _KNOWN_FIELDS and (intended := nearest(name, _KEYS, cutoff=0.8)):
            raise InputError(f"unknown field {shortened(name)}. Did you mean {intended}?")
    if layout:
        raise InputError("chat_history is missing. Beside memory or bot_name, prompt is not a message.")
    if blank := next((key for key in _KEYS if key in record), None):
        raise InputError(f"this conversation comes out empty, as there is nothing in {blank}.")
    raise InputError(f"{_KEYS[0]} is missing, and so is each of {', '.join(_KEYS[1:])}.")


def _is_chat_request(record: RawRecord) -> bool:
    """Whether the record is a chat request that lost its history, so that `prompt` only sets the scene."""
    misspelt = (nearest(name, _KEYS[:1], 0.8) for name in map(str, record) if name not in _KNOWN_FIELDS)
    return "memory" in record or "bot_name" in record or any(misspelt)


def _normalize_message(message: Any) -> Any:
    if not isinstance(message, dict):
        return message
    if not message.keys() <= _MESSAGE_FIELDS:
        message = normalize_keys(message, _MESSAGE_FIELDS)
    if type(sender := message.get("sender")) is str:  # Millions of messages then share one string.
        return message | {"sender": sys.intern(sender)}
    return message


def _without(record: RawRecord, fields: Container[str]) -> RawRecord:
    return {name: value for name, value in record.items() if name not in fields}


def _lost_fields(unread: RawRecord, conversation: Conversation) -> list[str]:
    """The unread fields that may hold part of the task, and are no copy of text in the conversation."""
    names = [name for name, value in unread.items() if _may_hold_the_task(name, value)]
    if not names:
        return []
    content = "\n".join([conversation.memory, *(message.message for message in conversation.chat_history)])
    return [str(name) for name in names if any(text.strip() not in content for text in _texts(unread[name]))]


def _may_hold_the_task(name: str, value: Any) -> bool:
    """Whether a field has a task's name, or holds messages or prose. Ids, dates and scores do not."""
    if name in _TASK_FIELDS or _TASK_PART.fullmatch(snake_case(str(name))):
        return True
    if isinstance(value, list) and any(map(is_message, value[:1])):
        return True
    is_prose = (text.count(" ") > 2 or _PROSE.search(text) for text in _texts(value))
    return name not in _NAMES_AND_TAGS and any(is_prose)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield from texts_in(value) or [value]
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item)
    elif isinstance(value, dict):
        # Any type but plain text is part of the task, as json_object is.
        plain = ("type",) if str(value.get("type")).endswith("text") else ()
        yield from _texts([*_without(value, ("role", "from", "sender", *plain)).values()])
