import pytest

from tiltyard.load.job import requests_at
from tiltyard.settings.operator import Settings


@pytest.mark.parametrize(
    ("asked", "batch_size", "measured"),
    [
        (100, 160, 800),
        (30, 16, 80),
        (100, 16, 100),
        (100, 64, 100),
        (30, 64, 64),
        (29, 160, 160),
        (100, 0, 100),
    ],
)
def test_a_level_that_the_search_adds_is_large_enough_for_an_interval(asked, batch_size, measured):
    assert requests_at(batch_size, Settings(sweep_requests=asked, sweep_batch_sizes=(1, 64))) == measured
