"""How two submissions were measured differently."""

import json

from tiltyard.arena.stored_scorers import stored_classifiers
from tiltyard.lifecycle.history import result_of, retirement_reason
from tiltyard.lifecycle.pipeline import ANSWER, SWEEP
from tiltyard.lifecycle.plan import plan_of, resolved_submission
from tiltyard.load.results import SweepResult
from tiltyard.results.speed import hardware_of, latency_limit_of
from tiltyard.schema.models import Frozen
from tiltyard.store.queries import Queries
from tiltyard.store.state import SubmissionState
from tiltyard.submissions.generation import SAMPLING
from tiltyard.submissions.kinds import Submission

_SETTINGS = ("replicas", "tensor_parallel", "dtype", "sweep_requests", "gpu_price")


class Difference(Frozen):
    what: str
    candidate: str
    baseline: str


def differences(store: Queries, candidate: SubmissionState, baseline: SubmissionState) -> list[Difference]:
    ours, theirs = _conditions(store, candidate), _conditions(store, baseline)
    return [
        Difference(what=what, candidate=ours[what], baseline=theirs[what])
        for what in ours
        if what in theirs and ours[what] != theirs[what]
    ]


def _conditions(store: Queries, state: SubmissionState) -> dict[str, str]:
    """The conditions that figures depend on, but for the model and its prompt format, which are compared."""
    submission, sweep = state.submission, result_of(state, SWEEP) or SweepResult()
    retirement = result_of(state, ANSWER)
    early = " before it was retired" if retirement_reason(state) in ("underperformed", "deactivated") else ""
    conditions: dict[str, object] = {
        "served by": submission.served_by,
        "conversations": state.conversations.fingerprint,
        "replies": f"{retirement.replies if retirement else len(store.arena.replies(state.id)):,}{early}",
        **_generation(resolved_submission(state)),
        "latency_limit": latency_limit_of(state),
        "batch sizes swept": ", ".join(str(level.batch_size) for level in sweep.latencies or ()),
        "sweep's traffic": sweep.traffic,
        "safety classifier": next(iter(stored_classifiers(store, state.id)), None),
    }
    if state.variants is not None:  # A tune's baseline has answered the race's prompts too.
        del conditions["replies"]
    if plan := plan_of(state):
        conditions |= {
            "hardware": hardware_of(state),
            "engine": plan.engine,
            "quantization": plan.model.scheme,
            "reward model": plan.reward and plan.reward.source.repo,
            **state.settings.model_dump(include=set(_SETTINGS)),
        }
    return {what: str(value or "none") for what, value in conditions.items()}


def _generation(submission: Submission) -> dict[str, object]:
    if submission.is_logged:
        return {}
    params, applied = submission.generation_params, submission.model_dump()["generation_params"]
    return {
        "max_input_tokens": params.max_input_tokens if submission.has_weights else "no limit of ours",
        "max_output_tokens": params.max_output_tokens,
        "candidates for each reply": params.candidates,
        **{name: _sampling(applied[name]) for name in (*SAMPLING, "stopping_words")},
    }


def _sampling(value: object) -> str:
    return "not set" if value is None else json.dumps(value, ensure_ascii=False)
