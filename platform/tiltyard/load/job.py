"""The stress check and the sweep."""

from collections.abc import Iterator, Sequence
from typing import Self

from tiltyard.chat.conversation import Conversation
from tiltyard.cluster.output import StageOutput
from tiltyard.errors import Fault
from tiltyard.load.capacity import next_batch_size
from tiltyard.load.generator import LoadGenerator
from tiltyard.load.probe import probe_server, send_one
from tiltyard.load.prompts import Traffic, choose_prompts
from tiltyard.load.results import StressResult, SweepResult, Totals
from tiltyard.load.schedule import DRAIN_REQUESTS, closed_loop, open_loop
from tiltyard.load.statistics import (
    WARNINGS,
    Level,
    StressRound,
    failures,
    reply_latencies,
    stress_round,
    summarize_level,
)
from tiltyard.load.targets import Target
from tiltyard.load.timing import Timing
from tiltyard.progress import Log
from tiltyard.schema.models import Frozen
from tiltyard.settings.stored import ResolvedSettings

# Neighbours share a queue, so an interval takes several times as many requests as are in flight.
_REQUESTS_PER_LANE = 5
_ROUGH = 30  # With fewer sweep_requests, a quick look was asked for.


class StressSpec(Frozen):
    target: Target
    prompts: tuple[Conversation, ...]
    limit: float
    rounds: int
    required: bool

    @classmethod
    def of(
        cls, target: Target, traffic: Sequence[Conversation], settings: ResolvedSettings, limit: float | None
    ) -> Self:
        return cls(
            target=target,
            prompts=choose_prompts(traffic, settings.stress_requests),
            limit=limit or settings.latency_limit,
            rounds=settings.stress_rounds,
            required=settings.stress_required,
        )


class SweepSpec(Frozen):
    target: Target
    traffic: Traffic
    settings: ResolvedSettings
    limit: float
    held: int  # The requests that the server works on at once, or 0 if that is not known.

    @classmethod
    def of(
        cls, target: Target, traffic: Traffic, settings: ResolvedSettings, limit: float | None, held: int = 0
    ) -> Self:
        limit = limit or settings.latency_limit
        return cls(target=target, traffic=traffic, settings=settings, limit=limit, held=held)


def measure(spec: StressSpec | SweepSpec, name: str, log: Log) -> StageOutput:
    return stress(spec, name, log) if isinstance(spec, StressSpec) else sweep(spec, name, log)


def stress(spec: StressSpec, name: str, log: Log) -> StageOutput:
    """The stress check: one request after another, for as many rounds as it takes to pass."""
    rounds: list[StressRound] = []
    timings: list[Timing] = []
    requests = [spec.target.request(prompt) for prompt in spec.prompts]
    sequence = list(enumerate([requests[-1], *requests, *requests[:1] * DRAIN_REQUESTS]))
    with LoadGenerator(spec.target, 1, name) as generator:
        for number in range(1, spec.rounds + 1):
            log(f"Stress check, round {number} of at most {spec.rounds}: {len(spec.prompts)} requests.")
            latest = generator.run(closed_loop(sequence, 1, 1, number)).timings
            timings += latest
            if fault := _lost(latest):
                return StageOutput(StressResult(totals=Totals.of(timings)), timings, fault)
            rounds.append(stress_round(reply_latencies(latest), len(failures(latest)), spec.limit))
            cause = _describe_round(rounds[-1], latest, spec.limit)
            log(f"{'Passed' if rounds[-1].passed else 'Missed'}: {cause}")
            if rounds[-1].passed:
                break
    last = rounds[-1]
    if not last.passed and (spec.required or last.failed):
        fault = Fault(f"The stress check failed in round {len(rounds)} of {spec.rounds}: {cause}")
    return StageOutput(StressResult(rounds=tuple(rounds), totals=Totals.of(timings)), timings, fault)


