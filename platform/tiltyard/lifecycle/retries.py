"""The retry policy: only a transient fault is retried, a few times, after waits that double."""

from tiltyard.errors import Fault
from tiltyard.lifecycle.history import can_fall_back, stage_of
from tiltyard.store.state import Attempt, SubmissionState

_FIRST_BACKOFF_SECONDS = 2.0
_LONGEST_BACKOFF_SECONDS = 60.0


def should_retry(state: SubmissionState, attempt: Attempt, fault: Fault) -> bool:
    if can_fall_back(state, attempt):  # Whatever went wrong on the GPU, the CPU has yet to be tried.
        return True
    has_attempts_left = _retries(state, attempt.stage) + 1 < state.settings.stage_attempts
    return fault.transient and (has_attempts_left or stage_of(attempt).open_ended)


def next_attempt_at(state: SubmissionState) -> float:
    """The time before which no stage may start. It is 0 unless the last attempt is to be retried."""
    last = state.current_attempts[-1] if state.current_attempts else None
    if not (last and last.outcome == "retried" and last.finished_at):
        return 0.0
    backoff = _FIRST_BACKOFF_SECONDS * 2.0 ** (_retries(state, last.stage) - 1)
    return last.finished_at + min(backoff, _LONGEST_BACKOFF_SECONDS)


def _retries(state: SubmissionState, stage: str) -> int:
    retried = (one for one in state.current_attempts if (one.stage, one.outcome) == (stage, "retried"))
    return sum(not can_fall_back(state, attempt) for attempt in retried)
