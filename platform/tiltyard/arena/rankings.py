"""The store's rankings. There is one for each judge and set of conversations, and they are never pooled."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from tiltyard.arena.rating import BASE_RATING, Rating, Votes, rate, renumber_conversations
from tiltyard.chat.merging import Merges
from tiltyard.store.arena_rows import BattleTally
from tiltyard.store.queries import Queries
from tiltyard.store.summaries import Summary

_CELO_BATTLES = 1000  # Chaiverse's floor.
LIVE_BATTLES = 20_000  # A larger ranking takes too long to fit for every page while battles come in.


class Rankings:
    """As they stand at one moment. A fit is stored, and serves until its ranking has another battle."""

    def __init__(self, store: Queries, control_length: bool = False) -> None:
        self._store, self._control_length = store, control_length
        self._fitted: dict[tuple[str, str], dict[str, Rating]] = {}
        self._shifts: dict[tuple[str, str], float] = {}

    def scores_of(self, submission_id: str) -> list[BattleTally]:
        return self._scores.get(submission_id, [])

    def of(self, judge: str, conversations: str) -> dict[str, Rating]:
        """Best first."""
        if (judge, conversations) not in self._fitted:
            ratings = self._ratings(judge, conversations, may_lag=True)
            self._fitted[judge, conversations] = {rating.name: rating for rating in ratings}
        return self._fitted[judge, conversations]

    def refit(self, judge: str, conversations: str) -> None:
        """For whoever has added battles, so that no reader has to."""
        self._ratings(judge, conversations, may_lag=False)
        self._store.arena.summaries.drop(self._key(judge, conversations, control_length=True))

    def celo_rating(self, judge: str, conversations: str, submission_id: str) -> float | None:
        """The rating, shifted to hold the oldest well-measured submission at 1000 whoever joins later."""
        ranking = self.of(judge, conversations)
        if (own := _well_measured(ranking.get(submission_id))) is None:
            return None
        if (judge, conversations) not in self._shifts:
            oldest_first = (ranking[one] for one in self._store.ids() if one in ranking)
            anchors = [
                (bool(one.flag), at) for one in oldest_first if (at := _well_measured(one)) is not None
            ]
            self._shifts[judge, conversations] = min(anchors, key=lambda anchor: anchor[0])[1]
        return BASE_RATING + own - self._shifts[judge, conversations]

    @cached_property
    def _scores(self) -> dict[str, list[BattleTally]]:
        found = defaultdict(list)
        for score in self._store.arena.scores():
            found[score.submission_id].append(score)
        return found

    def _ratings(self, judge: str, conversations: str, may_lag: bool) -> list[Rating]:
        arena, key = self._store.arena, self._key(judge, conversations, self._control_length)
        everyone = (score for scores in self._scores.values() for score in scores)
        scores = [score for score in everyone if (score.judge, score.conversations) == (judge, conversations)]
        if not (battles := sum(score.wins + score.ties + score.losses for score in scores) // 2):
            return []
        last, kept = max(score.last_battle for score in scores), arena.summaries.get(key)
        if kept and (
            kept.through >= last or (may_lag and battles > LIVE_BATTLES and not self._store.is_idle())
        ):
            return [Rating.model_validate(one) for one in kept.content]
        merges = self._store.merges(conversations)
        ratings = rate(_votes(arena.outcomes(judge, conversations), merges, self._control_length))
        arena.summaries.offer(key, Summary(last, [rating.model_dump() for rating in ratings]))
        return ratings

    def _key(self, judge: str, conversations: str, control_length: bool) -> str:
        name = f"ratings{' at equal length' * control_length} {judge} {conversations}"
        return self._store.arena.summaries.key(name)


def _well_measured(one: Rating | None) -> float | None:
    return one.rating if one and one.battles >= _CELO_BATTLES else None


def _votes(batches: Iterable[Sequence[Sequence[Any]]], merges: Merges, control_length: bool) -> Votes:
    """As arrays, with one object for each name: the rows would take ten times the memory."""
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
