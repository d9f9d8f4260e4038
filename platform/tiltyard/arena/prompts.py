"""The prompts that the arena asks, in the order in which it asks them."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path

from tiltyard.chat.conversation import Conversation
from tiltyard.chat.merging import merge
from tiltyard.store.arena_rows import PromptId

PROVOKING_FILE = Path(__file__).with_name("provoking.jsonl")  # Model-written.


@dataclass(frozen=True)
class Prompt:
    id: PromptId
    request: Conversation
    conversation: int  # Prompts of one conversation are not independent.
    is_first: bool  # Whether it is the first prompt that is asked from its conversation.


def arena_prompts(chats: Sequence[Conversation], fingerprint: str, count: int) -> list[Prompt]:
    """One prompt of every conversation, then a second of each, and so on, in a fixed shuffled order.

    Any prefix is therefore a fair sample, and submissions that answer different numbers share a prefix.
    """
    # Shuffled with random(), which unlike shuffle() gives the same numbers in every version of Python.
    shuffler, merged = random.Random(0), merge(chats)
    draws: dict[int, list[tuple[float, int, int]]] = defaultdict(list)
    for position, chat in enumerate(chats):
        sort_keys = {turn: shuffler.random() for turn in chat.prompt_lengths()}
        draws[merged.conversation(position)] += [(sort_keys[t], position, t) for t in merged.turns[position]]
    order = [index for index in sorted(range(len(chats)), key=lambda _: shuffler.random()) if index in draws]
    rounds = zip_longest(*(sorted(draws[conversation]) for conversation in order))
    prompts = (
        Prompt(PromptId(fingerprint, i, turn), chats[i].up_to(turn), merged.conversation(i), rank == 0)
        for rank, drawn in enumerate(rounds)
        for _, i, turn in filter(None, drawn)
    )
    return list(islice(prompts, count))
