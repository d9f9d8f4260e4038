"""`tiltyard rate`: ratings from any file of votes."""

from typing import Any

from tiltyard.api.arguments import AnyPath, path_of
from tiltyard.arena import rating
from tiltyard.arena.votes import read_votes
from tiltyard.progress import log_info


def rate(
    votes: AnyPath, *, group_by: str | None = None, control_length: bool = False
) -> list[dict[str, Any]]:
    """The ratings in a file, best first: `name`, `rating`, `low`, `high`, `battles`, `wins`, `flag`."""
    parsed = read_votes(path_of(votes), group_by, control_length, log_info)
    return [row.model_dump() for row in rating.rate(parsed)]
