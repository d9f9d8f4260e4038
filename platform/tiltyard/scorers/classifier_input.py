"""The tokens that a classifier reads for each candidate: the context, the reply, and what closes them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from tiltyard.chat.conversation import GREETING, Conversation
from tiltyard.chat.formatter import Parts
from tiltyard.chat.templates import PAIR, RewardFormatterChoice, Templates
from tiltyard.chat.tokenizer import Tokenizer, common_length
from tiltyard.scorers.reward_input import RewardInput

_MARKER = "MARKER"
_STUB_CHARACTERS = 64
_OVERLAP_TOKENS = 4  # Before the reply, on which the whole context and its stub have to agree.


class TokenRow(NamedTuple):
    token_ids: tuple[int, ...]
    type_ids: tuple[int, ...]  # Empty with a chat template.


class Candidates(NamedTuple):
    context: str
    rows: list[TokenRow]  # One for each reply.


class ClassifierInput:
    """`reply_tokens`, at most half the window, are reserved, so that all replies get one context."""

    def __init__(
        self, pretrained: Any, choice: RewardFormatterChoice, window: int, reply_tokens: int | None
    ) -> None:
        self._tokenizer = Tokenizer(pretrained)
        self._choice, self._input, self._window = choice, RewardInput(choice, self._tokenizer), window
        self._formatter = self._input.formatter
        self._has_chat_template = choice != PAIR and not isinstance(choice, Templates)
        greeting = self._formatter.split(GREETING)
        opening = self._formatter.encode(self._formatter.join(greeting))
        closing = len(self._encode(greeting, "").token_ids) - len(opening)
        self._context_tokens = window - closing - min(reply_tokens or window, window // 2)

    def candidates(self, conversation: Conversation, replies: Sequence[str]) -> Candidates:
        context, text, token_ids = self._input.context(conversation, self._context_tokens, _MARKER)
        marked = TokenRow(tuple(token_ids), ()) if self._has_chat_template else self._tokenize(text, _MARKER)
        # Each reply is formatted and tokenized behind a stub of the context, and grafted onto the whole.
        ends = tuple(turn._replace(text=turn.text[-_STUB_CHARACTERS:]) for turn in context.turns[-1:])
        stub = replace(context, memory="", prompt="", turns=ends)
        marked_stub = self._encode(stub, _MARKER)

        def encode(reply: str) -> TokenRow:
            # Whether an empty reply is written at all can depend on the turns before the stub.
            grafted = graft(marked, marked_stub, self._encode(stub, reply)) if reply else None
            return grafted or self._encode(context, reply)

        rows = {reply: self._fitted(encode, self._tokenizer.escape(reply)) for reply in set(replies)}
        before_reply = text if self._choice == PAIR else text.rpartition(_MARKER)[0].rstrip(" ")
        return Candidates(self._tokenizer.unescape(before_reply), [rows[reply] for reply in replies])

    def longest_row(self) -> TokenRow:
        """A row that fills the window."""
        return self._fitted(partial(self._encode, self._formatter.split(GREETING)), "a " * self._window)

    def _fitted(self, encode: Callable[[str], TokenRow], reply: str) -> TokenRow:
        """The reply's row. A reply that is too long loses its end."""
        while (excess := len((row := encode(reply)).token_ids) - self._window) > 0 and reply:
            reply = self._tokenizer.start_of(reply[:-1], self._tokenizer.count(reply) - excess)
        return row

    def _encode(self, context: Parts, reply: str) -> TokenRow:
        return self._tokenize(self._formatter.join(context, reply), reply)

    def _tokenize(self, text: str, reply: str) -> TokenRow:
        if self._has_chat_template:
            return TokenRow(tuple(self._formatter.encode(text)), ())
        texts = (text, reply) if self._choice == PAIR else (text,)
        token_ids, type_ids = self._tokenizer.encode_for_classifier(*texts)
        return TokenRow(tuple(token_ids), tuple(type_ids))


def graft(whole: TokenRow, stub: TokenRow, changed_stub: TokenRow) -> TokenRow | None:
    """`whole` with the change that was made to `stub`. None unless that lies well inside their common end."""
    kept = common_length(stub.token_ids, changed_stub.token_ids)
    dropped = len(stub.token_ids) - kept
    if common_length(whole.token_ids[::-1], stub.token_ids[::-1]) < dropped + _OVERLAP_TOKENS:
        return None
    end = len(whole.token_ids) - dropped
    return TokenRow(*(old[:end] + new[kept:] for old, new in zip(whole, changed_stub, strict=True)))
