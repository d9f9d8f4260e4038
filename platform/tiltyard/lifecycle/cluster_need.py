"""Which submissions need a Ray cluster. Endpoints and logs that are scored at URLs need none."""

from tiltyard.lifecycle.history import arena_plan_of, holds_cluster
from tiltyard.settings.sections import SCORER_ROLES
from tiltyard.settings.stored import StoredSettings
from tiltyard.store.state import SubmissionState
from tiltyard.submissions.kinds import Submission


def will_need_cluster(submission: Submission, settings: StoredSettings) -> bool:
    """Whether, with these settings, it takes a replica, load actors or a local scorer."""
    has_local_scorer = not all(settings.scorer(role).url for role in SCORER_ROLES)
    return (
        submission.has_weights
        or (settings.measure_speed and submission.is_swept)
        or (has_local_scorer and settings.arena_prompts != 0)
    )


def needs_cluster(state: SubmissionState) -> bool:
    """A redeploy can change a submission's settings, so its plan and its earlier work count too."""
    arena = arena_plan_of(state)
    scorers = [arena.scorer(role) for role in SCORER_ROLES] if arena else []
    return (
        will_need_cluster(state.submission, state.settings)
        or any(scorer and not scorer.url for scorer in scorers)
        or any(attempt.ray_name for attempt in state.attempts)
    )


def is_on_cluster(state: SubmissionState) -> bool:
    """Whether it has something to release that is more than a thread of its driver."""
    return holds_cluster(state) and needs_cluster(state)
