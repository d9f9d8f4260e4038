"""For how long a submission has claimed GPUs."""

from tiltyard.lifecycle.history import ends_scorer, is_on_gpus, racing_judge_gpus, scorer_gpus, stage_of
from tiltyard.lifecycle.pipeline import DEPLOY, QUANTIZE, RACE
from tiltyard.lifecycle.plan import plan_of
from tiltyard.store.state import Attempt, SubmissionState


def gpu_seconds(state: SubmissionState, now: float) -> float | None:
    """The GPU time of its model and of its scorers. None for an endpoint whose scorers have had no GPU."""
    has_gpu_work = state.has_own_replica or racing_judge_gpus(state) or any(map(is_on_gpus, state.attempts))
    if not has_gpu_work or state.settings.gpus is None:
        return None
    end = state.finished_at or now
    return round(_model_seconds(state, end) + _scorer_seconds(state, end) + _racing_seconds(state, end), 1)


def _model_seconds(state: SubmissionState, end: float) -> float:
    """One GPU's time while it is quantized, and its replicas' from deployment until they are seen gone."""
    total, served_since = 0.0, None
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
    return total


def _scorer_seconds(state: SubmissionState, end: float) -> float:
    """Each scorer's from the start of its attempt until it is seen gone."""
    total = 0.0
    for attempt in filter(is_on_gpus, state.attempts):
        ends = (later.finished_at for later in state.attempts if later.id > attempt.id and ends_scorer(later))
        total += scorer_gpus(state, stage_of(attempt)) * ((next(ends, None) or end) - attempt.started_at)
    return total


def _racing_seconds(state: SubmissionState, end: float) -> float:
    seconds = sum((attempt.finished_at or end) - attempt.started_at for attempt in RACE.attempts(state))
    return racing_judge_gpus(state) * seconds


def _rounds_weights(state: SubmissionState, attempt: Attempt) -> bool:
    plan, artifact = plan_of(state), QUANTIZE.parse(attempt)
    return not (plan and plan.model.scheme == "none") and not (artifact and artifact.reused)
