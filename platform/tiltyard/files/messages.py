"""Finding messages in a record's fields: in a list, a cell, a transcript, or the texts of a task."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from tiltyard.errors import InputError
from tiltyard.files.cells import RawRecord, has_prose_after, literal
from tiltyard.schema.fields import as_number
from tiltyard.schema.hints import displayed, snake_case

ROLES = {
    **dict.fromkeys(("user", "human", "prompter"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "bing", "bard", "model", "bot", "ai"), "bot"),
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("tool", "tool_call", "tool_response", "observation", "ipython"), "tool"),
    **dict.fromkeys(("function", "function_call", "function_response"), "tool"),
}
_ROLE_KEYS = ("role", "from", "sender")
_TEXT_KEYS = ("content", "value", "message", "text")
_TEXT_PARTS = ("", "text", "input_text", "output_text")
# A task's other fields are the user's.
_FIELD_ROLES = {"instructions": "system", **dict.fromkeys(("output", "completion", "chosen"), "assistant")}
_PAIR = ("chosen", "rejected")
_ALWAYS_CHATS = ("conversation_a", "conversation_b")
_CHAT_COLUMNS = (*_ALWAYS_CHATS, *_PAIR)
_OPENS_MAPPING = re.compile(r"\s*(\[\s*)?\{")
_LISTS_MAPPINGS = re.compile(r"\[\s*\{")
_NAMES_A_ROLE = re.compile(
    rf"""["']({"|".join(_ROLE_KEYS)})["']\s*:\s*["']({"|".join(ROLES)})["']""", re.IGNORECASE
)
_NAMES_A_TEXT = re.compile(rf"""["']({"|".join(_TEXT_KEYS)})["']\s*:""", re.IGNORECASE)


def read_task(fields: RawRecord, left_out: Counter[str]) -> Any:
    """A task's fields as one chat. Consecutive texts of one role become one message."""
    replies = [name for name in ("completion", "chosen") if name in fields]
    values = {name: unpack(name, value) for name, value in _strip_markers(fields, replies).items()}
    if is_whole_chat(chosen := values.get("chosen")):  # The other fields should be copies of its start.
        return fields | {"chosen": None, "messages": chosen}
    if values.keys() == {"chosen"} and not (isinstance(chosen, list) and chosen[1:]):
        raise InputError("chosen is only a reply. Give the conversation too, under prompt.")
    if isinstance(fields.get("prompt"), list) and (questions := texts_in(fields["prompt"])):
        values["prompt"] = read_first_turn({"turns": questions}, left_out)
    if len(values) == 1 and isinstance(conversation := next(iter(values.values())), list | dict):
        return conversation
    chat: list[Any] = []
    for role, names in groupby(values, lambda name: _role_of_field(name, values[name])):
        if role:
            chat.append(_message(role, "\n\n".join(dict.fromkeys(values[name].strip() for name in names))))
        else:
            chat += [message for name in names for message in _as_messages(name, values[name])]
    return chat


def read_first_turn(fields: RawRecord, left_out: Counter[str]) -> list[Any]:
    """The user's first turn alone. Later turns follow on from replies that the file does not have."""
    if not isinstance(turns := fields["turns"], list):
        raise InputError(f"turns is {displayed(turns)}; it must be a list.")
    if any(map(is_message, turns)):
        return turns
    if turns[1:]:
        left_out["later turns, as the file has no replies to go before them"] += len(turns) - 1
    return [_message("user", turn.get("content") if isinstance(turn, dict) else turn) for turn in turns[:1]]


def read_request(fields: RawRecord, _left_out: Counter[str]) -> Any:
    if not isinstance(body := unpack("body", fields["body"]), dict):
        raise InputError(f"body is {displayed(body)}; it must be a request with messages.")
    return body


