"""The verdict's last two lines: throughput within the latency limit, and the cost that follows from it."""

import math
from dataclasses import dataclass

from tiltyard.load.capacity import Capacity
from tiltyard.results.verdict.lines import LineOutcome, VerdictLine

# With fewer requests to a level, speed varies by more than their spread shows. Only a twofold gap counts.
_ENOUGH_REQUESTS = 30
_MORE_REQUESTS = "That is too few requests to tell; raise sweep_requests."


@dataclass(frozen=True)
class Cost:
    """Of 1,000 replies, in money or in GPU-seconds. One that no sweep is behind is an endpoint's price."""

    value: float
    capacity: Capacity | None = None
    gpus: int = 0

    def __str__(self) -> str:
        figure = f"{self.value:,.0f}" if self.value >= 100 else f"{self.value:.3g}"
        return f"at most {figure}" if self.capacity and self.capacity.open_above else figure


@dataclass(frozen=True)
class _Ratio:
    """Of the candidate's figure to the baseline's, with its 95% interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        if math.isfinite(self.high):
            return f"{self.value:.2f} times as much ({self.low:.2f} to {self.high:.2f})"
        return (
            f"{self.value:.2f} times as much ({f'at least {self.low:.2f}' if self.low else 'range unknown'})"
        )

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
    summary = f"{_rate(candidate)} replies a second within {limit:g} s"
    if not (baseline and baseline.throughput):
        other = "is over the limit" if baseline else "has no sweep to compare it with"
        line = VerdictLine(outcome="pass", summary=f"{summary}. The baseline {other}.", **figures)
        return line if candidate.low else line.amended("open", _MORE_REQUESTS)
    ratio = _ratio(candidate.throughput / baseline.throughput, candidate, baseline)
    is_like_for_like = candidate.open_above == baseline.open_above
    outcome, doubt = _weigh(
        ratio.low >= 1 - margin, ratio.high < 1 - margin, ratio.value, (candidate, baseline), is_like_for_like
    )
    rule = f"all of that range must be at least {1 - margin:g}"
    summary = f"{summary}, against {_rate(baseline)}: {ratio}; {rule}.{doubt}"
    return VerdictLine(outcome=outcome, summary=summary, **figures, **ratio.ends)


def cost_line(candidate: Cost, baseline: Cost, unit: str, margin: float) -> VerdictLine:
    """`unit` follows each figure, and is empty for money."""
    summary = f"{candidate}{unit} for 1,000 replies, against {baseline}{unit}"
    figures = {"candidate": candidate.value, "baseline": baseline.value}
    if not (candidate.value and baseline.value):  # One of them is free.
        return VerdictLine(outcome="fail" if candidate.value else "pass", summary=f"{summary}.", **figures)
    sweeps = candidate.capacity, baseline.capacity
    ratio = _ratio(candidate.value / baseline.value, *sweeps[::-1])
    # The same batch size leaves more of four GPUs idle than of one.
    stops = {(one.capacity and one.capacity.open_above, one.gpus) for one in (candidate, baseline)}
    outcome, doubt = _weigh(
        ratio.high <= 1 + margin, ratio.low > 1 + margin, ratio.value, sweeps, len(stops) == 1
    )
    summary = f"{summary}: {ratio}; all of that range must be at most {1 + margin:g}.{doubt}"
    return VerdictLine(outcome=outcome, summary=summary, **figures, **ratio.ends)


def _ratio(value: float, above: Capacity | None, below: Capacity | None) -> _Ratio:
    """`value` goes with the first throughput over the second. Their errors add in squares, as logarithms."""
    (under_above, over_above), (under_below, over_below) = _log_errors(above), _log_errors(below)
    down, up = math.hypot(under_above, over_below), math.hypot(over_above, under_below)
    return _Ratio(value, value / math.exp(down), value * math.exp(up))


def _log_errors(found: Capacity | None) -> tuple[float, float]:
    if found is None:
        return 0, 0
    under = math.log(found.throughput / found.low) if found.low else math.inf
    return under, math.log(found.high / found.throughput)


def _weigh(
    passes: bool,
    fails: bool,
    ratio: float,
    sweeps: tuple[Capacity | None, Capacity | None],
    is_like_for_like: bool,
) -> tuple[LineOutcome, str]:
    """A sweep that stopped short of the limit gives a lower bound, unless both stopped at the same load."""
    requests = min((one.requests for one in sweeps if one), default=_ENOUGH_REQUESTS)
    if not (passes or fails) or (requests < _ENOUGH_REQUESTS and 1 / 2 < ratio < 2):
        return "open", f" {_MORE_REQUESTS}"
    loser = sweeps[1] if passes else sweeps[0]
    if loser and loser.open_above and not is_like_for_like:
        whose = "The baseline's" if passes else "Its"
        return "open", f" {whose} sweep never reached the limit; add larger batch sizes."
    return "pass" if passes else "fail", ""


def _rate(found: Capacity) -> str:
    return f"{'at least ' if found.open_above else ''}{found.throughput:.3g}"
