"""`tiltyard sweeps`: the stored sweeps, as rows or as a DataFrame."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tiltyard.api.arguments import id_list
from tiltyard.api.clients.service_client import open_client
from tiltyard.results.tables import LEVELS, SWEEPS, frame, level_rows, sweep_rows

if TYPE_CHECKING:
    from pandas import DataFrame


def sweeps(submission_ids: str | Sequence[str] | None = None) -> list[dict[str, Any]]:
    """The stored sweeps of these submissions, or of all, with a flat row for each level."""
    service = open_client()
    records = service.records() if submission_ids is None else map(service.record, id_list(submission_ids))
    return list(sweep_rows(records))


def sweeps_frame(of: str | Sequence[str] | Mapping[str, Any] | None = None) -> "DataFrame":
    """A pandas DataFrame of what `sweep` returned, of a record, or of the stored sweeps of these ids."""
    if not isinstance(of, Mapping):
        return frame(SWEEPS, sweeps(of))
    is_record = "submission_id" in of
    return frame(SWEEPS, sweep_rows([dict(of)])) if is_record else frame(LEVELS, level_rows(of))