def sweep(spec: SweepSpec, name: str, log: Log) -> StageOutput:
    settings, (target, traffic) = spec.settings, probe_server(spec.target, spec.traffic)
    output_limit = target.openai.params.max_output_tokens if target.openai else None
    levels: list[Level] = []
    timings: list[Timing] = []
    with LoadGenerator(target, settings.load_actors, name) as generator:
        if len(generator.nodes) > 1:
            log(f"The load comes from the nodes {', '.join(generator.nodes)}.")
        for batch_size, rate in _loads(spec, levels):
            count = requests_at(batch_size, settings)
            sequence = [
                (chat, target.request(prompt)) for chat, prompt in traffic.turns(1 + count + DRAIN_REQUESTS)
            ]
            if batch_size:
                title, shares = (
                    f"Batch size {batch_size}",
                    closed_loop(sequence, batch_size, settings.load_actors),
                )
            else:
                latency = send_one(target, sequence[0][1]).latency
                shares = open_loop(sequence, rate, settings.sweep_arrivals, latency, settings.load_actors)
                title = f"Rate {rate:g}"
            log(f"{title}: {count} requests.")
            sent = generator.run(shares)
            timings += sent.timings
            if fault := _lost(sent.timings):
                return StageOutput(SweepResult(totals=Totals.of(timings)), timings, fault)
            levels.append(summarize_level(sent.timings, sent.busy, output_limit))
            for finding in _findings(levels[-1], sent.timings):
                log(f"{title}: {finding}")
    if not any(row.succeeded for row in levels):
        fault = Fault(f"No request of the sweep succeeded: {_failed(timings)}")
    by_size = sorted((row for row in levels if row.batch_size), key=lambda row: row.batch_size or 0)
    at_rates = tuple(row for row in levels if row.rate)
    result = SweepResult(
        latencies=tuple(by_size), rate_latencies=at_rates, traffic=traffic.kind, totals=Totals.of(timings)
    )
    return StageOutput(result, timings, fault)


def requests_at(batch_size: int, settings: ResolvedSettings) -> int:
    """How many requests a level measures. At a rate, the batch size is 0."""
    is_listed = batch_size in settings.sweep_batch_sizes
    per_lane = 1 if is_listed or settings.sweep_requests < _ROUGH else _REQUESTS_PER_LANE
    return max(settings.sweep_requests, per_lane * batch_size)


def _loads(spec: SweepSpec, levels: list[Level]) -> Iterator[tuple[int, float]]:
    """Each level's batch size and rate, one of them 0. `levels` grows as they are measured."""
    searches = spec.settings.sweep_search
    for size in spec.settings.sweep_batch_sizes:
        if not (searches and levels and not levels[-1].succeeded):
            yield size, 0
    while searches and (further := next_batch_size(levels, spec.limit, spec.held)):
        yield further, 0
    yield from ((0, rate) for rate in spec.settings.sweep_rates)


def _findings(row: Level, timings: Sequence[Timing]) -> Iterator[str]:
    if row.throughput:
        yield f"{row.throughput:.3g} requests/s, mean {row.latency_mean:.3g} s."
    if failures(timings):
        yield _failed(timings)
    yield from (warning for flag, warning in WARNINGS.items() if getattr(row, flag))


def _lost(timings: Sequence[Timing]) -> Fault | None:
    """A transient fault if the server was lost, as its figures would say nothing about the model."""
    lost = next((timing for timing in timings if timing.server_lost), None)
    return (
        Fault(f"The server was lost during the measurement: {lost.error}", transient=True) if lost else None
    )


def _describe_round(result: StressRound, timings: Sequence[Timing], limit: float) -> str:
    if result.failed or result.percentiles is None:
        return _failed(timings)
    relation = "within" if result.passed else "over"
    p70 = result.percentiles["70"]
    return f"the 70th percentile of latency is {p70:.3g} s, {relation} the limit of {limit:g} s."


def _failed(timings: Sequence[Timing]) -> str:
    failed = failures(timings)
    return f"{len(failed)} of {len(timings)} requests failed, the first with: {failed[0].error}"
