"""SillyTavern's chats: a header, which older group chats lack, and then a line for each message."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from tiltyard.errors import InputError
from tiltyard.files.cells import RawRecord, parse_bool
from tiltyard.schema.hints import snake_case

_HEADER_FIELDS = {"user_name", "character_name", "create_date", "chat_metadata"}
_NO_NAME = "unused"  # What newer versions write for the header's names.
_NOTE_FIELDS = ("scenario", "note_prompt")  # What a chat adds to its character's card.
_ATTACHMENTS = ("file", "files", "image", "media")


def group_chat_lines(records: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    """The records, with the lines of each SillyTavern chat joined into one record under `mes`."""
    start, lines = "", list[RawRecord]()
    for where, record in records:
        line = {snake_case(str(name)): record[name] for name in record} if isinstance(record, dict) else {}
        if lines and "mes" not in line:
            yield start, {"mes": lines}
            lines = []
        if "mes" in line or _is_header(line):
            start = start if lines else where
            lines.append(line)
        else:
            yield where, record
    if lines:
        yield start, {"mes": lines}


def read_chat(fields: RawRecord, left_out: Counter[str]) -> RawRecord:
    if not isinstance(lines := fields["mes"], list) or not all(isinstance(line, dict) for line in lines):
        raise InputError("this is one message of a SillyTavern chat. Give the chat's whole file.")
    header: RawRecord = next((line for line in lines if "mes" not in line), {})
    notes = _as_mapping(header.get("chat_metadata"))
    messages = [{"role": "system", "content": notes[name]} for name in _NOTE_FIELDS if notes.get(name)]
    for line in lines:
        if "mes" in line and (message := _message(line, left_out)):
            messages.append(message)
    # A message's own name wins: the header is not rewritten when either side is renamed.
    named = {message["role"] for message in messages if message.get("name")}
    names = {"user_name": ("user", "user_name"), "bot_name": ("assistant", "character_name")}
    return {"messages": messages} | {
        field: header.get(header_field)
        for field, (role, header_field) in names.items()
        if role not in named and header.get(header_field) != _NO_NAME
    }


def _is_header(line: RawRecord) -> bool:
    """Whether a line is a chat's header. Extensions add fields to it, but no messages."""
    if "chat_metadata" in line and "character_name" in line:
        return not any(isinstance(value, list) for value in line.values())
    return bool(line) and line.keys() <= _HEADER_FIELDS


def _message(line: RawRecord, left_out: Counter[str]) -> RawRecord | None:
    """The message as SillyTavern sends it to a model, or None if `is_system` hides it from the model."""
    if parse_bool("is_system", line.get("is_system") or False):
        left_out["messages that SillyTavern hides from the model"] += 1
        return None
    extra = _as_mapping(line.get("extra"))
    if any(extra.get(name) for name in _ATTACHMENTS):
        left_out["attachments"] += 1
    if isinstance(swipes := line.get("swipes"), list) and swipes[1:]:
        left_out["swipes that were not chosen"] += len(swipes) - 1
    if extra.get("type") == "narrator":
        return {"role": "system", "content": line["mes"]}
    role = "user" if parse_bool("is_user", line.get("is_user")) else "assistant"
    return {"role": role, "name": line.get("name"), "content": line["mes"]}


def _as_mapping(value: Any) -> RawRecord:
    return value if isinstance(value, dict) else {}
