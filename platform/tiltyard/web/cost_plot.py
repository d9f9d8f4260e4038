"""The plot of rating against cost. Without a price, the cost is the hardware's time."""

from typing import NamedTuple

from tiltyard.results.leaderboard import LeaderboardRow
from tiltyard.results.report import plots
from tiltyard.results.speed import capacity_of, latency_limit_of
from tiltyard.store.state import SubmissionState

# The measures of cost, with their labels. The first that two rated submissions have is plotted.
_COSTS = {
    "cost_per_1000_replies": "Cost of 1,000 replies",
    "gpu_seconds": "GPU-seconds for 1,000 replies",
    "machine_seconds": "Seconds of the machine for 1,000 replies",
}


class Plot(NamedTuple):
    svg: str
    is_money: bool
    left_out: int  # The rated submissions that have no such cost.


class CostedRow(LeaderboardRow):
    """A row of the leaderboard, at the highest throughput within its latency limit."""

    throughput: float | None  # In requests a second.
    gpu_seconds: float | None  # These two are for 1,000 replies.
    machine_seconds: float | None


def with_costs(row: LeaderboardRow, state: SubmissionState) -> CostedRow:
    capacity, gpus = capacity_of(state, latency_limit_of(state) or 0), state.settings.gpus_to_serve
    throughput = capacity.throughput if capacity else None
    seconds = 1000 / throughput if throughput and state.submission.has_weights else None
    gpu_seconds, machine_seconds = (seconds and seconds * gpus, None) if gpus else (None, seconds)
    return CostedRow(
        **dict(row), throughput=throughput, gpu_seconds=gpu_seconds, machine_seconds=machine_seconds
    )


def plot(rows: list[CostedRow]) -> Plot | None:
    for field, label in _COSTS.items():
        points = [
            plots.RatedCost(row.rank, row.model_name, cost, row.rating, row.rating_low, row.rating_high)
            for row in rows
            if row.rank and row.rating is not None and (cost := getattr(row, field)) is not None
        ]
        if len(points) > 1:
            left_out = sum(row.rating is not None for row in rows) - len(points)
            return Plot(plots.rating_against_cost(points, label), field == "cost_per_1000_replies", left_out)
    return None
