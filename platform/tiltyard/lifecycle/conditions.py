"""The words of the pipeline's table: which submissions need a stage, and when its result goes stale."""

from collections.abc import Callable
from dataclasses import dataclass

from tiltyard.lifecycle.stage_results import ArenaPlan
from tiltyard.store.state import Attempt, SubmissionState


@dataclass(frozen=True)
class Situation:
    """A submission, with what follows from its earlier stages."""

    state: SubmissionState
    arena: ArenaPlan | None  # None before preflight, and for a submission that stays out of the arena.
    has_leftovers: bool  # Whether jobs or replicas from before its redeploy may still be on the cluster.
    was_beaten: bool  # Whether it has been retired early since it was last queued.
    has_loaded_scorer: bool  # Whether a scorer whose stage has ended has yet to be seen gone.


Condition = Callable[[Situation], bool]


def always(_: object) -> bool:
    return True


def never(_: object) -> bool:
    return False


def has_leftovers(situation: Situation) -> bool:
    return situation.has_leftovers


def has_loaded_scorer(situation: Situation) -> bool:
    return situation.has_loaded_scorer


def is_served(situation: Situation) -> bool:
    return situation.state.has_own_replica


def is_guest(situation: Situation) -> bool:
    return situation.state.host is not None


def is_racing(situation: Situation) -> bool:
    return bool(situation.state.variants)


def needs_baseline(situation: Situation) -> bool:
    """Whether it cannot start without the baseline's replies."""
    return in_arena(situation) and (situation.state.has_stored_baseline or is_racing(situation))


def is_stressed(situation: Situation) -> bool:
    return situation.state.submission.has_weights and is_swept(situation)


def is_swept(situation: Situation) -> bool:
    return situation.state.is_measured


def in_arena(situation: Situation) -> bool:
    return situation.arena is not None


def stays_for_chat(situation: Situation) -> bool:
    return is_served(situation) and situation.state.policy.stays_for_chat and not situation.was_beaten


def needs_replica(situation: Situation) -> bool:
    return is_served(situation) and (in_arena(situation) or stays_for_chat(situation))


def must_retire(situation: Situation) -> bool:
    """Whether its GPUs must be freed now, as its teardown is far off or is not to come."""
    return situation.state.policy.is_redeployable or needs_replica(situation) or situation.has_leftovers


def is_staying(situation: Situation) -> bool:
    return not situation.state.wants_teardown


def is_leaving(situation: Situation) -> bool:
    return situation.state.wants_teardown or not situation.state.policy.is_redeployable


def unless_deactivated(attempt: Attempt) -> bool:
    return attempt.result.get("reason") != "deactivated"


def lost_replica(later: Attempt) -> bool:
    """Whether the attempt may have lost the replica. Deploying costs nothing if that is still there."""
    return later.outcome in ("retried", "stopped")
