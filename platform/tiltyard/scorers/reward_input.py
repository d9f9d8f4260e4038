"""What a reward model reads of a conversation: the persona, and the last whole turns that fit."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from tiltyard.artifacts.sources import Source
from tiltyard.chat.conversation import Conversation, Turn
from tiltyard.chat.formatter import Formatter, Parts, TemplateFormatter, make_formatter
from tiltyard.chat.templates import (
    CHAT_TEMPLATE,
    PAIR,
    ChatTemplate,
    RewardFormatterChoice,
    Templates,
    default_formatter,
)
from tiltyard.chat.tokenizer import Tokenizer
from tiltyard.chat.truncation import FittedInput, clip_long_texts, truncate_by_turn

# These models' cards say that they were trained without system prompts. Nothing in a checkpoint does.
_WITHOUT_SYSTEM_ROLE = re.compile(rb"skywork-reward", re.IGNORECASE)
_NAME_BUDGET_DIVISOR = 8  # A speaker's name is cut to the token budget divided by this.


def default_reward_formatter(source: Source, pretrained: Any, is_classifier: bool) -> RewardFormatterChoice:
    """The prompt format that the reward model was trained on, as far as its files show."""
    if is_classifier and pretrained.chat_template and _WITHOUT_SYSTEM_ROLE.search(_name_and_card(source)):
        return ChatTemplate(name=CHAT_TEMPLATE, system_role=False)
    frames_a_pair = pretrained.num_special_tokens_to_add(pair=True) > pretrained.num_special_tokens_to_add()
    if is_classifier and not pretrained.chat_template and pretrained.sep_token and frames_a_pair:
        return PAIR
    return default_formatter(bool(pretrained.chat_template))


def _name_and_card(source: Source) -> bytes:
    card = Path(source.repo, "README.md")
    return bytes(Path(source.repo)) + (card.read_bytes() if source.is_folder and card.is_file() else b"")


class RewardInput:
    def __init__(self, choice: RewardFormatterChoice, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self.formatter: Formatter
        if choice == PAIR:
            self.formatter = _PairFormatter(tokenizer)
        elif isinstance(choice, Templates):
            self.formatter = _TemplatesByTurn(choice, tokenizer)
        else:
            self.formatter = make_formatter(choice, tokenizer)

    def context(self, conversation: Conversation, budget: int, reply: str | None = None) -> FittedInput:
        """What fits the budget. Its text ends in `reply`, which does not count towards that."""
        parts = self.formatter.split(clip_long_texts(conversation, budget))
        short = {
            name: self._tokenizer.start_of(name, budget // _NAME_BUDGET_DIVISOR)
            for name in (parts.bot_name, parts.user_name)
        }
        parts = replace(parts, bot_name=short[parts.bot_name], user_name=short[parts.user_name])
        return truncate_by_turn(parts, self.formatter, self._tokenizer, budget, reply)


class _TemplatesByTurn(TemplateFormatter):
    """Applies the templates after truncation, so that a turn that is cut keeps its speaker."""

    tokens_around_a_turn = 3

    def split(self, conversation: Conversation) -> Parts:
        return Parts.of(conversation, self._tokenizer)

    def join(self, parts: Parts, reply: str | None = None) -> str:
        lines = tuple(Turn(turn.role, self.line(turn, parts)) for turn in parts.turns)
        return super().join(replace(parts, turns=lines), reply)


class _PairFormatter:
    """Formats the first text of a pair, whose second is the reply. A lone user message is left as it is."""

    whole_messages, step, tokens_around_a_turn = True, 0.0, 3

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer

    def split(self, conversation: Conversation) -> Parts:
        return Parts.of(conversation, self._tokenizer)

    def join(self, parts: Parts, reply: str | None = None) -> str:
        if not (parts.memory or parts.prompt) and [turn.role for turn in parts.turns] == ["user"]:
            return parts.turns[0].text
        names = {"user": parts.user_name, "assistant": parts.bot_name, "system": ""}
        lines = (turn._replace(speaker=turn.speaker or names[turn.role]).named_text for turn in parts.turns)
        return "\n".join(filter(None, (parts.memory, parts.prompt, *lines)))

    def encode(self, text: str) -> list[int]:
        return self._tokenizer.encode(text)

    def estimate(self, parts: Parts, reply: str | None = None) -> int:
        return self._tokenizer.counts.in_pieces(self.join(parts))
