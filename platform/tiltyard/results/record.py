"""A submission's record: Chaiverse's fields and ours. What is not known is None, never 0."""

import hashlib
import json
import time
from collections import Counter
from collections.abc import Sequence
from typing import Any

from tiltyard.lifecycle.gpu_time import gpu_seconds
from tiltyard.lifecycle.plan import plan_of
from tiltyard.lifecycle.preflight.planning import ModelPlan
from tiltyard.lifecycle.slots import is_waiting, places_in_queue
from tiltyard.lifecycle.steps import MEASUREMENTS
from tiltyard.load.capacity import (
    CHAIVERSE_LIMIT,
    Capacity,
    capacity,
    cost_per_1000,
    throughput_at,
    throughput_within,
)
from tiltyard.load.statistics import Level
from tiltyard.progress import iso_time
from tiltyard.results.sampling import applied_params
from tiltyard.results.standings import Standings, curve_field
from tiltyard.store.queries import Queries
from tiltyard.store.state import Attempt, LogLine, SubmissionState
from tiltyard.submissions.ids import service_name

Record = dict[str, Any]

FORMAT_VERSION = 1
_BEHIND_THE_FIGURES = {
    "replicas",
    "tensor_parallel",
    "reward_max_tokens",
    "stress_requests",
    "sweep_requests",
}


def records(store: Queries, states: Sequence[SubmissionState]) -> list[Record]:
    with store.arena.busy():
        standings = Standings(store)
        places = places_in_queue(store.unsettled()) if any(map(is_waiting, states)) else {}
        return [_record(store, state, standings, places.get(state.id)) for state in states]


def record(store: Queries, state: SubmissionState) -> Record:
    return records(store, [state])[0]


def _record(store: Queries, state: SubmissionState, standings: Standings, place: int | None) -> Record:
    endpoint = state.submission.endpoint
    plan = plan_of(state) if state.result("preflight") and not endpoint else None
    submission = plan.submission if plan else state.submission
    submitted = submission.model_dump(mode="json")
    params = submission.generation_params
    hardware = hardware_of(state)
    return {
        "format_version": FORMAT_VERSION,
        "submission_id": state.id,
        "service_name": service_name(state.id),
        "status": state.status.value,
        "error": state.error,
        "queue_position": place,
        "developer_uid": state.developer_uid,
        "timestamp": iso_time(state.submitted_at),
        "submission_type": "endpoint" if endpoint else "basic",
        "endpoint": submitted.get("endpoint"),
        "model_name": submission.model_name or state.id,
        "model_repo": submission.model_repo,
        "model_group": submission.model_repo[:24],
        "revision": submission.revision,
        "model_version": plan and plan.model.source.version,
        "base_model": plan
        and (base := plan.model.source.base)
        and {"repo": base.repo, "version": base.version},
        "model_architecture": plan and plan.architecture,
        "model_num_parameters": plan and plan.parameters,
        "model_size": plan and model_size(plan.parameters),
        "best_of": params.best_of,
        "max_input_tokens": params.max_input_tokens,
        "max_output_tokens": params.max_output_tokens,
        "generation_params": applied_params(state),
        "formatter": submitted["formatter"],
        "reward_model": submission.reward_repo if params.candidates > 1 else None,
        "reward_formatter": submitted["reward_formatter"],
        "quantization": plan and plan.model.scheme,
        "artifact": {name: value for name, value in state.result("quantize").items() if name != "quality"}
        or None,
        "quality": state.result("quantize").get("quality"),
        "engine": plan and plan.engine,
        "hardware": hardware,
        "gpu_counts": hardware and hardware["gpu_counts"],
        "stress_check": _stress_check(state),
        "latencies": _rows(state, "latencies"),
        "rate_latencies": _rows(state, "rate_latencies") or None,
        "sweep_traffic": state.result("sweep").get("traffic"),
        **speed_fields(state),
        "traffic": _traffic(state),
        **standings.battle_fields(state, None),
        **standings.safety_fields(state),
        "best_of_curve": curve_field(store, state),
        "retirement": state.result("answer") or None,
        "baseline": state.baseline,
        "conversations": state.conversations.model_dump(),
        "fingerprint": plan and _fingerprint(state, plan),
        "gpu_seconds": gpu_seconds(state, time.time()),
        "stages": [_stage(attempt) for attempt in state.attempts],
        "settings": state.settings.model_dump(mode="json"),
    }


