"""Rating against cost. Without a price, the cost is the time for which the hardware is taken."""

from collections.abc import Sequence
from dataclasses import dataclass

from tiltyard.results.record import Record, capacity_of, latency_limit_of
from tiltyard.results.report import plots
from tiltyard.store.state import SubmissionState

# The first that two rated submissions have is plotted.
_COSTS = {
    "cost_per_1000_replies": "Cost of 1,000 replies",
    "gpu_seconds": "GPU-seconds for 1,000 replies",
    "machine_seconds": "Seconds of the machine for 1,000 replies",
}


@dataclass(frozen=True)
class Plot:
    svg: str
    is_money: bool
    left_out: int


def figures(state: SubmissionState) -> dict[str, float | None]:
    """At the highest throughput within its latency limit."""
    capacity, gpus = capacity_of(state, latency_limit_of(state) or 0), state.settings.gpus_to_serve
    throughput = capacity.throughput if capacity else None
    seconds = 1000 / throughput if throughput and not state.submission.endpoint else None
    return {
        "throughput": throughput,
        "gpu_seconds": seconds * gpus if seconds and gpus else None,
        "machine_seconds": None if gpus else seconds,
    }


def plot(rows: Sequence[Record]) -> Plot | None:
    rated = [row for row in rows if row["rating"] is not None]
    for cost, label in _COSTS.items():
        if len(known := [row for row in rated if row[cost] is not None]) > 1:
            svg = plots.rating_against_cost(known, cost, label)
            return Plot(svg, is_money=cost == "cost_per_1000_replies", left_out=len(rated) - len(known))
    return None
