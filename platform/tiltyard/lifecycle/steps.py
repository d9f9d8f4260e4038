"""What comes next for a submission. It follows from the store and the time, so any driver finds the same."""

from collections.abc import Sequence
from dataclasses import dataclass

from tiltyard.errors import Fault
from tiltyard.lifecycle.plan import arena_plan_of
from tiltyard.store.entries import Attempt, Entry
from tiltyard.store.statuses import Status

MEASUREMENTS = ("stress", "sweep")
RELEASES = ("retire", "teardown", "release")
_SCORING = ("safety", "battles")
# What these found still holds after a redeploy.
_LASTING = ("preflight", *MEASUREMENTS, "answer", *_SCORING)
_FIRST_BACKOFF = 2.0
_LONGEST_BACKOFF = 60.0
# A redeploy is asked for in order to chat, so the next in the queue does not end it at once.
_LEAST_CHAT_SECONDS = 120
_ALL_GONE = "no application, job, actor or engine process is left."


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


def next_step(entry: Entry, now: float, must_yield: bool) -> Step:
    """`must_yield` if another submission waits for a slot that this one holds only for chatting."""
    last = entry.current[-1] if entry.current else None
    match entry.status:
        case Status.TORNDOWN:
            return Settle()
        case Status.FAILED:
            return _after_failure(entry)
        case _ if last and last.outcome == "failed":
            return Move(Status.FAILED, last.error or "")
    stage = next((stage for stage in _stages(entry)[entry.status] if not is_done(entry, stage)), None)
    if entry.stop_reason and (entry.status is Status.PENDING or stage not in (None, "teardown")):
        return Move(Status.FAILED, entry.stop_reason)
    if reason := _reason_to_retire(entry, now, must_yield):
        return Move(Status.INACTIVE, reason)
    if stage:
        return _run(entry, stage)
    match entry.status:
        case Status.PENDING if entry.submission.endpoint:
            return Move(Status.DEPLOYED, "the endpoint answers.")
        case Status.PENDING:
            return Move(Status.DEPLOYED, "it is up, and has been measured.")
        case Status.DEPLOYED:
            return Move(
                Status.INACTIVE, entry.result("answer").get("detail", "nothing more needs its replica.")
            )
        case _:
            return Move(Status.TORNDOWN, _ALL_GONE) if is_done(entry, "teardown") else Settle()


def _after_failure(entry: Entry) -> Step:
    if not holds_cluster(entry):
        return Move(Status.TORNDOWN, _ALL_GONE) if _is_to_go(entry) else Settle()
    last, asked_at = entry.attempts[-1], entry.wish.at if entry.wish else 0
    has_given_up = (last.stage, last.outcome) == ("release", "failed") and last.started_at >= asked_at
    return Settle() if has_given_up else _run(entry, "release")


def _reason_to_retire(entry: Entry, now: float, must_yield: bool) -> str | None:
    # Answering ends by itself on a wish, so that the replies so far still get their battles.
    is_answering = entry.running and entry.running.stage == "answer"
    if entry.wish and entry.status is not Status.INACTIVE and not is_answering:
        return f"{entry.wish.by} asked for it."
    if not is_spare(entry):
        return None
    if now >= _spare_since(entry) + entry.settings.chat_seconds:
        return "its time for chatting is over."
    return "another submission waits for its place." if must_yield else None


def stages_of(entry: Entry) -> list[str]:
    """Its whole life, if all goes well. Those of the arena are known once preflight is done."""
    return list(dict.fromkeys(stage for stages in _stages(entry).values() for stage in stages))


def _stages(entry: Entry) -> dict[Status, list[str]]:
    """What has to be done in each status, before the next."""
    endpoint, arena = entry.submission.endpoint, arena_plan_of(entry)
    earlier = entry.attempts[: len(entry.attempts) - len(entry.current)]
    pending = ["release"] * _hold_cluster(earlier) + ["preflight"]
    pending += ["sweep"] * endpoint.sweep if endpoint else ["quantize", "deploy", *MEASUREMENTS]
    deployed = ["deploy"] * (not endpoint) + ["answer"] if arena else []
    scoring = _scoring(entry)
    if _stays_for_chat(entry):
        deployed = ["deploy", *deployed[1:], *scoring, "chat"]
    inactive = ["retire"] * bool(entry.is_kept or (arena and not endpoint) or _hold_cluster(earlier))
    if not _is_to_go(entry):
        inactive += scoring
    if _is_to_go(entry) or not entry.is_kept:
        inactive.append("teardown")
    return {Status.PENDING: pending, Status.DEPLOYED: deployed, Status.INACTIVE: inactive}


