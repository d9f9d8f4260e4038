"""For how long a submission has claimed GPUs."""

from tiltyard.lifecycle.history import stage_of
from tiltyard.lifecycle.pipeline import DEPLOY, QUANTIZE
from tiltyard.lifecycle.plan import plan_of
from tiltyard.store.state import Attempt, SubmissionState


def gpu_seconds(state: SubmissionState, now: float) -> float | None:
    """One GPU's time while it is quantized, and its replicas' from deployment until they are seen gone."""
    if not state.submission.has_weights or state.settings.gpus is None:
        return None
    total, served_since, end = 0.0, None, state.finished_at or now
    for attempt in state.attempts if state.settings.gpus else ():
        stage, finished_at = stage_of(attempt), attempt.finished_at or end
        if stage is QUANTIZE and _rounds_weights(state, attempt):
            total += finished_at - attempt.started_at
        elif stage is DEPLOY and served_since is None:
            served_since = attempt.started_at
        elif stage.releases and attempt.outcome == "done" and served_since is not None:
            total += state.settings.gpus_to_serve * (finished_at - served_since)
            served_since = None
    if served_since is not None:
        total += state.settings.gpus_to_serve * (end - served_since)
    return round(total, 1)


def _rounds_weights(state: SubmissionState, attempt: Attempt) -> bool:
    plan, artifact = plan_of(state), QUANTIZE.parse(attempt)
    return not (plan and plan.model.scheme == "none") and not (artifact and artifact.reused)
