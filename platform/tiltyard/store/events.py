"""Events for the webhook. Each is stored before it is sent, so a killed driver loses none."""

import time
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import Connection, exists, insert, select, update

from tiltyard.store import tables
from tiltyard.store.database import TableGroup
from tiltyard.store.state import SubmissionState

EventKind = Literal["failed", "finished"]

_TABLE = tables.events


@dataclass(frozen=True)
class Event:
    id: int
    submission_id: str
    kind: EventKind
    happened_at: float
    error: str | None


class EventStore(TableGroup):
    def add(self, state: SubmissionState, kind: EventKind) -> None:
        with self._write() as connection:
            add_event(connection, state, kind)

    def open_since(self, moment: float) -> list[Event]:
        c = _TABLE.c
        query = select(c.id, c.submission_id, c.kind, c.happened_at, c.error).order_by(c.id)
        rows = self._rows(query.where(c.happened_at >= moment, c.closed_at.is_(None)))
        return [Event(**row._asdict()) for row in rows]

    def postpone(self, event: Event) -> None:
        with self._write() as connection:
            connection.execute(update(_TABLE).where(_TABLE.c.id == event.id).values(happened_at=time.time()))

    def close(self, event: Event) -> None:
        with self._write() as connection:
            connection.execute(update(_TABLE).where(_TABLE.c.id == event.id).values(closed_at=time.time()))


def add_event(
    connection: Connection, state: SubmissionState, kind: EventKind, error: str | None = None
) -> None:
    """Adds an event, unless the submission has had one of this kind since it was last queued."""
    same = {"submission_id": state.id, "kind": kind, "queued_at": state.queued_at}
    if not connection.scalar(select(exists().where(*(_TABLE.c[name] == same[name] for name in same)))):
        connection.execute(insert(_TABLE).values(**same, happened_at=time.time(), error=error))
