"""What comes next for a submission. It follows from the store and the time, so any driver finds the same."""

from collections.abc import Sequence
from dataclasses import dataclass

from tiltyard.errors import Fault
from tiltyard.lifecycle.plan import arena_plan_of
from tiltyard.store.state import Attempt, SubmissionState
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
class RunStage:
    stage: str
    not_before: float = 0.0


@dataclass(frozen=True)
class ChangeStatus:
    status: Status
    reason: str


@dataclass(frozen=True)
class Finish:
    pass


Step = RunStage | ChangeStatus | Finish


def next_step(state: SubmissionState, now: float, must_yield: bool) -> Step:
    """`must_yield` if another submission waits for a slot that this one holds only for chatting."""
    last = state.current[-1] if state.current else None
    match state.status:
        case Status.TORNDOWN:
            return Finish()
        case Status.FAILED:
            return _after_failure(state)
        case _ if last and last.outcome == "failed":
            return ChangeStatus(Status.FAILED, last.error or "")
    stage = next((stage for stage in _stages(state)[state.status] if not is_done(state, stage)), None)
    if state.stop_reason and (state.status is Status.PENDING or stage not in (None, "teardown")):
        return ChangeStatus(Status.FAILED, state.stop_reason)
    if reason := _reason_to_retire(state, now, must_yield):
        return ChangeStatus(Status.INACTIVE, reason)
    if stage:
        return _run(state, stage)
    match state.status:
        case Status.PENDING if state.submission.endpoint:
            return ChangeStatus(Status.DEPLOYED, "the endpoint answers.")
        case Status.PENDING:
            return ChangeStatus(Status.DEPLOYED, "it is up, and has been measured.")
        case Status.DEPLOYED:
            return ChangeStatus(
                Status.INACTIVE, state.result("answer").get("detail", "nothing more needs its replica.")
            )
        case _:
            return ChangeStatus(Status.TORNDOWN, _ALL_GONE) if is_done(state, "teardown") else Finish()


def _after_failure(state: SubmissionState) -> Step:
    if not holds_cluster(state):
        return ChangeStatus(Status.TORNDOWN, _ALL_GONE) if _is_to_go(state) else Finish()
    last, asked_at = state.attempts[-1], state.stop_request.at if state.stop_request else 0
    has_given_up = (last.stage, last.outcome) == ("release", "failed") and last.started_at >= asked_at
    return Finish() if has_given_up else _run(state, "release")


def _reason_to_retire(state: SubmissionState, now: float, must_yield: bool) -> str | None:
    # Answering ends by itself on a wish, so that the replies so far still get their battles.
    is_answering = state.running and state.running.stage == "answer"
    if state.stop_request and state.status is not Status.INACTIVE and not is_answering:
        return f"{state.stop_request.by} asked for it."
    if not is_chat_only(state):
        return None
    if now >= _spare_since(state) + state.settings.chat_seconds:
        return "its time for chatting is over."
    return "another submission waits for its place." if must_yield else None


def stages_of(state: SubmissionState) -> list[str]:
    """Its whole life, if all goes well. Those of the arena are known once preflight is done."""
    return list(dict.fromkeys(stage for stages in _stages(state).values() for stage in stages))


def _stages(state: SubmissionState) -> dict[Status, list[str]]:
    """What has to be done in each status, before the next."""
    endpoint, arena = state.submission.endpoint, arena_plan_of(state)
    earlier = state.attempts[: len(state.attempts) - len(state.current)]
    pending = ["release"] * _hold_cluster(earlier) + ["preflight"]
    pending += ["sweep"] * endpoint.sweep if endpoint else ["quantize", "deploy", *MEASUREMENTS]
    deployed = ["deploy"] * (not endpoint) + ["answer"] if arena else []
    scoring = _scoring(state)
    if _stays_for_chat(state):
        deployed = ["deploy", *deployed[1:], *scoring, "chat"]
    inactive = ["retire"] * bool(state.owned_by_service or (arena and not endpoint) or _hold_cluster(earlier))
    if not _is_to_go(state):
        inactive += scoring
    if _is_to_go(state) or not state.owned_by_service:
        inactive.append("teardown")
    return {Status.PENDING: pending, Status.DEPLOYED: deployed, Status.INACTIVE: inactive}


