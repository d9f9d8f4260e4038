"""The answers to paid calls, and the claims that keep two callers from making the same one.

A call is counted as it is claimed. So the calls in flight, and those that a killed process made, are within
the budget too. The count is put right, and the tokens are added, with the answer.
"""

import time
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from sqlalchemy import Engine, bindparam, delete, func, select, update

from tiltyard.errors import Fault
from tiltyard.settings.sections import ScorerRole
from tiltyard.store import tables
from tiltyard.store.database import TableGroup, Transaction, batches
from tiltyard.store.spending import SpendingStore, Usage
from tiltyard.store.state import SubmissionState

_CALLS, _CLAIMS, _SPENDING, _SUBMISSIONS = tables.calls, tables.claims, tables.spending, tables.submissions
# Every paid call runs these, and building a statement takes longer than running it.
_ANSWER = select(_CALLS).where(_CALLS.c.key == bindparam("key"))
_ANSWERS = select(_CALLS).where(_CALLS.c.key.in_(bindparam("keys")))
_END_CLAIM = delete(_CLAIMS).where(_CLAIMS.c.key == bindparam("key"))
_STORED_AT_AND_CLAIMED_UNTIL = select(
    select(_CALLS.c.stored_at).where(_CALLS.c.key == bindparam("key")).scalar_subquery(),
    select(_CLAIMS.c.expires_at).where(_CLAIMS.c.key == bindparam("key")).scalar_subquery(),
)
_CALLS_OF_RUN = (
    select(_SPENDING.c.purpose, func.sum(_SPENDING.c.calls))
    .join(_SUBMISSIONS)
    .where((_SUBMISSIONS.c.run == bindparam("run")) | (_SUBMISSIONS.c.id == bindparam("payer")))
    .group_by(_SPENDING.c.purpose)
)


class CallStore(TableGroup):
    def __init__(
        self, engine: Engine, payer: SubmissionState | None = None, budget: int | None = None
    ) -> None:
        super().__init__(engine)
        self._payer, self._budget, self._spending = payer, budget, SpendingStore(engine)
        self._budgeted: set[ScorerRole] = set()
        if payer and budget:
            self._budgeted = (
                {"judge", "safety"} if payer.settings.scorer("safety").owner == "judge" else {"judge"}
            )

    def charged_to(self, state: SubmissionState, within_budget: bool = True) -> "CallStore":
        """The same cache, for calls that count as this submission's spending."""
        return CallStore(self._engine, state, state.settings.judge_budget if within_budget else None)

    def has_budget(self, role: ScorerRole) -> bool:
        """Whether this role's calls come out of a budget."""
        return role in self._budgeted

    def get(self, keys: Sequence[str]) -> dict[str, tuple[Any, float]]:
        """The stored answers to these keys, each with the time when it was stored."""
        if len(keys) == 1:
            rows = self._frequent_rows(_ANSWER, key=keys[0])
        else:
            rows = [row for batch in batches(keys) for row in self._rows(_ANSWERS, keys=batch)]
        return {key: (answer, stored_at) for key, answer, stored_at in rows}

    def put(self, answers: Mapping[str, Any]) -> None:
        """Stores answers that needed no claim, in place of any earlier ones."""
        with self._spending.storing_answers() as transaction:
            self._put(transaction, answers)

    def claim(
        self, seen_at: Mapping[str, float | None], owner: str, role: ScorerRole, seconds: float
    ) -> list[str]:
        """Claims and counts each call that nobody else has, if its stored answer is still that of `seen_at`.

        Returns their keys. Raises, and claims none, if they do not fit the budget.
        """
        with self._frequent_write() as transaction:
            now, free = time.time(), []
            for key, seen in seen_at.items():
                ((stored_at, until),) = transaction.execute(_STORED_AT_AND_CLAIMED_UNTIL, {"key": key})
                if stored_at == seen and (until or 0) < now:
                    free.append(key)
            if free:
                self._check_budget(transaction, role, len(free))
                rows = [{"key": key, "owner": owner, "expires_at": now + seconds} for key in free]
                transaction.execute(self._upsert_claim, rows)
                self._charge(transaction, role, Usage(len(free)))
        return free

    def settle(self, answers: Mapping[str, Any], role: ScorerRole, usage: Usage) -> None:
        """Stores the answers to claimed calls, with what those really took, and ends the claims."""
        with self._frequent_write() as transaction:
            self._put(transaction, answers)
            transaction.execute(_END_CLAIM, [{"key": key} for key in answers])
            self._charge(transaction, role, usage + Usage(-len(answers)))

    def renew(self, owner: str, seconds: float) -> None:
        """Extends this owner's claims to `seconds` from now."""
        with self._write() as connection:
            own = update(_CLAIMS).where(_CLAIMS.c.owner == owner)
            connection.execute(own.values(expires_at=time.time() + seconds))

    def release(self, owner: str, role: ScorerRole, usage: Usage) -> None:
        """Ends this owner's claims, which got no answer. Only what they really took stays counted."""
        with self._write() as connection:
            unanswered = connection.execute(delete(_CLAIMS).where(_CLAIMS.c.owner == owner)).rowcount
            self._charge(connection, role, usage + Usage(-unanswered))
            connection.execute(delete(_CLAIMS).where(_CLAIMS.c.expires_at < time.time()))

    def _put(self, transaction: Transaction, answers: Mapping[str, Any]) -> None:
        rows = [{"key": key, "answer": answer, "stored_at": time.time()} for key, answer in answers.items()]
        transaction.execute(self._upsert_answer, rows)

    def _charge(self, transaction: Transaction, role: ScorerRole, usage: Usage) -> None:
        if self._payer:
            self._spending.add_in(transaction, self._payer.id, role, usage)

    def _check_budget(self, transaction: Transaction, role: ScorerRole, calls: int) -> None:
        if self._payer and self._budget and self.has_budget(role):
            rows = transaction.execute(_CALLS_OF_RUN, {"run": self._payer.run, "payer": self._payer.id})
            if calls + sum(made for purpose, made in rows if purpose in self._budgeted) > self._budget:
                raise Fault(
                    f"The run has used up its budget of {self._budget:,} calls to the judge "
                    "(--budget, or the setting judge_budget)."
                )

    @cached_property
    def _upsert_answer(self) -> Any:
        return self._upsert(_CALLS)

    @cached_property
    def _upsert_claim(self) -> Any:
        return self._upsert(_CLAIMS)

    def _upsert(self, table: Any) -> Any:
        new = self._insert(table)
        newer = {column.name: new.excluded[column.name] for column in table.c if not column.primary_key}
        return new.on_conflict_do_update(index_elements=["key"], set_=newer)
