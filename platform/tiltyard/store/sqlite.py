"""The store as one SQLite file, in WAL mode."""

import sqlite3
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, NullPool, create_engine, event
from sqlalchemy.engine import ExceptionContext

from tiltyard.errors import Fault, Outage

LOCK_SECONDS = 60
_SHORT_WAIT_MILLISECONDS = 200
_PRAGMAS = ("journal_mode=WAL", "foreign_keys=ON", "secure_delete=ON")
_OUTAGES = {
    sqlite3.SQLITE_BUSY: "is locked by another program. End that program's transaction",
    sqlite3.SQLITE_FULL: "cannot grow, as its disk is full. Free some room",
    sqlite3.SQLITE_IOERR: "cannot be written or read. See whether its disk is full",
    sqlite3.SQLITE_CANTOPEN: "cannot be opened. Check its folder's rights, and the room on its disk",
    sqlite3.SQLITE_READONLY: "is read-only. Check its rights, and those of its folder",
}


def engine_for(path: Path) -> Engine:
    if not path.exists():
        path.touch(mode=0o600)  # It holds tokens while their submissions run.
    url = URL.create("sqlite", database=str(path))
    options = {"timeout": LOCK_SECONDS}
    # No pool: closing the last connection removes the write-ahead log, and any deleted secret in it.
    engine = create_engine(url, poolclass=NullPool, connect_args=options, hide_parameters=True)
    event.listen(engine, "connect", _configure)
    event.listen(engine, "begin", _begin)
    event.listen(engine, "handle_error", _translate_error)
    return engine


def _configure(connection: Any, _: Any) -> None:
    connection.isolation_level = None  # Transactions start in `_begin`, not when sqlite3 sees fit.
    for pragma in _PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")


def _begin(connection: Connection) -> None:
    options = connection.get_execution_options()
    if options.get("short_wait"):
        connection.exec_driver_sql(f"PRAGMA busy_timeout={_SHORT_WAIT_MILLISECONDS}")
    # A writer takes the lock at once. One that read first could not wait for it, only fail.
    connection.exec_driver_sql("BEGIN IMMEDIATE" if options.get("writes") else "BEGIN")


def _translate_error(context: ExceptionContext) -> Exception | None:
    return fault_for(context.original_exception, context.engine.url.database if context.engine else None)


def fault_for(error: BaseException, path: str | None) -> Fault | None:
    """What to tell the user, if the error is the fault of the file or its disk."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF  # Without the extended code.
    name = f"The database {path}"
    if code == sqlite3.SQLITE_CORRUPT:
        return Fault(f"{name} is damaged. Restore a copy, or try sqlite3's .recover on one.")
    return Outage(f"{name} {_OUTAGES[code]}; nothing that was stored is lost.") if code in _OUTAGES else None
