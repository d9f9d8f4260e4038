"""Sending a conversation's turns to the replica that has its cache, unless that one is overloaded."""

import hashlib
import json
import math
from collections.abc import Sequence
from typing import Any

from ray.serve.experimental.consistent_hash_router import ConsistentHashRouter

from tiltyard.chat.conversation import Conversation

_OVERLOAD = 1.25  # Times the mean load.


def session_of(conversation: Conversation, cache_salt: str | None) -> str:
    """A session id: the hash of the opening, up to the user's first message, which every turn repeats."""
    opening = conversation.up_to(next(iter(conversation.prompt_lengths()), 1))
    words = opening.model_dump(exclude={"starts_a_group"})
    return hashlib.sha256(json.dumps([words, cache_salt]).encode()).hexdigest()[:32]


def overloaded_last(loads: Sequence[int]) -> list[int]:
    """The indices of replicas with these loads, in their order, but with the overloaded ones last."""
    limit = math.ceil(_OVERLOAD * (sum(loads) + 1) / len(loads))
    return sorted(range(len(loads)), key=lambda index: loads[index] >= limit)


class StickyRouter(ConsistentHashRouter):  # type: ignore[misc]
    """Moves a session off an overloaded replica. Serve would wait for `max_ongoing_requests`, set high."""

    async def choose_replicas(self, candidate_replicas: list[Any], pending_request: Any = None) -> list[Any]:
        ranks = await super().choose_replicas(candidate_replicas, pending_request)
        loads = [self.replica_queue_len_cache.get(rank[0].replica_id) or 0 for rank in ranks]
        return [ranks[index] for index in overloaded_last(loads)] if ranks else []
