"""The plot of a tune's race: each variant's win rate against the tokens that it samples for a reply."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullLocator, StrMethodFormatter
from scipy.optimize import isotonic_regression

from tiltyard.results.report.plots import GOOD, INK, SOFT, WARN, new_axes, styled, to_svg

_WIDEST_GAP = 0.018  # Between neighbours, as a share of the axis. A number of two digits fits in it.
_MOST_SPREAD = 0.3  # The share of the axis that the points take if all have one cost.
_LOG_RATIO = 5  # Costs that span more than this, as those of several `best_of` do, get a logarithmic axis.


class RacePoint(NamedTuple):
    kind: str  # A key of `_MARKS`.
    number: int | None  # Its row in the table of variants.
    cost: float
    win_rate: float
    low: float
    high: float


class _Mark(NamedTuple):
    label: str
    marker: str
    size: float
    colour: str


_MARKS = {  # The first are drawn over the rest.
    "winner": _Mark("winner, in the race", "*", 17, WARN),
    "held out": _Mark("winner, held out", "D", 7, INK),
    "finalist": _Mark("finalist", "*", 13, GOOD),
    "lasted": _Mark("lasted", "o", 6, GOOD),
    "dropped": _Mark("dropped", "o", 4.5, SOFT),
}


@styled
def race_plot(points: Sequence[RacePoint], by_cost: bool) -> str:
    """Without `by_cost`, each point's cost is its number in the table."""
    x_label = "Tokens sampled for each reply" if by_cost else "Variant, by its number in the table"
    axes = new_axes(x_label, "Win rate against the baseline (%)", (10.6, 4.2))
    costs = [point.cost for point in points]
    _scale(axes, min(costs), max(costs), by_cost)
    gap = min(_WIDEST_GAP, (_MOST_SPREAD if by_cost else 0.9) / len(points))
    placed = list(zip(points, _spread(axes, costs, gap), strict=True))
    for layer, (kind, mark) in enumerate(_MARKS.items()):
        if own := [(x, 100 * p.win_rate, 100 * p.low, 100 * p.high) for p, x in placed if p.kind == kind]:
            xs, rates, lows, highs = zip(*own, strict=True)
            axes.vlines(xs, lows, highs, mark.colour, alpha=0.35, linewidth=2.5)
            (dots,) = axes.plot(xs, rates, mark.marker, label=mark.label, color=mark.colour, clip_on=False)
            dots.set(markersize=mark.size, markeredgewidth=0, zorder=10 - layer)
    axes.axhline(50, label="baseline", color=INK, linewidth=0.9, linestyle="--", zorder=1)
    for point, x in placed:
        is_dropped = point.kind == "dropped"
        if point.number and (
            not is_dropped or gap == _WIDEST_GAP
        ):  # In a crowd, whose it is would be unclear.
            number = axes.annotate(
                str(point.number), (x, 100 * point.high), (0, 3), textcoords="offset points"
            )
            number.set(color=SOFT if is_dropped else INK, horizontalalignment="center", fontsize=8)
    bottom = max(0, min(50, *(100 * point.low for point in points)) - 4)
    top = max(50, *(100 * point.high for point in points)) + 6
    axes.set_yticks(range(0, 101, 10 if top - bottom > 40 else 5))
    axes.set_ylim(bottom, top)
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=6, borderaxespad=0, handletextpad=0.3)
    return to_svg(axes)


def _scale(axes: Axes, least: float, most: float, by_cost: bool) -> None:
    if not by_cost:
        axes.set_xlim(0.3, most + 0.7)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    elif most > _LOG_RATIO * least:
        axes.set(xscale="log", xlabel=f"{axes.get_xlabel()} (logarithmic)")
        margin = (most / least) ** 0.15
        ticks = [step * 10**power for power in range(7) for step in (1, 2, 5)]
        axes.set_xticks(ticks)
        axes.set_xlim(least / margin, most * margin)
        axes.xaxis.set(major_formatter=StrMethodFormatter("{x:,.0f}"), minor_locator=NullLocator())
    else:
        margin = max(0.2 * (most - least), 0.1 * most)
        axes.set_xlim(max(least - margin, 0), most + margin)


def _spread(axes: Axes, costs: Sequence[float], gap: float) -> list[float]:
    """The places nearest to the costs that are `gap` apart. Most parameters hardly change the cost."""
    to_share = axes.transScale + axes.transLimits
    shares = to_share.transform([(cost, 0) for cost in costs])
    order, steps = np.argsort(costs, kind="stable"), gap * np.arange(len(costs))
    starts = isotonic_regression(shares[order, 0] - steps).x
    shares[order, 0] = np.clip(starts, gap, 1 - gap - steps[-1]) + steps
    return [float(x) for x, _ in to_share.inverted().transform(shares)]
