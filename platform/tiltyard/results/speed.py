"""A submission's throughput and cost, from its stored sweep, and the hardware that they were measured on."""

from collections.abc import Sequence

from tiltyard.engines.hardware import Hardware
from tiltyard.lifecycle.history import result_of, stage_of
from tiltyard.lifecycle.pipeline import DEPLOY, SHARE, STRESS, SWEEP
from tiltyard.load.capacity import (
    CHAIVERSE_LIMIT,
    Capacity,
    capacity,
    cost_per_1000,
    throughput_at,
    throughput_within,
)
from tiltyard.load.statistics import Level, StressRound
from tiltyard.results.record import SpeedFields
from tiltyard.serving.deployment import Deployment
from tiltyard.store.state import SubmissionState


def speed_fields(state: SubmissionState) -> SpeedFields:
    limit, levels = latency_limit_of(state), _levels(state)
    return SpeedFields(
        latency_limit=limit,
        throughput_3p7s=throughput_at(levels, CHAIVERSE_LIMIT),
        throughput_at_limit=limit and throughput_within(levels, limit),
        cost_per_1000_replies=cost_of(state, limit or 0, state.settings.gpu_price),
    )


def hardware_of(state: SubmissionState) -> Hardware | None:
    deployment = deployment_of(state)
    return deployment.hardware if deployment else None


def deployment_of(state: SubmissionState) -> Deployment | None:
    """The replicas that a submission's speed was measured on. Before that, its last ones."""
    measured = [a.id for a in state.attempts if stage_of(a).alone and a.outcome in ("done", "failed")]
    stage = SHARE if state.host else DEPLOY
    deploys = [a for a in stage.attempts(state) if a.result and (not measured or a.id < measured[-1])]
    return stage.parse(deploys[-1]) if deploys else None


def stress_rounds(state: SubmissionState) -> tuple[StressRound, ...]:
    result = result_of(state, STRESS)
    return result.rounds if result else ()


def latency_limit_of(state: SubmissionState) -> float | None:
    return state.submission.latency_limit or state.settings.latency_limit


def capacity_of(state: SubmissionState, limit: float) -> Capacity | None:
    return capacity(_levels(state), limit)


def cost_of(state: SubmissionState, limit: float, gpu_price: float | None) -> float | None:
    """The cost of 1,000 replies, at the highest throughput within the latency limit."""
    if not state.submission.has_weights:
        return state.submission.cost_per_1000_replies
    return cost_per_1000(capacity_of(state, limit), state.settings.gpus_to_serve, gpu_price)


def _levels(state: SubmissionState) -> Sequence[Level]:
    sweep = result_of(state, SWEEP)
    return sweep.latencies or () if sweep else ()
