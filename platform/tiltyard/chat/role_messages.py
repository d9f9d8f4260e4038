"""Turns a list of messages with roles, in OpenAI's or ShareGPT's layout, into a chat request."""

from collections import Counter
from typing import Any, NamedTuple

from tiltyard.chat.conversation import DEFAULT_BOT_NAME
from tiltyard.errors import InputError
from tiltyard.files.cells import RawRecord, has_value
from tiltyard.files.messages import ROLES, part_text
from tiltyard.schema.hints import displayed, snake_case

SYSTEM_FIELDS = ("memory", "system", "system_prompt", "system_message", "system_instruction")
TURN_FIELDS = ("role", "from", "content", "value", "name")
# Not `prompt`: datasets use it for a copy of the first message.
COPIED_FIELDS = ("bot_name", "user_name", "tags", "tag")

# As senders, these are roles and not names.
_ROLE_WORDS = {"user", "system", "bot", "assistant", "ai", "model"}


class _RoleMessage(NamedTuple):
    role: str
    text: str
    name: str | None


def chat_request(record: RawRecord, field: str, left_out: Counter[str]) -> RawRecord:
    """The chat request for the messages under `field`. What is not text is counted in `left_out`."""
    if not isinstance(record[field], list):
        raise InputError(f"{field} is {displayed(record[field])}; it must be a list of messages.")
    memory = [_text_of(record[name], name, left_out) for name in SYSTEM_FIELDS if _is_set(record.get(name))]
    history: list[_RoleMessage] = []
    has_dialogue = False
    for number, turn in enumerate(record[field]):
        role, text = _role_and_text(turn, f"{field}[{number}]", left_out)
        has_dialogue = has_dialogue or role != "system"
        if role == "system" and not (history and text):
            memory.append(text)
        elif role == "tool":
            left_out["calls of tools, and their results"] += 1
        elif text is None:
            left_out["messages without text"] += 1
        else:
            history.append(_RoleMessage(role, text, _speaker_name(turn, f"{field}[{number}]")))
    if has_dialogue and not any(message.text.strip() for message in history):
        raise InputError("this conversation comes out empty, as none of its messages has any text.")
    request = {name: record[name] for name in COPIED_FIELDS if _is_set(record.get(name))}
    return _with_senders(request, history) | {"memory": "\n\n".join(filter(None, memory))}


def _with_senders(request: RawRecord, history: list[_RoleMessage]) -> RawRecord:
    """The request with its history. A side is named after its first speaker, and others keep their names."""
    people = [turn.name for turn in history if turn.role == "user" and turn.name]
    characters = [turn.name for turn in history if turn.role == "bot" and turn.name]
    are_several_people = len(set(map(snake_case, people))) > 1
    if people and not are_several_people:
        request.setdefault("user_name", people[0])
    if characters:
        request.setdefault("bot_name", characters[0])
    bot = name if isinstance(name := request.get("bot_name"), str) else DEFAULT_BOT_NAME
    is_group = len({snake_case(turn.name or bot) for turn in history if turn.role == "bot"}) > 1
    if snake_case(bot) == "system" and any(turn.role == "system" for turn in history):
        bot = request["bot_name"] = _as_character(bot)

    def message(role: str, text: str, name: str | None) -> dict[str, str]:
        if role != "bot":
            is_named = role == "user" and name and are_several_people
            return {"sender": role, "message": f"{name}: {text}" if is_named else text}
        if is_group:
            return {"sender": _as_character(name or bot), "message": text}
        return {"sender": DEFAULT_BOT_NAME if snake_case(bot) == "user" else bot, "message": text}

    return request | {"chat_history": [message(*turn) for turn in history]}


def _as_character(name: str) -> str:
    return f"{name} (character)" if snake_case(name) in _ROLE_WORDS else name


def _is_set(value: Any) -> bool:
    return isinstance(value, str) or has_value(value)


def _speaker_name(turn: RawRecord, where: str) -> str | None:
    if (name := turn.get("name") or None) is None or isinstance(name, str):
        return name
    raise InputError(f"{where}.name is {displayed(name)}; it must be text.")


def _role_and_text(turn: Any, where: str, left_out: Counter[str]) -> tuple[str, str | None]:
    if not isinstance(turn, dict):
        raise InputError(f"{where} is {displayed(turn)}; it must have role and content, or from and value.")
    is_sharegpt = turn.get("role") is None and "from" in turn
    role_key, text_key = ("from", "value") if is_sharegpt else ("role", "content")
    if role_key not in turn:
        raise InputError(f"{where} has no role; it must have role and content, or from and value.")
    if not (role := ROLES.get(snake_case(str(turn[role_key])))):
        choices = "human, gpt, system or observation" if is_sharegpt else "user, assistant, system or tool"
        raise InputError(f"{where}.{role_key} is {displayed(turn[role_key])}; it must be {choices}.")
    if role == "tool":
        return role, None
    if turn.get("tool_calls") or turn.get("function_call"):
        if not turn.get(text_key):
            return "tool", None
        left_out["calls of tools, and their results"] += 1
    if text_key not in turn:
        raise InputError(f"{where}.{text_key} is missing.")
    return role, _text_of(turn[text_key], f"{where}.{text_key}", left_out)


def _text_of(content: Any, where: str, left_out: Counter[str]) -> str | None:
    if content is None or isinstance(content, str):
        return content
    if not isinstance(content, list):
        raise InputError(f"{where} is {displayed(content)}; it must be text, or a list of parts.")
    texts = [text for part in content if (text := part_text(part, where)) is not None]
    if len(texts) < len(content):
        left_out["parts that are not text, such as images"] += len(content) - len(texts)
    return "\n".join(texts) if texts else None
