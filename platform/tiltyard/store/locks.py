"""A store has one driver and one service. A lock is freed when its holder ends, however it ends."""

import time
from contextlib import suppress
from pathlib import Path
from typing import Literal, Protocol

from filelock import FileLock, Timeout
from sqlalchemy import Connection, Engine

from tiltyard.errors import Fault, Outage
from tiltyard.store.postgres import SCHEMA

LockRole = Literal["driver", "service"]

_LOCK_NUMBERS = {"driver": 1, "service": 2}
_POLL_SECONDS = 0.1
_HEAD_START_SECONDS = 10
_THIS_SESSION = "SELECT pid, backend_start FROM pg_stat_activity WHERE pid = pg_backend_pid()"
_END_SESSION = (
    "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE pid = %s AND backend_start = %s"
)


class LockLost(Fault):
    """Another process took the lock during an outage of the database."""


class Lock(Protocol):
    def acquire(self, seconds: float) -> bool: ...

    def ensure_held(self) -> None:
        """Checks, before the holder acts, that it still has the lock. Raises Outage or LockLost if not."""

    def release(self) -> None: ...

    def is_held(self) -> bool:
        """Whether any process holds the lock."""


class LockFile:
    def __init__(self, home: Path, role: LockRole) -> None:
        self._path = home / f"{role}.lock"
        self._lock = FileLock(self._path)

    def acquire(self, seconds: float) -> bool:
        with suppress(Timeout):
            self._lock.acquire(timeout=seconds)
        return self._lock.is_locked

    def ensure_held(self) -> None:
        """Does nothing: the operating system never takes a file lock back."""

    def release(self) -> None:
        self._lock.release(force=True)

    def is_held(self) -> bool:
        try:
            with FileLock(
                self._path, timeout=_POLL_SECONDS
            ):  # Long enough for another caller's check to end.
                return False
        except Timeout:
            return True


class AdvisoryLock:
    """A PostgreSQL advisory lock. It belongs to a connection, and so is lost in an outage."""

    def __init__(self, engine: Engine, role: LockRole) -> None:
        self._engine, self._role, self._number = engine, role, _LOCK_NUMBERS[role]
        self._connection: Connection | None = None
        self._session: tuple[object, ...] = ()  # The pid and start time of the last session that held it.
        self._server_start: object = None
        self._not_before = 0.0

    def acquire(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while self._connection is None:
            try:
                if self._may_try() and self._take():
                    break
            except Outage:
                self._not_before = time.monotonic() + _HEAD_START_SECONDS
            if time.monotonic() >= deadline:
                return False
            time.sleep(_POLL_SECONDS)
        return True

    def ensure_held(self) -> None:
        if self._connection:
            with suppress(Outage):
                self._connection.exec_driver_sql("SELECT 1")
                return
            self._drop()
        if not self._take():
            raise LockLost(f"Another {self._role} took this store over while the database was away.")

    def release(self) -> None:
        if self._connection:
            with suppress(Outage):  # Closing would free it too, but only a moment later.
                self._connection.exec_driver_sql("SELECT pg_advisory_unlock_all()")
            self._drop()

    def is_held(self) -> bool:
        query = (
            "SELECT 1 FROM pg_locks JOIN pg_database ON pg_database.oid = database "
            "WHERE datname = current_database() AND locktype = 'advisory' AND granted "
            f"AND classid = {SCHEMA} AND objid = {self._number} AND objsubid = 2"
        )
        with self._engine.connect() as connection:
            return connection.exec_driver_sql(query).first() is not None

    def _may_try(self) -> bool:
        """Whether to try for the lock now. After an outage, its last holder gets a head start."""
        with self._engine.connect() as connection:
            start = connection.exec_driver_sql("SELECT pg_postmaster_start_time()").scalar()
        if self._server_start not in (None, start):
            self._not_before = time.monotonic() + _HEAD_START_SECONDS
        self._server_start = start
        return time.monotonic() >= self._not_before

    def _take(self) -> bool:
        connection = self._engine.connect()
        try:
            connection.execution_options(isolation_level="AUTOCOMMIT")
            query = f"SELECT pg_try_advisory_lock({SCHEMA}::int, {self._number})"
            if self._session:  # After a break in the network, the server may still have the old session.
                connection.exec_driver_sql(_END_SESSION, self._session)
            if connection.exec_driver_sql(query).scalar():
                self._session = tuple(connection.exec_driver_sql(_THIS_SESSION).one())
                self._connection = connection
        finally:
            if self._connection is None:
                connection.close()
        return self._connection is not None

    def _drop(self) -> None:
        assert self._connection
        self._connection.invalidate()
        self._connection.close()
        self._connection = None
