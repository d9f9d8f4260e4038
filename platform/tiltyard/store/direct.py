"""Running prebuilt statements straight on a held SQLite connection.

A paid call takes eight statements. Connecting for each transaction, and SQLAlchemy's work around each
statement, would cost several times what the call's HTTP request does.
"""

import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Self

from sqlalchemy import Engine
from sqlalchemy.dialects.sqlite import pysqlite

from tiltyard.store.sqlite import fault_for

Bindings = Mapping[str, Any]
_Convert = Callable[[Any], Any] | None

_DIALECT = pysqlite.dialect(paramstyle="named")


class _Compiled(NamedTuple):
    sql: str
    constants: Bindings
    encoders: Mapping[str, Callable[[Any], Any]]
    decoders: Sequence[_Convert]  # For each column of the result.

    @classmethod
    def of(cls, statement: Any, names: Sequence[str]) -> Self:
        compiled = statement.compile(dialect=_DIALECT, column_keys=list(names), for_executemany=True)
        binds = {name: bind for bind, name in compiled.bind_names.items()}
        encoders = {name: b.type.dialect_impl(_DIALECT).bind_processor(_DIALECT) for name, b in binds.items()}
        types = [column.type.dialect_impl(_DIALECT) for column in statement.exported_columns]
        return cls(
            str(compiled),
            {name: bind.value for name, bind in binds.items() if not bind.required},
            {name: encode for name, encode in encoders.items() if encode},
            [column.result_processor(_DIALECT, None) for column in types],
        )

    def encoded(self, given: Bindings) -> Bindings:
        values = {**self.constants, **given}
        return values | {name: encode(values[name]) for name, encode in self.encoders.items()}

    def decoded(self, row: Sequence[Any]) -> list[Any]:
        return [decode(value) if decode else value for decode, value in zip(self.decoders, row, strict=True)]


class DirectConnection:
    def __init__(self, engine: Engine) -> None:
        self.holders = 0
        self._path, self._checked_out = engine.url.database, engine.connect()
        self._sqlite: Any = self._checked_out.connection.dbapi_connection
        self._compiled: dict[object, _Compiled] = {}

    def execute(self, statement: Any, parameters: Bindings | Sequence[Bindings]) -> Iterable[Sequence[Any]]:
        """As SQLAlchemy's, for a statement that is built once and has no IN list."""
        rows = [parameters] if isinstance(parameters, Mapping) else parameters
        if (key := (statement, *rows[0])) not in self._compiled:
            self._compiled[key] = _Compiled.of(statement, list(rows[0]))
        compiled = self._compiled[key]
        return [
            compiled.decoded(found)
            for row in rows
            for found in self._run(compiled.sql, compiled.encoded(row))
        ]

    @contextmanager
    def transaction(self) -> Iterator[Self]:
        try:
            self._run("BEGIN IMMEDIATE", {})
            yield self
            self._run("COMMIT", {})
        finally:
            if self._sqlite.in_transaction:
                self._run("ROLLBACK", {})

    def close(self) -> None:
        self._checked_out.close()

    def _run(self, sql: str, values: Bindings) -> list[Sequence[Any]]:
        try:
            return list(self._sqlite.execute(sql, values))
        except sqlite3.Error as error:
            if fault := fault_for(error, self._path):
                raise fault from error
            raise


class _Held(threading.local):
    def __init__(self) -> None:
        self.connections: dict[Engine, DirectConnection] = {}


_HELD = _Held()


@contextmanager
def holding(engine: Engine) -> Iterator[None]:
    """Gives this thread a direct connection, which is closed when the last of its holders leaves."""
    connections = _HELD.connections
    connection = connections[engine] = connections.get(engine) or DirectConnection(engine)
    connection.holders += 1
    try:
        yield
    finally:
        connection.holders -= 1
        if not connection.holders:
            connections.pop(engine).close()


def held(engine: Engine) -> DirectConnection | None:
    return _HELD.connections.get(engine)
