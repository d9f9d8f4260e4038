"""What the stress check and the sweep find."""

from collections.abc import Sequence
from typing import Self

from tiltyard.load.cache_forecast import CacheForecast
from tiltyard.load.statistics import Level, StressRound
from tiltyard.load.timing import Timing
from tiltyard.schema.models import Frozen
from tiltyard.settings.sections import TrafficKind


class Totals(Frozen):
    """Sums over the measured replies. Unlike shares, those of two stages can be added."""

    replies: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    inputs_cut: int = 0  # Prompts that were truncated.
    tokens_of_cut_inputs: int = 0
    replies_capped: int = 0  # Those that reached max_output_tokens.
    replies_empty: int = 0

    @classmethod
    def of(cls, timings: Sequence[Timing]) -> Self:
        replies = [timing for timing in timings if timing.phase == "measured" and timing.error is None]
        return cls(
            replies=len(replies),
            input_tokens=sum(reply.input_tokens or 0 for reply in replies),
            output_tokens=sum(reply.output_tokens or 0 for reply in replies),
            inputs_cut=sum(bool(reply.input_cut) for reply in replies),
            tokens_of_cut_inputs=sum(reply.input_tokens or 0 for reply in replies if reply.input_cut),
            replies_capped=sum(bool(reply.reply_capped) for reply in replies),
            replies_empty=sum(not reply.reply for reply in replies),
        )

    def __add__(self, other: Self) -> Self:
        return self.model_copy(update={name: value + getattr(other, name) for name, value in self})


class StressResult(Frozen):
    rounds: tuple[StressRound, ...] = ()  # The last one decided. Empty if the server was lost.
    totals: Totals = Totals()


class SweepResult(Frozen):
    latencies: tuple[Level, ...] | None = None  # By batch size. None if the server was lost.
    rate_latencies: tuple[Level, ...] = ()  # At fixed rates of arrival.
    traffic: TrafficKind | None = None
    totals: Totals = Totals()


class SweepReport(Frozen):
    """What `tiltyard sweep` gives."""

    latencies: tuple[Level, ...]  # The batch sizes, then the rates.
    traffic: TrafficKind | None
    latency_limit: float  # On the mean, in seconds.
    throughput_at_limit: float | None  # In requests a second.
    error: str | None
    cache_forecast: CacheForecast | None = None  # A submission's, on the conversations that it came with.
