"""When a local scorer has GPUs: only while no contestant holds them or is queued for them.

Without them a chat model waits, and any other scorer works on the head's CPU. Every score is stored as it
comes, so a scorer moves by having its attempt stopped. A scorer that waits holds nothing, and so cannot
deadlock. Everywhere here, `active` is in order of arrival, and holds `state`.
"""

from collections.abc import Callable, Sequence

from tiltyard.cluster.connection import GpuSupply
from tiltyard.lifecycle.history import (
    can_fall_back,
    has_plan,
    is_done,
    is_on_gpus,
    must_have_gpus,
    scorer_gpus,
    situation_of,
    stages_in,
)
from tiltyard.lifecycle.pipeline import DEPLOY, UNLOAD
from tiltyard.lifecycle.slots import claimants, held_by_scorer, is_excluded, is_waiting, slot_gpus
from tiltyard.lifecycle.stage import Stage
from tiltyard.store.state import SubmissionState

Supply = Callable[[], GpuSupply]  # Ray is asked only if the answer matters.

_GPU_TRIES = 2  # Of a scorer that the CPU would do for. One fault may be a lost node.


def gets_gpus(
    state: SubmissionState, stage: Stage, active: Sequence[SubmissionState], supply: Supply
) -> bool:
    """Whether the stage's scorer may take its GPUs now. Earlier submissions' scorers come first."""
    wanted = scorer_gpus(state, stage)
    if not wanted or _has_failed_on_gpus(state, stage) or _needs_a_node(active):
        return False
    claimed = wanted + sum(map(held_by_scorer, active)) + _for_contestants(active)
    limit = _limit(state, active)
    for other in _before(state, active):
        claimed += _unmet(other, active, supply) if claimed <= limit else 0
    if claimed > limit:
        return False
    if must_have_gpus(state, stage):
        return True
    # The CPU will do, so this is worth neither a new node nor a wait behind the cluster's other users.
    gpus = supply()
    return claimed <= gpus.up and wanted <= gpus.idle


def reason_to_move(
    state: SubmissionState, stage: Stage, active: Sequence[SubmissionState], supply: Supply
) -> str | None:
    """Why the running attempt has to stop, so that its scorer gives up its GPUs or gets some."""
    if not _is_scoring_on_gpus(state):
        return "a GPU is free for its scorer." if gets_gpus(state, stage, active, supply) else None
    # A submission that preflight may yet refuse is no reason to unload a model.
    planned = list(filter(has_plan, active))
    scoring = filter(_is_scoring_on_gpus, [*_before(state, active), state])
    is_in_the_way = sum(map(held_by_scorer, scoring)) + _for_contestants(planned) > _limit(state, planned)
    return "a contestant needs its scorer's GPU." if is_in_the_way or _needs_a_node(planned) else None


def _has_failed_on_gpus(state: SubmissionState, stage: Stage) -> bool:
    faults = (one for one in state.current_attempts if (one.stage, one.outcome) == (stage.name, "retried"))
    return sum(can_fall_back(state, attempt) for attempt in faults) >= _GPU_TRIES


def _needs_a_node(active: Sequence[SubmissionState]) -> bool:
    """Whether a replica of several GPUs has yet to be placed. Scorers could leave no node with enough."""
    unplaced = (state for state in claimants(active) if not is_done(state, DEPLOY))
    return any(state.settings.gpus_to_serve > state.settings.replicas for state in unplaced)


def _is_scoring_on_gpus(state: SubmissionState) -> bool:
    return state.running is not None and is_on_gpus(state.running)


def _before(state: SubmissionState, active: Sequence[SubmissionState]) -> Sequence[SubmissionState]:
    return active[: [other.id for other in active].index(state.id)]


def _for_contestants(active: Sequence[SubmissionState]) -> int:
    """The GPUs that contestants hold or are queued for. Until preflight, one is taken to want GPUs."""
    return sum(
        one.settings.replicas if one.settings.gpus is None else slot_gpus(one) for one in claimants(active)
    )


def _limit(state: SubmissionState, active: Sequence[SubmissionState]) -> int:
    """The least setting `gpus` among the scorer and the queue, as each contestant goes by its own."""
    return min(each.settings.gpus for each in (state, *filter(is_waiting, active)) if each.settings.gpus)


def _unmet(state: SubmissionState, active: Sequence[SubmissionState], supply: Supply) -> int:
    """The GPUs that the submission's present or next stage would take for a scorer, beyond those it holds."""
    due = (stage for stage in stages_in(state.status, situation_of(state)) if not is_done(state, stage))
    stage = next((stage for stage in due if stage not in (DEPLOY, UNLOAD)), None)
    if stage is None or is_excluded(state, stage, active) or _has_failed_on_gpus(state, stage):
        return 0
    unmet = max(0, scorer_gpus(state, stage) - held_by_scorer(state))
    return unmet if not unmet or must_have_gpus(state, stage) or unmet <= supply().idle else 0
