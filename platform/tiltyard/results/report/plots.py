"""The report's plots, as SVG text that needs no script and no network."""

import io
import warnings
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from tiltyard.load.statistics import Level
from tiltyard.results.record import CurvePoint, Record
from tiltyard.results.wording.record_wording import duration

INK, _GRID, GOOD, WARN, _BAD = "#3b4453", "#e6e9ee", "#2f6fde", "#d98a1f", "#c8372d"
SOFT = "#9aa3b2"
_OUTCOME_COLOURS = {"done": GOOD, "running": INK, "retried": WARN, "stopped": SOFT, "failed": _BAD}
_MAX_RANKS = 20  # More would cover each other.
_STYLE = {
    "svg.fonttype": "none",
    "font.size": 10,
    "text.parse_math": False,
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": "#b9c0cb",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": _GRID,
    "xtick.color": INK,
    "ytick.color": INK,
    "legend.frameon": False,
}


class RatedCost(NamedTuple):
    """A point of the plot of rating against cost."""

    rank: int
    model_name: str
    cost: float
    rating: float
    rating_low: float | None
    rating_high: float | None


styled = mpl.rc_context(_STYLE)  # type: ignore[arg-type]


def new_axes(x_label: str, y_label: str, size: tuple[float, float] = (5.2, 3.1)) -> Axes:
    axes = Figure(figsize=size, layout="constrained").subplots()
    axes.set(xlabel=x_label, ylabel=y_label)
    return axes


def to_svg(axes: Axes) -> str:
    figure, text = axes.figure, io.StringIO()
    assert isinstance(figure, Figure)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return text.getvalue()[text.getvalue().index("<svg") :]


def _by_batch_size(levels: Sequence[Level], y_label: str) -> Axes:
    axes = new_axes("Batch size (requests in flight)", y_label)
    axes.set_xticks([level.batch_size or 0 for level in levels])
    return axes


def _curve(axes: Axes, levels: Sequence[Level], field: str, **style: str | float) -> None:
    known = [level for level in levels if getattr(level, field) is not None]
    axes.plot([level.batch_size for level in known], [getattr(level, field) for level in known], **style)  # type: ignore[arg-type]


def _from_zero(axes: Axes) -> None:
    axes.set_ylim(0, axes.dataLim.y1 * 1.12)


@styled
def timeline(record: Record) -> str:
    stages = record.stages
    submitted = datetime.fromisoformat(record.timestamp)
    axes = new_axes("Seconds since it was submitted", "", (10.6, 0.7 + 0.3 * len(stages)))
    for row, stage in enumerate(stages):
        start = (datetime.fromisoformat(stage.started_at) - submitted).total_seconds()
        colour = _OUTCOME_COLOURS[stage.outcome]
        bar = axes.barh(row, stage.seconds or 0, left=start, height=0.6, color=colour, edgecolor=colour)
        outcome = "" if stage.outcome == "done" else f", {stage.outcome}"
        label = stage.outcome if stage.seconds is None else duration(stage.seconds) + outcome
        axes.bar_label(bar, [label], padding=4)
    names = [s.stage + (f" ({s.attempt})" if s.attempt > 1 else "") for s in stages]
    axes.set_yticks(range(len(stages)), names)
    axes.set_xlim(0, axes.dataLim.x1 * 1.15)
    axes.invert_yaxis()
    axes.grid(axis="y", visible=False)
    return to_svg(axes)


@styled
def latency(record: Record) -> str:
    levels, limit = record.latencies or (), record.latency_limit or 0
    axes = _by_batch_size(levels, "Latency (s)")
    _curve(axes, levels, "latency_mean", label="mean", color=GOOD, marker="o")
    _curve(axes, levels, "latency_p50", label="p50", color=GOOD, linestyle=":", marker=".")
    _curve(axes, levels, "latency_p90", label="p90", color=WARN, linestyle="--", marker=".")
    if limit < 3 * axes.dataLim.y1:  # Further up, it would flatten the curves.
        axes.axhline(limit, label=f"limit, {limit:g} s", color=_BAD, linewidth=1)
    _from_zero(axes)
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=4, borderaxespad=0)
    return to_svg(axes)


