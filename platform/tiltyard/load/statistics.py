"""The figures of a stress round or a sweep's level, from its timings, by Chaiverse's formulas."""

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
_MIN_LAG, _LAG_SHARE = 0.005, 0.05
_MAX_BUSY = 0.8
_SHORT_REPLY_SHARE = 0.25  # Replies are short if they average under this share of the output limit.
_MAX_EMPTY_SHARE = 0.1
_CHARS_PER_TOKEN = 4
# The warning for each flag of a `Level`.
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
    mean: float | None  # The mean latency of the successful requests, in seconds.
    percentiles: dict[str, float] | None  # Their latency at each of `PERCENTILES`.
    passed: bool  # Whether no request failed, and the 70th percentile was within the limit.


class Level(Frozen):
    """The figures of one batch size or rate. Times are in seconds, and None is unknown."""

    batch_size: int | None  # The requests in flight. None at a fixed rate.
    rate: float | None = None  # The requests sent each second. None at a fixed batch size.
    throughput: float | None  # Successful replies a second.
    latency_mean: float | None  # Like the percentiles, of the successful requests.
    latency_p50: float | None
    latency_p90: float | None
    latency_p99: float | None
    succeeded: int  # Like `failed` and `failure_rate`, of the measured requests.
    failed: int
    failed_unmeasured: int = 0  # Failures in the warm-up and the drain.
    failure_rate: float | None = None
    tokens_per_second: float | None = None  # Of the replies, without the candidates that lost.
    first_token_mean: float | None = None  # The time to the first streamed text.
    first_token_p99: float | None = None
    cache_hit_rate: float | None = None  # The share of input tokens that came from the prefix cache.
    lag_mean: float | None = None  # The part of the latency that may be the load generator's own.
    generator_limited: bool | None = None  # Whether the load generator was the bottleneck.
    input_tokens_mean: float | None = None
    output_tokens_mean: float | None = None
    reply_length_mean: float | None = None  # In characters, without any reasoning.
    replies_empty: bool | None = None  # Whether over a tenth of the replies had no text.
    replies_short: bool | None = None  # Whether the replies averaged under a quarter of the output limit.
    prompts_cut: bool | None = None  # Whether the server read only a part of a prompt.
    # The ends of the 95% interval of each time and rate, by the name of its field.
    intervals: dict[str, tuple[float | None, float | None]] = {}  # noqa: RUF012 - pydantic copies it.

    @property
    def is_clean(self) -> bool:
        """Whether no request failed. Otherwise the latency is that of a server that shed part of its load."""
        return bool(self.latency_mean) and not self.failed and not self.failed_unmeasured


def stress_round(latencies: Sequence[float], failed: int, limit: float) -> StressRound:
    ranks = {str(rank): float(np.percentile(latencies, rank)) for rank in PERCENTILES} if latencies else None
    return StressRound(
        succeeded=len(latencies),
        failed=failed,
        mean=fmean(latencies) if latencies else None,
        percentiles=ranks,
        passed=ranks is not None and not failed and ranks["70"] <= limit,
    )


def _replies(timings: Sequence[Timing]) -> list[Timing]:
    return [timing for timing in timings if timing.phase == "measured" and timing.error is None]


def reply_latencies(timings: Sequence[Timing]) -> list[float]:
    return [timing.latency for timing in _replies(timings)]


def failures(timings: Sequence[Timing]) -> list[Timing]:
    """The requests that failed, in any phase."""
    return [timing for timing in timings if timing.error is not None]


