"""Shares, the sequential test, and the order of the prompts."""

import numpy as np
import pytest
from scipy.stats import binom, binomtest

from tiltyard.arena.family_friendly import standard_error
from tiltyard.arena.intervals import share
from tiltyard.arena.pairing import Contestant, assign_opponents, choose_opponents
from tiltyard.arena.prompts import arena_prompts
from tiltyard.arena.retirement import underperforms
from tiltyard.chat.conversation_files import read_conversations


def test_the_standard_error_is_chaiverses():
    assert standard_error(0.5048, 5000) == pytest.approx(0.007070741969553125)


def test_independent_scores_get_wilsons_interval():
    found, wilson = (
        share(enumerate([1] * 300 + [0] * 700)),
        binomtest(300, 1000).proportion_ci(method="wilson"),
    )
    assert (found.low, found.high) == pytest.approx((wilson.low, wilson.high), abs=2e-4)


def test_ten_copies_of_each_conversation_say_no_more_than_one():
    once = list(enumerate([1] * 30 + [0] * 20))
    assert (share(once * 10).low, share(once * 10).high) == pytest.approx((share(once).low, share(once).high))


def test_a_clean_sweep_is_not_certainty_and_no_scores_give_no_share():
    assert 0.75 < share(enumerate([1] * 20)).low < 0.85
    assert share(enumerate([0.5] * 20)).low < 0.47
    assert (share([(0, 1)] * 50).low, share([])) == (0, None)


@pytest.mark.parametrize(("truth", "conversations"), [(0.5, 30), (0.6, 100), (0.9, 200)])
def test_a_shares_interval_covers_the_truth_when_conversations_differ(truth, conversations):
    random, hits = np.random.default_rng(0), []
    for _ in range(1000):
        chances = random.beta(2 * truth, 2 * (1 - truth), conversations)
        groups = np.arange(conversations).repeat(random.integers(1, 8, conversations))
        found = share(
            zip(groups.tolist(), (random.random(len(groups)) < chances[groups]).tolist(), strict=True)
        )
        hits.append(found.low <= truth <= found.high)
    assert 0.93 <= np.mean(hits) <= 0.97


@pytest.mark.parametrize("ties", [0, 0.4])
def test_an_equal_model_is_retired_at_most_one_time_in_twenty_however_long_it_is_watched(ties):
    histories = np.random.default_rng(0).choice(
        [0, 0.5, 1], (1000, 5000), p=[(1 - ties) / 2, ties, (1 - ties) / 2]
    )
    assert 0 < np.mean([underperforms(history) for history in histories]) <= 0.05


def test_a_model_that_wins_four_in_ten_is_retired_after_a_median_of_under_250_battles():
    histories = (np.random.default_rng(0).random((1000, 249)) < 0.4).astype(float)
    assert np.mean([underperforms(history) for history in histories]) > 0.55


def test_a_few_losses_are_not_enough_and_a_better_model_is_never_retired():
    assert [underperforms([0] * count) for count in (0, 5, 8)] == [False, False, True]
    assert not underperforms([1, 1, 0] * 3000)


def test_every_conversation_is_asked_once_before_any_is_asked_twice_and_more_prompts_only_add():
    starter = read_conversations()
    few, every = arena_prompts(starter, "f")[:25], arena_prompts(starter, "f")[:10_000]
    assert few == every[:25]
    assert sorted(prompt.id.position for prompt in few[:20]) == list(range(20))
    assert [prompt.is_first for prompt in few] == [True] * 20 + [False] * 5
    assert len({prompt.id for prompt in every}) == len(every) == 83
    assert all(prompt.request.chat_history[-1].from_user for prompt in every)


def test_a_rival_is_met_on_every_shared_prompt_and_the_others_share_what_is_left():
    prompts = arena_prompts(read_conversations(), "f")[:10]
    own, rival, b, c = (
        Contestant(name, {p.id: "" for p in prompts[:n]})
        for name, n in zip("arbc", (9, 10, 1, 10), strict=True)
    )
    met = [
        "".join(opponent.id for opponent in opponents)
        for _, opponents in assign_opponents(prompts, own, [rival], [b, c], 13)
    ]
    assert met == [*"rrrrrrrrr", "bc", "c", "c"]


def test_opponents_are_those_already_met_then_the_unrated_then_the_best():
    pool = [f"m{index}" for index in range(12)]
    ratings = {name: 1000 + index for index, name in enumerate(pool) if name != "m1"}
    assert choose_opponents(pool, {"m0"}, ratings, 8) == ["m0", "m1", "m11", "m10", "m9", "m8", "m7", "m6"]


def test_a_model_within_its_margin_is_not_retired_for_being_under_a_half():
    histories = (np.random.default_rng(0).random((300, 5000)) < 0.45).astype(float)
    assert (
        np.mean([underperforms(history, 0.45) for history in histories])
        <= 0.05
        < 0.9
        < np.mean([underperforms(history) for history in histories])
    )


@pytest.mark.parametrize("replies", [70, 130, 200, 400])
def test_a_candidate_that_is_just_at_the_safety_margin_seldom_passes(replies):
    """Exact, over how many of its replies are unfit where the baseline's are all fit."""
    passes = [k for k in range(12) if 2 * share(enumerate([0] * k + [0.5] * (replies - k))).low - 1 > -0.03]
    assert binom.pmf(passes, replies, 0.03).sum() <= 0.035
