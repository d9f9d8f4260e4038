import pytest

from tiltyard.arena.heats import RaceResult, VariantScores
from tiltyard.results.parameter_effects import parameter_effects


def effects(*variants, conversations=range(100)):
    """By parameter and value. Each variant is a temperature, a best_of and its scores."""
    scores = [VariantScores(scores=scores, tokens=None) for _, _, scores in variants]
    race = RaceResult(winner=0, variants=scores, conversations=conversations)
    found = parameter_effects([{"temperature": t, "best_of": n} for t, n, _ in variants], race)
    return {effect.name: dict(effect.values) for effect in found}


def test_a_dropped_variant_is_compared_on_its_own_prompts_and_not_on_the_easier_ones_that_followed():
    hard = [0, 0, 0, 1] * 5
    found = effects((0.5, 1, hard), (1.0, 1, hard + [1] * 80))
    assert list(found) == ["temperature"]
    assert (found["temperature"][1.0].gap, found["temperature"][1.0].prompts) == (0, 20)


def test_a_hole_in_the_grid_does_not_pass_one_parameters_effect_to_another():
    """Temperature 0 has only one candidate, and here only best_of matters."""
    poor, good = [1, 0, 0, 0] * 10, [1, 1, 1, 0] * 10
    found = effects((0, 1, poor), (0.5, 1, poor), (0.5, 4, good), (1, 1, poor), (1, 4, good))
    assert {value: c and (c.gap, c.pairs) for value, c in found["temperature"].items()} == {
        0: (0, 1),
        0.5: None,
        1: (0, 2),
    }
    assert found["best_of"][4].gap == 0.5 and 0 < found["best_of"][4].low < 0.5 < found["best_of"][4].high


def test_parameters_that_only_changed_together_get_no_figure():
    found = effects((0, 1, [0] * 20), (1, 8, [1] * 20))
    assert found == {"temperature": {0: None, 1: None}, "best_of": {1: None, 8: None}}


def test_the_interval_is_that_of_paired_conversations():
    base, better = [0, 0, 1, 1] * 25, [0, 1, 1, 1] * 25
    alone = effects((0.5, 1, base), (1, 1, better))["temperature"][1]
    # The difference is 1 on a quarter of 100 prompts: a standard error of 0.043, where unpaired is 0.066.
    assert (alone.gap, alone.high - alone.low) == (0.25, pytest.approx(2 * 1.98 * 0.043, abs=0.025))
    together = effects((0.5, 1, base), (1, 1, better), conversations=[0, 1, 2, 3] * 25)["temperature"][1]
    assert together.low < 0 < alone.low
