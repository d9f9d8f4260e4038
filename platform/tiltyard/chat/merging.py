"""Finds which chats of a file are one conversation, and so count as one piece of evidence.

All chats are stored, and merged when counted, so fingerprints stay and old stores get the same intervals.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from tiltyard.chat.conversation import Conversation


@dataclass(frozen=True)
class Merges:
    """The chats that have something in common with another, by their positions in the file."""

    joined: dict[int, int]  # The conversation that the chat is part of.
    repeated_up_to: dict[int, int]  # The last turn of the chat whose prompt is asked of another chat.

    def conversation(self, position: int) -> int:
        """The position of the conversation's first chat."""
        return self.joined.get(position, position)

    def is_repeat(self, position: int, turn: int) -> bool:
        return turn <= self.repeated_up_to.get(position, 0)


@dataclass(frozen=True)
class MergedChats(Merges):
    turns: list[list[int]]  # For each chat, the prompts that are asked of it. No prompt is in two chats.

    @property
    def conversations(self) -> int:
        return len(set(map(self.conversation, range(len(self.turns)))))

    @property
    def prompts(self) -> int:
        return sum(map(len, self.turns))


def merge(chats: Sequence[Conversation]) -> MergedChats:
    """Chats are one conversation if they share an id, or if one starts with the other.

    A chat of one user message joins a chat that starts with it, but does not join all such chats to each
    other: many strangers open with "Hi".
    """
    prompts = [_prompts(chat) for chat in chats]
    owners: dict[int, int] = {}  # A prompt is asked of the longest chat that holds it.
    for position in sorted(range(len(chats)), key=lambda position: -len(prompts[position])):
        for prompt in prompts[position]:
            owners.setdefault(prompt, position)

    endings = {next(reversed(chat_prompts)) for chat_prompts in prompts if len(chat_prompts) > 1}
    groups, first_by_link = _DisjointSets(), dict[Hashable, int]()
    for position, chat in enumerate(chats):
        for link in (*chat.shared_ids, *(endings & prompts[position].keys())):
            groups.join(position, first_by_link.setdefault(link, position))

    merged = MergedChats({}, {}, [])
    for position, chat_prompts in enumerate(prompts):
        conversation = groups.find(owners[next(reversed(chat_prompts))] if chat_prompts else position)
        if conversation != position:
            merged.joined[position] = conversation
        if repeats := [turn for prompt, turn in chat_prompts.items() if owners[prompt] != position]:
            merged.repeated_up_to[position] = repeats[-1]
        merged.turns.append(list(chat_prompts.values())[len(repeats) :])
    return merged


def _prompts(chat: Conversation) -> dict[int, int]:
    """The length of the history at each prompt, keyed by a hash of the words and speakers so far."""
    digest, lengths = hash((*chat.memory.split(), "", *chat.prompt.split(), chat.bot_name)), {}
    speakers = _speakers(chat)
    for length, message in enumerate(chat.chat_history, 1):
        role, name = speakers[message.sender]
        digest = hash((digest, role, name, *message.message.split()))
        if role == "user":
            lengths[digest] = length
    return lengths


def _speakers(chat: Conversation) -> dict[str, tuple[str, str]]:
    """Each sender's role and name. Building a turn for every message would double the time to read a file."""
    samples = {message.sender: message for message in chat.chat_history}
    turns = chat.model_copy(update={"chat_history": tuple(samples.values())}).turns()
    return {sender: (t.role, t.speaker or chat.bot_name) for sender, t in zip(samples, turns, strict=True)}


class _DisjointSets:
    """Union-find, in which a set's lowest member is its root."""

    def __init__(self) -> None:
        self._parents: dict[int, int] = {}

    def find(self, member: int) -> int:
        while (parent := self._parents.get(member, member)) != member:
            self._parents[member] = self._parents.get(parent, parent)
            member = parent
        return member

    def join(self, first: int, second: int) -> None:
        low, high = sorted((self.find(first), self.find(second)))
        self._parents[high] = low
