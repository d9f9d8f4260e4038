import json

import numpy as np
import pytest

from support.commands import shared_data
from tiltyard.load.capacity import capacity, next_batch_size, throughput_at
from tiltyard.load.estimates import mean, percentile, proportion
from tiltyard.load.results import Totals
from tiltyard.load.statistics import Level, stress_round, summarize_level
from tiltyard.load.timing import Timing
from tiltyard.settings.operator import Settings


@pytest.fixture
def reference():
    return json.loads(shared_data("reference.json").read_text())


def row(batch_size, latency, failed=0):
    others = dict.fromkeys(("latency_p50", "latency_p90", "latency_p99")) | {
        "throughput": batch_size / latency
    }
    return Level(batch_size=batch_size, latency_mean=latency, succeeded=10, failed=failed, **others)


def timing(lane, started_at, latency, phase="measured", **more):
    return Timing(
        round=1, batch_size=2, lane=lane, phase=phase, started_at=started_at, latency=latency, **more
    )


@pytest.mark.parametrize("index", range(4))
def test_chaiverses_stress_checks_are_reproduced_with_the_gpu_default(reference, index):
    published = reference["stress_checks"][index]
    result = stress_round(published["latencies"], 0, Settings().for_hardware(1).latency_limit)
    assert result.percentiles == pytest.approx(published["percentiles"], rel=1e-12)
    assert result.mean == pytest.approx(published["mean"], rel=1e-12)
    assert result.passed == published["passed"]


def test_chaiverses_throughput_at_3_7_seconds_is_reproduced(reference):
    levels = [row(level["batch_size"], level["latency_mean"]) for level in reference["sweep"]["latencies"]]
    assert throughput_at(levels, 3.7) == reference["sweep"]["throughput_3p7s"] == 1.47


def test_one_failed_request_fails_a_fast_stress_check():
    assert stress_round([0.1] * 29, 0, 3.5).passed
    assert not stress_round([0.1] * 29, 1, 3.5).passed


def test_a_stress_check_without_replies_has_no_figures():
    result = stress_round([], 5, 3.5)
    assert (result.passed, result.mean, result.percentiles) == (False, None, None)


@pytest.mark.parametrize(("limit", "expected"), [(0.9, None), (1, 1.0), (2, 1.5), (3, 1.67), (3.1, None)])
def test_throughput_at_a_limit_is_known_only_inside_the_measured_range(limit, expected):
    assert throughput_at([row(5, 3.0), row(1, 1.0)], limit) == expected


def test_a_noisy_curve_counts_where_it_first_reaches_the_limit():
    assert throughput_at([row(1, 1.0), row(3, 3.0), row(5, 1.5), row(7, 4.0)], 2) == 1.0


def test_a_level_that_shed_load_does_not_raise_the_figure():
    assert throughput_at([row(1, 1.0), row(4, 1.1, failed=3), row(5, 3.0)], 2) == 1.5


def test_ramp_up_and_drain_are_left_out_of_a_level():
    steady = [timing(lane, 9 + 2 * step, 2) for lane in (0, 1) for step in range(3)]
    result = summarize_level([timing(0, 0, 9, "warm-up"), *steady, timing(1, 15, 0.1, "drain")])
    assert (result.throughput, result.latency_mean, result.latency_p99, result.succeeded) == (
        1.0,
        2.0,
        2.0,
        6,
    )


def test_a_failure_takes_time_but_is_no_throughput():
    result = summarize_level([timing(0, 0, 1), timing(0, 1, 3, error="HTTP 500")])
    assert (result.throughput, result.latency_mean, result.succeeded, result.failed) == (0.25, 1.0, 1, 1)


def test_totals_count_measured_replies_only():
    timings = [
        timing(0, 0, 1, "warm-up", reply="", input_tokens=7),
        timing(0, 1, 1, reply="", input_tokens=10, output_tokens=1, input_cut=True),
        timing(0, 2, 1, reply="Hi", input_tokens=20, output_tokens=4, reply_capped=True),
        timing(0, 3, 1, error="HTTP 500"),
    ]
    assert Totals.of(timings).model_dump() == {
        "replies": 2,
        "input_tokens": 30,
        "output_tokens": 5,
        "inputs_cut": 1,
        "tokens_of_cut_inputs": 10,
        "replies_capped": 1,
        "replies_empty": 1,
    }


@pytest.mark.parametrize(("service", "throughput"), [(0.05, 10), (0.25, 4)])
def test_at_a_rate_the_throughput_is_that_rate_or_else_the_servers_own(service, throughput):
    timings, free_at = [], 0
    for number in range(45):
        free_at = max(free_at, number / 10) + service
        phase = "warm-up" if number < 5 else "measured"
        timings.append(timing(number, number / 10, free_at - number / 10, phase, rate=10))
    assert summarize_level(timings).throughput == pytest.approx(throughput)


def test_a_generator_that_keeps_up_is_not_blamed_and_one_with_no_time_to_spare_is():
    timings = [timing(0, start, 1, lag=0.002) for start in range(5)]
    assert [summarize_level(timings, busy).generator_limited for busy in (0.3, 0.95)] == [False, True]


def test_intervals_cover_the_truth_even_when_neighbours_are_alike():
    random, covered = np.random.default_rng(0), np.zeros(2)
    for _ in range(300):
        alike = mean((5 + np.repeat(random.normal(size=50), 4)).tolist())
        tail = percentile(random.exponential(size=200).tolist(), 90)
        covered += alike.low <= 5 <= alike.high, tail.low <= np.log(10) <= tail.high
    assert ((covered > 0.91 * 300) & (covered < 0.99 * 300)).all()


def test_a_small_sample_claims_no_end_that_it_cannot_know():
    assert (percentile(list(range(100)), 99).high, mean([1.0]).low) == (None, None)
    assert mean([1.0, 1.01, 1.02, 1.03], concurrency=4).low is None  # One wave is one observation.
    assert percentile([1.0, 2.0], 99) == (pytest.approx(1.99), pytest.approx(1.99), None)
    assert proportion(0, 100).high == pytest.approx(0.0362, abs=1e-4)  # 1 - 0.025 ** (1 / 100)


@pytest.mark.parametrize(
    ("measure", "start", "expected", "sizes"),
    [
        (lambda size: row(size, 1 + size / 50), [1, 4], 25, [1, 4, 8, 16, 32, 64, 48, 56]),
        (lambda size: row(size, size / 100), [1, 4], 100, [1, 4]),
        (lambda size: row(size, 3), [4], 0, [4, 2, 1]),
        (lambda size: row(size, 1, failed=size > 5), [1], 5, [1, 2, 4, 8, 6, 5]),
    ],
    ids=["reaches the limit", "saturated", "too slow", "sheds load"],
)
def test_the_search_ends_with_a_figure_in_a_few_levels(measure, start, expected, sizes):
    levels = list(map(measure, start))
    while size := next_batch_size(levels, 2):
        levels.append(measure(size))
    found = capacity(levels, 2)
    assert (found.throughput, found.open_above) == (pytest.approx(expected), None)
    assert [row.batch_size for row in levels] == sizes


@pytest.mark.parametrize(("held", "largest"), [(0, 1024), (228, 1024), (1824, 3648)])
def test_the_search_can_go_past_what_the_replicas_hold(held, largest):
    levels = [row(10, 1)]
    while size := next_batch_size(levels, 2, held):
        levels.append(row(size, 1))
    assert levels[-1].batch_size == largest
