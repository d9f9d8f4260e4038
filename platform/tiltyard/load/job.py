"""The stress check and the sweep."""

from collections.abc import Sequence
from typing import Self

from tiltyard.chat.conversation import Conversation
from tiltyard.cluster.mailbox import Report
from tiltyard.errors import Fault
from tiltyard.load.generator import LoadGenerator
from tiltyard.load.lanes import Target
from tiltyard.load.prompts import choose_prompts
from tiltyard.load.statistics import Level, StressRound, failures, good_latencies, level, stress_round, totals
from tiltyard.load.timing import Timing
from tiltyard.narration import Say
from tiltyard.reading.fields import Frozen
from tiltyard.settings import Settings


class StressOrder(Frozen):
    target: Target
    prompts: tuple[Conversation, ...]
    limit: float
    rounds: int
    required: bool

    @classmethod
    def of(
        cls, target: Target, traffic: Sequence[Conversation], settings: Settings, limit: float | None
    ) -> Self:
        assert settings.stress_requests and settings.latency_limit
        return cls(
            target=target,
            prompts=choose_prompts(traffic, settings.stress_requests),
            limit=limit or settings.latency_limit,
            rounds=settings.stress_rounds,
            required=settings.stress_required,
        )


class SweepOrder(Frozen):
    target: Target
    prompts: tuple[Conversation, ...]
    batch_sizes: tuple[int, ...]
    actors: int

    @classmethod
    def of(cls, target: Target, traffic: Sequence[Conversation], settings: Settings) -> Self:
        assert settings.sweep_requests and settings.sweep_batch_sizes and settings.load_actors
        prompts = choose_prompts(traffic, settings.sweep_requests)
        return cls(
            target=target,
            prompts=prompts,
            batch_sizes=settings.sweep_batch_sizes,
            actors=settings.load_actors,
        )


def measure(order: StressOrder | SweepOrder, name: str, say: Say) -> Report:
    return stress(order, name, say) if isinstance(order, StressOrder) else sweep(order, name, say)


def stress(order: StressOrder, name: str, say: Say) -> Report:
    """One request after another, for as many rounds as it takes to pass."""
    rounds: list[StressRound] = []
    timings: list[Timing] = []
    with LoadGenerator(order.target, 1, name) as generator:
        for number in range(1, order.rounds + 1):
            say(f"Stress check, round {number} of at most {order.rounds}: {len(order.prompts)} requests.")
            latest = generator.run(order.prompts, 1, number)
            timings += latest
            if fault := _lost(latest):
                return _report({}, timings, fault)
            rounds.append(stress_round(good_latencies(latest), len(failures(latest)), order.limit))
            say(f"{'Passed' if rounds[-1].passed else 'Missed'}: {_verdict(rounds[-1], latest, order.limit)}")
            if rounds[-1].passed:
                break
    last = rounds[-1]
    if not last.passed and (order.required or last.failed):
        verdict = _verdict(last, latest, order.limit)
        fault = Fault(f"The stress check failed in round {len(rounds)} of {order.rounds}: {verdict}")
    return _report({"rounds": rounds}, timings, fault)


def sweep(order: SweepOrder, name: str, say: Say) -> Report:
    levels: list[Level] = []
    timings: list[Timing] = []
    with LoadGenerator(order.target, min(order.actors, max(order.batch_sizes)), name) as generator:
        for size in order.batch_sizes:
            say(f"Batch size {size}: {max(size, len(order.prompts))} requests.")
            latest = generator.run(order.prompts, size)
            timings += latest
            if fault := _lost(latest):
                return _report({}, timings, fault)
            levels.append(row := level(size, latest))
            if row.succeeded:
                say(f"Batch size {size}: {row.throughput:.3g} requests/s, mean {row.latency_mean:.3g} s.")
            if row.failed:
                say(f"Batch size {size}: {_failed(latest)}")
    if not any(row.succeeded for row in levels):
        fault = Fault(f"No request of the sweep succeeded: {_failed(timings)}")
    return _report({"latencies": levels}, timings, fault)


def _lost(timings: Sequence[Timing]) -> Fault | None:
    """Figures from a replica that died say nothing about the model."""
    lost = next((timing for timing in timings if timing.server_lost), None)
    return Fault(f"The server was lost during the measurement: {lost.error}", passing=True) if lost else None


def _verdict(result: StressRound, timings: Sequence[Timing], limit: float) -> str:
    if result.failed or result.percentiles is None:
        return _failed(timings)
    relation = "within" if result.passed else "over"
    p70 = result.percentiles["70"]
    return f"the 70th percentile of latency is {p70:.3g} s, {relation} the limit of {limit:g} s."


def _failed(timings: Sequence[Timing]) -> str:
    failed = failures(timings)
    return f"{len(failed)} of {len(timings)} requests failed, the first with: {failed[0].error}"


def _report(result: dict[str, Sequence[Frozen]], timings: Sequence[Timing], fault: Fault | None) -> Report:
    dumped = {name: [row.model_dump() for row in rows] for name, rows in result.items()}
    return Report({**dumped, "totals": totals(timings)}, [timing.model_dump() for timing in timings], fault)
