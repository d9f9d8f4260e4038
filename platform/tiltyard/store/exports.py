"""Reading battles for export, a page at a time, with the replies that were judged."""

from collections import defaultdict
from collections.abc import Collection

from sqlalchemy import or_, select

from tiltyard.store import tables
from tiltyard.store.arena import battle_of
from tiltyard.store.arena_rows import Battle, PromptId
from tiltyard.store.database import TableGroup, batches, unindexed


class ExportStore(TableGroup):
    def conversation_sets(self, submission_id: str | None) -> list[tuple[str, str]]:
        """Each set's fingerprint with each of its file names. The newest submission's set is first.

        A submission's sets are its own, and those that it has answered as a stored baseline.
        """
        c, replies = tables.submissions.c, tables.replies.c
        rows = self._rows(select(c.id, c.conversations).order_by(c.arrival.desc()))
        if submission_id:
            query = select(replies.conversations).where(replies.submission_id == submission_id).distinct()
            answered = {row.conversations for row in self._rows(query)}
            rows = [r for r in rows if r.id == submission_id or r.conversations["fingerprint"] in answered]
        sets = (row.conversations for row in rows)
        return list(dict.fromkeys((used["fingerprint"], used["name"]) for used in sets))

    def battles(
        self, judge: str, conversations: str, submission_id: str | None, after: int, count: int
    ) -> dict[int, Battle]:
        """A ranking's battles by id, oldest first, starting after the id `after`."""
        c = tables.battles.c
        query = select(*c).where(unindexed(c.judge) == judge, unindexed(c.conversations) == conversations)
        if submission_id:
            query = query.where(or_(c.left_id == submission_id, c.right_id == submission_id))
        rows = self._rows(query.where(c.id > after).order_by(c.id).limit(count))
        return {row.id: battle_of(row) for row in rows}

    def replies(self, wanted: Collection[tuple[str, PromptId]]) -> dict[tuple[str, PromptId], str]:
        """The replies of these submissions to these prompts, and perhaps to other turns of those chats."""
        positions: dict[tuple[str, str], set[int]] = defaultdict(set)
        for submission_id, prompt in wanted:
            positions[submission_id, prompt.conversations].add(prompt.position)
        c, texts = tables.replies.c, {}
        with self._engine.connect() as connection:
            for (submission_id, conversations), own_positions in positions.items():
                query = select(c.position, c.turn, c.text).where(
                    c.submission_id == submission_id, c.conversations == conversations
                )
                for batch in batches(sorted(own_positions)):
                    for position, turn, text in connection.execute(query.where(c.position.in_(batch))):
                        texts[submission_id, PromptId(conversations, position, turn)] = text
        return texts
