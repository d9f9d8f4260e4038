"""`tiltyard run`: taking submissions through their lives, to a verdict on each."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tiltyard.api.arguments import AnyPath, path_list
from tiltyard.api.bill import bill_of
from tiltyard.api.driving import Run
from tiltyard.api.run_request import RunOptions, RunRequest

if TYPE_CHECKING:
    from tiltyard.results.run_files import Results


def run(
    submissions: AnyPath | Sequence[AnyPath],
    *,
    out: AnyPath | None = None,
    conversations: AnyPath | None = None,
    config: AnyPath | None = None,
    baseline: AnyPath | None = None,
    budget: int | None = None,
    speed: bool = True,
    dry_run: bool = False,
) -> Any:
    """Takes each submission through its life, and returns the records. A failure is in its record.

    With `dry_run` it starts nothing, and returns the bill.
    """
    options = RunOptions(out, conversations, config, baseline, budget, speed)
    request = RunRequest.to_run(path_list(submissions), options)
    if dry_run:
        return bill_of(request).model_dump(mode="json")
    return [record.model_dump(mode="json") for record in carry_out(request).records]


def carry_out(request: RunRequest) -> "Results":
    queued = Run.queue(request)
    queued.drive(lambda activity, states: None)
    # Matplotlib is slow to import, and bad input should fail without waiting for it.
    from tiltyard.results.run_files import write_results

    results = write_results(queued.store, queued.ids, queued.out)
    queued.conclude()
    if queued.interrupted:
        raise KeyboardInterrupt
    return results