def _scoring(state: SubmissionState) -> list[str]:
    arena = arena_plan_of(state)
    has_replies = is_done(state, "answer") and state.result("answer").get("replies") != 0
    if not arena or (state.status is Status.INACTIVE and not has_replies):
        return []
    return ["safety"] * bool(arena.safety) + ["battles"] * bool(arena.judge)


def _is_to_go(state: SubmissionState) -> bool:
    return state.stop_request is not None and state.stop_request.action == "teardown"


def _stays_for_chat(state: SubmissionState) -> bool:
    is_beaten = any(attempt.result.get("reason") == "underperformed" for attempt in state.current)
    return state.owned_by_service and not state.submission.endpoint and not is_beaten


def is_chat_only(state: SubmissionState) -> bool:
    """Its replica is up only for people to chat with."""
    if state.status is not Status.DEPLOYED or not _stays_for_chat(state):
        return False
    return is_done(state, "answer") or not arena_plan_of(state)


def can_yield(state: SubmissionState, now: float) -> bool:
    return is_chat_only(state) and (
        not state.redeployed_at or now >= _spare_since(state) + _LEAST_CHAT_SECONDS
    )


def _spare_since(state: SubmissionState) -> float:
    """When each stage first ended, so that replacing a replica does not start the time again."""
    ends = {a.stage: a.finished_at or 0 for a in reversed(state.current) if a.outcome == "done"}
    return max(ends.get(stage, 0) for stage in ("deploy", *MEASUREMENTS, "answer"))


def has_results(state: SubmissionState) -> bool:
    """No further figure will come, unless someone asks for it."""
    return state.settled_at is not None or (
        not state.stop_request and any(a.stage == "chat" for a in state.current)
    )


def should_retry(state: SubmissionState, attempt: Attempt, fault: Fault) -> bool:
    """For chatting, a replica is replaced for as long as there is time, and it starts."""
    has_attempts = _retries(state, attempt.stage) + 1 < state.settings.stage_attempts
    return fault.transient and (has_attempts or attempt.stage == "chat")


def holds_cluster(state: SubmissionState) -> bool:
    """Something of it may be there."""
    return _hold_cluster(state.attempts)


def _hold_cluster(attempts: Sequence[Attempt]) -> bool:
    for attempt in reversed(attempts):
        if attempt.stage in RELEASES and attempt.outcome == "done":
            return False
        if attempt.stage != "preflight" and not (attempt.stage in _SCORING and attempt.outcome == "done"):
            return True
    return False


def is_measuring(state: SubmissionState) -> bool:
    return state.running is not None and state.running.stage in MEASUREMENTS


def is_done(state: SubmissionState, stage: str) -> bool:
    latest = state.latest(stage)
    if latest is None or latest.outcome != "done":
        return False
    later = [attempt for attempt in state.attempts if attempt.id > latest.id]
    if latest.id <= (state.redeployed_after or 0) and not _outlasts_redeploy(state, latest):
        return False
    if stage in _SCORING:  # There may be more replies by now.
        return not any(attempt.stage == "answer" for attempt in later)
    # A later stage may have lost the replica. Deploying again costs nothing if it is still there.
    return stage != "deploy" or not any(attempt.outcome in ("retried", "stopped") for attempt in later)


def has_figures(state: SubmissionState) -> bool:
    """From then on its weights and settings are fixed. Until then, a redeploy starts afresh."""
    return any(
        a.stage == "answer" or (a.stage in MEASUREMENTS and a.outcome == "done") for a in state.attempts
    )


def _outlasts_redeploy(state: SubmissionState, attempt: Attempt) -> bool:
    return attempt.stage in _LASTING and attempt.result.get("reason") != "deactivated" and has_figures(state)


def _retries(state: SubmissionState, stage: str) -> int:
    return sum(attempt.stage == stage and attempt.outcome == "retried" for attempt in state.current)


def _run(state: SubmissionState, stage: str) -> RunStage:
    last = state.current[-1] if state.current else None
    if last and last.outcome == "retried" and last.finished_at:
        backoff = _FIRST_BACKOFF * 2 ** (_retries(state, last.stage) - 1)
        return RunStage(stage, last.finished_at + min(backoff, _LONGEST_BACKOFF))
    return RunStage(stage)
