"""What comes next for a submission. It follows from the store alone, so any driver finds the same."""

from dataclasses import dataclass

from tiltyard.errors import Fault
from tiltyard.store.entries import Attempt, Entry
from tiltyard.store.statuses import Status

WHILE_PENDING = ("preflight", "quantize", "deploy", "stress", "sweep")
MEASUREMENTS = ("stress", "sweep")
_FIRST_BACKOFF = 2.0


@dataclass(frozen=True)
class Run:
    stage: str
    not_before: float = 0.0


@dataclass(frozen=True)
class Move:
    status: Status
    reason: str


@dataclass(frozen=True)
class Settle:
    pass


Step = Run | Move | Settle


def next_step(entry: Entry) -> Step:
    last = entry.attempts[-1] if entry.attempts else None
    match entry.status:
        case Status.TORNDOWN:
            return Settle()
        case Status.FAILED:
            release = entry.latest("release")
            over = release is not None and release.outcome in ("done", "failed")
            return Settle() if over or not has_used_cluster(entry) else _run(entry, "release")
        case _ if last and last.outcome == "failed":
            return Move(Status.FAILED, last.error or "")
        case Status.PENDING if entry.stop_reason:
            return Move(Status.FAILED, entry.stop_reason)
        case Status.PENDING:
            stage = next((stage for stage in WHILE_PENDING if not _is_done(entry, stage)), None)
            return _run(entry, stage) if stage else Move(Status.DEPLOYED, "it is up, and has been measured.")
        case Status.DEPLOYED:
            return Move(Status.INACTIVE, "nothing more needs its replica.")
        case Status.INACTIVE if _is_done(entry, "teardown"):
            return Move(Status.TORNDOWN, "no application, job, actor or engine process is left.")
        case Status.INACTIVE:
            return _run(entry, "teardown")


def should_retry(entry: Entry, attempt: Attempt, fault: Fault) -> bool:
    return fault.passing and _retries(entry, attempt.stage) + 1 < entry.settings.stage_attempts


def has_used_cluster(entry: Entry) -> bool:
    return any(attempt.stage != "preflight" for attempt in entry.attempts)


def is_measuring(entry: Entry) -> bool:
    return entry.running is not None and entry.running.stage in MEASUREMENTS


def _is_done(entry: Entry, stage: str) -> bool:
    latest = entry.latest(stage)
    if latest is None or latest.outcome != "done":
        return False
    # A measurement may have lost the replica. Deploying again costs nothing if it is still there.
    return stage != "deploy" or not any(a.id > latest.id and a.outcome == "retried" for a in entry.attempts)


def _retries(entry: Entry, stage: str) -> int:
    return sum(attempt.stage == stage and attempt.outcome == "retried" for attempt in entry.attempts)


def _run(entry: Entry, stage: str) -> Run:
    last = entry.attempts[-1] if entry.attempts else None
    if last and last.outcome == "retried" and last.finished_at:
        return Run(stage, last.finished_at + _FIRST_BACKOFF * 2 ** (_retries(entry, last.stage) - 1))
    return Run(stage)
