"""The prompts that the arena asks, in the order in which it asks them."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import zip_longest
from pathlib import Path

from tiltyard.chat.conversation import Conversation
from tiltyard.chat.merging import MergedChats, merge
from tiltyard.store.arena_rows import PromptId
from tiltyard.store.queries import Queries

PROVOKING_FILE = Path(__file__).with_name("provoking.jsonl")  # Model-written.

_Place = tuple[int, int]  # A chat's position, and a turn of it.


@dataclass(frozen=True)
class Prompt:
    id: PromptId  # Its place in its set.
    digest: bytes  # Of its content, which is the same in every set that has it.
    chat: Conversation = field(repr=False, compare=False)  # With the turns that follow the prompt.
    conversation: int  # Prompts of one conversation are not independent.
    is_first: bool  # Whether it is the first prompt that is asked from its conversation.

    @cached_property
    def request(self) -> Conversation:
        return self.chat.up_to(self.id.turn)

    @cached_property
    def logged_reply(self) -> str | None:
        return self.chat.reply_at(self.id.turn)


def arena_prompts(chats: Sequence[Conversation], fingerprint: str, by_position: bool = False) -> list[Prompt]:
    """One prompt of every conversation, then a second of each, and so on, in a fixed shuffled order.

    Any prefix is therefore a fair sample, and submissions that answer different numbers share a prefix.
    The shuffle goes by content, so a log that has grown keeps its order, with the new chats in between.
    """
    merged, digests = merge(chats), [chat.prompt_digests() for chat in chats]
    conversations = _shuffled_by_position(chats, merged) if by_position else _shuffled(digests, merged)
    # A log may have a line for a request, and another for the same with its reply.
    endings = ((own[max(own)], chat) for own, chat in zip(digests, chats, strict=True) if own)
    answered = {digest: chat for digest, chat in endings if not chat.chat_history[-1].from_user}

    def prompt(position: int, turn: int, is_first: bool) -> Prompt:
        digest, chat = digests[position][turn], chats[position]
        chat = answered.get(digest, chat) if turn == len(chat.chat_history) else chat
        return Prompt(
            PromptId(fingerprint, position, turn), digest, chat, merged.conversation(position), is_first
        )

    rounds = enumerate(zip_longest(*conversations))
    return [prompt(i, turn, rank == 0) for rank, drawn in rounds for i, turn in filter(None, drawn)]


def stored_prompts(store: Queries, fingerprint: str) -> list[Prompt]:
    return arena_prompts(store.conversations(fingerprint), fingerprint, store.is_positional(fingerprint))


def halves(prompts: Sequence[Prompt]) -> tuple[list[Prompt], list[Prompt]]:
    """The prompts of every other conversation, and those of the rest. Each half keeps its order."""
    first = set(list(dict.fromkeys(prompt.conversation for prompt in prompts))[::2])
    return [p for p in prompts if p.conversation in first], [
        p for p in prompts if p.conversation not in first
    ]


def _shuffled(digests: Sequence[dict[int, bytes]], merged: MergedChats) -> list[list[_Place]]:
    conversations: dict[int, list[_Place]] = defaultdict(list)
    for position, turns in enumerate(merged.turns):
        for turn in turns:
            conversations[merged.conversation(position)].append((position, turn))

    def digest(place: _Place) -> bytes:
        return digests[place[0]][place[1]]

    # From the digest's other end, or the first conversations would all be asked their opening prompts.
    ordered = sorted(conversations.values(), key=lambda places: digest(places[0])[::-1])
    return [sorted(places, key=digest) for places in ordered]


def _shuffled_by_position(chats: Sequence[Conversation], merged: MergedChats) -> list[list[_Place]]:
    """The order of the replies that release 871728a stored, which later ones must share to meet them."""
    # Shuffled with random(), which unlike shuffle() gives the same numbers in every version of Python.
    shuffler = random.Random(0)
    draws: dict[int, list[tuple[float, _Place]]] = defaultdict(list)
    for position, chat in enumerate(chats):
        keys = {turn: shuffler.random() for turn in chat.prompt_lengths()}
        draws[merged.conversation(position)] += [(keys[t], (position, t)) for t in merged.turns[position]]
    order = [index for index in sorted(range(len(chats)), key=lambda _: shuffler.random()) if index in draws]
    return [[place for _, place in sorted(draws[conversation])] for conversation in order]
