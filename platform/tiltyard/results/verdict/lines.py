"""A line of the verdict: one question, with the evidence on it held against a bar."""

from typing import Literal

from pydantic import Field
from scipy.special import ndtri

from tiltyard.schema.models import Frozen

# A line is open while the evidence cannot settle it, and skipped when the user left out what it needs.
LineOutcome = Literal["pass", "fail", "open", "skipped"]

TITLES = {"win_rate": "Win rate", "safety": "Safety", "throughput": "Throughput", "cost": "Cost"}
SMALLEST_GAP = 0.01  # A sample size is worked out as if the truth were at least this far from the bar.
_POWER = 0.8


class VerdictLine(Frozen):
    outcome: LineOutcome
    summary: str
    candidate: float | None = None
    baseline: float | None = None
    low: float | None = None
    high: float | None = None
    # For an open line that more prompts would settle: how many times the present sample it takes.
    sample_factor: float | None = Field(default=None, exclude=True)

    def amended(self, outcome: LineOutcome, why: str, sample_factor: float | None = None) -> "VerdictLine":
        changes = {"outcome": outcome, "summary": f"{self.summary} {why}", "sample_factor": sample_factor}
        return self.model_copy(update=changes)


def outcome_against(low: float, high: float, bar: float) -> LineOutcome:
    return "pass" if low > bar else "fail" if high < bar else "open"


def errors_to_settle(confidence: float) -> float:
    """How many standard errors the truth must be from the bar, to settle a line four times in five."""
    return float(ndtri((1 + confidence) / 2) + ndtri(_POWER))
