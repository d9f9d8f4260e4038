"""The verdict's last two lines: throughput within the latency limit, and the cost that follows from it."""

import math
from dataclasses import dataclass

from tiltyard.load.capacity import Capacity
from tiltyard.results.verdict.lines import LineOutcome, VerdictLine

# With fewer requests in a level, its interval understates the noise, so only a twofold gap counts.
_ENOUGH_REQUESTS = 30
_MORE_REQUESTS = "That is too few requests to tell; raise sweep_requests."


@dataclass(frozen=True)
class Cost:
    """The cost of 1,000 replies, in money or GPU-seconds. Without a `capacity`, it is an endpoint's price."""

    value: float
    capacity: Capacity | None = None
    gpus: int = 0

    def __str__(self) -> str:
        figure = f"{self.value:,.0f}" if self.value >= 100 else f"{self.value:.3g}"
        return f"at most {figure}" if self.capacity and self.capacity.open_above else figure


@dataclass(frozen=True)
class _Ratio:
    """The candidate's figure divided by the baseline's, with its 95% interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        interval = f"at least {self.low:.2f}" if self.low else "range unknown"
        if math.isfinite(self.high):
            interval = f"{self.low:.2f} to {self.high:.2f}"
        return f"{self.value:.2f} times as much ({interval})"

    @property
    def ends(self) -> dict[str, float | None]:
        return {"low": self.low, "high": self.high if math.isfinite(self.high) else None}


def throughput_line(
    candidate: Capacity | None, baseline: Capacity | None, limit: float, margin: float
) -> VerdictLine:
    if candidate is None:
        return VerdictLine(outcome="open", summary="The candidate has no sweep without failures.")
    figures = {"candidate": candidate.throughput, "baseline": baseline and baseline.throughput}
    if not candidate.throughput:
        line = VerdictLine(
            outcome="fail", summary=f"It is over {limit:g} s even at the smallest batch size.", **figures
        )
        return line.amended("open", _MORE_REQUESTS) if candidate.high else line
    summary = f"{_describe_throughput(candidate)} replies a second within {limit:g} s"
    if not (baseline and baseline.throughput):
        other = "is over the limit" if baseline else "has no sweep to compare it with"
        line = VerdictLine(outcome="pass", summary=f"{summary}. The baseline {other}.", **figures)
        return line if candidate.low else line.amended("open", _MORE_REQUESTS)
    ratio = _ratio(candidate.throughput / baseline.throughput, candidate, baseline)
    is_like_for_like = candidate.open_above == baseline.open_above
    outcome, advice = _decide(
        ratio.low >= 1 - margin, ratio.high < 1 - margin, ratio.value, (candidate, baseline), is_like_for_like
    )
    rule = f"the whole interval must be at least {1 - margin:g}"
    summary = f"{summary}, against {_describe_throughput(baseline)}: {ratio}; {rule}.{advice}"
    return VerdictLine(outcome=outcome, summary=summary, **figures, **ratio.ends)


def cost_line(candidate: Cost, baseline: Cost, unit: str, margin: float) -> VerdictLine:
    """The verdict's cost line. `unit` follows each figure, and is empty for money."""
    summary = f"{candidate}{unit} for 1,000 replies, against {baseline}{unit}"
    figures = {"candidate": candidate.value, "baseline": baseline.value}
    if not (candidate.value and baseline.value):  # One of them is free.
        return VerdictLine(outcome="fail" if candidate.value else "pass", summary=f"{summary}.", **figures)
    sweeps = candidate.capacity, baseline.capacity
    ratio = _ratio(candidate.value / baseline.value, *sweeps[::-1])
    # The same batch size leaves more of four GPUs idle than of one.
    stops = {(cost.capacity and cost.capacity.open_above, cost.gpus) for cost in (candidate, baseline)}
    outcome, advice = _decide(
        ratio.high <= 1 + margin, ratio.low > 1 + margin, ratio.value, sweeps, len(stops) == 1
    )
    summary = f"{summary}: {ratio}; the whole interval must be at most {1 + margin:g}.{advice}"
    return VerdictLine(outcome=outcome, summary=summary, **figures, **ratio.ends)


def _ratio(value: float, numerator: Capacity | None, denominator: Capacity | None) -> _Ratio:
    """`value` with the interval of one throughput over another, whose log errors add in quadrature."""
    (under_above, over_above), (under_below, over_below) = _log_errors(numerator), _log_errors(denominator)
    down, up = math.hypot(under_above, over_below), math.hypot(over_above, under_below)
    return _Ratio(value, value / math.exp(down), value * math.exp(up))


def _log_errors(sweep: Capacity | None) -> tuple[float, float]:
    if sweep is None:
        return 0, 0
    under = math.log(sweep.throughput / sweep.low) if sweep.low else math.inf
    return under, math.log(sweep.high / sweep.throughput)


def _decide(
    passes: bool,
    fails: bool,
    ratio: float,
    sweeps: tuple[Capacity | None, Capacity | None],
    is_like_for_like: bool,
) -> tuple[LineOutcome, str]:
    """The line's outcome, and the advice to append to its summary if it stays open."""
    requests = min((sweep.requests for sweep in sweeps if sweep), default=_ENOUGH_REQUESTS)
    if not (passes or fails) or (requests < _ENOUGH_REQUESTS and 1 / 2 < ratio < 2):
        return "open", f" {_MORE_REQUESTS}"
    # A sweep that stopped short of the limit gives only a lower bound, unless both stopped at the same load.
    loser = sweeps[1] if passes else sweeps[0]
    if loser and loser.open_above and not is_like_for_like:
        whose = "The baseline's" if passes else "Its"
        return "open", f" {whose} sweep never reached the limit; add larger batch sizes."
    return "pass" if passes else "fail", ""


def _describe_throughput(sweep: Capacity) -> str:
    return f"{'at least ' if sweep.open_above else ''}{sweep.throughput:.3g}"
