"""A submission's status and log, for clients that follow it."""

from tiltyard.lifecycle.history import has_results
from tiltyard.lifecycle.slots import is_waiting, places_in_queue
from tiltyard.progress import iso_time
from tiltyard.results.own_verdict import awaits_verdict
from tiltyard.schema.models import Frozen
from tiltyard.store.logs import LogLevel
from tiltyard.store.queries import Queries
from tiltyard.store.statuses import Status


class LogEntry(Frozen):
    timestamp: str
    level: LogLevel
    entry: str


class News(Frozen):
    status: Status
    error: str | None
    stage: str | None  # The running stage.
    queue_position: int | None  # Among the submissions that wait for a GPU, from 1.
    has_results: bool  # Whether all of its figures are in, with any verdict.
    awaits_verdict: bool  # Whether it has a baseline, and its verdict is still to come.
    logs: list[LogEntry]


def log_entries(store: Queries, submission_id: str, skip: int = 0) -> list[LogEntry]:
    rows = store.log_lines([submission_id], skip=skip)
    return [LogEntry(timestamp=iso_time(row.logged_at), level=row.level, entry=row.entry) for row in rows]


def news_of(store: Queries, submission_id: str, after: int) -> News:
    """The submission's status, with the lines of its log after the first `after`."""
    state = store.get(submission_id)  # Read first, so that no line behind its status is missed.
    is_awaited = awaits_verdict(store, state)
    return News(
        status=state.status,
        error=state.error,
        stage=state.running.stage if state.running else None,
        queue_position=places_in_queue(store.active()).get(state.id) if is_waiting(state) else None,
        has_results=has_results(state) and not is_awaited,
        awaits_verdict=is_awaited,
        logs=log_entries(store, state.id, skip=after),
    )
