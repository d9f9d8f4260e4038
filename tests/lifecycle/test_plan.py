import pytest

from support.attempts import attempted
from support.history import add
from tiltyard.lifecycle.plan import answering_concurrency
from tiltyard.settings.operator import Settings


@pytest.mark.parametrize(
    ("gpus", "settings", "expected"),
    [(2, {"replicas": 2}, 456), (2, {"arena_concurrency": 5}, 5), (0, {}, 1)],
    ids=["what the replicas hold", "the operator's number", "one on a CPU"],
)
def test_the_arena_keeps_the_replicas_full(store, gpus, settings, expected):
    submission_id = add(store, settings=Settings(**settings).for_hardware(gpus))
    deployment = {"cpu": "A CPU", "cpu_threads": 2, "gpu_counts": {}, "limits": {"requests": 228}}
    attempted(store, submission_id, "deploy", deployment)
    assert answering_concurrency(store.get(submission_id)) == expected