@styled
def throughput(record: Record) -> str:
    axes = _by_batch_size(record.latencies or (), "Throughput (requests/s)")
    _curve(axes, record.latencies or (), "throughput", color=GOOD, marker="o")
    _from_zero(axes)
    return to_svg(axes)


@styled
def comparison(records: Sequence[Record]) -> str:
    axes = new_axes("Throughput (requests/s)", "Mean latency (s)", (10.6, 3.6))
    for record in records:
        levels = [level for level in record.latencies or () if level.succeeded]
        points = [(level.throughput or 0, level.latency_mean or 0) for level in levels]
        (line,) = axes.plot(*zip(*points, strict=True), marker="o", label=record.submission_id)
        colour = line.get_color()
        for level, point in zip(levels, points, strict=True):
            axes.annotate(str(level.batch_size), point, (6, -3), textcoords="offset points", color=colour)
    axes.set_xlim(0, axes.dataLim.x1 * 1.1)
    _from_zero(axes)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return to_svg(axes)


@styled
def prompt_lengths(lengths: Sequence[int], window: int) -> str:
    axes = new_axes("Input tokens, after truncation", "Requests")
    axes.hist(lengths, bins=16, range=(0, window), color=GOOD, rwidth=0.9)
    axes.axvline(window, label=f"window, {window:,} tokens", color=_BAD, linewidth=1)
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)
    return to_svg(axes)


@styled
def best_of(points: Sequence[CurvePoint]) -> str:
    axes = new_axes("Tokens sampled for each reply", "Win rate against best of 1 (%)")
    axes.axhline(50, color=INK, linewidth=0.8)
    judged = [point for point in points if point.win_rate is not None]
    tokens = [point.tokens for point in judged]
    lows, highs = ([100 * getattr(point, end) for point in judged] for end in ("low", "high"))
    axes.vlines(tokens, lows, highs, color=GOOD, alpha=0.35, linewidth=4)
    line = [(points[0].tokens, 50), *((point.tokens, 100 * (point.win_rate or 0)) for point in judged)]
    axes.plot(*zip(*line, strict=True), color=GOOD, marker="o")
    for point, place in zip([points[0], *judged], line, strict=True):
        axes.annotate(str(point.best_of), place, (7, -13), textcoords="offset points")
    axes.set(xlim=(0, max(1, points[-1].tokens) * 1.1), ylim=(0, 102))
    return to_svg(axes)


@styled
def rating_against_cost(rows: Sequence[RatedCost], label: str) -> str:
    """Rating against cost. A line joins the Pareto front; its points and the best rated show ranks."""
    axes = new_axes(label, "Rating", (10.6, 3.7))
    front: list[RatedCost] = []
    for row in sorted(rows, key=lambda row: (row.cost, -row.rating)):
        if not front or row.rating > front[-1].rating:
            front.append(row)
    axes.plot([row.cost for row in front], [row.rating for row in front], ":", color=GOOD, linewidth=1.2)
    on_front = {row.rank for row in front}
    rest = [row for row in rows[_MAX_RANKS:] if row.rank not in on_front]
    axes.plot([row.cost for row in rest], [row.rating for row in rest], ".", color=SOFT, alpha=0.4)
    for row in [*(row for row in rows[:_MAX_RANKS] if row.rank not in on_front), *front]:
        colour, place = GOOD if row.rank in on_front else SOFT, (row.cost, row.rating)
        if row.rating_low is not None and row.rating_high is not None:
            axes.vlines(row.cost, row.rating_low, row.rating_high, colour, alpha=0.3, linewidth=4)
        axes.plot(*place, "o", color=colour, markersize=15)
        axes.annotate(str(row.rank), place, ha="center", va="center_baseline", color="white", fontsize=8)
    line_height, last = (rows[0].rating - rows[-1].rating) / 15, float("inf")
    for row in reversed(front):
        if row.rating <= last - line_height:
            name, last = row.model_name, row.rating
            name = name if len(name) <= 32 else name[:31] + "…"
            axes.annotate(name, (row.cost, last), (11, -11), textcoords="offset points", fontsize=9)
    axes.set_xlim(0, axes.dataLim.x1 * 1.2 or 1)
    axes.margins(y=0.12)
    return to_svg(axes)
