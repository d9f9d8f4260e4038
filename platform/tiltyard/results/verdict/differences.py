"""How two submissions were measured differently."""

import json

from tiltyard.engines.hardware import Hardware
from tiltyard.lifecycle.plan import plan_of
from tiltyard.results.record import hardware_of, latency_limit_of
from tiltyard.results.sampling import applied_params
from tiltyard.store.queries import Queries
from tiltyard.store.state import SubmissionState
from tiltyard.submissions.generation import SAMPLING

_SETTINGS = ("replicas", "tensor_parallel", "dtype", "sweep_requests", "gpu_price")


def differences(
    store: Queries, candidate: SubmissionState, baseline: SubmissionState
) -> list[dict[str, str]]:
    ours, theirs = _conditions(store, candidate), _conditions(store, baseline)
    return [
        {"what": what, "candidate": ours[what], "baseline": theirs[what]}
        for what in ours
        if what in theirs and ours[what] != theirs[what]
    ]


def _conditions(store: Queries, state: SubmissionState) -> dict[str, str]:
    """All but the model itself and its prompt format, which are what is being compared."""
    submission, answered = state.submission, state.result("answer")
    params, endpoint = submission.generation_params, submission.endpoint
    applied = applied_params(state)
    early = " before it was retired" * (answered.get("reason") in ("underperformed", "deactivated"))
    found: dict[str, object] = {
        "served by": f"the endpoint {endpoint.url}" if endpoint else "Tiltyard",
        "conversations": state.conversations.fingerprint,
        "replies": f"{len(store.arena.replies(state.id)):,}{early}",
        "max_input_tokens": "no limit of ours" if endpoint else params.max_input_tokens,
        "max_output_tokens": params.max_output_tokens,
        "candidates for each reply": params.candidates,
        **{name: _sampling(applied[name]) for name in (*SAMPLING, "stopping_words")},
        "latency_limit": latency_limit_of(state),
        "batch sizes swept": ", ".join(
            str(lv["batch_size"]) for lv in state.result("sweep").get("latencies", [])
        ),
        "sweep's traffic": state.result("sweep").get("traffic"),
        "safety classifier": next(iter(store.arena.safety_scorers(state.id)), None),
    }
    if not endpoint and state.result("preflight"):
        plan, hardware = plan_of(state), hardware_of(state)
        found |= {
            "hardware": hardware and Hardware.model_validate(hardware),
            "engine": plan.engine,
            "quantization": plan.model.scheme,
            "reward model": plan.reward and plan.reward.source.repo,
            **state.settings.model_dump(include=set(_SETTINGS)),
        }
    return {what: str(value or "none") for what, value in found.items()}


def _sampling(value: object) -> str:
    return "not set" if value is None else json.dumps(value, ensure_ascii=False)
