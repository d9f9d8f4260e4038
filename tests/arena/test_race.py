"""The race among variants: its invariants, and how often it is right in a seeded simulation."""

import numpy as np
import pytest
from scipy.stats import binom

from tiltyard.arena.race import Round, next_round, winner
from tuning import EQUAL, RACE_BATTLES, SPREAD, Field, grid_accuracy, grid_calls, pass_rate, races


def play(table, battles, free=0.0):
    """The scores at the end, and each round with the scores and spending that led to it."""
    random, scores, spent, history = np.random.default_rng(0), [[] for _ in table], 0, []
    while step := next_round(scores, len(table[0]), battles, spent):
        history.append((step, [list(own) for own in scores], spent))
        for variant in step.variants:
            scores[variant] += [table[variant][prompt] for prompt in step.prompts]
        spent += int((random.random(len(step.variants) * len(step.prompts)) >= free).sum())
    return scores, history


def random_table(variants, prompts):
    return np.random.default_rng(variants).choice([0, 0.5, 1], (variants, prompts)).tolist()


def test_the_best_of_twelve_is_found_nine_times_in_ten_for_under_half_of_a_grids_calls():
    outcome = races(SPREAD, RACE_BATTLES, runs=500)
    assert outcome.accuracy >= 0.9
    assert outcome.calls < grid_calls(SPREAD, grid_accuracy(SPREAD, runs=1000), outcome.accuracy) / 2
    assert outcome.rounds < 25


def test_the_luckiest_of_twelve_equals_passes_at_most_one_time_in_twenty():
    assert pass_rate(EQUAL, runs=500) <= 0.05


def test_a_better_winner_passes():
    assert pass_rate(SPREAD, runs=50) >= 0.9


def test_the_simulated_grid_agrees_with_the_binomial_distribution():
    points = np.arange(51)
    beats = binom.cdf(points - 1, 50, 0.57) + binom.pmf(points, 50, 0.57) / 2
    exact = binom.pmf(points, 50, 0.66) @ beats
    assert grid_accuracy(Field((0.66, 0.57)), runs=3000)[49] == pytest.approx(exact, abs=0.02)


@pytest.mark.parametrize("free", [0, 0.5, 1])
@pytest.mark.parametrize("prompts", [3, 330])
@pytest.mark.parametrize("battles", [0, 1, 13, 250, 1300])
@pytest.mark.parametrize("variants", [2, 12, 200])
def test_rounds_follow_on_within_the_budget_and_the_prompts(variants, battles, prompts, free):
    scores, history = play(random_table(variants, prompts), battles, free)
    running, done = set(range(variants)), 0
    for step, _, spent in history:
        assert len(step.variants) > 1 and set(step.variants) <= running
        assert done == step.prompts.start < step.prompts.stop <= prompts
        assert spent + len(step.variants) * len(step.prompts) <= battles
        running, done = set(step.variants), step.prompts.stop
    assert bool(history) == (battles >= variants)
    assert winner(scores, [0] * variants) in running


def test_a_race_cut_off_before_any_round_resumes_with_that_round():
    _, history = play(random_table(12, 330), 1300)
    assert len(history) > 5
    for step, scores, spent in reversed(history):
        assert next_round(scores, 330, 1300, spent) == step


def test_a_single_variant_needs_no_race():
    assert next_round([[]], 330, 1300, 0) is None
    assert winner([[]], [1]) == 0


def test_a_tiny_log_is_one_round():
    _, history = play(random_table(12, 3), 1300)
    assert [step for step, _, _ in history] == [Round(tuple(range(12)), range(3))]


def test_a_clear_leader_ends_the_race_early():
    scores, _ = play([[0] * 330, [1] * 330, [0] * 330], 1300)
    assert winner(scores, [1, 2, 1]) == 1
    assert len(scores[1]) < 30


def test_a_gap_counts_for_more_between_variants_that_otherwise_agree():
    leader = [1] * 10 + [1, 0] * 45
    agrees, disagrees = [0] * 10 + [1, 0] * 45, [0] * 10 + [0, 1] * 45
    assert next_round([leader, agrees, disagrees], 330, 600, 300).variants == (0, 2)


def test_a_variant_that_the_remaining_prompts_cannot_save_is_dropped():
    assert next_round([[1, 1, 1], [0, 0, 0], [1, 0, 0]], 5, 10_000, 9).variants == (0, 2)


def test_the_winner_is_the_best_of_those_that_lasted_and_then_the_cheapest():
    assert winner([[1, 1], [0, 0, 1], [0, 0.5, 1]], [1, 1, 9]) == 2
    assert winner([[1, 0], [0, 1], [0.5, 0.5]], [2, 1, 1]) == 1
