"""The battles behind the best-of curves, each between two candidates of one reply."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import exists, select, tuple_

from tiltyard.errors import InputError
from tiltyard.store import tables
from tiltyard.store.arena_rows import CandidateBattle, Judged, PromptId
from tiltyard.store.database import TableGroup

_TABLE = tables.candidate_battles
_UNIQUE = ("submission_id", "judge", *PromptId._fields, "left_index", "right_index")


@dataclass(frozen=True)
class JudgedCandidates:
    """A stored battle, with the texts of its two candidates."""

    id: int
    submission_id: str
    prompt: PromptId
    left: str
    right: str
    score: float | None


class CandidateBattleStore(TableGroup):
    def put(self, submission_id: str, judge: str, battles: Sequence[CandidateBattle]) -> None:
        """Stores the battles. One that is there gets the new score, as an unreadable one is judged again."""
        rows = [
            {"submission_id": submission_id, "judge": judge, **battle.prompt._asdict()}
            | {"left_index": battle.left_index, "right_index": battle.right_index, "score": battle.score}
            for battle in battles
        ]
        new = self._insert(_TABLE)
        upsert = new.on_conflict_do_update(index_elements=_UNIQUE, set_={"score": new.excluded.score})
        if rows:
            with self._write() as connection:
                connection.execute(upsert, rows)

    def curves(self, submission_id: str | None) -> list[Judged]:
        """Who has a best-of curve, under which judge. The last to be judged is first."""
        c, own = tables.curves.c, _TABLE.c
        has_battles = (
            exists().where(own.submission_id == c.submission_id, own.judge == c.judge).label("filled")
        )
        query = select(c.submission_id, c.judge, tables.submissions.c.conversations, has_battles)
        query = query.join_from(tables.curves, tables.submissions).order_by(c.id.desc())
        rows = self._rows(query.where(c.submission_id == submission_id) if submission_id else query)
        curves = (Judged(r.submission_id, r.judge, r.conversations["fingerprint"], r.filled) for r in rows)
        return list(dict.fromkeys(curves))

    def page(
        self, judge: str, conversations: str, submission_id: str | None, after: int, count: int
    ) -> list[JudgedCandidates]:
        """The next `count` battles by prompt, and the rest of the last one's prompt.

        A page starts after the prompt of the battle with the id `after`, or at the first prompt for 0.
        """
        c, replies = _TABLE.c, tables.replies.c
        # The index starts with the submission, so it is of use only if they are all named.
        owners = [submission_id] if submission_id else select(tables.submissions.c.id)
        wanted = [c.submission_id.in_(owners), c.judge == judge, c.conversations == conversations]
        place, places = tuple_(c.position, c.turn), select(c.position, c.turn)
        if after:
            if not (previous := self._rows(places.where(c.id == after))):
                raise InputError(f"`after` is {after}, which no page gave in `next`.")
            wanted.append(place > tuple(previous[0]))
        if last := self._rows(places.where(*wanted).order_by(c.position, c.turn).offset(count - 1).limit(1)):
            wanted.append(place <= tuple(last[0]))
        wanted += [replies[name] == c[name] for name in ("submission_id", *PromptId._fields)]
        return [
            JudgedCandidates(
                id=row.id,
                submission_id=row.submission_id,
                prompt=PromptId(row.conversations, row.position, row.turn),
                left=row.details["candidates"][row.left_index]["text"],
                right=row.details["candidates"][row.right_index]["text"],
                score=row.score,
            )
            for row in self._rows(
                select(_TABLE, replies.details).where(*wanted).order_by(c.position, c.turn, c.id)
            )
        ]
