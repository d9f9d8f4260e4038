"""The calls that each submission has made to judges, classifiers and endpoints, with their tokens."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cached_property
from typing import Any, Literal, NamedTuple

from sqlalchemy import select

from tiltyard.endpoints.usage import Meter
from tiltyard.endpoints.usage import Usage as Usage
from tiltyard.errors import Outage
from tiltyard.store import tables
from tiltyard.store.database import TableGroup, Transaction

Purpose = Literal["judge", "safety", "replies"]

_TABLE = tables.spending


class _Metered(NamedTuple):
    submission_id: str
    purpose: Purpose
    meter: Meter


_METERED = ContextVar[tuple[_Metered, ...]]("metered", default=())


class SpendingStore(TableGroup):
    def add(self, submission_id: str, purpose: Purpose, usage: Usage) -> None:
        with self._frequent_write() as transaction:
            self.add_in(transaction, submission_id, purpose, usage)

    def add_in(self, transaction: Transaction, submission_id: str, purpose: Purpose, usage: Usage) -> None:
        if usage != Usage():
            transaction.execute(
                self._add, {"submission_id": submission_id, "purpose": purpose, **vars(usage)}
            )

    def of(self, submission_id: str) -> dict[Purpose, Usage]:
        rows = self._rows(select(_TABLE).where(_TABLE.c.submission_id == submission_id, _TABLE.c.calls > 0))
        return {row.purpose: Usage(row.calls, row.input_tokens, row.output_tokens) for row in rows}

    @contextmanager
    def metering(self, submission_id: str, purpose: Purpose) -> Iterator[Meter]:
        """A meter that is charged to the submission whenever this task, or one it starts, stores an answer.

        So the code that stores a reply need not know who pays for it. The rest is charged at the end.
        """
        meter = Meter()
        token = _METERED.set((*_METERED.get(), _Metered(submission_id, purpose, meter)))
        try:
            with self.kept_open():
                yield meter
        finally:
            _METERED.reset(token)
            if meter.usage.calls:
                with suppress(Outage):  # Work that is done or has failed is not repeated for a count.
                    self.add(submission_id, purpose, meter.usage)

    @contextmanager
    def storing_answers(self) -> Iterator[Transaction]:
        """A write transaction that also charges what has been metered."""
        due = [metered for metered in _METERED.get() if metered.meter.usage.calls]
        with self._frequent_write() as transaction:
            yield transaction
            for submission_id, purpose, meter in due:
                self.add_in(transaction, submission_id, purpose, meter.usage)
        for metered in due:
            metered.meter.usage = Usage()

    @cached_property
    def _add(self) -> Any:
        new = self._insert(_TABLE)
        sums = {name: _TABLE.c[name] + new.excluded[name] for name in vars(Usage())}
        return new.on_conflict_do_update(index_elements=_TABLE.primary_key, set_=sums)
