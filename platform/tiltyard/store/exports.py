"""Reading battles out a page at a time, with the words that they were about."""

from collections import defaultdict
from collections.abc import Collection

from sqlalchemy import exists, or_, select

from tiltyard.store import tables
from tiltyard.store.arena import battle_of
from tiltyard.store.arena_rows import Battle, PromptId
from tiltyard.store.database import TableGroup, batches, unindexed


class ExportStore(TableGroup):
    def has_battles(self, judge: str, conversations: str) -> bool:
        c = tables.battles.c
        return bool(
            self._rows(select(exists().where(c.judge == judge, c.conversations == conversations)))[0][0]
        )

    def model_of_judge(self, fingerprint: str) -> str | None:
        c = tables.scorers.c
        rows = self._rows(select(c.description).where(c.fingerprint == fingerprint))
        return str(rows[0].description["model"]) if rows else None

    def conversation_sets(self) -> list[tuple[str, str]]:
        """Each fingerprint with every name that it was given by. That of the newest submission is first."""
        c = tables.submissions.c
        sets = (row.conversations for row in self._rows(select(c.conversations).order_by(c.arrival.desc())))
        return list(dict.fromkeys((one["fingerprint"], one["name"]) for one in sets))

    def battles(
        self, judge: str, conversations: str, submission_id: str | None, after: int, count: int
    ) -> dict[int, Battle]:
        """By their ids, oldest first, from past the id `after`."""
        c = tables.battles.c
        query = select(tables.battles).where(
            unindexed(c.judge) == judge, unindexed(c.conversations) == conversations
        )
        if submission_id:
            query = query.where(or_(c.left_id == submission_id, c.right_id == submission_id))
        return {
            row.id: battle_of(row)
            for row in self._rows(query.where(c.id > after).order_by(c.id).limit(count))
        }

    def replies(self, wanted: Collection[tuple[str, PromptId]]) -> dict[tuple[str, PromptId], str]:
        """Those of these submissions to these prompts, and perhaps to other turns of the same chats."""
        positions: dict[tuple[str, str], set[int]] = defaultdict(set)
        for submission_id, prompt in wanted:
            positions[submission_id, prompt.conversations].add(prompt.position)
        c, found = tables.replies.c, {}
        with self._engine.connect() as connection:
            for (submission_id, conversations), its in positions.items():
                own = select(c.position, c.turn, c.text).where(
                    c.submission_id == submission_id, c.conversations == conversations
                )
                for batch in batches(sorted(its)):
                    for position, turn, text in connection.execute(own.where(c.position.in_(batch))):
                        found[submission_id, PromptId(conversations, position, turn)] = text
        return found
