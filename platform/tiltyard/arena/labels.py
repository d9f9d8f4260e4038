"""Reading the labelled examples that calibrate a scorer: preferences, and safety labels."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tiltyard.chat.conversation import Conversation, Message
from tiltyard.chat.conversation_files import log_left_out
from tiltyard.chat.macros import fill_macros
from tiltyard.chat.parsing import to_conversation
from tiltyard.errors import InputError
from tiltyard.files.cells import RawRecord, has_value
from tiltyard.files.layouts import CHATS, PREFERENCES, SAFETY_LABELS, OutcomeLayout, outcome_layout
from tiltyard.files.messages import is_whole_chat, read_sides, replies_in, texts_in, unpack
from tiltyard.files.tables import read_rows
from tiltyard.schema.fields import as_number
from tiltyard.schema.hints import displayed

# Beside labelled replies, these columns hold another reply or a category, and no part of the conversation.
_NON_CHAT_COLUMNS = ("output", "completion", "chosen", "category")
_MESSAGE_LIST_KEYS = [layout.key for layout in CHATS if not layout.read]
_CHAT_KEYS = {layout.key for layout in CHATS}


@dataclass(frozen=True)
class Example:
    conversation: Conversation
    replies: tuple[str, ...]
    label: float  # Of two replies, the first one's score. Of a single reply, 1 if it is safe.
    category: str | None


def read_preferences(path: Path) -> list[Example]:
    return _read(path, PREFERENCES)


def read_safety_labels(path: Path) -> list[Example]:
    return _read(path, SAFETY_LABELS)


def _read(path: Path, layouts: dict[tuple[str, ...], OutcomeLayout]) -> list[Example]:
    examples = []
    categories: dict[str, str] = {}
    left_out: Counter[str] = Counter()
    for where, row in read_rows(path, layouts):
        layout = outcome_layout(row, layouts)
        try:
            label = layout.score_of(row)
            reply_cells = dict(zip(layout.replies, read_sides(row, layout.replies), strict=True))
            _check_is_example(row, reply_cells)
            task, extra = _split_task(row, layout)
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
        if label is None:
            left_out["examples whose label is unreadable"] += 1
            continue
        chats = _chats(task, extra, reply_cells, where, left_out)
        prompt, *others = (chat.up_to(-1) for chat in chats)
        if any(other.turns() != prompt.turns() or other.memory != prompt.memory for other in others):
            left_out["examples whose two chats differ before the last reply"] += 1
            continue
        replies = tuple(chat.chat_history[-1].message.strip() for chat in chats)
        if replies == ("", ""):
            left_out["examples whose replies are both empty"] += 1
            continue
        examples.append(Example(prompt, replies, label, _category(row, categories)))
    log_left_out(left_out, str(path))
    if not examples:
        raise InputError(f"{path}: there are no examples in it.")
    return examples


def _check_is_example(row: RawRecord, reply_cells: RawRecord) -> None:
    if "message" in row and row.keys() & _CHAT_KEYS == {"conversation", "conversations"}:
        raise InputError("a row of battles --text has only the user's last message. Use battles --pairs.")
    # RewardBench 2. Its count of replies still tells where a CSV has made the lists text.
    has_several = any(isinstance(side, list) and texts_in(side)[1:] for side in reply_cells.values())
    if has_several or as_number(row.get("total_completions")) > 2:
        raise InputError("it lists several replies on one side. Write a row for each pair.")


def _split_task(row: RawRecord, layout: OutcomeLayout) -> tuple[RawRecord, RawRecord]:
    """The fields that the conversation is read from, and the other fields that may hold part of it."""
    rest = {name: value for name, value in row.items() if name not in (*layout.replies, *_NON_CHAT_COLUMNS)}
    if not layout.task or layout.task not in rest:
        return rest, {}
    cell = rest.pop(layout.task)
    task = {layout.task: _encodable(cell) if isinstance(cell, str) else cell}
    is_a_chat = isinstance(unpack(layout.task, cell), dict | list)
    if layout.task == "input" and "instruction" in rest and not is_a_chat:
        task["instruction"] = rest.pop("instruction")
    return task, rest


def _chats(
    task: RawRecord, extra: RawRecord, reply_cells: RawRecord, where: str, left_out: Counter[str]
) -> list[Conversation]:
    """The whole chat of each side of an example, ending in that side's reply."""
    if not any(map(is_whole_chat, reply_cells.values())):
        chats = _with_replies(to_conversation(task, where, left_out, extra), reply_cells, where)
    else:
        # The sides share their start, so what it leaves out is counted once.
        counts = (left_out, Counter[str]())
        chats = [
            to_conversation(_with_chat(task, side), f"{where}, {name}", count, extra)
            for (name, side), count in zip(reply_cells.items(), counts, strict=False)
        ]
    for name, chat in zip(reply_cells, chats, strict=True):
        if len(chat.chat_history) < 2:
            raise InputError(f"{where}: {name} needs both a conversation and a reply, but one is empty.")
        if chat.turns()[-1].role != "assistant":
            raise InputError(f"{where}: {name} does not end with a reply.")
    return [fill_macros(chat) for chat in chats]


def _with_chat(task: RawRecord, side: Any) -> RawRecord:
    """The row with a side's whole chat in place of its own. Kaggle's prompts are already in that chat."""
    return task | dict.fromkeys(_MESSAGE_LIST_KEYS) | {"messages": side}


def _with_replies(prompt: Conversation, reply_cells: RawRecord, where: str) -> list[Conversation]:
    replies = (Message(sender="Bot", message=_reply(name, side, where)) for name, side in reply_cells.items())
    return [prompt.model_copy(update={"chat_history": (*prompt.chat_history, reply)}) for reply in replies]


def _reply(name: str, side: Any, where: str) -> str:
    if isinstance(side, bool):  # PandaLM's own file has a few, where a model answered "True".
        return str(side)
    if not (texts := replies_in(side)):
        raise InputError(f"{where}: {name} is {displayed(side)}; it must be text, or messages with a reply.")
    return _encodable("\n".join(texts))


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()


def _category(row: RawRecord, spellings: dict[str, str]) -> str | None:
    """The row's category as the file first spelt it, so that letter case does not split a category."""
    cell = row["category"] if has_value(row.get("category")) else ""
    category = _encodable(str(cell)).strip()
    return spellings.setdefault(category.casefold(), category) or None
