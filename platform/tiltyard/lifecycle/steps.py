"""A submission's next step. It follows from the store and the time, so every driver finds the same one."""

from dataclasses import dataclass

from tiltyard.lifecycle.conditions import in_arena, stays_for_chat
from tiltyard.lifecycle.history import (
    has_replica,
    holds_cluster,
    is_done,
    result_of,
    situation_of,
    stage_of,
    stages_in,
)
from tiltyard.lifecycle.pipeline import ANSWER, DEPLOY, RELEASE, TEARDOWN, UNLOAD
from tiltyard.lifecycle.retries import next_attempt_at
from tiltyard.lifecycle.stage import Stage
from tiltyard.store.state import SubmissionState
from tiltyard.store.statuses import Status

# A redeploy is asked for in order to chat, so the next in the queue does not end it at once.
_LEAST_CHAT_SECONDS = 120
_ALL_GONE = "no application, job, actor or engine process is left."


@dataclass(frozen=True)
class RunStage:
    stage: Stage
    not_before: float = 0.0


@dataclass(frozen=True)
class ChangeStatus:
    status: Status
    reason: str


@dataclass(frozen=True)
class Finish:
    """The driver has nothing more to do for the submission."""


Step = RunStage | ChangeStatus | Finish


def next_step(state: SubmissionState, now: float, must_yield: bool) -> Step:
    """`must_yield` if another submission waits for a slot that this one holds only for chatting."""
    last = state.current_attempts[-1] if state.current_attempts else None
    match state.status:
        case Status.TORNDOWN:
            return Finish()
        case Status.FAILED:
            return _after_failure(state)
        case _ if last and last.outcome == "failed":
            return ChangeStatus(Status.FAILED, last.error or "")

    needed = stages_in(state.status, situation_of(state))
    due = (stage for stage in needed if not is_done(state, stage))
    stage = next(due, None)
    if state.stop_reason and (state.status is Status.PENDING or {stage, *due} - {None, UNLOAD, TEARDOWN}):
        return ChangeStatus(Status.FAILED, state.stop_reason)
    if reason := _reason_to_retire(state, now, must_yield):
        return ChangeStatus(Status.INACTIVE, reason)
    return RunStage(stage, next_attempt_at(state)) if stage else _after_last_stage(state)


def _after_last_stage(state: SubmissionState) -> Step:
    match state.status:
        case Status.PENDING if state.submission.has_weights:
            measured = ", and has been measured" if state.is_measured else ""
            return ChangeStatus(Status.DEPLOYED, f"it is up{measured}.")
        case Status.PENDING if state.submission.is_logged:
            return ChangeStatus(Status.DEPLOYED, "its replies are in the conversations.")
        case Status.PENDING:
            return ChangeStatus(Status.DEPLOYED, f"the {state.submission.kind} answers.")
        case Status.DEPLOYED:
            retirement = result_of(state, ANSWER)
            reason = retirement.detail if retirement else "nothing more needs its replica."
            return ChangeStatus(Status.INACTIVE, reason)
        case _:
            return ChangeStatus(Status.TORNDOWN, _ALL_GONE) if is_done(state, TEARDOWN) else Finish()


def _after_failure(state: SubmissionState) -> Step:
    if not holds_cluster(state):
        return ChangeStatus(Status.TORNDOWN, _ALL_GONE) if state.wants_teardown else Finish()
    last, requested_at = state.attempts[-1], state.stop_request.at if state.stop_request else 0
    has_given_up = (stage_of(last), last.outcome) == (RELEASE, "failed") and last.started_at >= requested_at
    return Finish() if has_given_up else RunStage(RELEASE, next_attempt_at(state))


def _reason_to_retire(state: SubmissionState, now: float, must_yield: bool) -> str | None:
    # Answering ends by itself on a request, so that the replies so far still get their battles.
    if state.stop_request and state.status is not Status.INACTIVE and not ANSWER.is_running(state):
        return f"{state.stop_request.by} asked for it."
    if not is_chat_only(state):
        return None
    if now >= _chat_only_since(state) + state.settings.chat_seconds:
        return "its time for chatting is over."
    return "another submission waits for its place." if must_yield else None


def stage_to_restore(state: SubmissionState) -> Stage | None:
    """The stage to begin again once the submission's replica is known to be gone, if it had one."""
    return DEPLOY if has_replica(state) else None


def was_cancelled(state: SubmissionState) -> bool:
    """Whether a developer tore the submission down, or deactivated it before it had answered."""
    return state.wants_teardown or (state.stop_request is not None and not is_done(state, ANSWER))


def is_chat_only(state: SubmissionState) -> bool:
    """Whether the submission's replica is up only for people to chat with."""
    if state.status is not Status.DEPLOYED or not stays_for_chat(situation := situation_of(state)):
        return False
    return is_done(state, ANSWER) or not in_arena(situation)


def can_yield(state: SubmissionState, now: float) -> bool:
    """Whether the submission would give its slot to one that waits."""
    if not is_chat_only(state):
        return False
    return not state.redeployed_at or now >= _chat_only_since(state) + _LEAST_CHAT_SECONDS


def _chat_only_since(state: SubmissionState) -> float:
    """When the replica's work ended. Each stage's first end counts, so a new replica gets no new time."""
    done = [attempt for attempt in reversed(state.current_attempts) if attempt.outcome == "done"]
    ends = {stage_of(attempt): attempt.finished_at or 0 for attempt in done}
    return max((end for stage, end in ends.items() if stage.holds_gpus and not stage.open_ended), default=0)
