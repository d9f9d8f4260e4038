"""A seeded simulation of `tiltyard tune`: how often it finds the best variant, and for how many judge calls.

`tuning_calls` is the race's mean calls over an even grid's, when each finds the best 90% of the time.
Run by itself, this file prints the table of docs/performance.md.
"""

import statistics
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from rounds import Options, keep
from tiltyard.arena.race import RACE_SHARE, next_round, winner
from tiltyard.results.verdict.decision import Evidence, decide
from tiltyard.results.verdict.win_line import PromptResult
from tiltyard.settings.operator import Settings
from verdicts import LENGTH, SKIPPED

NAMES = ("tuning_calls",)

BUDGET, ACCURACY, RUNS = 4000, 0.9, 4000
BATTLE_CALLS, SAFETY_CALLS, PROVOKING_CALLS = 2, 2, 80
RACE_BATTLES = int(RACE_SHARE * BUDGET) // BATTLE_CALLS
# Of the race, and again of the held-out set. A judge that also checks safety leaves the fewest.
PROMPTS = (BUDGET - RACE_BATTLES * BATTLE_CALLS - PROVOKING_CALLS) // (BATTLE_CALLS + SAFETY_CALLS)
_GRID_PROMPTS, _GRID_RUNS = 500, 20_000


@dataclass(frozen=True)
class Field:
    win_rates: tuple[float, ...]  # Each variant's, against the baseline.
    shared: float = 0  # The share of the variance of a battle's luck that comes from the prompt.


@dataclass(frozen=True)
class Outcome:
    accuracy: float  # How often the winner is the best.
    calls: float  # The race's mean.
    rounds: float


SPREAD = Field((0.66, 0.57, *np.linspace(0.55, 0.35, 10)))
EQUAL = Field((0.5,) * 12)
FIELDS = {
    "The other ten from 55% to 35%": SPREAD,
    "The other ten from 55% to 50%": Field((0.66, 0.57, *np.linspace(0.55, 0.5, 10))),
    "From 55% to 35%, with shared difficulty": Field(SPREAD.win_rates, shared=0.5),
}


def draw_scores(random: np.random.Generator, field: Field, prompts: int) -> np.ndarray:
    """What each variant would score on each prompt. There are no ties, which would lessen the noise."""
    of_prompt, own = random.normal(size=prompts), random.normal(size=(len(field.win_rates), prompts))
    luck = np.sqrt(field.shared) * of_prompt + np.sqrt(1 - field.shared) * own
    return (luck < ndtri(field.win_rates)[:, None]).astype(float)


def race(random: np.random.Generator, field: Field, battles: int) -> tuple[int, int, int]:
    """The winner, the battles spent and the rounds. Costs are random, so that a tie favours no variant."""
    table = draw_scores(random, field, PROMPTS)
    scores, spent, rounds = [row[:0] for row in table], 0, 0
    while step := next_round(scores, PROMPTS, battles, spent):
        for variant in step.variants:
            scores[variant] = table[variant, : step.prompts.stop]
        spent, rounds = spent + len(step.variants) * len(step.prompts), rounds + 1
    return winner(scores, random.random(len(table))), spent, rounds


def races(field: Field, battles: int, runs: int, seed: int = 0) -> Outcome:
    random = np.random.default_rng(seed)
    winners, spent, rounds = np.array([race(random, field, battles) for _ in range(runs)]).T
    return Outcome((winners == np.argmax(field.win_rates)).mean(), BATTLE_CALLS * spent.mean(), rounds.mean())


def race_calls(field: Field, seed: int = 0) -> float:
    """The mean calls at ACCURACY, interpolated between the budgets just under and just over it."""
    battles, step = RACE_BATTLES * 5 // 8, RACE_BATTLES // 8
    last = races(field, battles, RUNS, seed)
    step *= 1 if last.accuracy < ACCURACY else -1
    while True:
        battles += step
        this = races(field, battles, RUNS, seed)
        if (this.accuracy < ACCURACY) != (last.accuracy < ACCURACY):
            slope = (this.calls - last.calls) / (this.accuracy - last.accuracy)
            return last.calls + slope * (ACCURACY - last.accuracy)
        last = this


def grid_accuracy(field: Field, runs: int = _GRID_RUNS, seed: int = 0) -> np.ndarray:
    """How often the best has most points when all get 1, 2, 3... prompts. A tie is settled by lot."""
    random, hits = np.random.default_rng(seed), np.zeros(_GRID_PROMPTS)
    for _ in range(runs):
        totals = draw_scores(random, field, _GRID_PROMPTS).cumsum(axis=1)
        leads = totals == totals.max(axis=0)
        hits += leads[np.argmax(field.win_rates)] / leads.sum(axis=0)
    return hits / runs


def grid_calls(field: Field, accuracies: np.ndarray, accuracy: float) -> int:
    """The calls of the smallest grid that is so accurate."""
    return BATTLE_CALLS * len(field.win_rates) * int(np.flatnonzero(accuracies >= accuracy)[0] + 1)


def pass_rate(field: Field, runs: int) -> float:
    """How often the winner passes the win-rate line on held-out conversations. Shipping needs that."""
    random, settings, passes = np.random.default_rng(0), Settings(), 0
    for _ in range(runs):
        chosen, _, _ = race(random, field, RACE_BATTLES)
        scores = draw_scores(random, field, PROMPTS)[chosen].tolist()
        results = [PromptResult(number, LENGTH, LENGTH, score) for number, score in enumerate(scores)]
        evidence = Evidence(results, [], [], SKIPPED, SKIPPED, [], candidates=1)
        passes += decide(evidence, settings).lines["win_rate"].outcome == "pass"
    return passes / runs


def compare(wanted: list[str], options: Options) -> None:
    raced = [race_calls(SPREAD, seed) for seed in range(options.rounds)]
    even = grid_calls(SPREAD, grid_accuracy(SPREAD), ACCURACY)
    detail = (
        f"{statistics.median(raced):,.0f} against {even:,} calls, to be right {ACCURACY:.0%} of the time."
    )
    keep("tuning_calls", [calls / even for calls in raced], detail)


def table_row(field: Field) -> str:
    default, accuracies = races(field, RACE_BATTLES, RUNS), grid_accuracy(field)

    def beside_grid(calls: float, accuracy: float) -> str:
        even = grid_calls(field, accuracies, accuracy)
        return f"{calls:,.0f} / {even:,} = {calls / even:.2f}"

    cells = (
        f"{default.accuracy:.1%}",
        f"{default.rounds:.0f}",
        beside_grid(default.calls, default.accuracy),
        beside_grid(race_calls(field), ACCURACY),
    )
    return " | ".join(cells)


def main() -> None:
    print(f"| Field | Finds the best | Rounds | Calls, race / grid | The same at {ACCURACY:.0%} |")
    print("|---|---|---|---|---|")
    for name, field in FIELDS.items():
        print(f"| {name} | {table_row(field)} |", flush=True)
    for name, field in (("Twelve equals", EQUAL), *FIELDS.items()):
        print(f"{name}: the winner passes the win-rate line {pass_rate(field, RUNS):.1%} of the time.")


if __name__ == "__main__":
    main()
