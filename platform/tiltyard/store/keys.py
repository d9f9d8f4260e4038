"""Developers' keys, and the logins made with them. Only a hash of each key and cookie is stored."""

import hashlib
import secrets
import time
from dataclasses import dataclass

from sqlalchemy import ColumnElement, delete, insert, or_, select, true, update

from tiltyard.errors import NotFound
from tiltyard.schema.hints import suggest
from tiltyard.store import tables
from tiltyard.store.database import TableGroup

_TABLE, _LOGINS = tables.developer_keys, tables.logins


@dataclass(frozen=True)
class Key:
    id: str  # The start of the key, which is no secret.
    name: str
    is_admin: bool
    added_at: float
    revoked_at: float | None


class KeyStore(TableGroup):
    def add(self, name: str, is_admin: bool) -> str:
        """Adds a key and returns it. It cannot be read again."""
        key_id = f"ty_{secrets.token_hex(4)}"
        key = f"{key_id}_{secrets.token_hex(24)}"
        row = {"id": key_id, "digest": _digest(key), "name": name, "is_admin": is_admin}
        with self._write() as connection:
            connection.execute(insert(_TABLE).values(**row, added_at=time.time()))
        return key

    def all(self) -> list[Key]:
        return self._keys(true())

    def find(self, key: str) -> Key | None:
        """The key's row. None if the key is unknown or revoked."""
        return self._valid(_TABLE.c.digest == _digest(key))

    def log_in(self, key: Key, seconds: float) -> str:
        """Starts a login and returns its cookie, which cannot be read again."""
        cookie, now = secrets.token_hex(24), time.time()
        row = {"digest": _digest(cookie), "key_id": key.id, "expires_at": now + seconds}
        with self._write() as connection:
            connection.execute(delete(_LOGINS).where(_LOGINS.c.expires_at <= now))
            connection.execute(insert(_LOGINS).values(row))
        return cookie

    def find_by_login(self, cookie: str) -> Key | None:
        """The key behind a cookie. None if the login is unknown, ended or expired, or the key is revoked."""
        is_live = (_LOGINS.c.digest == _digest(cookie)) & (_LOGINS.c.expires_at > time.time())
        return self._valid(_TABLE.c.id.in_(select(_LOGINS.c.key_id).where(is_live)))

    def log_out(self, cookie: str) -> None:
        with self._write() as connection:
            connection.execute(delete(_LOGINS).where(_LOGINS.c.digest == _digest(cookie)))

    def revoke(self, which: str) -> list[Key]:
        """Revokes one key, named by its id or in full, or all keys of the developer with this name."""
        named = or_(_TABLE.c.id == which, _TABLE.c.name == which, _TABLE.c.digest == _digest(which))
        if not self._keys(named):
            names = dict.fromkeys(key.name for key in self.all())
            hint = suggest(which, names) if names else "This store has no keys."
            raise NotFound(f"No key has that id or name. {hint}")
        with self._write() as connection:
            valid = update(_TABLE).where(named, _TABLE.c.revoked_at.is_(None))
            connection.execute(valid.values(revoked_at=time.time()))
        return self._keys(named)

    def _valid(self, condition: ColumnElement[bool]) -> Key | None:
        return next(iter(self._keys(condition & _TABLE.c.revoked_at.is_(None))), None)

    def _keys(self, condition: ColumnElement[bool]) -> list[Key]:
        columns = (column for column in _TABLE.c if column.name != "digest")
        rows = self._rows(select(*columns).where(condition).order_by(_TABLE.c.added_at))
        return [Key(**row._asdict()) for row in rows]


def _digest(secret: str) -> str:
    """A secret's SHA-256. A key or a cookie is 192 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
