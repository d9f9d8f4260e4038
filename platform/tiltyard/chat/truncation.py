"""Fitting a conversation into the model's window.

Token counts do not add up across a join, so each message's cached count only guides the search.
Each cut is tested on the formatter's estimate, and the one that is chosen is then rendered and tokenized
whole. That guarantees the budget: if the estimate was off, the search runs again on whole inputs.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import accumulate
from typing import NamedTuple

from tiltyard.chat.conversation import Conversation, Message
from tiltyard.chat.formatter import Formatter, Parts
from tiltyard.chat.tokenizer import Tokenizer
from tiltyard.errors import InputError

_CLIP_CHARACTERS_PER_TOKEN = 64  # Far more than any text has.
_MIN_CLIP_CHARACTERS = 100_000


@dataclass(frozen=True)
class ModelInput:
    text: str
    token_ids: list[int]
    was_cut: bool


class FittedInput(NamedTuple):
    parts: Parts
    text: str  # Escaped.
    token_ids: list[int]


def truncate(
    conversation: Conversation, formatter: Formatter, tokenizer: Tokenizer, budget: int
) -> ModelInput:
    """The input within `budget` tokens. Memory keeps its start, in at most half; the rest keeps its end."""
    clipped = clip_long_texts(conversation, budget)
    whole = formatter.split(clipped)
    parts, text, token_ids = _fit(whole, formatter, tokenizer, budget, _Window.cut)
    was_cut = parts is not whole or clipped is not conversation
    return ModelInput(tokenizer.unescape(text), token_ids, was_cut)


def truncate_by_turn(
    whole: Parts, formatter: Formatter, tokenizer: Tokenizer, budget: int, reply: str | None
) -> FittedInput:
    """What fits a reward model. A turn is cut inside only if it is the last and does not fit."""
    return _fit(whole, formatter, tokenizer, budget, _Window.cut_by_turn, reply)


def _fit(
    whole: Parts,
    formatter: Formatter,
    tokenizer: Tokenizer,
    budget: int,
    cut: Callable[["_Window"], Parts],
    reply: str | None = None,
) -> FittedInput:
    def search(count: Callable[[Parts], int]) -> FittedInput:
        window = _Window(whole, formatter, tokenizer, budget, cache(count))
        parts = whole if window.fits_whole() else cut(window)
        text = formatter.join(parts, reply)
        return FittedInput(parts, text, formatter.encode(text))

    with suppress(InputError):  # The search on whole inputs has the last word.
        fit = search(formatter.estimate)
        if len(fit.token_ids) == formatter.estimate(fit.parts, reply):
            return fit
    return search(lambda parts: len(formatter.encode(formatter.join(parts))))


def clip_long_texts(conversation: Conversation, budget: int) -> Conversation:
    """The conversation with any text of many windows clipped, as tokenizing 4 MB takes a gigabyte."""
    limit = max(_MIN_CLIP_CHARACTERS, _CLIP_CHARACTERS_PER_TOKEN * budget)
    starts = {name: getattr(conversation, name) for name in ("memory", "bot_name", "user_name")}
    texts = (conversation.prompt, *starts.values(), *(turn.message for turn in conversation.chat_history))
    if max(map(len, texts)) <= limit:
        return conversation
    history = tuple(Message(turn.sender, turn.message[-limit:]) for turn in conversation.chat_history)
    ends = {"prompt": conversation.prompt[-limit:], "chat_history": history}
    return conversation.model_copy(update={name: text[:limit] for name, text in starts.items()} | ends)


class _Window:
    """The search for a cut. `count` gives the tokens of the input that some parts make."""

    def __init__(
        self,
        whole: Parts,
        formatter: Formatter,
        tokenizer: Tokenizer,
        budget: int,
        count: Callable[[Parts], int],
    ) -> None:
        self._whole, self._formatter, self._tokenizer, self._budget = whole, formatter, tokenizer, budget
        self._count, around = count, formatter.tokens_around_a_turn
        self._sizes = [size + around for size in tokenizer.counts.of([turn.text for turn in whole.turns])]
        self._empty = replace(whole, memory="", prompt="", turns=())

    def fits_whole(self) -> bool:
        """Whether the whole chat fits. A long chat's end shows that it does not, so the rest is not read."""
        enough = bisect_left(list(accumulate(reversed(self._sizes))), 1.1 * self._budget) + 1
        if enough < len(self._sizes) and not self._fits(self._with_turns(self._whole, enough)):
            return False
        return self._fits(self._whole)

    def cut(self) -> Parts:
        parts = self._empty
        if not self._fits(parts):
            raise InputError(
                f"The formatter's own text and the names take {self._count(parts)} tokens, "
                f"but max_input_tokens is {self._budget}. Raise it, or shorten them."
            )
        parts = self._with_memory(self._budget // 2)
        return (self._stepped(parts) if self._formatter.step else None) or self._sliding(parts)

    def cut_by_turn(self) -> Parts:
        parts = self._with_last_turns(self._with_memory(max(0, self._slack(self._empty)) // 2))
        if len(parts.turns) == len(self._whole.turns):
            return self._with_end_of_prompt(parts)
        return parts if parts.turns else self._with_end_of_earlier_turn(parts)

    def _sliding(self, parts: Parts) -> Parts:
        parts = self._with_last_turns(parts)
        if len(parts.turns) < len(self._whole.turns) and not self._formatter.whole_messages:
            parts = self._with_end_of_earlier_turn(parts)
        return self._with_end_of_prompt(parts)

    def _with_memory(self, tokens: int) -> Parts:
        memory, parts = self._whole.memory, self._empty
        ends = [0, *self._tokenizer.token_starts(memory)[1:], len(memory)][: tokens + 1]
        upper = len(ends) - 1
        return self._search(upper, upper, lambda count: replace(parts, memory=memory[: ends[count]])) or parts

    def _with_last_turns(self, parts: Parts) -> Parts:
        guess = bisect_right(list(accumulate(reversed(self._sizes))), self._slack(parts))
        return self._search(len(self._sizes), guess, lambda count: self._with_turns(parts, count)) or parts

    def _with_end_of_earlier_turn(self, parts: Parts) -> Parts:
        earlier = self._whole.turns[-len(parts.turns) - 1]

        def starting_with(text: str) -> Parts:
            return replace(parts, turns=(earlier._replace(text=text), *parts.turns))

        slack = self._slack(parts) - self._formatter.tokens_around_a_turn
        return self._with_end(earlier.text, slack, starting_with) or parts

    def _with_end_of_prompt(self, parts: Parts) -> Parts:
        prompt = self._whole.prompt
        return self._with_end(prompt, self._slack(parts), lambda text: replace(parts, prompt=text)) or parts

    def _stepped(self, parts: Parts) -> Parts | None:
        """The parts, cut a whole number of steps from the chat's start, so that later turns share the cut.

        None if that would lose any of the last message.
        """
        if not (self._sizes and self._sizes[-1]):
            return None
        step = max(1, round(self._formatter.step * self._budget))
        starts = list(accumulate([self._tokenizer.count(self._whole.prompt), *self._sizes], initial=0))
        upper = starts[-2] // step
        guess = math.ceil((starts[-1] - self._slack(parts)) / step)

        def after(steps: int) -> Parts:
            piece = bisect_right(starts, steps * step) - 1  # The prompt is piece 0.
            dropped = steps * step - starts[piece]
            if piece == 0:
                prompt = self._without_start(self._whole.prompt, dropped)
                return replace(parts, prompt=prompt, turns=self._whole.turns)
            oldest, *later = self._whole.turns[piece - 1 :]
            is_long = self._sizes[piece - 1] > step and not self._formatter.whole_messages
            if dropped:
                oldest = oldest._replace(text=self._without_start(oldest.text, dropped) if is_long else "")
            return replace(parts, turns=(oldest, *later) if oldest.text or not later else tuple(later))

        # A guess that is too low costs a test. A guess that is too high only takes a step a turn early.
        return next(filter(self._fits, map(after, range(max(0, guess), upper + 1))), None)

    def _with_turns(self, parts: Parts, count: int) -> Parts:
        return replace(parts, turns=self._whole.turns[-count:])

    def _without_start(self, text: str, tokens: int) -> str:
        starts = [0, *self._tokenizer.token_starts(text)[1:]]
        return text[starts[tokens] :] if tokens < len(starts) else ""

    def _with_end(self, text: str, guess: int, build: Callable[[str], Parts]) -> Parts | None:
        starts = [0, *self._tokenizer.token_starts(text)[1:]] if text else []
        return self._search(len(starts), guess, lambda count: build(text[starts[-count] :]))

    def _search(self, upper: int, guess: int, build: Callable[[int], Parts]) -> Parts | None:
        """`build(count)` for the highest count from 1 to `upper` that fits, galloping from the guess."""
        best, low, high = None, 1, upper
        count, stride = min(max(guess, 1), upper), 1
        while low <= high:
            if self._fits(parts := build(count)):
                best, low, count = parts, count + 1, count + stride
            else:
                high, count = count - 1, count - stride
            if not low <= count <= high:
                count = (low + high) // 2
            stride *= 2
        return best

    def _slack(self, parts: Parts) -> int:
        return self._budget - self._count(parts)

    def _fits(self, parts: Parts) -> bool:
        return self._slack(parts) >= 0
