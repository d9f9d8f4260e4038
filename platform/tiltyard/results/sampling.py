"""The generation parameters that a submission's replies were made with."""

from typing import Any

from tiltyard.lifecycle.plan import plan_of
from tiltyard.store.state import SubmissionState


def applied_params(state: SubmissionState) -> dict[str, Any]:
    """The record's `generation_params`. For an endpoint, those that it was not sent are None."""
    is_planned = state.result("preflight") and not state.submission.endpoint
    submission = plan_of(state).submission if is_planned else state.submission
    return dict(submission.model_dump(mode="json")["generation_params"])
