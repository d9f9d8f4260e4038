"""From timings to figures, with Chaiverse's formulas."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean

import numpy as np

from tiltyard.load.estimates import mean, percentile, proportion, ratio
from tiltyard.load.timing import Timing
from tiltyard.schema.models import Frozen

PERCENTILES = (5, 10, 20, 30, 40, 50, 60, 70, 80, 90, 95, 99)
# The generator is the bottleneck if its lag is over both of these, or it is busier than this.
_LEAST_LAG, _LAG_SHARE = 0.005, 0.05
_MOST_BUSY = 0.8
_SHORT = 0.25  # Of the tokens that were asked for.
_MOST_EMPTY = 0.1
_LETTERS_A_TOKEN = 4
# For each of a level's flags.
WARNINGS = {
    "generator_limited": (
        "The load generator was the bottleneck, so the server may be faster than this. "
        "Raise load_actors, or give them cores of their own."
    ),
    "replies_empty": (
        "Many replies held only reasoning, or no text, so these are not the times of whole replies. "
        "Allow more output tokens, or turn reasoning off."
    ),
    "replies_short": "The replies were far shorter than asked for, and longer ones will be slower.",
    "prompts_cut": (
        "The server read only a part of the prompts, so it will be slower on whole ones. "
        "Raise its context length."
    ),
}


class StressRound(Frozen):
    succeeded: int
    failed: int
    mean: float | None
    percentiles: dict[str, float] | None
    passed: bool


class Level(Frozen):
    """docs/load.md describes each field. Stored ones may lack those with a default."""

    batch_size: int | None
    rate: float | None = None
    throughput: float | None
    latency_mean: float | None
    latency_p50: float | None
    latency_p90: float | None
    latency_p99: float | None
    succeeded: int
    failed: int
    failed_unmeasured: int = 0
    failure_rate: float | None = None
    tokens_per_second: float | None = None
    first_token_mean: float | None = None
    first_token_p99: float | None = None
    cache_hit_rate: float | None = None
    lag_mean: float | None = None
    generator_limited: bool | None = None
    input_tokens_mean: float | None = None
    output_tokens_mean: float | None = None
    reply_length_mean: float | None = None
    replies_empty: bool | None = None
    replies_short: bool | None = None
    prompts_cut: bool | None = None
    intervals: dict[str, tuple[float | None, float | None]] = {}  # noqa: RUF012 - pydantic copies it.

    @property
    def is_clean(self) -> bool:
        """With failures, its latency is that of a server that shed part of its load."""
        return bool(self.latency_mean) and not self.failed and not self.failed_unmeasured


def percentiles(latencies: Sequence[float]) -> dict[str, float]:
    return {str(rank): float(np.percentile(latencies, rank)) for rank in PERCENTILES}


def stress_round(latencies: Sequence[float], failed: int, limit: float) -> StressRound:
    """It fails on any failed request, or a 70th percentile over the limit."""
    ranks = percentiles(latencies) if latencies else None
    return StressRound(
        succeeded=len(latencies),
        failed=failed,
        mean=fmean(latencies) if latencies else None,
        percentiles=ranks,
        passed=ranks is not None and not failed and ranks["70"] <= limit,
    )


def _replies(timings: Sequence[Timing]) -> list[Timing]:
    return [timing for timing in timings if timing.phase == "measured" and timing.error is None]


def good_latencies(timings: Sequence[Timing]) -> list[float]:
    return [timing.latency for timing in _replies(timings)]


def failures(timings: Sequence[Timing]) -> list[Timing]:
    """A failure counts in any phase."""
    return [timing for timing in timings if timing.error is not None]


def level(timings: Sequence[Timing], busy: float = 0.0, asked_tokens: int | None = None) -> Level:
    """Of one batch size or rate, in order of their starts.

    `busy` is that of the busiest load actor. `asked_tokens` is the limit given to somebody else's server.
    """
    measured = [timing for timing in timings if timing.phase == "measured"]
    good = _replies(timings)
    latencies, firsts = [t.latency for t in good], [t.first_token for t in good if t.first_token is not None]
    spans = (_completions(timings) if timings[0].rate else _cycles(measured)) if good else []
    counted = all(timing.output_tokens is not None for timing in good)
    # A server that counts its cache's hits may leave the count out when there is none.
    hits = [(t.cached_tokens or 0, t.input_tokens or 0) for t in good]
    together = timings[0].batch_size or (timings[0].rate or 0) * fmean(latencies or [0])
    found = {
        "throughput": ratio([(timing.error is None, span) for timing, span in spans], together),
        "tokens_per_second": ratio([(t.output_tokens or 0, span) for t, span in spans if counted], together),
        "latency_mean": mean(latencies, together),
        **{f"latency_p{rank}": percentile(latencies, rank) for rank in (50, 90, 99)},
        "first_token_mean": mean(firsts, together),
        "first_token_p99": percentile(firsts, 99),
        "failure_rate": proportion(len(measured) - len(good), len(measured)),
        "cache_hit_rate": ratio(hits, together, at_most=1)
        if any(t.cached_tokens is not None for t in good)
        else None,
        "lag_mean": mean([timing.lag for timing in measured if timing.lag is not None], together),
    }
    values = {name: estimate and estimate.value for name, estimate in found.items()}
    lag_matters = (values["lag_mean"] or 0) > max(_LEAST_LAG, _LAG_SHARE * (values["latency_mean"] or 0))
    return Level.model_validate(
        {
            "batch_size": timings[0].batch_size,
            "rate": timings[0].rate,
            **values,
            "succeeded": len(good),
            "failed": len(measured) - len(good),
            "failed_unmeasured": len(failures(timings)) - len(failures(measured)),
            "generator_limited": bool(good) and (lag_matters or busy > _MOST_BUSY),
            **_lengths(good),
            **(_shortfalls(good, asked_tokens) if good and asked_tokens else {}),
            "intervals": {name: estimate[1:] for name, estimate in found.items() if estimate},
        }
    )


def _lengths(replies: Sequence[Timing]) -> dict[str, float]:
    lengths = {
        "input_tokens_mean": [t.input_tokens for t in replies if t.input_tokens is not None],
        "output_tokens_mean": [t.output_tokens for t in replies if t.output_tokens is not None],
        "reply_length_mean": [len(t.reply) for t in replies if t.reply is not None],
    }
    return {name: fmean(known) for name, known in lengths.items() if known}


def _shortfalls(replies: Sequence[Timing], asked_tokens: int) -> dict[str, bool]:
    """The ways in which a server did less than it was asked to, and so looks faster than it is."""
    tokens = (
        t.output_tokens or (asked_tokens if t.reply_capped else len(t.reply or "") / _LETTERS_A_TOKEN)
        for t in replies
    )
    return {
        "replies_empty": fmean(not timing.reply for timing in replies) > _MOST_EMPTY,
        "replies_short": fmean(tokens) < _SHORT * asked_tokens,
        "prompts_cut": any(timing.input_cut for timing in replies),
    }


def _cycles(measured: Sequence[Timing]) -> list[tuple[Timing, float]]:
    """Each request with its share of the time: its lane's until the next one, over the number of lanes.

    One window for all lanes would cut through requests, which matters when there are few.
    """
    lanes, next_starts, spans = len({timing.lane for timing in measured}), dict[int, float](), []
    for timing in reversed(measured):
        end = next_starts.get(timing.lane, timing.started_at + timing.latency)
        spans.append((timing, (end - timing.started_at) / lanes))
        next_starts[timing.lane] = timing.started_at
    return spans[::-1]


def _completions(timings: Sequence[Timing]) -> list[tuple[Timing, float]]:
    """As many answers as were measured, from the warm-up's count on, each with the time since the last.

    That is the rate of arrivals if the server keeps up, and the server's own if it does not.
    """
    phases = Counter(timing.phase for timing in timings)
    answers = sorted(timings, key=lambda timing: timing.started_at + timing.latency)
    steady = answers[max(0, phases["warm-up"] - 1) : phases["warm-up"] + phases["measured"]]
    return [(b, b.started_at + b.latency - a.started_at - a.latency) for a, b in pairwise(steady)]
