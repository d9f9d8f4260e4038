"""Attempts that the test writes into the store itself."""

from tiltyard.lifecycle.pipeline import PIPELINE
from tiltyard.lifecycle.stage_results import EndpointPlan


def begin(store, submission_id, stage):
    return store.begin_attempt(store.get(submission_id), stage, None, 7200)


def attempted(store, submission_id, stage, result=None, requests=(), outcome="done", error=None):
    """Begins and ends an attempt. A result that is a mapping is parsed as the stage's type."""
    if isinstance(result, dict):
        (kind,) = [row.result for row in PIPELINE if row.name == stage]
        result = (EndpointPlan if stage == "preflight" else kind).model_validate(result)
    store.finish_attempt(begin(store, submission_id, stage), outcome, error, result, requests)
