import csv
import math

import evalica
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tiltyard
from simulation import WORLDS, coverage, simulate
from support.commands import shared_data
from tiltyard.arena.rating import Votes, rate, renumber_conversations


def votes(*rows, **columns):
    return Votes(*zip(*rows, strict=True), **columns)


def by_name(found):
    return {rating.name: rating for rating in found}


def test_ratings_match_the_published_strengths_of_llmfao():
    rated = {row["name"]: row["rating"] for row in tiltyard.rate(shared_data("llmfao_votes.csv"))}
    with shared_data("llmfao_strengths.csv").open() as file:
        gaps = [rated[row["item"]] - 400 * math.log10(float(row["score"])) for row in csv.DictReader(file)]
    assert len(gaps) == len(rated) == 59
    assert max(gaps) - min(gaps) < 0.1


def test_ratings_match_evalicas_on_simulated_votes_with_ties():
    found = simulate(np.random.default_rng(1), np.linspace(-2, 2, 12), 3000, 1, 0, 0.4)
    sides = {1: evalica.Winner.X, 0: evalica.Winner.Y, 0.5: evalica.Winner.Draw}
    winners = [sides[score] for score in found.score]
    scores = evalica.bradley_terry(
        list(found.left), list(found.right), winners, tolerance=1e-10, limit=5000
    ).scores
    gaps = [row.rating - 400 * math.log10(scores[row.name]) for row in rate(found)]
    assert max(gaps) - min(gaps) < 0.01


def test_odds_of_ten_to_one_are_400_points_and_a_tie_is_half_a_win():
    a, b = rate(votes(*[("a", "b", 1)] * 9, ("b", "a", 0.5), ("a", "b", 0.5)))
    assert (a.rating, b.rating, a.wins, a.battles, a.flag) == (
        pytest.approx(1200),
        pytest.approx(800),
        10,
        11,
        None,
    )


@pytest.mark.parametrize("world", WORLDS.values(), ids=WORLDS)
def test_the_intervals_cover_the_truth_93_to_97_times_in_100(world):
    assert 0.93 <= coverage(*world, runs=max(150, 2000 // world[0])) <= 0.97


def test_intervals_that_ignored_the_conversations_would_be_far_too_narrow():
    assert coverage(6, 300, 8, 0.7, 0.3, allow_for_conversations=False, runs=50) < 0.8


def test_an_unbeaten_model_and_one_without_wins_are_finite_and_flagged():
    middle = [("a", "b", 1), ("a", "b", 0)] * 10
    rated = by_name(rate(votes(*middle, *[("top", "a", 1)] * 10, *[("last", "b", 0)] * 10)))
    assert rated["top"].rating - rated["a"].rating == pytest.approx(400 * math.log10(10.5 / 0.5))
    assert rated["top"].low > rated["a"].rating > rated["last"].high
    assert [(rated[name].flag or "")[:8] for name in ("top", "a", "last")] == ["unbeaten", "", "no wins,"]


def test_a_group_that_never_lost_to_the_rest_is_flagged_though_each_member_has_lost():
    circle = [("a", "b", 1), ("b", "c", 1), ("c", "a", 1), ("x", "y", 1), ("y", "x", 1), ("x", "a", 1)]
    rated = by_name(rate(votes(*circle)))
    assert "went one way" in rated["y"].flag and rated["a"].flag is None


def test_groups_that_never_met_get_no_common_scale():
    rated = by_name(rate(votes(("x", "y", 1), ("x", "y", 0), *[("a", "b", 1), ("a", "b", 0)] * 3)))
    assert (rated["a"].rating, rated["x"].rating, rated["x"].battles) == (pytest.approx(1000), None, 2)
    assert "no chain of battles" in rated["x"].flag


def test_all_ties_are_not_certainty_and_one_conversation_is_no_sample():
    tied, _ = rate(votes(*[("a", "b", 0.5)] * 5))
    assert tied.high - tied.low > 100
    alone, _ = rate(votes(*[("a", "b", 1), ("a", "b", 0)] * 50, conversation=[7] * 100))
    assert (alone.low, alone.flag) == (None, "one conversation gives no interval")


def test_controlling_for_length_removes_a_lead_that_is_only_length():
    random = np.random.default_rng(2)
    wordy, terse = random.lognormal(5.4, 0.5, 6000), random.lognormal(5, 0.5, 6000)
    score = random.random(6000) < 1 / (1 + np.exp(-4 * (wordy - terse) / (wordy + terse)))
    columns = ["wordy"] * 6000, ["terse"] * 6000, score, np.arange(6000) // 2
    plain, controlled = by_name(rate(Votes(*columns))), by_name(rate(Votes(*columns, (wordy, terse))))
    assert plain["wordy"].low > plain["terse"].high + 50
    assert controlled["wordy"].low < 1000 < controlled["wordy"].high


BATTLE = st.tuples(
    st.permutations("abcde"), st.sampled_from([0, 0.5, 1]), st.integers(0, 3), st.integers(0, 9)
)


@given(st.lists(BATTLE, min_size=1, max_size=25), st.booleans())
def test_any_votes_give_finite_figures_or_a_reason_whichever_side_is_called_left(battles, control):
    rows = [(names[0], names[1], score, group, length, 4) for names, score, group, length in battles]
    left, right, score, groups, ours, theirs = zip(*rows, strict=True)
    rated = by_name(rate(Votes(left, right, score, groups, (ours, theirs) if control else None)))
    mirrored = by_name(
        rate(Votes(right, left, [1 - s for s in score], groups, (theirs, ours) if control else None))
    )
    for name, row in rated.items():
        figures = [row.low, row.rating, row.high]
        assert row.flag if None in figures else -1e5 < row.low < row.rating < row.high < 1e5
        assert figures == pytest.approx(
            [mirrored[name].low, mirrored[name].rating, mirrored[name].high], abs=0.01
        )


def test_equal_names_are_one_model_even_as_different_objects():
    rows = [("".join("ab"), "".join("cd"), score) for score in (1, 0, 1)]
    assert [(row.name, row.battles) for row in rate(votes(*rows))] == [("ab", 3), ("cd", 3)]


def test_conversations_of_one_battle_each_give_the_intervals_of_independent_battles():
    found = simulate(np.random.default_rng(3), np.linspace(-1, 1, 100), 20_000, 1, 0, 0.2)
    lengths = np.random.default_rng(4).integers(1, 99, (2, 20_000))
    alone, apart = (
        rate(Votes(found.left, found.right, found.score, groups, tuple(lengths)))
        for groups in (None, np.arange(20_000) * 3)
    )
    assert [row.high - row.low for row in apart] == pytest.approx(
        [row.high - row.low for row in alone], rel=0.003
    )


def test_conversations_are_numbered_without_gaps_and_stay_apart():
    assert renumber_conversations([99_999, 7, 99_999, 0, 7]).tolist() == [0, 1, 0, 2, 1]
    assert renumber_conversations([]).tolist() == []
