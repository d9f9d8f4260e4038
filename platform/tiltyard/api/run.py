"""`tiltyard run`: taking submissions through their lives, to a verdict on each."""

from collections.abc import Sequence
from typing import Any

from tiltyard.api.arguments import AnyPath, path_list
from tiltyard.api.driving import Run
from tiltyard.api.run_request import RunOptions, RunRequest


def run(
    submissions: AnyPath | Sequence[AnyPath],
    *,
    out: AnyPath | None = None,
    conversations: AnyPath | None = None,
    config: AnyPath | None = None,
    baseline: AnyPath | None = None,
    budget: int | None = None,
    speed: bool = True,
) -> list[dict[str, Any]]:
    """Takes each submission through its life, and returns the records. A failure is in its record."""
    options = RunOptions(out, conversations, config, baseline, budget, speed)
    queued = Run.queue(RunRequest.to_run(path_list(submissions), options))
    queued.drive(lambda activity, states: None)
    # Matplotlib is slow to import, and bad input should fail without waiting for it.
    from tiltyard.results.run_files import write_results

    records = write_results(queued.store, queued.ids, queued.out).records
    queued.conclude()
    if queued.interrupted:
        raise KeyboardInterrupt
    return [record.model_dump(mode="json") for record in records]