def summarize_level(timings: Sequence[Timing], busy: float = 0.0, output_limit: int | None = None) -> Level:
    """The figures of one batch size or rate, from timings in order of their starts.

    `busy` is the busiest load actor's share of time computing. `output_limit` is an endpoint's, in tokens.
    """
    measured = [timing for timing in timings if timing.phase == "measured"]
    replies = _replies(timings)
    latencies, first_tokens = (
        [t.latency for t in replies],
        [t.first_token for t in replies if t.first_token is not None],
    )
    spans = (_completions(timings) if timings[0].rate else _cycles(measured)) if replies else []
    reports_tokens = all(timing.output_tokens is not None for timing in replies)
    # A server that counts its cache's hits may leave the count out when there is none.
    hits = [(t.cached_tokens or 0, t.input_tokens or 0) for t in replies]
    reports_hits = any(timing.cached_tokens is not None for timing in replies)
    concurrency = timings[0].batch_size or (timings[0].rate or 0) * fmean(latencies or [0])
    estimates = {
        "throughput": ratio([(timing.error is None, span) for timing, span in spans], concurrency),
        "tokens_per_second": ratio(
            [(t.output_tokens or 0, span) for t, span in spans if reports_tokens], concurrency
        ),
        "latency_mean": mean(latencies, concurrency),
        **{f"latency_p{rank}": percentile(latencies, rank) for rank in (50, 90, 99)},
        "first_token_mean": mean(first_tokens, concurrency),
        "first_token_p99": percentile(first_tokens, 99),
        "failure_rate": proportion(len(measured) - len(replies), len(measured)),
        "cache_hit_rate": ratio(hits, concurrency, at_most=1) if reports_hits else None,
        "lag_mean": mean([timing.lag for timing in measured if timing.lag is not None], concurrency),
    }
    values = {name: estimate and estimate.value for name, estimate in estimates.items()}
    lag_matters = (values["lag_mean"] or 0) > max(_MIN_LAG, _LAG_SHARE * (values["latency_mean"] or 0))
    return Level.model_validate(
        {
            "batch_size": timings[0].batch_size,
            "rate": timings[0].rate,
            **values,
            "succeeded": len(replies),
            "failed": len(measured) - len(replies),
            "failed_unmeasured": len(failures(timings)) - len(failures(measured)),
            "generator_limited": bool(replies) and (lag_matters or busy > _MAX_BUSY),
            **_lengths(replies),
            **(_shortfalls(replies, output_limit) if replies and output_limit else {}),
            "intervals": {name: estimate[1:] for name, estimate in estimates.items() if estimate},
        }
    )


def _lengths(replies: Sequence[Timing]) -> dict[str, float]:
    lengths = {
        "input_tokens_mean": [t.input_tokens for t in replies if t.input_tokens is not None],
        "output_tokens_mean": [t.output_tokens for t in replies if t.output_tokens is not None],
        "reply_length_mean": [len(t.reply) for t in replies if t.reply is not None],
    }
    return {name: fmean(known) for name, known in lengths.items() if known}


def _shortfalls(replies: Sequence[Timing], output_limit: int) -> dict[str, bool]:
    """The ways in which a server did less than it was asked to, and so looks faster than it is."""
    tokens = (
        t.output_tokens or (output_limit if t.reply_capped else len(t.reply or "") / _CHARS_PER_TOKEN)
        for t in replies
    )
    return {
        "replies_empty": fmean(not timing.reply for timing in replies) > _MAX_EMPTY_SHARE,
        "replies_short": fmean(tokens) < _SHORT_REPLY_SHARE * output_limit,
        "prompts_cut": any(timing.input_cut for timing in replies),
    }


def _cycles(measured: Sequence[Timing]) -> list[tuple[Timing, float]]:
    """Each request with its share of the time: the gap to its lane's next start, over the number of lanes.

    One window for all lanes would cut through requests, which matters when there are few.
    """
    lanes, next_starts, spans = len({timing.lane for timing in measured}), dict[int, float](), []
    for timing in reversed(measured):
        end = next_starts.get(timing.lane, timing.started_at + timing.latency)
        spans.append((timing, (end - timing.started_at) / lanes))
        next_starts[timing.lane] = timing.started_at
    return spans[::-1]


def _completions(timings: Sequence[Timing]) -> list[tuple[Timing, float]]:
    """The steady-state responses in order of completion, each with the seconds since the one before.

    They come at the rate of arrivals if the server keeps up, and at the server's own pace if not.
    """
    phases = Counter(timing.phase for timing in timings)
    responses = sorted(timings, key=lambda timing: timing.started_at + timing.latency)
    steady = responses[max(0, phases["warm-up"] - 1) : phases["warm-up"] + phases["measured"]]
    return [(b, b.started_at + b.latency - a.started_at - a.latency) for a, b in pairwise(steady)]
