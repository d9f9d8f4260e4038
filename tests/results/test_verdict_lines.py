"""Each line of the verdict on evidence whose truth is known, and whole verdicts in simulation."""

import math

import numpy as np
import pytest

from support.arena import levels
from tiltyard.load.capacity import Capacity, capacity, cost_per_1000
from tiltyard.load.statistics import Level, summarize_level
from tiltyard.load.timing import Timing
from tiltyard.results.verdict.speed_lines import Cost, cost_line, throughput_line
from tiltyard.results.verdict.win_line import PromptResult, win_line
from verdicts import JUDGES, KINDS, ship_rate


def line_of(battles, control_length=True):
    """The win-rate line for battles given as (length, baseline's length, score)."""
    return win_line([PromptResult(n, *battle) for n, battle in enumerate(battles)], 0, 0.95, control_length)


def simulate_battles(score, padding=1.0, count=600):
    """Battles with log-normal lengths. `score` takes the ratio of the lengths, and a draw from 0 to 1."""
    random = np.random.default_rng(0)
    lengths = np.ceil(random.lognormal(5, 0.4, (count, 2)) * [padding, 1]).astype(int).tolist()
    return [(ours, theirs, float(score(ours / theirs, random.random()))) for ours, theirs in lengths]


@pytest.mark.parametrize("name", [name for name in KINDS if "Better" not in name])
def test_a_candidate_that_is_no_better_ships_at_most_one_time_in_twenty(name):
    judge = "A judge of length" if "writes" in name else "A fair judge"
    assert ship_rate(KINDS[name], JUDGES[judge], runs=100) <= 0.05


def test_a_candidate_that_wins_six_in_ten_ships_four_times_in_five_on_400_conversations():
    assert ship_rate(KINDS["Better: wins 60%"], JUDGES["A fair judge"], runs=200) >= 0.8


def test_an_open_win_rate_says_how_large_a_sample_settles_it():
    battles = [(9, 9, score) for score in [1, 1, 1, 0, 0] * 99]
    needed = math.ceil(40 * line_of(battles[:40]).sample_factor)
    assert needed == pytest.approx(194, abs=8)  # The textbook size for 60% against 50%, at 80% power.
    assert (line_of(battles[:needed]).outcome, line_of(battles[:needed]).sample_factor) == ("pass", None)


@pytest.mark.parametrize(
    ("score", "padding", "outcome"),
    [
        (lambda ratio, _: ratio > 1, 1.5, "open"),
        (lambda ratio, _: ratio < 1, 0.7, "open"),
        (lambda ratio, draw: draw < 1 / (1 + 2 / ratio**3), 1.8, "fail"),
        (lambda ratio, draw: draw < 1 / (1 + 0.4 / ratio), 1.5, "pass"),
        (lambda _, draw: draw < 0.65, 0.1, "pass"),
    ],
    ids=["only longer", "only shorter", "longer and worse", "longer and better", "far shorter and better"],
)
def test_a_win_rate_must_hold_at_equal_length(score, padding, outcome):
    battles = simulate_battles(score, padding)
    assert (line_of(battles, control_length=False).outcome, line_of(battles).outcome) == ("pass", outcome)


def test_where_it_is_always_longer_length_and_model_cannot_be_told_apart():
    line = line_of([(300 + n % 50, 100 + n % 7, 1) for n in range(400)])
    assert (line.outcome, line.sample_factor) == ("open", None) and "cannot be told apart" in line.summary


def test_losses_to_length_and_to_missing_answers_count_together():
    battles = simulate_battles(lambda ratio, draw: ratio > 1 if draw < 0.5 else draw < 0.85, 1.6, count=2000)
    unread = [(ours, theirs, None) for ours, theirs, _ in battles[:400]]
    outcomes = [line_of(battles), line_of(battles + unread, False), line_of(battles + unread)]
    assert [line.outcome for line in outcomes] == ["pass", "pass", "open"]


def capacity_of(throughput, error=0.02, requests=100, open_above=None):
    return Capacity(throughput, throughput * (1 - error), throughput * (1 + error), requests, open_above)


@pytest.mark.parametrize(
    ("candidate", "baseline", "outcome"),
    [
        (capacity_of(10), capacity_of(10), "pass"),
        (capacity_of(10, 0.2), capacity_of(10, 0.2), "open"),
        (capacity_of(8, 0.2), capacity_of(10, 0.2), "open"),
        (capacity_of(10, requests=4), capacity_of(10, requests=4), "open"),
        (capacity_of(7, requests=4), capacity_of(10, requests=4), "open"),
        (capacity_of(4, requests=4), capacity_of(10, requests=4), "fail"),
        (Capacity(4, 0, math.inf, 4), capacity_of(10), "open"),
        (capacity_of(7, open_above=10), capacity_of(10), "open"),
        (capacity_of(12), capacity_of(10, open_above=10), "open"),
        (capacity_of(7, open_above=10), capacity_of(10, open_above=10), "fail"),
        (capacity_of(1), None, "pass"),
        (Capacity(1, 0, 2, 100), None, "open"),
        (Capacity(0, 0, 0, 100), capacity_of(10), "fail"),
        (Capacity(0, 0, 1, 100), capacity_of(10), "open"),
        (None, capacity_of(10), "open"),
    ],
)
def test_a_rough_or_unfinished_sweep_settles_only_what_it_can(candidate, baseline, outcome):
    assert throughput_line(candidate, baseline, 3.5, 0.1).outcome == outcome


def test_a_throughput_just_at_the_margin_seldom_passes_or_fails():
    random = np.random.default_rng(0)

    def measured(seconds):
        latencies = random.gamma(9, seconds / 9, 40)
        same = {"round": 1, "batch_size": 1, "lane": 0, "phase": "measured"}
        starts = zip(latencies.cumsum() - latencies, latencies, strict=True)
        return capacity(
            [summarize_level([Timing(**same, started_at=at, latency=s) for at, s in starts])], 3.5
        )

    outcomes = [throughput_line(measured(1), measured(0.9), 3.5, 0.1).outcome for _ in range(200)]
    assert outcomes.count("pass") <= 10 and outcomes.count("fail") <= 10


def test_capacity_and_its_interval_follow_from_the_levels_and_cost_from_the_price():
    rows = [Level.model_validate(row) for row in levels(0.1, error=0.1)]
    found = capacity(rows, 3.5)
    assert (found.low, found.throughput, found.high) == pytest.approx((10 / 1.1, 10, 10 / 0.9))
    assert capacity(rows, 0.05) == Capacity(0, 0, 0, 100)
    assert capacity([row.model_copy(update={"intervals": {}}) for row in rows], 3.5).low == 0
    assert cost_per_1000(capacity_of(1.5), gpus=2, price=2.7) == pytest.approx(1.0)
    assert cost_per_1000(capacity_of(1.5), 2, None) is cost_per_1000(capacity_of(0), 2, 2.7) is None


def test_a_baseline_whose_four_gpus_were_never_full_does_not_make_a_candidate_look_cheap():
    sweep = capacity_of(10, open_above=10)
    assert cost_line(Cost(100, sweep, 1), Cost(400, sweep, 4), "", 0.1).outcome == "open"
    assert cost_line(Cost(100, sweep, 1), Cost(100, sweep, 1), "", 0.1).outcome == "pass"
