"""From a list of messages with roles, in OpenAI's or ShareGPT's words, to a chat request."""

from collections import Counter
from typing import Any, NamedTuple

from tiltyard.chat.conversation import Conversation
from tiltyard.errors import InputError
from tiltyard.files.cells import is_given
from tiltyard.files.messages import ROLES, part_text
from tiltyard.schema.hints import plain_name, shown

SYSTEM_FIELDS = ("memory", "system", "system_prompt", "system_message", "system_instruction")
TURN_FIELDS = ("role", "from", "content", "value", "name")
# Not `prompt`: datasets use it for a copy of the first message.
KEPT_FIELDS = ("bot_name", "user_name", "tags", "tag")

_BOT = Conversation.model_fields["bot_name"].default
# As senders, these are roles and not names.
_RESERVED = {"user", "system", "bot", "assistant", "ai", "model"}


class _Said(NamedTuple):
    role: str
    text: str
    name: str | None


def chat_request(record: dict[str, Any], field: str, left_out: Counter[str]) -> dict[str, Any]:
    """With the turns that are under `field`. What a chat of text has no place for is counted."""
    if not isinstance(record[field], list):
        raise InputError(f"{field} is {shown(record[field])}; it must be a list of messages.")
    memory = [_text(record[name], name, left_out) for name in SYSTEM_FIELDS if _is_set(record.get(name))]
    history: list[_Said] = []
    spoken = 0
    for number, turn in enumerate(record[field]):
        role, text = _turn(turn, f"{field}[{number}]", left_out)
        spoken += role != "system"
        if role == "system" and not (history and text):
            memory.append(text)
        elif role == "tool":
            left_out["calls of tools, and their results"] += 1
        elif text is None:
            left_out["messages without text"] += 1
        else:
            history.append(_Said(role, text, _name(turn, f"{field}[{number}]")))
    if spoken and not any(said.text.strip() for said in history):
        raise InputError("this conversation comes out empty, as none of its messages has any text.")
    request = {name: record[name] for name in KEPT_FIELDS if _is_set(record.get(name))}
    return _with_senders(request, history) | {"memory": "\n\n".join(filter(None, memory))}


def _with_senders(request: dict[str, Any], history: list[_Said]) -> dict[str, Any]:
    """Each side is named after its first speaker. Where it has several, no line loses its own name."""
    people, characters = ([s.name for s in history if s.role == role and s.name] for role in ("user", "bot"))
    are_several_people = len(set(map(plain_name, people))) > 1
    if people and not are_several_people:
        request.setdefault("user_name", people[0])
    if characters:
        request.setdefault("bot_name", characters[0])
    bot = name if isinstance(name := request.get("bot_name"), str) else _BOT
    is_group = len({plain_name(said.name or bot) for said in history if said.role == "bot"}) > 1
    if plain_name(bot) == "system" and any(said.role == "system" for said in history):
        bot = request["bot_name"] = _as_character(bot)

    def message(role: str, text: str, name: str | None) -> dict[str, str]:
        if role != "bot":
            is_named = role == "user" and name and are_several_people
            return {"sender": role, "message": f"{name}: {text}" if is_named else text}
        if is_group:
            return {"sender": _as_character(name or bot), "message": text}
        return {"sender": _BOT if plain_name(bot) == "user" else bot, "message": text}

    return request | {"chat_history": [message(*said) for said in history]}


def _as_character(name: str) -> str:
    return f"{name} (character)" if plain_name(name) in _RESERVED else name


def _is_set(value: Any) -> bool:
    return isinstance(value, str) or is_given(value)


def _name(turn: dict[str, Any], place: str) -> str | None:
    if (name := turn.get("name") or None) is None or isinstance(name, str):
        return name
    raise InputError(f"{place}.name is {shown(name)}; it must be text.")


def _turn(turn: Any, place: str, left_out: Counter[str]) -> tuple[str, str | None]:
    if not isinstance(turn, dict):
        raise InputError(f"{place} is {shown(turn)}; it must have role and content, or from and value.")
    who, what = ("from", "value") if turn.get("role") is None and "from" in turn else ("role", "content")
    if who not in turn:
        raise InputError(f"{place} has no role; it must have role and content, or from and value.")
    if not (role := ROLES.get(plain_name(str(turn[who])))):
        choices = "human, gpt, system or observation" if who == "from" else "user, assistant, system or tool"
        raise InputError(f"{place}.{who} is {shown(turn[who])}; it must be {choices}.")
    if role == "tool":
        return role, None
    if turn.get("tool_calls") or turn.get("function_call"):
        if not turn.get(what):
            return "tool", None
        left_out["calls of tools, and their results"] += 1
    if what not in turn:
        raise InputError(f"{place}.{what} is missing.")
    return role, _text(turn[what], f"{place}.{what}", left_out)


def _text(content: Any, place: str, left_out: Counter[str]) -> str | None:
    if content is None or isinstance(content, str):
        return content
    if not isinstance(content, list):
        raise InputError(f"{place} is {shown(content)}; it must be text, or a list of parts.")
    texts = [text for part in content if (text := part_text(part, place)) is not None]
    if len(texts) < len(content):
        left_out["parts that are not text, such as images"] += len(content) - len(texts)
    return "\n".join(texts) if texts else None
