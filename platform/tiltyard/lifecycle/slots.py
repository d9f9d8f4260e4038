"""Which submission may start a stage. One holds its slot from quantization until its replica is gone.

So a replica can never starve a job. Where there is no GPU, the slot is the machine, and is held until the
submission's local scorers are done too. Nothing reserves a CPU in Ray, so two cores cannot deadlock.
`scorer_slots.py` lends scorers the GPUs that are left.

Everywhere here, `active` is in order of arrival, and holds `state`.
"""

from collections.abc import Sequence

from tiltyard.lifecycle.baselines import waits_for_baseline
from tiltyard.lifecycle.history import (
    arena_plan_of,
    has_plan,
    has_replica,
    is_done,
    is_measuring,
    is_on_gpus,
    loaded_scorer,
    racing_judge_gpus,
    scorer_gpus,
    stage_of,
    stages_of,
)
from tiltyard.lifecycle.pipeline import BASELINE, PREFLIGHT, RACE, RETIRE, SHARE
from tiltyard.lifecycle.stage import Stage
from tiltyard.lifecycle.steps import can_yield
from tiltyard.store.state import SubmissionState
from tiltyard.store.statuses import Status

_LEAVING = (Status.INACTIVE, Status.FAILED, Status.TORNDOWN)


def may_start(state: SubmissionState, stage: Stage, active: Sequence[SubmissionState]) -> bool:
    others = [other for other in active if other.id != state.id]
    # Preflight hashes a model's folder, which would slow one that is being measured on the same cores.
    if stage is PREFLIGHT:
        return not any(is_measuring(other) and not other.settings.gpus for other in others)
    is_hashing = any(PREFLIGHT.is_running(other) and other.submission.has_weights for other in others)
    if stage.alone and not state.settings.gpus and is_hashing:
        return False
    if is_excluded(state, stage, active) or waits_for_baseline(state, stage, active):
        return False
    if stage is SHARE:
        return not any(other.id == state.host and _is_starting(other) for other in others)
    if not _takes_slot(stage) or not is_waiting(state):
        return True
    is_first = (_first_in_queue(active) or state).id == state.id
    return is_first and _fits(state, _holders(others), sum(map(held_by_scorer, others)))


def is_excluded(state: SubmissionState, stage: Stage, active: Sequence[SubmissionState]) -> bool:
    return stage.exclusive and any(stage.is_running(other) for other in active if other.id != state.id)


def claimants(active: Sequence[SubmissionState]) -> list[SubmissionState]:
    """The submissions that hold a slot for a replica, or are in the queue for one."""
    return [
        state
        for state in active
        if (state.has_own_replica or racing_judge_gpus(state)) and _needs_slot(state)
    ]


def slot_gpus(state: SubmissionState) -> int:
    """The GPUs of the submission's slot. 0 where the slot is the machine."""
    if not (judge := racing_judge_gpus(state)):
        return state.settings.gpus_to_serve
    return judge + (state.settings.gpus_to_serve if state.has_own_replica else 0)


def held_by_scorer(state: SubmissionState) -> int:
    """The GPUs of the submission's scorer, from the start of its attempt until it is seen to be gone."""
    attempt = loaded_scorer(state.attempts)
    return scorer_gpus(state, stage_of(attempt)) if attempt and is_on_gpus(attempt) else 0


def is_waiting(state: SubmissionState) -> bool:
    """Whether the submission is in the queue for a slot."""
    return state.finished_at is None and not _has_started(state) and _needs_slot(state)


def places_in_queue(active: Sequence[SubmissionState]) -> dict[str, int]:
    return {state.id: place for place, state in enumerate(filter(is_waiting, active), 1)}


def must_yield(state: SubmissionState, active: Sequence[SubmissionState], now: float) -> bool:
    """Whether this is the oldest replica that is up only for chatting, and the next in the queue needs it."""
    first = _first_in_queue(active) if can_yield(state, now) else None
    if first is None or not has_plan(first) or _lacks_baseline(first):  # This replica may be its baseline.
        return False
    staying = [holder for holder in _holders(active) if holder.status not in _LEAVING]
    idle = [holder.id for holder in staying if can_yield(holder, now)]
    busy = [holder for holder in staying if holder.id not in idle]
    return idle[:1] == [state.id] and not _fits(first, staying) and _fits(first, busy)


def _first_in_queue(active: Sequence[SubmissionState]) -> SubmissionState | None:
    """One that waits for its baseline's replies lets others pass, as that baseline may be behind it."""
    waiting = filter(is_waiting, active)
    return next(
        (s for s in waiting if not (_lacks_baseline(s) and waits_for_baseline(s, BASELINE, active))), None
    )


def _lacks_baseline(state: SubmissionState) -> bool:
    return BASELINE in stages_of(state) and not is_done(state, BASELINE)


def _is_starting(state: SubmissionState) -> bool:
    return state.status is Status.PENDING and not has_replica(state)


def _takes_slot(stage: Stage) -> bool:
    return stage.holds_gpus or stage.scorer is not None


def _has_started(state: SubmissionState) -> bool:
    return any(_takes_slot(stage_of(attempt)) for attempt in state.current_attempts)


def _holders(states: Sequence[SubmissionState]) -> list[SubmissionState]:
    return [state for state in states if _has_started(state) and _needs_slot(state)]


def _needs_slot(state: SubmissionState) -> bool:
    has_started = _has_started(state)
    if state.host or (state.status in (Status.FAILED, Status.TORNDOWN) and not has_started):
        return False
    if racing_judge_gpus(state) and state.status is Status.PENDING and not is_done(state, RACE):
        return True
    is_to_serve = has_started or state.status is Status.PENDING
    if state.has_own_replica and is_to_serve and not is_done(state, RETIRE):
        return True
    if state.settings.gpus:
        return False
    return any(_needs_cores(state, stage) and not is_done(state, stage) for stage in stages_of(state))


def _needs_cores(state: SubmissionState, stage: Stage) -> bool:
    """Whether the stage measures, or runs a local scorer."""
    if stage.scorer and (arena := arena_plan_of(state)) and (scorer := arena.scorer(stage.scorer)):
        return not scorer.url
    return stage.alone and state.status not in _LEAVING


def _fits(state: SubmissionState, holders: list[SubmissionState], for_scorers: int = 0) -> bool:
    gpus = [slot_gpus(each) for each in (state, *holders)]
    if 0 in gpus:  # A model on the CPU has the machine to itself.
        return not holders
    return sum(gpus) + for_scorers <= (state.settings.gpus or 0)
