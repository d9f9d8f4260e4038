"""Choosing the requests of a measurement."""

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

Turns = list[tuple[int, Conversation]]  # Each prompt after the number of its chat.

_MOST_CONVERSATIONS = 2000
_AROUND_A_MESSAGE = 20  # Letters that weigh about as much as a role's markers.
# No tokenizer gets so many into a token on average, so a server that cuts its input has to.
MOST_LETTERS_A_TOKEN = 6.0


def choose_prompts(conversations: Sequence[Conversation], count: int) -> tuple[Conversation, ...]:
    """`count` prompts at even quantiles of length, in a fixed shuffled order.

    Latency follows length, so even a handful chosen this way stands for the whole file, and every
    model and every batch size is asked the same.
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
    """`replay` is whole conversations, turn by turn. `cold` is prompts that fill the window, each a chat."""

    kind: TrafficKind
    conversations: tuple[Conversation, ...]
    window: int
    letters_a_token: float = MOST_LETTERS_A_TOKEN

    @classmethod
    def of(cls, kind: TrafficKind | None, conversations: Sequence[Conversation], window: int) -> Self:
        """The starter set's hits in the cache would say nothing of the user's, so by default it gets none."""
        kind = kind or ("cold" if is_starter(fingerprint_of(conversations)) else "replay")
        # A request log holds each chat once for every turn, which would replay mostly short openings.
        usable = list(compress(conversations, merge(conversations).turns))
        drawn = islice(_by_spread(usable), _MOST_CONVERSATIONS)
        return cls(kind=kind, conversations=tuple(drawn), window=window)

    def turns(self, count: int) -> Turns:
        """The same for every level and every model."""
        if self.kind == "cold":
            return [(number, self.filled(number, self._letters(number))) for number in range(count)]
        turns: Turns = []
        for number, chat in enumerate(cycle(self.conversations)):
            turns += [(number, chat.up_to(length)) for length in chat.prompt_lengths()]
            if len(turns) >= count:
                break
        spare = (len(turns) - count) // 2  # A few turns come from a chat's middle, not its short start.
        return turns[spare : spare + count]

    def _letters(self, number: int) -> int:
        """Those that will be cut differ in length, or a window that moves in steps would be at one place."""
        more = random.Random(number).uniform(1, 1.5) if self.letters_a_token == MOST_LETTERS_A_TOKEN else 1
        return int(self.window * self.letters_a_token * more)

    def filled(self, number: int, letters: int) -> Conversation:
        """A conversation's last prompt, with other conversations before it up to this size."""
        last = self.conversations[number % len(self.conversations)]
        memory, prompt = last.memory[: letters // 2], last.prompt[: letters // 4]
        room, history = letters - len(memory) - len(prompt), list[Message]()
        for message in self._backwards(number):
            is_same_speaker = bool(history) and history[-1].from_user == message.from_user
            room -= 1 if is_same_speaker else _AROUND_A_MESSAGE
            text = message.message[-max(room, 1) :]
            room -= len(text)
            text += f" {history.pop().message}" if is_same_speaker else ""
            # With their own senders, the other conversations' characters would make it a group chat.
            history.append(Message(sender="user" if message.from_user else "Bot", message=text))
            if room <= _AROUND_A_MESSAGE:
                break
        # Some chat templates refuse a history that the bot opens, as they do anyone speaking twice.
        if not history[-1].from_user:
            history.append(Message(sender="user", message="Hi."))
        return last.model_copy(update={"memory": memory, "prompt": prompt, "chat_history": (*history[::-1],)})

    def _backwards(self, number: int) -> Iterator[Message]:
        at = number % len(self.conversations)
        last = self.conversations[at]
        yield from reversed(last.chat_history[: last.prompt_lengths()[-1]])
        for other in cycle(self.conversations[at + 1 :] + self.conversations[: at + 1]):
            yield from reversed(other.chat_history)


def _by_spread(conversations: list[Conversation]) -> Iterator[Conversation]:
    """The median in length, then the quartiles, and so on: any few of the first stand for them all."""
    ordered = sorted(conversations, key=lambda one: sum(len(m.message) for m in one.chat_history))
    ranges = deque([(0, len(ordered))])
    while ranges:
        start, end = ranges.popleft()
        if start < end:
            yield ordered[middle := (start + end) // 2]
            ranges += [(start, middle), (middle + 1, end)]
