"""Choosing the prompts of a stress check or a sweep."""

import random
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import accumulate, compress, cycle, islice
from typing import Self

from tiltyard.chat.conversation import Conversation, Message, fingerprint_of
from tiltyard.chat.conversation_files import is_starter
from tiltyard.chat.merging import merge
from tiltyard.schema.models import Frozen
from tiltyard.settings.sections import TrafficKind

NumberedPrompts = list[tuple[int, Conversation]]  # Pairs of a chat's number and a prompt from that chat.

_MAX_CONVERSATIONS = 2000
_MESSAGE_OVERHEAD = 20  # Characters that take about as many tokens as a role's markers.
# No tokenizer averages this many, so a prompt sized by it always overflows the window.
MAX_CHARS_PER_TOKEN = 6.0


def choose_prompts(conversations: Sequence[Conversation], count: int) -> tuple[Conversation, ...]:
    """`count` prompts at even quantiles of length, in a fixed shuffled order.

    Latency follows length, so even a handful chosen this way stands for the whole file, and every
    model and every batch size gets the same prompts.
    """
    points, turns = [], merge(conversations).turns
    for index, conversation in enumerate(conversations):
        opening = len(conversation.memory) + len(conversation.prompt)
        sizes = list(accumulate((len(m.message) for m in conversation.chat_history), initial=opening))
        points += [(sizes[length], index, length) for length in turns[index]]
    points.sort()
    chosen = [points[(2 * rank + 1) * len(points) // (2 * count)] for rank in range(count)]
    random.Random(0).shuffle(chosen)
    return tuple(conversations[index].up_to(length) for _, index, length in chosen)


class Traffic(Frozen):
    """A sweep's prompts: whole conversations turn by turn (`replay`), or one-off full windows (`cold`)."""

    kind: TrafficKind
    conversations: tuple[Conversation, ...]
    window: int  # The input limit, in tokens.
    chars_per_token: float = MAX_CHARS_PER_TOKEN

    @classmethod
    def of(cls, kind: TrafficKind | None, conversations: Sequence[Conversation], window: int) -> Self:
        # The starter set is cold by default: its cache hits would say nothing about the user's traffic.
        kind = kind or ("cold" if is_starter(fingerprint_of(conversations)) else "replay")
        # A request log holds each chat once for every turn, which would replay mostly short openings.
        usable = list(compress(conversations, merge(conversations).turns))
        drawn = islice(_by_quantiles(usable), _MAX_CONVERSATIONS)
        return cls(kind=kind, conversations=tuple(drawn), window=window)

    def turns(self, count: int) -> NumberedPrompts:
        """`count` prompts, which are the same for every level and every model."""
        if self.kind == "cold":
            return [(number, self.filled(number, self._cold_chars(number))) for number in range(count)]
        turns: NumberedPrompts = []
        for number, chat in enumerate(cycle(self.conversations)):
            turns += [(number, chat.up_to(length)) for length in chat.prompt_lengths()]
            if len(turns) >= count:
                break
        surplus = (len(turns) - count) // 2  # A few turns come from a chat's middle, not its short start.
        return turns[surplus : surplus + count]

    def _cold_chars(self, number: int) -> int:
        """A cold prompt's characters. Overflowing prompts vary, or stepped truncation would cut all alike."""
        factor = random.Random(number).uniform(1, 1.5) if self.chars_per_token == MAX_CHARS_PER_TOKEN else 1
        return int(self.window * self.chars_per_token * factor)

    def filled(self, number: int, chars: int) -> Conversation:
        """A conversation's last prompt, padded to `chars` characters with other conversations before it."""
        last = self.conversations[number % len(self.conversations)]
        memory, prompt = last.memory[: chars // 2], last.prompt[: chars // 4]
        remaining, history = chars - len(memory) - len(prompt), list[Message]()
        for message in self._messages_backwards(number):
            is_same_speaker = bool(history) and history[-1].from_user == message.from_user
            remaining -= 1 if is_same_speaker else _MESSAGE_OVERHEAD
            text = message.message[-max(remaining, 1) :]
            remaining -= len(text)
            text += f" {history.pop().message}" if is_same_speaker else ""
            # With their own senders, the other conversations' characters would make it a group chat.
            history.append(Message(sender="user" if message.from_user else "Bot", message=text))
            if remaining <= _MESSAGE_OVERHEAD:
                break
        # Some chat templates refuse a history that the bot opens, as they do anyone speaking twice.
        if not history[-1].from_user:
            history.append(Message(sender="user", message="Hi."))
        return last.model_copy(update={"memory": memory, "prompt": prompt, "chat_history": (*history[::-1],)})

    def _messages_backwards(self, number: int) -> Iterator[Message]:
        index = number % len(self.conversations)
        last = self.conversations[index]
        yield from reversed(last.chat_history[: last.prompt_lengths()[-1]])
        for other in cycle(self.conversations[index + 1 :] + self.conversations[: index + 1]):
            yield from reversed(other.chat_history)


def _by_quantiles(conversations: list[Conversation]) -> Iterator[Conversation]:
    """The conversations by length: the median, the quartiles and so on, so any prefix is a fair sample."""
    ordered = sorted(conversations, key=lambda chat: sum(len(m.message) for m in chat.chat_history))
    ranges = deque([(0, len(ordered))])
    while ranges:
        start, end = ranges.popleft()
        if start < end:
            yield ordered[middle := (start + end) // 2]
            ranges += [(start, middle), (middle + 1, end)]
