"""Fitting a conversation into the model's window.

Token counts do not add up across a join, so every choice is tested on the whole rendered input.
That is what guarantees the budget.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from tiltyard.chat.conversation import Conversation
from tiltyard.chat.formatter import Formatter, Parts
from tiltyard.chat.tokenizer import Tokenizer
from tiltyard.errors import InputError

Fits = Callable[[Parts], bool]


@dataclass(frozen=True)
class ModelInput:
    text: str
    token_ids: list[int]
    was_cut: bool


def truncate(
    conversation: Conversation, formatter: Formatter, tokenizer: Tokenizer, budget: int
) -> ModelInput:
    """Memory takes at most half and keeps its start; the turns keep their end; then so does the prompt."""
    whole = formatter.split(conversation)
    text = formatter.join(whole)
    token_ids = formatter.encode(text)
    if len(token_ids) <= budget:
        return ModelInput(text, token_ids, was_cut=False)

    def size(parts: Parts) -> int:
        return len(formatter.encode(formatter.join(parts)))

    def fits(parts: Parts) -> bool:
        return size(parts) <= budget

    kept = replace(whole, memory="", prompt="", turns=())
    if not fits(kept):
        raise InputError(
            f"The formatter's own text and the names take {size(kept)} tokens, "
            f"but max_input_tokens is {budget}. Raise it, or shorten them."
        )
    kept = _with_memory(kept, whole.memory, budget // 2, tokenizer, fits)
    kept = _with_turns(kept, whole, formatter.whole_messages, tokenizer, fits)
    kept = _with_end(whole.prompt, lambda prompt: replace(kept, prompt=prompt), tokenizer, fits) or kept
    text = formatter.join(kept)
    return ModelInput(text, formatter.encode(text), was_cut=True)


def _with_memory(kept: Parts, memory: str, most_tokens: int, tokenizer: Tokenizer, fits: Fits) -> Parts:
    ends = [0, *tokenizer.token_starts(memory)[1:], len(memory)][: most_tokens + 1]
    return _longest(len(ends) - 1, lambda count: replace(kept, memory=memory[: ends[count]]), fits) or kept


def _with_turns(kept: Parts, whole: Parts, whole_messages: bool, tokenizer: Tokenizer, fits: Fits) -> Parts:
    turns = whole.turns
    recent = _longest(len(turns), lambda count: replace(kept, turns=turns[-count:]), fits) or kept
    if whole_messages or len(recent.turns) == len(turns):
        return recent
    oldest = turns[-len(recent.turns) - 1]

    def with_oldest(text: str) -> Parts:
        return replace(recent, turns=(replace(oldest, text=text), *recent.turns))

    return _with_end(oldest.text, with_oldest, tokenizer, fits) or recent


def _with_end(text: str, build: Callable[[str], Parts], tokenizer: Tokenizer, fits: Fits) -> Parts | None:
    starts = [0, *tokenizer.token_starts(text)[1:]] if text else []
    return _longest(len(starts), lambda count: build(text[starts[-count] :]), fits)


def _longest(most: int, build: Callable[[int], Parts], fits: Fits) -> Parts | None:
    """`build` of the highest count from 1 to `most` that fits, by bisection; None if none does."""
    best, low, high = None, 1, most
    count = most  # All of it usually fits, and that takes one test to see.
    while low <= high:
        parts = build(count)
        if fits(parts):
            best, low = parts, count + 1
        else:
            high = count - 1
        count = (low + high) // 2
    return best
