"""Cached figures from tables that only grow, each stored with the id of the last row that it covers.

Ids grow in the order of commits, so a reader has only the later rows to read. Readers update them, so a write
stays one row. Any summary may be deleted, and a release that works one out differently deletes it in a
migration. The correction of an old row outdates them all.
"""

from contextlib import suppress
from typing import Any, NamedTuple

from sqlalchemy import Connection, delete, select, update
from sqlalchemy.exc import DatabaseError

from tiltyard.errors import Outage
from tiltyard.store import tables
from tiltyard.store.database import TableGroup

_TABLE = tables.summaries


class Summary(NamedTuple):
    through: int  # The id of the last row that it covers.
    content: Any  # JSON, which the code that owns the key parses.


class Summaries(TableGroup):
    def key(self, name: str) -> str:
        """A summary's key. It changes with each correction, so an outdated summary is never read."""
        return f"{name} {self._scalar(select(tables.identity.c.corrections))}"

    def get(self, key: str) -> Summary | None:
        rows = self._rows(select(_TABLE.c.through, _TABLE.c.content).where(_TABLE.c.key == key))
        return Summary(rows[0].through, rows[0].content) if rows else None

    def try_put(self, key: str, summary: Summary) -> None:
        """Stores a summary if that is possible at once. Readers call this, and must neither wait nor fail."""
        row = self._insert(_TABLE).values(key=key, **summary._asdict())
        newer = {"through": row.excluded.through, "content": row.excluded.content}
        upsert = row.on_conflict_do_update(
            index_elements=["key"], set_=newer, where=_TABLE.c.through < summary.through
        )
        engine = self._engine.execution_options(short_wait=True)
        with suppress(Outage, DatabaseError), engine.begin() as connection:
            connection.execute(upsert)

    def drop(self, key: str) -> None:
        with self._write() as connection:
            connection.execute(delete(_TABLE).where(_TABLE.c.key == key))


def outdate_summaries(connection: Connection) -> None:
    connection.execute(update(tables.identity).values(corrections=tables.identity.c.corrections + 1))
    connection.execute(delete(_TABLE))
