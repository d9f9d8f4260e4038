"""The calls that each submission has made to judges, classifiers and endpoints, with their tokens."""

from dataclasses import dataclass
from typing import Literal

from sqlalchemy import select

from tiltyard.store import tables
from tiltyard.store.database import TableGroup

Purpose = Literal["judge", "safety", "replies"]

_TABLE = tables.spending


@dataclass(frozen=True)
class Usage:
    calls: int = 0
    input_tokens: int = 0  # These two leave out the calls whose tokens were not reported.
    output_tokens: int = 0


class SpendingStore(TableGroup):
    def add(self, submission_id: str, purpose: Purpose, usage: Usage) -> None:
        new = self._insert(_TABLE).values(submission_id=submission_id, purpose=purpose, **vars(usage))
        sums = {name: _TABLE.c[name] + new.excluded[name] for name in vars(usage)}
        with self._write() as connection:
            connection.execute(new.on_conflict_do_update(index_elements=_TABLE.primary_key, set_=sums))

    def of(self, submission_id: str) -> dict[Purpose, Usage]:
        rows = self._rows(select(_TABLE).where(_TABLE.c.submission_id == submission_id))
        return {row.purpose: Usage(row.calls, row.input_tokens, row.output_tokens) for row in rows}
