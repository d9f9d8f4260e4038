"""The conversations that calibrate a model, and the others on which its damage is measured."""

import hashlib
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Self

from pydantic import Field

from tiltyard.chat.conversation import Conversation, fingerprint_of
from tiltyard.chat.formatter import FORMATTING_VERSION, make_formatter
from tiltyard.chat.templates import FormatterChoice
from tiltyard.chat.tokenizer import Tokenizer
from tiltyard.chat.truncation import truncate
from tiltyard.engines.checkpoint import load_tokenizer
from tiltyard.errors import Fault
from tiltyard.schema.models import Frozen


class Sample(Frozen):
    """Identifies a range of the distinct conversations and their formatting, without holding the text."""

    start: int  # An index into `distinct_conversations`.
    conversations: int
    fingerprint: str
    formatter: FormatterChoice
    max_tokens: int
    # Version 1 is left out of the dump, because stored keys were hashed without this field.
    formatting: int = Field(default=1, exclude_if=lambda version: version == 1)

    @classmethod
    def of(
        cls, chats: Sequence[Conversation], start: int, size: int, formatter: FormatterChoice, max_tokens: int
    ) -> Self:
        chosen = chats[start : start + size]
        return cls(
            start=start,
            conversations=len(chosen),
            fingerprint=fingerprint_of(chosen),
            formatter=formatter,
            max_tokens=max_tokens,
            formatting=FORMATTING_VERSION,
        )

    @property
    def end(self) -> int:
        return self.start + self.conversations

    def token_ids(self, chats: Sequence[Conversation], description: Path) -> list[list[int]]:
        """The prompt of each conversation, as the model would be given it."""
        chosen = chats[self.start : self.end]
        if fingerprint_of(chosen) != self.fingerprint:
            raise Fault("The conversations are not those that preflight saw. Submit the model again.")
        tokenizer = Tokenizer(load_tokenizer(description))
        formatter = make_formatter(self.formatter, tokenizer)
        return [truncate(chat, formatter, tokenizer, self.max_tokens).token_ids for chat in chosen]


def distinct_conversations(conversations: Sequence[Conversation]) -> list[Conversation]:
    """The conversations that no other one continues, in a shuffled order that ignores the file's order.

    A log holds a chat once for each turn, and only its longest form counts.
    """
    by_text = {_text(chat): chat for chat in conversations if chat.chat_history}
    texts = sorted(by_text)
    longest = [
        text for text, after in zip_longest(texts, texts[1:], fillvalue=()) if after[: len(text)] != text
    ]
    longest.sort(key=lambda text: hashlib.sha256(repr(text).encode()).digest())
    return [by_text[text].model_copy(update={"tags": ()}) for text in longest]


def _text(conversation: Conversation) -> tuple[str, ...]:
    return (conversation.memory, conversation.prompt, *(turn.message for turn in conversation.chat_history))