def speed_fields(state: SubmissionState) -> dict[str, float | None]:
    limit, levels = latency_limit_of(state), _levels(state)
    return {
        "latency_limit": limit,
        "throughput_3p7s": throughput_at(levels, CHAIVERSE_LIMIT),
        "throughput_at_limit": limit and throughput_within(levels, limit),
        "cost_per_1000_replies": cost_of(state, limit or 0, state.settings.gpu_price),
    }


def queue_position(store: Queries, state: SubmissionState) -> int | None:
    """From 1. None unless it waits for a slot."""
    return places_in_queue(store.unsettled()).get(state.id) if is_waiting(state) else None


def hardware_of(state: SubmissionState) -> dict[str, Any] | None:
    """The hardware that its speed was measured on. Until there is a measurement, that of its last replica."""
    measured = [a.id for a in state.attempts if a.stage in MEASUREMENTS and a.outcome in ("done", "failed")]
    deploys = [a for a in state.attempts if a.stage == "deploy" and a.result]
    return next((a.result for a in reversed(deploys) if not measured or a.id < measured[-1]), None)


def latency_limit_of(state: SubmissionState) -> float | None:
    return state.submission.latency_limit or state.settings.latency_limit


def capacity_of(state: SubmissionState, limit: float) -> Capacity | None:
    return capacity(_levels(state), limit)


def cost_of(state: SubmissionState, limit: float, gpu_price: float | None) -> float | None:
    if endpoint := state.submission.endpoint:
        return endpoint.cost_per_1000_replies
    return cost_per_1000(capacity_of(state, limit), state.settings.gpus_to_serve, gpu_price)


def log_entry(line: LogLine) -> dict[str, str]:
    return {"timestamp": iso_time(line.logged_at), "level": line.level, "entry": line.entry}


def model_size(parameters: int) -> str:
    for unit, size in (("B", 1e9), ("M", 1e6)):
        if parameters >= size * 0.9995:
            return f"{parameters / size:.0f}{unit}"
    return f"{parameters / 1e3:.0f}K"


def _levels(state: SubmissionState) -> list[Level]:
    return [Level.model_validate(row) for row in state.result("sweep").get("latencies", [])]


def _rows(state: SubmissionState, name: str) -> list[dict[str, Any]] | None:
    """With every field, also for a sweep that was stored with fewer."""
    rows = state.result("sweep").get(name)
    return None if rows is None else [Level.model_validate(row).model_dump(mode="json") for row in rows]


def _stress_check(state: SubmissionState) -> dict[str, Any] | None:
    """The round that decided, and all of them."""
    rounds = state.result("stress").get("rounds")
    return {**rounds[-1], "rounds": rounds} if rounds else None


def _traffic(state: SubmissionState) -> dict[str, float | None] | None:
    totals: Counter[str] = Counter()
    for stage in MEASUREMENTS:
        totals.update(state.result(stage).get("totals", {}))
    if not (replies := totals["replies"]):
        return None
    means = {f"{name}_mean": totals[name] / replies or None for name in ("input_tokens", "output_tokens")}
    shares = {
        f"{name}_share": totals[name] / replies for name in ("inputs_cut", "replies_capped", "replies_empty")
    }
    room = totals["inputs_cut"] * state.submission.generation_params.max_input_tokens
    kept = totals["tokens_of_cut_inputs"] / room if totals["tokens_of_cut_inputs"] else None
    return {"replies": replies, **means, **shares, "context_kept_share": kept}


def _fingerprint(state: SubmissionState, plan: ModelPlan) -> str:
    """Of the work that was asked for. Two records with the same one differ in the model and how it runs."""
    params = plan.submission.generation_params
    work: list[Any] = [
        state.conversations.fingerprint,
        plan.reward and plan.reward.source.version,
        [params.candidates, params.max_input_tokens, params.max_output_tokens],
        state.settings.model_dump(include=_BEHIND_THE_FIGURES),
    ]
    if traffic := state.result("sweep").get("traffic"):
        work.append(traffic)
    if plan.formatting > 1:
        work.append(plan.formatting)
    return hashlib.sha256(json.dumps(work, sort_keys=True).encode()).hexdigest()[:16]


def _stage(attempt: Attempt) -> dict[str, Any]:
    return {
        "stage": attempt.stage,
        "attempt": attempt.number,
        "outcome": attempt.outcome,
        "started_at": iso_time(attempt.started_at),
        "seconds": attempt.finished_at and round(attempt.finished_at - attempt.started_at, 3),
        "ray_name": attempt.ray_name,
        "error": attempt.error,
    }
