"""Gathering two submissions' sweeps, hardware and prices for the throughput and cost lines."""

from tiltyard.results.speed import capacity_of, cost_of, hardware_of, stress_rounds
from tiltyard.results.verdict.lines import VerdictLine
from tiltyard.results.verdict.speed_lines import Cost, cost_line, throughput_line
from tiltyard.store.state import SubmissionState

_GPU_SECONDS_AN_HOUR = 3600  # At this price, a cost is in GPU-seconds.
_NOT_MEASURED = "Its speed was not measured (--no-speed)."


def compare_throughput(
    candidate: SubmissionState, baseline: SubmissionState, limit: float, margin: float
) -> VerdictLine:
    if not candidate.settings.measure_speed:
        return VerdictLine(outcome="skipped", summary=_NOT_MEASURED)
    if not candidate.submission.is_swept:
        summary = f"It is {candidate.submission.noun}, and no sweep was asked for."
        return VerdictLine(outcome="skipped", summary=summary)
    line = throughput_line(capacity_of(candidate, limit), capacity_of(baseline, limit), limit, margin)
    rounds = stress_rounds(candidate)
    return line.amended("fail", "It missed its stress check.") if rounds and not rounds[-1].passed else line


def compare_cost(
    candidate: SubmissionState, baseline: SubmissionState, limit: float, margin: float, price: float | None
) -> VerdictLine:
    """The cost line, at each submission's own GPU price or at `price`. One kind of GPU needs no price."""
    pair, unit = (candidate, baseline), ""
    prices = [price or state.settings.gpu_price for state in pair]
    if all(state.submission.has_weights for state in pair) and _gpu_kinds(candidate) == _gpu_kinds(baseline):
        shared = prices[0] or prices[1]
        if not shared and candidate.settings.gpus_to_serve:
            shared, unit = _GPU_SECONDS_AN_HOUR, " GPU-seconds"
        prices = [own or shared for own in prices]
    ours, theirs = (_cost(state, limit, own) for state, own in zip(pair, prices, strict=True))
    if ours and theirs:
        return cost_line(ours, theirs, unit, margin)
    for state, summary in ((candidate, _NOT_MEASURED), (baseline, "The baseline's speed was not measured.")):
        if state.submission.has_weights and not state.is_measured:
            return VerdictLine(outcome="skipped", summary=summary, candidate=ours and ours.value)
    if all(map(_has_price, pair, prices)):
        summary = f"{'The baseline' if ours else 'It'} has no throughput within {limit:g} s, and so no cost."
        sweep = capacity_of(baseline, limit)
        is_beaten = ours and sweep and not sweep.high  # No price would bring the baseline within the limit.
        return VerdictLine(
            outcome="pass" if is_beaten else "open", summary=summary, candidate=ours and ours.value
        )
    known = f"{ours.value:.3g} for 1,000 replies. The baseline's cost" if ours else "Its cost"
    needs = "gpu_price, or an endpoint's cost_per_1000_replies, unless both are on one kind of GPU"
    summary = f"{known} is not known: that takes {needs}."
    return VerdictLine(outcome="skipped", summary=summary, candidate=ours and ours.value)


def _cost(state: SubmissionState, limit: float, price: float | None) -> Cost | None:
    if (value := cost_of(state, limit, price)) is None:
        return None
    if not state.submission.has_weights:
        return Cost(value)
    return Cost(value, capacity_of(state, limit), state.settings.gpus_to_serve)


def _has_price(state: SubmissionState, gpu_price: float | None) -> bool:
    submission = state.submission
    return (gpu_price if submission.has_weights else submission.cost_per_1000_replies) is not None


def _gpu_kinds(state: SubmissionState) -> set[str] | None:
    """The names of the GPUs that a submission was measured on. None on a CPU."""
    hardware = hardware_of(state)
    return set(hardware.gpu_counts if hardware else ()) if state.settings.gpus_to_serve else None
