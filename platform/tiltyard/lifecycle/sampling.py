"""The generation parameters that a submission's replies were made with."""

from typing import Any

from tiltyard.lifecycle.plan import plan_of
from tiltyard.store.entries import Entry


def applied_params(entry: Entry) -> dict[str, Any]:
    """The record's `generation_params`. For an endpoint, those that it was not sent are None."""
    is_planned = entry.result("preflight") and not entry.submission.endpoint
    submission = plan_of(entry).submission if is_planned else entry.submission
    return dict(submission.model_dump(mode="json")["generation_params"])
