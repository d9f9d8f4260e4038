"""The conversations that calibrate a model, and the others on which its damage is measured."""

import hashlib
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Self

from pydantic import Field

from tiltyard.chat.conversation import Conversation, fingerprint_of
from tiltyard.chat.formatter import FORMATTING, make_formatter
from tiltyard.chat.templates import FormatterChoice
from tiltyard.chat.tokenizer import Tokenizer
from tiltyard.chat.truncation import truncate
from tiltyard.engines.checkpoint import load_tokenizer
from tiltyard.errors import Fault
from tiltyard.schema.models import Frozen


class Sample(Frozen):
    """Says exactly which text is meant, without holding it."""

    start: int  # In the order of `distinct`.
    conversations: int
    fingerprint: str
    formatter: FormatterChoice
    max_tokens: int
    formatting: int = Field(default=1, exclude_if=lambda version: version == 1)  # Stored keys lack the first.

    @classmethod
    def of(
        cls,
        ordered: Sequence[Conversation],
        start: int,
        most: int,
        formatter: FormatterChoice,
        max_tokens: int,
    ) -> Self:
        own = ordered[start : start + most]
        return cls(
            start=start,
            conversations=len(own),
            fingerprint=fingerprint_of(own),
            formatter=formatter,
            max_tokens=max_tokens,
            formatting=FORMATTING,
        )

    @property
    def end(self) -> int:
        return self.start + self.conversations

    def token_ids(self, ordered: Sequence[Conversation], description: Path) -> list[list[int]]:
        """Each conversation as the model would be given it."""
        own = ordered[self.start : self.end]
        if fingerprint_of(own) != self.fingerprint:
            raise Fault("The conversations are not those that preflight saw. Submit the model again.")
        tokenizer = Tokenizer(load_tokenizer(description))
        formatter = make_formatter(self.formatter, tokenizer)
        return [truncate(one, formatter, tokenizer, self.max_tokens).token_ids for one in own]


def distinct(conversations: Sequence[Conversation]) -> list[Conversation]:
    """In an order that is random, but the same whatever the file's. A log holds a chat once for each turn."""
    by_text = {_text(one): one for one in conversations if one.chat_history}
    texts = sorted(by_text)
    longest = [
        text for text, after in zip_longest(texts, texts[1:], fillvalue=()) if after[: len(text)] != text
    ]
    longest.sort(key=lambda text: hashlib.sha256(repr(text).encode()).digest())
    return [by_text[text].model_copy(update={"tags": ()}) for text in longest]


def _text(conversation: Conversation) -> tuple[str, ...]:
    return (conversation.memory, conversation.prompt, *(said.message for said in conversation.chat_history))
