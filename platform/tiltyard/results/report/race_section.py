"""The report's section on a tune's races."""

from collections.abc import Sequence
from typing import NamedTuple

from tiltyard.lifecycle.history import result_of
from tiltyard.lifecycle.pipeline import RACE
from tiltyard.results.parameter_effects import Contrast, ParameterEffect, parameter_effects
from tiltyard.results.report.race_plot import RacePoint, race_plot
from tiltyard.results.tuning import TuneResult, VariantResult, value_label
from tiltyard.results.wording import tune_wording
from tiltyard.store.state import SubmissionState

_SAME_COST = (
    1.02  # Costs within this ratio would give a plot whose only spread is that of points moved apart.
)


class EffectRow(NamedTuple):
    value: str
    is_reference: bool
    has_won: bool  # Whether the variant that won this race has it.
    contrast: Contrast | None


class RaceSection(NamedTuple):
    plot: str | None  # As SVG. None if no variant had a battle.
    is_by_cost: bool  # False if the finalists' tokens are not known, or all variants have `shared_cost`.
    shared_cost: float | None
    unplotted: int  # The variants that raced, but whose tokens are not known.
    effects: dict[str, dict[str, list[EffectRow]]]  # By submission, and then by parameter.
    reach: float  # The gap at either end of the bars that show the effects' intervals.


def race_section(tune: TuneResult, states: Sequence[SubmissionState]) -> RaceSection:
    raced = [variant for variant in tune.variants if variant.battles]
    costs = [variant.tokens or 0 for variant in raced] or [0]
    shared_cost = max(costs) if 0 < max(costs) <= _SAME_COST * min(costs) else None
    is_by_cost = not shared_cost and all(variant.tokens for variant in raced if variant.outcome == "won")
    points = _points(tune, is_by_cost)
    effects = {}
    for state in states:
        own = [variant for variant in raced if variant.submission_id == state.id]
        if own and (race := result_of(state, RACE)):
            found = parameter_effects([variant.parameters for variant in own], race)
            effects[state.id] = {effect.name: _rows(tune, effect, own[race.winner]) for effect in found}
    contrasts = [row.contrast for own in effects.values() for rows in own.values() for row in rows]
    return RaceSection(
        plot=race_plot(points, is_by_cost) if points else None,
        is_by_cost=is_by_cost,
        shared_cost=shared_cost,
        unplotted=sum(is_by_cost and not variant.tokens for variant in raced),
        effects={submission_id: own for submission_id, own in effects.items() if own},
        reach=max((max(-contrast.low, contrast.high) for contrast in contrasts if contrast), default=1),
    )


def _points(tune: TuneResult, is_by_cost: bool) -> list[RacePoint]:
    points, line = [], tune.verdict.lines["win_rate"] if tune.verdict else None
    for number, variant in enumerate(tune_wording.ranked(tune), 1):
        cost, kind = variant.tokens if is_by_cost else number, tune_wording.outcome(tune, variant)
        if not cost or variant.win_rate is None:
            continue
        points.append(RacePoint(kind, number, cost, variant.win_rate, variant.low or 0, variant.high or 0))
        if kind == "winner" and line and line.candidate is not None:
            points.append(RacePoint("held out", None, cost, line.candidate, line.low or 0, line.high or 0))
    return points


def _rows(tune: TuneResult, effect: ParameterEffect, finalist: VariantResult) -> list[EffectRow]:
    among, won = (
        [variant.parameters[effect.name] for variant in tune.variants],
        finalist.parameters[effect.name],
    )
    return [
        EffectRow(value_label(effect.name, value, among), value == effect.reference, value == won, contrast)
        for value, contrast in effect.values
    ]