def read_sides(row: RawRecord, columns: Sequence[str]) -> list[Any]:
    """Each side of a comparison: a text, its messages, or its whole chat up to the reply that was judged."""
    cells = [row[column] for column in columns]  # In other columns, even JSON text is a reply.
    if columns[0] in _CHAT_COLUMNS:
        cells = [_read_side(_strip_markers(row, columns), column) for column in columns]
    elif columns[0] == "response_a":
        cells = _arena_chats(row, columns) or cells
    return [_up_to_turn(side, as_number(row.get("turn"))) for side in cells]


def reply_lengths(left: Any, right: Any) -> list[int]:
    """Both sides' lengths in characters. If two chats differ only in the last reply, that alone counts."""
    if isinstance(left, list) and isinstance(right, list) and left[:-1] == right[:-1] and is_whole_chat(left):
        left, right = left[-1:], right[-1:]
    texts = ("".join(map(str.strip, replies_in(side))) for side in (left, right))
    return [len(unicodedata.normalize("NFC", text)) for text in texts]


def is_whole_chat(side: Any) -> bool:
    return isinstance(side, list) and any(_role(message) == "user" for message in side)


def opening_words(side: Any) -> str:
    """The words of a whole chat, up to the user's first message. Empty for anything else."""
    if not is_whole_chat(side):
        return ""
    start = side[: [*map(_role, side)].index("user") + 1]
    return " ".join(
        word for message in start for text in replies_in(_content(message)) for word in text.split()
    )


def replies_in(side: Any) -> list[str]:
    """The texts in one side of a comparison that are not the user's, the system's or a tool's."""
    if isinstance(side, list):
        return [text for item in side for text in replies_in(item)]
    if not isinstance(side, dict):
        return [side] if isinstance(side, str) else []
    is_reply = _role(side) in (None, "bot") and (is_message(side) or _is_text_part(side))
    return replies_in(_content(side)) if is_reply else []


def part_text(part: Any, where: str) -> str | None:
    """The text of one part of a message's content. None for an image or another part that is not text."""
    if not isinstance(part, dict):
        return part if isinstance(part, str) else None
    if isinstance(text := part.get("text"), str):
        return text
    if not _is_text_part(part):
        return None
    if not (texts := replies_in(part)) and part.get("type"):
        raise InputError(f"{where} has a part of type text without any; it must be under text or value.")
    return "\n".join(texts) if texts else None


def unpack(name: str, value: Any) -> Any:
    """The messages that a cell or a transcript holds as text. Any other value is returned unchanged."""
    if not isinstance(value, str):
        return value
    if _lists_messages(value):
        if parsed := _parse_cell(name, value):
            return parsed
        if not has_prose_after(value):
            raise InputError(f"{name} holds messages, but not as valid JSON or Python. Was it cut off?")
        if name in _ALWAYS_CHATS:
            raise InputError(f"{name} has other text after its list of messages. Remove that.")
    if name == "history" and isinstance(exchanges := literal(value), list):
        return exchanges
    if _begins(value, "Human:") and (name == "prompt" or (name in _PAIR and "\nAssistant:" in value)):
        chat = _parse_transcript(value)
        # A prompt may end in the assistant's open turn.
        return chat[:-1] if name == "prompt" and not chat[-1]["content"] else chat
    return value


def is_message(value: Any) -> bool:
    return not _folded_keys(value).keys().isdisjoint(_ROLE_KEYS)


def texts_in(value: Any) -> list[str]:
    """The texts in a list of texts, or in a cell that holds such a list. Empty for anything else."""
    parsed = literal(value) if isinstance(value, str) and value.startswith(('["', "['", "[null")) else value
    if not isinstance(parsed, list) or not all(isinstance(text, str | None) for text in parsed):
        return []
    return [text or "" for text in parsed]


def _read_side(row: RawRecord, column: str) -> Any:
    """One side's value. A lone message in a cell stays text, unless the row's chat is written out too."""
    if _has_messages(cell := row[column]) and not _lists_messages(cell):
        return (any(map(_lists_messages, row.values())) and _parse_cell(column, cell)) or cell
    return unpack(column, cell)


