"""The answers to paid calls, and the claims that keep two callers from making the same one."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import delete, insert, select, update

from tiltyard.store import tables
from tiltyard.store.database import TableGroup, batches

_CALLS, _CLAIMS = tables.calls, tables.claims


class CallStore(TableGroup):
    def get(self, keys: Sequence[str]) -> dict[str, tuple[Any, float]]:
        """The stored answers to these keys, each with the time when it was stored."""
        return {
            row.key: (row.answer, row.stored_at)
            for batch in batches(keys)
            for row in self._rows(select(_CALLS).where(_CALLS.c.key.in_(batch)))
        }

    def put(self, answers: Mapping[str, Any]) -> None:
        """Stores the answers in place of any earlier ones, and ends the claims on them."""
        rows = [{"key": key, "answer": answer, "stored_at": time.time()} for key, answer in answers.items()]
        new = self._insert(_CALLS)
        newer = {"answer": new.excluded.answer, "stored_at": new.excluded.stored_at}
        with self._write() as connection:
            connection.execute(new.on_conflict_do_update(index_elements=["key"], set_=newer), rows)
            connection.execute(delete(_CLAIMS).where(_CLAIMS.c.key.in_(answers)))

    def claim(self, key: str, owner: str, seen_at: float | None, seconds: float) -> bool:
        """Claims a call. False if another caller has, or if the stored answer is not that of `seen_at`."""
        with self._write() as connection:
            now = time.time()
            connection.execute(delete(_CLAIMS).where(_CLAIMS.c.expires_at < now))
            stored_at = connection.scalar(select(_CALLS.c.stored_at).where(_CALLS.c.key == key))
            is_taken = connection.scalar(select(_CLAIMS.c.owner).where(_CLAIMS.c.key == key))
            if is_taken or stored_at != seen_at:
                return False
            connection.execute(insert(_CLAIMS).values(key=key, owner=owner, expires_at=now + seconds))
        return True

    def renew(self, owner: str, seconds: float) -> None:
        """Extends this owner's claims to `seconds` from now."""
        with self._write() as connection:
            own = update(_CLAIMS).where(_CLAIMS.c.owner == owner)
            connection.execute(own.values(expires_at=time.time() + seconds))
