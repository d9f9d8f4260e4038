"""People's votes. A ballot is stored before it is shown, so the page need not know whose replies it has."""

import secrets
import time
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import ColumnElement, insert, or_, select, update

from tiltyard.store import tables
from tiltyard.store.arena_rows import PromptId
from tiltyard.store.database import TableGroup

Choice = Literal["left", "right", "tie", "skip"]

_TABLE = tables.ballots
_SCORES: dict[Choice | None, float] = {"left": 1.0, "tie": 0.5, "right": 0.0}


@dataclass(frozen=True)
class Ballot:
    id: str
    voter: str
    prompt: PromptId
    left_id: str
    right_id: str
    choice: Choice | None
    cast_at: float | None

    @property
    def score(self) -> float | None:
        """The left reply's score: 1, 0.5 or 0. None if the ballot is not cast, or was skipped."""
        return _SCORES.get(self.choice)

    def score_of(self, submission_id: str) -> float:
        assert self.score is not None
        return self.score if submission_id == self.left_id else 1 - self.score


class BallotStore(TableGroup):
    def add(self, voter: str, prompt: PromptId, left_id: str, right_id: str) -> Ballot:
        row = {"id": secrets.token_hex(12), "voter": voter, "left_id": left_id, "right_id": right_id}
        with self._write() as connection:
            connection.execute(insert(_TABLE).values(row | prompt._asdict()))
        return Ballot(**row, prompt=prompt, choice=None, cast_at=None)

    def cast(self, ballot_id: str, voter: str, choice: Choice) -> None:
        """Records a choice, if the ballot was shown to this voter and is not yet cast."""
        c = _TABLE.c
        uncast = update(_TABLE).where(c.id == ballot_id, c.voter == voter, c.choice.is_(None))
        with self._write() as connection:
            connection.execute(uncast.values(choice=choice, cast_at=time.time()))

    def shown_to(self, voter: str) -> list[Ballot]:
        return self._ballots(_TABLE.c.voter == voter)

    def votes(self, conversations: str) -> list[Ballot]:
        """The ballots on a set of conversations that were cast, and not skipped."""
        return self._ballots(_TABLE.c.choice.in_(_SCORES), _TABLE.c.conversations == conversations)

    def votes_on(self, submission_id: str) -> list[Ballot]:
        either = or_(_TABLE.c.left_id == submission_id, _TABLE.c.right_id == submission_id)
        return self._ballots(_TABLE.c.choice.in_(_SCORES), either)

    def judge_scores(self, judge: str, conversations: str) -> dict[str, float]:
        """By ballot, the judge's score for the reply that was on the left, where it judged that pair."""
        v, b = _TABLE.c, tables.battles.c
        scores: dict[str, float] = {}
        same = (b.conversations == v.conversations, b.position == v.position, b.turn == v.turn)
        for left, right, score in ((v.left_id, v.right_id, b.score), (v.right_id, v.left_id, 1 - b.score)):
            judged = select(score).where(b.judge == judge, *same, b.left_id == left, b.right_id == right)
            query = select(v.id, judged.label("score")).where(v.conversations == conversations)
            scores |= {row.id: row.score for row in self._rows(query) if row.score is not None}
        return scores

    def _ballots(self, *conditions: ColumnElement[bool]) -> list[Ballot]:
        return [
            Ballot(
                id=row.id,
                voter=row.voter,
                prompt=PromptId(row.conversations, row.position, row.turn),
                left_id=row.left_id,
                right_id=row.right_id,
                choice=row.choice,
                cast_at=row.cast_at,
            )
            for row in self._rows(select(_TABLE).where(*conditions).order_by(_TABLE.c.cast_at.nulls_first()))
        ]
