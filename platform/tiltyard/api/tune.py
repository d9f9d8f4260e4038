"""`tiltyard tune`: racing variants of a submission, and the verdict on the winner."""

from collections.abc import Sequence
from typing import Any

from tiltyard.api.arguments import AnyPath, path_list
from tiltyard.api.bill import bill_of
from tiltyard.api.run import carry_out
from tiltyard.api.run_request import RunOptions, RunRequest
from tiltyard.errors import Fault
from tiltyard.submissions.variants import Grid


def tune(
    submissions: AnyPath | Sequence[AnyPath],
    *,
    vary: Grid | None = None,
    out: AnyPath | None = None,
    conversations: AnyPath | None = None,
    config: AnyPath | None = None,
    baseline: AnyPath | None = None,
    budget: int | None = None,
    speed: bool = True,
    dry_run: bool = False,
) -> dict[str, Any]:
    """Returns the `winner`, the `variants`, the `judge_calls` and the `verdict`. With `dry_run`, the bill."""
    options = RunOptions(out, conversations, config, baseline, budget, speed)
    request = RunRequest.to_tune(path_list(submissions), vary or {}, options)
    if dry_run:
        return bill_of(request).model_dump(mode="json")
    results = carry_out(request)
    if not (results.tune and results.tune.winner):
        errors = (
            f"{record.submission_id} failed: {record.error}" for record in results.records if record.error
        )
        raise Fault(" ".join(errors))
    return results.tune.model_dump(mode="json")
