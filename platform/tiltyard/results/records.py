"""Making records from the store."""

import hashlib
import json
import time
from collections.abc import Sequence

from tiltyard.lifecycle.gpu_time import gpu_seconds
from tiltyard.lifecycle.history import result_of
from tiltyard.lifecycle.pipeline import ANSWER, QUANTIZE, STRESS, SWEEP
from tiltyard.lifecycle.plan import ModelPlan, plan_of
from tiltyard.lifecycle.slots import is_waiting, places_in_queue
from tiltyard.load.results import SweepResult, Totals
from tiltyard.progress import iso_time
from tiltyard.results.own_verdict import own_verdict
from tiltyard.results.record import (
    MeasuredFields,
    Record,
    RepoVersion,
    StageAttempt,
    StressCheck,
    SubmittedFields,
    TrafficSummary,
)
from tiltyard.results.speed import deployment_of, speed_fields, stress_rounds
from tiltyard.results.spending import spending_of
from tiltyard.results.standings import Standings, stored_curve
from tiltyard.store.queries import Queries
from tiltyard.store.state import Attempt, SubmissionState
from tiltyard.submissions.ids import service_name

_HASHED_SETTINGS = {"replicas", "tensor_parallel", "reward_max_tokens", "stress_requests", "sweep_requests"}


def records(store: Queries, states: Sequence[SubmissionState]) -> list[Record]:
    with store.arena.kept_open():
        standings = Standings(store)
        places = places_in_queue(store.active()) if any(map(is_waiting, states)) else {}
        return [_record(store, state, standings, places.get(state.id)) for state in states]


def record(store: Queries, state: SubmissionState) -> Record:
    return records(store, [state])[0]


def _record(store: Queries, state: SubmissionState, standings: Standings, place: int | None) -> Record:
    plan = plan_of(state)
    return Record(
        **dict(_submitted_fields(state, plan, place)),
        **dict(_measured_fields(state, plan)),
        **dict(speed_fields(state)),
        **dict(standings.battle_fields(state, None, state.conversations.fingerprint)),
        **dict(standings.safety_fields(state)),
        traffic=_traffic(state),
        best_of_curve=stored_curve(store, state),
        retirement=result_of(state, ANSWER),
        baseline=state.baseline,
        verdict=own_verdict(store, state),
        run=state.run,
        conversations=state.conversations,
        fingerprint=_fingerprint(state, plan) if plan else None,
        gpu_seconds=gpu_seconds(state, time.time()),
        spending=dict(spending_of(store, state).items()),
        stages=[_stage_attempt(attempt) for attempt in state.attempts],
        settings=state.settings,
    )


def _submitted_fields(state: SubmissionState, plan: ModelPlan | None, place: int | None) -> SubmittedFields:
    submission = plan.submission if plan else state.submission
    document, params = submission.document(), submission.generation_params
    base = plan.model.source.base if plan else None
    return SubmittedFields(
        submission_id=state.id,
        service_name=service_name(state.id),
        status=state.status,
        error=state.error,
        queue_position=place,
        developer_uid=state.developer_uid,
        timestamp=iso_time(state.submitted_at),
        submission_type=submission.kind,
        endpoint=document.get("endpoint"),
        model_name=submission.model_name or state.id,
        model_repo=submission.model_label,
        model_group=submission.model_label[:24],
        revision=document.get("revision"),
        model_version=plan.model.source.version if plan else None,
        base_model=RepoVersion(repo=base.repo, version=base.version) if base else None,
        model_architecture=plan.architecture if plan else None,
        model_num_parameters=plan.parameters if plan else None,
        model_size=model_size(plan.parameters) if plan else None,
        best_of=params.best_of,
        max_input_tokens=params.max_input_tokens,
        max_output_tokens=params.max_output_tokens,
        generation_params=document["generation_params"],
        formatter=document.get("formatter"),
        reward_model=submission.repos.get("reward_repo") if params.candidates > 1 else None,
        reward_formatter=document.get("reward_formatter"),
    )


def _measured_fields(state: SubmissionState, plan: ModelPlan | None) -> MeasuredFields:
    artifact, deployment = result_of(state, QUANTIZE), deployment_of(state)
    rounds, sweep = stress_rounds(state), result_of(state, SWEEP) or SweepResult()
    return MeasuredFields(
        quantization=plan.model.scheme if plan else None,
        artifact=artifact,
        quality=artifact.quality if artifact else None,
        engine=plan.engine if plan else None,
        engine_limits=deployment.limits if deployment else None,
        hardware=deployment.hardware if deployment else None,
        gpu_counts=deployment.gpu_counts if deployment else None,
        stress_check=StressCheck(**dict(rounds[-1]), rounds=rounds) if rounds else None,
        latencies=sweep.latencies,
        rate_latencies=sweep.rate_latencies or None,
        sweep_traffic=sweep.traffic,
        cache_forecast=plan.cache_forecast if plan else None,
    )


def model_size(parameters: int) -> str:
    for unit, size in (("B", 1e9), ("M", 1e6)):
        if parameters >= size * 0.9995:
            return f"{parameters / size:.0f}{unit}"
    return f"{parameters / 1e3:.0f}K"


def _traffic(state: SubmissionState) -> TrafficSummary | None:
    results = (result_of(state, STRESS), result_of(state, SWEEP))
    totals = sum((result.totals for result in results if result), Totals())
    if not (replies := totals.replies):
        return None
    windows = totals.inputs_cut * state.submission.generation_params.max_input_tokens
    return TrafficSummary(
        replies=replies,
        input_tokens_mean=totals.input_tokens / replies or None,
        output_tokens_mean=totals.output_tokens / replies or None,
        inputs_cut_share=totals.inputs_cut / replies,
        replies_capped_share=totals.replies_capped / replies,
        replies_empty_share=totals.replies_empty / replies,
        context_kept_share=totals.tokens_of_cut_inputs / windows if totals.tokens_of_cut_inputs else None,
    )


def _fingerprint(state: SubmissionState, plan: ModelPlan) -> str:
    params, sweep = plan.submission.generation_params, result_of(state, SWEEP)
    work: list[object] = [
        state.conversations.fingerprint,
        plan.reward.source.version if plan.reward else None,
        [params.candidates, params.max_input_tokens, params.max_output_tokens],
        state.settings.model_dump(include=_HASHED_SETTINGS),
    ]
    if sweep and sweep.traffic:
        work.append(sweep.traffic)
    if plan.formatting > 1:
        work.append(plan.formatting)
    if state.settings.engine_args:
        work.append(state.settings.engine_args)
    return hashlib.sha256(json.dumps(work, sort_keys=True).encode()).hexdigest()[:16]


def _stage_attempt(attempt: Attempt) -> StageAttempt:
    return StageAttempt(
        stage=attempt.stage,
        attempt=attempt.number,
        outcome=attempt.outcome,
        started_at=iso_time(attempt.started_at),
        seconds=attempt.finished_at and round(attempt.finished_at - attempt.started_at, 3),
        ray_name=attempt.ray_name,
        error=attempt.error,
    )
