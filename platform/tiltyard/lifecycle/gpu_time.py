"""For how long a submission has claimed GPUs."""

from tiltyard.lifecycle.steps import RELEASES
from tiltyard.store.state import SubmissionState


def gpu_seconds(state: SubmissionState, now: float) -> float | None:
    """One while it is quantized, and its replicas' from their deployment until they are seen to be gone."""
    if state.submission.endpoint or state.settings.gpus is None:
        return None
    total, served_since, end = 0.0, None, state.settled_at or now
    for attempt in state.attempts if state.settings.gpus else ():
        finished_at = attempt.finished_at or end
        if attempt.stage == "quantize" and _takes_a_gpu(state) and not attempt.result.get("reused"):
            total += finished_at - attempt.started_at
        elif attempt.stage == "deploy" and served_since is None:
            served_since = attempt.started_at
        elif attempt.stage in RELEASES and attempt.outcome == "done" and served_since is not None:
            total += state.settings.gpus_to_serve * (finished_at - served_since)
            served_since = None
    if served_since is not None:
        total += state.settings.gpus_to_serve * (end - served_since)
    return round(total, 1)


def _takes_a_gpu(state: SubmissionState) -> bool:
    return bool(state.result("preflight").get("model", {}).get("scheme") != "none")