def _scoring(entry: Entry) -> list[str]:
    arena = arena_plan_of(entry)
    has_replies = is_done(entry, "answer") and entry.result("answer").get("replies") != 0
    if not arena or (entry.status is Status.INACTIVE and not has_replies):
        return []
    return ["safety"] * bool(arena.safety) + ["battles"] * bool(arena.judge)


def _is_to_go(entry: Entry) -> bool:
    return entry.wish is not None and entry.wish.action == "teardown"


def _stays_for_chat(entry: Entry) -> bool:
    is_beaten = any(attempt.result.get("reason") == "underperformed" for attempt in entry.current)
    return entry.is_kept and not entry.submission.endpoint and not is_beaten


def is_spare(entry: Entry) -> bool:
    """Its replica is up only for people to chat with."""
    if entry.status is not Status.DEPLOYED or not _stays_for_chat(entry):
        return False
    return is_done(entry, "answer") or not arena_plan_of(entry)


def can_yield(entry: Entry, now: float) -> bool:
    return is_spare(entry) and (not entry.redeployed_at or now >= _spare_since(entry) + _LEAST_CHAT_SECONDS)


def _spare_since(entry: Entry) -> float:
    """When each stage first ended, so that replacing a replica does not start the time again."""
    ends = {a.stage: a.finished_at or 0 for a in reversed(entry.current) if a.outcome == "done"}
    return max(ends.get(stage, 0) for stage in ("deploy", *MEASUREMENTS, "answer"))


def has_results(entry: Entry) -> bool:
    """No further figure will come, unless someone asks for it."""
    return entry.settled_at is not None or (not entry.wish and any(a.stage == "chat" for a in entry.current))


def should_retry(entry: Entry, attempt: Attempt, fault: Fault) -> bool:
    """For chatting, a replica is replaced for as long as there is time, and it starts."""
    has_attempts = _retries(entry, attempt.stage) + 1 < entry.settings.stage_attempts
    return fault.passing and (has_attempts or attempt.stage == "chat")


def holds_cluster(entry: Entry) -> bool:
    """Something of it may be there."""
    return _hold_cluster(entry.attempts)


def _hold_cluster(attempts: Sequence[Attempt]) -> bool:
    for attempt in reversed(attempts):
        if attempt.stage in RELEASES and attempt.outcome == "done":
            return False
        if attempt.stage != "preflight" and not (attempt.stage in _SCORING and attempt.outcome == "done"):
            return True
    return False


def is_measuring(entry: Entry) -> bool:
    return entry.running is not None and entry.running.stage in MEASUREMENTS


def is_done(entry: Entry, stage: str) -> bool:
    latest = entry.latest(stage)
    if latest is None or latest.outcome != "done":
        return False
    later = [attempt for attempt in entry.attempts if attempt.id > latest.id]
    if latest.id <= (entry.redeployed_after or 0) and not _outlasts_redeploy(entry, latest):
        return False
    if stage in _SCORING:  # There may be more replies by now.
        return not any(attempt.stage == "answer" for attempt in later)
    # A later stage may have lost the replica. Deploying again costs nothing if it is still there.
    return stage != "deploy" or not any(attempt.outcome in ("retried", "stopped") for attempt in later)


def has_figures(entry: Entry) -> bool:
    """From then on its weights and settings are fixed. Until then, a redeploy starts afresh."""
    return any(
        a.stage == "answer" or (a.stage in MEASUREMENTS and a.outcome == "done") for a in entry.attempts
    )


def _outlasts_redeploy(entry: Entry, attempt: Attempt) -> bool:
    return attempt.stage in _LASTING and attempt.result.get("reason") != "deactivated" and has_figures(entry)


def _retries(entry: Entry, stage: str) -> int:
    return sum(attempt.stage == stage and attempt.outcome == "retried" for attempt in entry.current)


def _run(entry: Entry, stage: str) -> Run:
    last = entry.current[-1] if entry.current else None
    if last and last.outcome == "retried" and last.finished_at:
        backoff = _FIRST_BACKOFF * 2 ** (_retries(entry, last.stage) - 1)
        return Run(stage, last.finished_at + min(backoff, _LONGEST_BACKOFF))
    return Run(stage)
