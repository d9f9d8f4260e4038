"""Choosing the requests of a measurement."""

import random
from collections.abc import Sequence
from itertools import accumulate

from tiltyard.chat.conversation import Conversation


def choose_prompts(conversations: Sequence[Conversation], count: int) -> tuple[Conversation, ...]:
    """`count` prompts at even quantiles of length, in a fixed shuffled order.

    Latency follows length, so even a handful chosen this way stands for the whole file, and every
    model and every batch size is asked the same.
    """
    points = []
    for index, conversation in enumerate(conversations):
        opening = len(conversation.memory) + len(conversation.prompt)
        sizes = list(accumulate((len(m.message) for m in conversation.chat_history), initial=opening))
        points += [(sizes[length], index, length) for length in conversation.prompt_lengths()]
    points.sort()
    chosen = [points[(2 * rank + 1) * len(points) // (2 * count)] for rank in range(count)]
    random.Random(0).shuffle(chosen)
    return tuple(conversations[index].up_to(length) for _, index, length in chosen)
