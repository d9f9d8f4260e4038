"""Who may start a stage. A submission holds its slot from quantization until its replica is gone.

Where there is no GPU, the slot is the machine, and is held until its local scorers are done too.
Everywhere here, `unsettled` is in order of arrival, and holds `entry`.
"""

from collections.abc import Sequence

from tiltyard.lifecycle.plan import arena_plan_of
from tiltyard.lifecycle.steps import MEASUREMENTS, RELEASES, can_yield, is_done, is_measuring, stages_of
from tiltyard.store.state import SubmissionState
from tiltyard.store.statuses import Status

_ON_THE_WAY_OUT = (Status.INACTIVE, Status.FAILED, Status.TORNDOWN)


def may_start(state: SubmissionState, stage: str, unsettled: Sequence[SubmissionState]) -> bool:
    others = [other for other in unsettled if other.id != state.id]
    if stage == "preflight":
        # Hashing a folder would slow a model that is being measured on the same cores.
        return not any(is_measuring(other) and not other.settings.gpus for other in others)
    if (
        stage in MEASUREMENTS
        and not state.settings.gpus
        and any(
            other.running and other.running.stage == "preflight" and not other.submission.endpoint
            for other in others
        )
    ):
        return False
    if stage == "battles" and any(other.running and other.running.stage == stage for other in others):
        return False  # Two at once would each pay for the battles between them.
    if stage in RELEASES or not is_waiting(state):
        return True
    return _first_in_queue(unsettled) == state.id and _has_room(state, _holders(others))


def is_waiting(state: SubmissionState) -> bool:
    return state.settled_at is None and not _has_started(state) and _needs_slot(state)


def places_in_queue(unsettled: Sequence[SubmissionState]) -> dict[str, int]:
    return {state.id: place for place, state in enumerate(filter(is_waiting, unsettled), 1)}


def must_yield(state: SubmissionState, unsettled: Sequence[SubmissionState], now: float) -> bool:
    """Replicas that are up only for chatting make way, oldest first, if that lets the next one start."""
    first = next(filter(is_waiting, unsettled), None) if can_yield(state, now) else None
    if first is None or not is_done(first, "preflight"):
        return False
    staying = [holder for holder in _holders(unsettled) if holder.status not in _ON_THE_WAY_OUT]
    spare = [holder.id for holder in staying if can_yield(holder, now)]
    busy = [holder for holder in staying if holder.id not in spare]
    return spare[:1] == [state.id] and not _has_room(first, staying) and _has_room(first, busy)


def _first_in_queue(unsettled: Sequence[SubmissionState]) -> str | None:
    return next((state.id for state in unsettled if is_waiting(state)), None)


def _has_started(state: SubmissionState) -> bool:
    return any(attempt.stage not in ("preflight", *RELEASES) for attempt in state.current)


def _holders(states: Sequence[SubmissionState]) -> list[SubmissionState]:
    return [state for state in states if _has_started(state) and _needs_slot(state)]


def _needs_slot(state: SubmissionState) -> bool:
    has_started = _has_started(state)
    if state.status in (Status.FAILED, Status.TORNDOWN) and not has_started:
        return False
    is_to_serve = has_started or state.status is Status.PENDING
    if not state.submission.endpoint and is_to_serve and not is_done(state, "retire"):
        return True
    if state.settings.gpus:
        return False
    computing = set() if state.status in _ON_THE_WAY_OUT else {"sweep"}
    if arena := arena_plan_of(state):
        scorers = {"safety": arena.safety, "battles": arena.judge}
        computing |= {stage for stage, scorer in scorers.items() if scorer and not scorer.url}
    return any(stage in computing and not is_done(state, stage) for stage in stages_of(state))


def _has_room(state: SubmissionState, holders: list[SubmissionState]) -> bool:
    gpus = [each.settings.gpus_to_serve for each in (state, *holders)]
    if 0 in gpus:  # A model on the CPU has the machine to itself.
        return not holders
    return sum(gpus) <= (state.settings.gpus or 0)
