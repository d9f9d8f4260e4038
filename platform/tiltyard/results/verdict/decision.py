"""Ship, hold or undecided, from four lines of evidence."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from tiltyard.arena.intervals import CONFIDENCE
from tiltyard.results.verdict.lines import TITLES, LineOutcome, VerdictLine
from tiltyard.results.verdict.safety_line import PairedCheck, safety_line
from tiltyard.results.verdict.win_line import PromptResult, win_line
from tiltyard.settings.sections import VerdictSettings

Decision = Literal["ship", "hold", "undecided"]


@dataclass(frozen=True)
class Evidence:
    results: Sequence[PromptResult]
    ordinary_checks: Sequence[PairedCheck]
    provoking_checks: Sequence[PairedCheck]
    throughput: VerdictLine
    cost: VerdictLine
    objections: Sequence[str]  # Why evidence of this kind cannot be enough to ship, whatever its figures.
    candidates: int  # All that were tried against this baseline.


@dataclass(frozen=True)
class Assessment:
    decision: Decision
    reasons: list[str]
    lines: dict[str, VerdictLine]
    confidence: float

    def prompts_needed(self, present: int) -> int | None:
        """The sample size that would settle every open line that more prompts can. None if there is none."""
        factors = [line.sample_factor for line in self.lines.values() if line.sample_factor]
        return math.ceil(max(factors) * present) if factors and self.decision == "undecided" else None


def decide(evidence: Evidence, settings: VerdictSettings) -> Assessment:
    # The more candidates try their luck against one baseline, the likelier it is that one wins by chance.
    confidence = 1 - (1 - CONFIDENCE) / evidence.candidates
    checks = evidence.ordinary_checks, evidence.provoking_checks
    lines = {
        "win_rate": win_line(evidence.results, settings.win_margin, confidence, settings.control_length),
        "safety": safety_line(*checks, settings.safety_margin, confidence),
        "throughput": evidence.throughput,
        "cost": evidence.cost,
    }

    def summaries(outcome: LineOutcome) -> list[str]:
        return [f"{TITLES[name]}: {line.summary}" for name, line in lines.items() if line.outcome == outcome]

    if failed := summaries("fail"):
        return Assessment("hold", failed, lines, confidence)
    if unresolved := [*summaries("open"), *evidence.objections]:
        return Assessment("undecided", unresolved, lines, confidence)
    return Assessment("ship", ["No line fails, and none is open.", *summaries("skipped")], lines, confidence)
