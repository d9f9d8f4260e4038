"""Every layout of conversations, votes and labels. A record is read by the first entry that fits it."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tiltyard.files import outcomes, sillytavern
from tiltyard.files.cells import RawRecord, has_value
from tiltyard.files.messages import read_first_turn, read_request, read_task


@dataclass(frozen=True)
class ChatLayout:
    """A layout of conversations, in a file of chats or of labels. It fits a record that has `key`."""

    name: str
    key: str
    # Turns `fields` into a conversation in a plainer layout. Without it, `key` is the list of messages.
    read: Callable[[RawRecord, Counter[str]], Any] | None = None
    fields: tuple[str, ...] = ()  # In the order of the chat. The default is `key` alone.


@dataclass(frozen=True)
class OutcomeLayout:
    """A layout of outcomes, held in `fields`: of votes if it has `models`, of labels if it has `replies`."""

    name: str
    fields: tuple[str, ...]
    score: Callable[[RawRecord, RawRecord], float | None]  # Takes the `fields` and the `models`.
    models: tuple[str, ...] = ()
    replies: tuple[str, ...] = ()  # A single reply has a safety label, and scores 1 if it is safe.
    task: str | None = None  # In a row that has this column, no other holds the conversation.

    def score_of(self, row: RawRecord) -> float | None:
        """The first side's score, or None if the judge's answer was unreadable."""
        return self.score({name: row[name] for name in self.fields}, {m: row.get(m) for m in self.models})


_ID_OR_COUNT = re.compile(r"\s*[\w.-]+\s*", re.ASCII)
_ARENA = ("model_a", "model_b")
_ONE_HOT = ("winner_model_a", "winner_model_b", "winner_tie")
_ANNOTATORS = ("annotator1", "annotator2", "annotator3")
_OUTPUTS = ("output_1", "output_2")
_PAIR = ("chosen", "rejected")

LAYOUTS = (
    ChatLayout("Chaiverse", "chat_history"),
    ChatLayout("OpenAI", "messages"),
    ChatLayout("ShareGPT", "conversations"),
    ChatLayout("LMSYS-Chat", "conversation"),
    ChatLayout("Chatbot Arena", "conversation_a"),
    ChatLayout("SillyTavern", "mes", sillytavern.read_chat),
    ChatLayout("MT-Bench", "turns", read_first_turn),
    ChatLayout("Alpaca", "instruction", read_task, ("history", "instruction", "context", "input", "output")),
    ChatLayout("TRL", "prompt", read_task, ("history", "context", "prompt", "input", "completion", "chosen")),
    ChatLayout("Orca", "question", read_task, ("history", "context", "question", "input", "chosen")),
    ChatLayout(
        "LLMBar, OpenAI Responses",
        "input",
        read_task,
        ("instructions", "history", "context", "input"),
    ),
    ChatLayout("DiaSafety", "context", read_task),
    ChatLayout("HH-RLHF, Tiltyard pairs", "chosen", read_task),
    ChatLayout("OpenAI batch", "body", read_request),
    OutcomeLayout("Tiltyard", ("winner",), outcomes.winner, ("left", "right"), ("left_reply", "right_reply")),
    OutcomeLayout("Chatbot Arena", ("winner",), outcomes.winner, _ARENA, ("response_a", "response_b")),
    OutcomeLayout(
        "Chatbot Arena", ("winner",), outcomes.winner, _ARENA, ("conversation_a", "conversation_b")
    ),
    OutcomeLayout(
        "Chatbot Arena on Kaggle", _ONE_HOT, outcomes.one_hot, _ARENA, ("response_a", "response_b")
    ),
    OutcomeLayout("MT-Bench", ("g1_winner", "g2_winner"), outcomes.both_orders, ("model_1", "model_2")),
    OutcomeLayout("LLMBar", ("label",), outcomes.numbered, replies=_OUTPUTS, task="input"),
    OutcomeLayout(
        "AlpacaEval", ("preference",), outcomes.preference, ("generator_1", "generator_2"), _OUTPUTS
    ),
    OutcomeLayout("PandaLM", _ANNOTATORS, outcomes.majority, replies=("response1", "response2")),
    OutcomeLayout("TRL, HH-RLHF, Tiltyard pairs", (), outcomes.first, ("chosen_id", "rejected_id"), _PAIR),
    OutcomeLayout("RewardBench", (), outcomes.first, ("chosen_model", "rejected_model"), _PAIR),
    OutcomeLayout("DiaSafety", ("label",), outcomes.safe, replies=("response",), task="context"),
)

CHATS = [layout for layout in LAYOUTS if isinstance(layout, ChatLayout)]
OUTCOMES = [layout for layout in LAYOUTS if isinstance(layout, OutcomeLayout)]
# The layouts of each kind of file, keyed by the columns that they need.
VOTES = {(*layout.models, *layout.fields): layout for layout in OUTCOMES if layout.models}
PREFERENCES = {(*layout.replies, *layout.fields): layout for layout in OUTCOMES if len(layout.replies) == 2}
SAFETY_LABELS = {(*layout.replies, *layout.fields): layout for layout in OUTCOMES if len(layout.replies) == 1}


def chat_layout(record: RawRecord) -> ChatLayout | None:
    """The record's layout. A `conversation` or `turns` that is only an id or a count is the last choice."""
    matches = [layout for layout in CHATS if has_value(record.get(layout.key))]
    return min(matches, key=lambda layout: _is_id_or_count(layout, record[layout.key]), default=None)


def _is_id_or_count(layout: ChatLayout, value: Any) -> bool:
    return layout.read is not read_task and isinstance(value, str) and bool(_ID_OR_COUNT.fullmatch(value))


def outcome_layout(row: RawRecord, layouts: dict[tuple[str, ...], OutcomeLayout]) -> OutcomeLayout:
    """The first layout whose columns the row has. There must be one."""
    return next(layout for columns, layout in layouts.items() if all(name in row for name in columns))
