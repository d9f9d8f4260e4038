"""What each parameter did in a race.

Win rates cannot simply be averaged by value: a dropped variant has fewer battles, and the grid may have
holes. So a value is compared with another through pairs of variants that differ in nothing else, prompt by
prompt, on the prompts that all of those variants raced on.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from pydantic import JsonValue

from tiltyard.arena.heats import RaceResult
from tiltyard.arena.intervals import share

_Values = dict[str, JsonValue]


@dataclass(frozen=True)
class Contrast:
    """The win rate with one value, less that with the reference value."""

    gap: float  # From -1 to 1.
    low: float  # These two are its 95% interval.
    high: float
    pairs: int  # Of variants.
    prompts: int


@dataclass(frozen=True)
class ParameterEffect:
    name: str
    reference: JsonValue
    # Every value, the reference among them. None for that, and for one that no pair of variants isolates.
    values: list[tuple[JsonValue, Contrast | None]]


def parameter_effects(variants: Sequence[_Values], race: RaceResult) -> list[ParameterEffect]:
    """The effect of each parameter in which these variants, those of one race, differ."""
    effects = (_effect(name, variants, race) for name in variants[0])
    return [effect for effect in effects if len(effect.values) > 1]


def _effect(name: str, variants: Sequence[_Values], race: RaceResult) -> ParameterEffect:
    # By the parameter's value, and then by the values of all the others.
    scores: dict[str, dict[str, tuple[float, ...]]] = {}
    for parameters, raced in zip(variants, race.variants, strict=True):
        others = json.dumps(parameters | {name: None})
        scores.setdefault(json.dumps(parameters[name]), {})[others] = raced.scores
    is_numeric = all(isinstance(parameters[name], int | float) for parameters in variants)
    values = sorted(scores, key=float) if is_numeric else list(scores)

    def pairs(value: str, other: str) -> list[tuple[Sequence[float], Sequence[float]]]:
        shared = [rest for rest in scores[value] if rest in scores[other] and value != other]
        return [(scores[value][rest], scores[other][rest]) for rest in shared]

    def merit(value: str) -> tuple[int, float]:
        """As a reference: the most pairs, and then the middle, since extremes are dropped early."""
        off_centre = abs(values.index(value) - (len(values) - 1) / 2) if is_numeric else 0
        return sum(len(pairs(value, other)) for other in values), -off_centre

    # The scores have no say in this: beside the winner's value, all others would look worse than they are.
    reference = max(values, key=merit)
    contrasts = [(json.loads(v), _contrast(pairs(v, reference), race.conversations)) for v in values]
    return ParameterEffect(name, json.loads(reference), contrasts)


def _contrast(
    pairs: Sequence[tuple[Sequence[float], Sequence[float]]], conversations: Sequence[int]
) -> Contrast | None:
    prompts = min((len(scores) for pair in pairs for scores in pair), default=0)
    gaps = (fmean(ours[place] - theirs[place] for ours, theirs in pairs) for place in range(prompts))
    if not (paired := share(zip(conversations, ((1 + gap) / 2 for gap in gaps), strict=False))):
        return None
    return Contrast(2 * paired.value - 1, 2 * paired.low - 1, 2 * paired.high - 1, len(pairs), prompts)
