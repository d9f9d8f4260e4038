"""The runs that have not yet succeeded, which the same command resumes."""

from collections.abc import Sequence

from sqlalchemy import Connection, delete, insert, select

from tiltyard.store import tables
from tiltyard.store.database import TableGroup

_TABLE = tables.open_runs


class OpenRuns(TableGroup):
    def find(self, key: str) -> list[str]:
        """The ids of the run's submissions. Empty if no run with this key is open."""
        return next((row.submission_ids for row in self._rows(select(_TABLE).where(_TABLE.c.key == key))), [])

    def close(self, key: str) -> None:
        with self._write() as connection:
            connection.execute(delete(_TABLE).where(_TABLE.c.key == key))


def close_runs_of(connection: Connection, submission_id: str) -> None:
    keys = [row.key for row in connection.execute(select(_TABLE)) if submission_id in row.submission_ids]
    connection.execute(delete(_TABLE).where(_TABLE.c.key.in_(keys)))


def open_run(connection: Connection, key: str, submission_ids: Sequence[str]) -> None:
    connection.execute(delete(_TABLE).where(_TABLE.c.key == key))
    connection.execute(insert(_TABLE).values(key=key, submission_ids=list(submission_ids)))
