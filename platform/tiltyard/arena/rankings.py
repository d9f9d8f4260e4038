"""The store's rankings. There is one for each judge and set of conversations, and they are never pooled."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from tiltyard.arena.rating import BASE_RATING, Rating, Votes, rate, renumber_conversations
from tiltyard.chat.merging import Merges
from tiltyard.store.arena_rows import BattleTally
from tiltyard.store.queries import Queries
from tiltyard.store.summaries import Summary

_CELO_BATTLES = 1000  # The fewest battles for which Chaiverse gives a rating.
LIVE_BATTLES = 20_000  # A larger ranking takes too long to fit for every page while battles come in.


class Rankings:
    """The rankings at one moment. A fit is stored, and serves until its ranking has another battle."""

    def __init__(self, store: Queries, control_length: bool = False) -> None:
        self._store, self._control_length = store, control_length
        self._fitted: dict[tuple[str, str], dict[str, Rating]] = {}
        self._shifts: dict[tuple[str, str], float] = {}

    def tallies_of(self, submission_id: str) -> list[BattleTally]:
        return self._tallies.get(submission_id, [])

    def of(self, judge: str, conversations: str) -> dict[str, Rating]:
        """A ranking's ratings by submission id, best first."""
        if (judge, conversations) not in self._fitted:
            ratings = self._ratings(judge, conversations, may_lag=True)
            self._fitted[judge, conversations] = {rating.name: rating for rating in ratings}
        return self._fitted[judge, conversations]

    def refit(self, judge: str, conversations: str) -> None:
        """Fits a ranking again after new battles, so that no reader has to."""
        self._ratings(judge, conversations, may_lag=False)
        self._store.arena.summaries.drop(self._key(judge, conversations, control_length=True))

    def celo_rating(self, judge: str, conversations: str, submission_id: str) -> float | None:
        """The rating, shifted to hold the oldest well-measured submission at 1000 whoever joins later."""
        ranking = self.of(judge, conversations)
        own = ranking.get(submission_id)
        if own is None or own.rating is None or own.battles < _CELO_BATTLES:
            return None
        if (judge, conversations) not in self._shifts:
            oldest_first = (ranking[name] for name in self._store.ids() if name in ranking)
            anchors = [r for r in oldest_first if r.rating is not None and r.battles >= _CELO_BATTLES]
            self._shifts[judge, conversations] = min(anchors, key=lambda r: bool(r.flag)).rating or 0
        return BASE_RATING + own.rating - self._shifts[judge, conversations]

    @cached_property
    def _tallies(self) -> dict[str, list[BattleTally]]:
        by_submission = defaultdict(list)
        for tally in self._store.arena.tallies():
            by_submission[tally.submission_id].append(tally)
        return by_submission

    def _ratings(self, judge: str, conversations: str, may_lag: bool) -> list[Rating]:
        arena, key = self._store.arena, self._key(judge, conversations, self._control_length)
        ranking, everyone = (judge, conversations), chain.from_iterable(self._tallies.values())
        tallies = [tally for tally in everyone if (tally.judge, tally.conversations) == ranking]
        if not (battles := sum(tally.wins + tally.ties + tally.losses for tally in tallies) // 2):
            return []
        last, stored = max(tally.last_battle for tally in tallies), arena.summaries.get(key)
        may_lag = may_lag and battles > LIVE_BATTLES
        if stored and (stored.through >= last or (may_lag and not self._store.is_idle())):
            return [Rating.model_validate(rating) for rating in stored.content]
        merges = self._store.merges(conversations)
        ratings = rate(_votes(arena.outcomes(judge, conversations), merges, self._control_length))
        arena.summaries.try_put(key, Summary(last, [rating.model_dump() for rating in ratings]))
        return ratings

    def _key(self, judge: str, conversations: str, control_length: bool) -> str:
        name = "ratings at equal length" if control_length else "ratings"
        return self._store.arena.summaries.key(f"{name} {judge} {conversations}")


def _votes(batches: Iterable[Sequence[Sequence[Any]]], merges: Merges, control_length: bool) -> Votes:
    """The battles as arrays, with one object for each id: rows would take ten times the memory."""
    names: dict[str, str] = {}
    parts = []
    for rows in batches:
        columns = list(zip(*rows, strict=True))
        sides = [np.array(list(map(names.setdefault, side, side)), object) for side in columns[:2]]
        parts.append([*sides, *map(np.array, columns[2 : 6 if control_length else 4])])
    left, right, score, position, *lengths = map(np.concatenate, zip(*parts, strict=True))
    chats, chat_of_battle = np.unique(position, return_inverse=True)
    groups = renumber_conversations([merges.conversation(chat) for chat in chats.tolist()])[chat_of_battle]
    return Votes(left, right, score, groups, (lengths[0], lengths[1]) if lengths else None)
