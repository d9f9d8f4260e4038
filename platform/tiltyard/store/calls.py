"""The answers to paid calls, and the claims that keep two callers from making the same one."""

import time
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from sqlalchemy import bindparam, delete, insert, select, update

from tiltyard.store import tables
from tiltyard.store.database import TableGroup, batches
from tiltyard.store.state import SubmissionState

_CALLS, _CLAIMS = tables.calls, tables.claims
# Every paid call runs these, and building a statement takes longer than running it.
_ANSWERS = select(_CALLS).where(_CALLS.c.key.in_(bindparam("keys")))
_END_CLAIMS = delete(_CLAIMS).where(_CLAIMS.c.key.in_(bindparam("keys")))
_END_EXPIRED_CLAIMS = delete(_CLAIMS).where(_CLAIMS.c.expires_at < bindparam("now"))
_STORED_AT = select(_CALLS.c.stored_at).where(_CALLS.c.key == bindparam("key"))
_OWNER = select(_CLAIMS.c.owner).where(_CLAIMS.c.key == bindparam("key"))


class CallStore(TableGroup):
    def charged_to(self, state: SubmissionState, within_budget: bool = True) -> "CallStore":
        """The same cache, for calls that count as this submission's spending."""
        return self

    def get(self, keys: Sequence[str]) -> dict[str, tuple[Any, float]]:
        """The stored answers to these keys, each with the time when it was stored."""
        rows = (row for batch in batches(keys) for row in self._rows(_ANSWERS, keys=batch))
        return {row.key: (row.answer, row.stored_at) for row in rows}

    def put(self, answers: Mapping[str, Any]) -> None:
        """Stores the answers in place of any earlier ones, and ends the claims on them."""
        rows = [{"key": key, "answer": answer, "stored_at": time.time()} for key, answer in answers.items()]
        with self._write() as connection:
            connection.execute(self._upsert, rows)
            connection.execute(_END_CLAIMS, {"keys": list(answers)})

    def claim(self, key: str, owner: str, seen_at: float | None, seconds: float) -> bool:
        """Claims a call. False if another caller has, or if the stored answer is not that of `seen_at`."""
        with self._write() as connection:
            now = time.time()
            connection.execute(_END_EXPIRED_CLAIMS, {"now": now})
            stored_at = connection.scalar(_STORED_AT, {"key": key})
            if connection.scalar(_OWNER, {"key": key}) or stored_at != seen_at:
                return False
            connection.execute(insert(_CLAIMS), {"key": key, "owner": owner, "expires_at": now + seconds})
        return True

    def renew(self, owner: str, seconds: float) -> None:
        """Extends this owner's claims to `seconds` from now."""
        with self._write() as connection:
            own = update(_CLAIMS).where(_CLAIMS.c.owner == owner)
            connection.execute(own.values(expires_at=time.time() + seconds))

    @cached_property
    def _upsert(self) -> Any:
        new = self._insert(_CALLS)
        newer = {"answer": new.excluded.answer, "stored_at": new.excluded.stored_at}
        return new.on_conflict_do_update(index_elements=["key"], set_=newer)