def _arena_chats(row: RawRecord, columns: Sequence[str]) -> list[Any]:
    """Both sides as chats. Empty unless both cells hold the same kind of list."""
    # Kaggle's arena lists the user's turns under `prompt`, and each side's replies beside them.
    if questions := texts_in(row.get("prompt")):
        replies = [texts_in(row[column]) for column in columns]
        if all(len(texts) == len(questions) for texts in replies):
            exchanges = ([*map(list, zip(questions, texts, strict=True))] for texts in replies)
            return [_as_messages("prompt", pairs) for pairs in exchanges]
    chats = [_lists_messages(row[column]) and _parse_cell(column, row[column]) for column in columns]
    return chats if all(isinstance(chat, list) and _role(chat[-1]) == "bot" for chat in chats) else []


def _has_messages(cell: Any) -> bool:
    if not isinstance(cell, str) or not _OPENS_MAPPING.match(cell):
        return False
    return bool(_NAMES_A_ROLE.search(cell) and _NAMES_A_TEXT.search(cell))


def _lists_messages(cell: Any) -> bool:
    return _has_messages(cell) and bool(_LISTS_MAPPINGS.search(cell))


def _parse_cell(name: str, cell: str) -> Any:
    parsed = literal(cell)
    if parsed is None and "dtype=object)" in cell and not has_prose_after(cell):
        raise InputError(f"{name} holds NumPy arrays within its messages. Save the table as JSON Lines.")
    return parsed if isinstance(parsed, list | dict) else None


def _begins(value: Any, marker: str) -> bool:
    return isinstance(value, str) and value.lstrip().startswith(marker)


def _strip_markers(row: RawRecord, replies: Sequence[str]) -> RawRecord:
    """The row without its replies' `Assistant:`, where a transcript was split between prompt and replies."""
    if _begins(row.get("prompt"), "Human:") and all(_begins(row[name], "Assistant:") for name in replies):
        return row | {name: row[name].partition(":")[2].strip() for name in replies}
    return row


def _parse_transcript(text: str) -> list[RawRecord]:
    gap = "\n\n" if "\n\nAssistant:" in text else "\n"
    _, *pieces = re.split(rf"(?:\A|{gap})(Human|Assistant):", text.lstrip())
    return [_message(role, content.strip()) for role, content in zip(pieces[::2], pieces[1::2], strict=True)]


def _as_messages(name: str, value: Any) -> list[Any]:
    items = value if isinstance(value, list) else [value]
    if all(map(is_message, items)):
        return items
    if all(isinstance(pair, list) and len(pair) == 2 for pair in items):
        return [_message(*turn) for pair in items for turn in zip(("user", "assistant"), pair, strict=True)]
    raise InputError(f"{name} is {displayed(value)}; it must be text, or a list of messages.")


def _up_to_turn(side: Any, turn: float) -> Any:
    """The chat up to the turn that was judged. MT-Bench keeps both turns in a vote on the first."""
    if isinstance(side, list) and turn.is_integer() and turn >= 1:
        user_turns = [index for index, message in enumerate(side) if _role(message) == "user"]
        return side[: user_turns[int(turn)]] if turn < len(user_turns) else side
    return side


def _role_of_field(name: str, value: Any) -> str | None:
    return _FIELD_ROLES.get(name, "user") if isinstance(value, str) else None


def _role(message: Any) -> str | None:
    fields = _folded_keys(message)
    return ROLES.get(snake_case(str(next((fields[name] for name in _ROLE_KEYS if fields.get(name)), ""))))


def _content(message: Any) -> Any:
    fields = _folded_keys(message)
    return next((fields[name] for name in _TEXT_KEYS if fields.get(name) is not None), None)


def _is_text_part(part: Any) -> bool:
    return snake_case(str(_folded_keys(part).get("type") or "")) in _TEXT_PARTS


def _folded_keys(value: Any) -> RawRecord:
    return {snake_case(str(name)): value[name] for name in value} if isinstance(value, dict) else {}


def _message(role: str, content: Any) -> RawRecord:
    return {"role": role, "content": content}
