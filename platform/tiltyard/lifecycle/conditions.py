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


Condition = Callable[[Situation], bool]


def always(_: object) -> bool:
    return True


def never(_: object) -> bool:
    return False


def has_leftovers(now: Situation) -> bool:
    return now.has_leftovers


def has_weights(now: Situation) -> bool:
    return now.state.submission.has_weights


def is_swept(now: Situation) -> bool:
    return now.state.submission.is_swept


def in_arena(now: Situation) -> bool:
    return now.arena is not None


def stays_for_chat(now: Situation) -> bool:
    return has_weights(now) and now.state.policy.stays_for_chat and not now.was_beaten


def needs_replica(now: Situation) -> bool:
    return has_weights(now) and (in_arena(now) or stays_for_chat(now))


def must_retire(now: Situation) -> bool:
    """Whether its GPUs must be freed now, as its teardown is far off or is not to come."""
    return now.state.policy.is_redeployable or needs_replica(now) or now.has_leftovers


def is_staying(now: Situation) -> bool:
    return not now.state.wants_teardown


def is_leaving(now: Situation) -> bool:
    return now.state.wants_teardown or not now.state.policy.is_redeployable


def unless_deactivated(attempt: Attempt) -> bool:
    return attempt.result.get("reason") != "deactivated"


def lost_replica(later: Attempt) -> bool:
    """Whether the attempt may have lost the replica. Deploying costs nothing if that is still there."""
    return later.outcome in ("retried", "stopped")
