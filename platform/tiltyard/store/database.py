"""Opening the database, SQLite or PostgreSQL, and bringing its schema up to date."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from filelock import FileLock
from sqlalchemy import ColumnElement, Connection, Engine, Executable, Row, Table, func, literal_column, select
from sqlalchemy.dialects.postgresql import insert as postgresql_insert
from sqlalchemy.dialects.sqlite import insert as sqlite_insert
from sqlalchemy.exc import DatabaseError

from tiltyard.errors import InputError
from tiltyard.store import direct, postgres, sqlite

Transaction = Connection | direct.DirectConnection

_BATCH_SIZE = 500
_Value = TypeVar("_Value")


class TableGroup:
    """Base of the classes that each read and write some of the store's tables."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._writer = engine.execution_options(writes=True)

    def kept_open(self) -> AbstractContextManager[None]:
        """Holds a connection open during many small queries: SQLite checkpoints when its last one closes."""
        return direct.holding(self._engine) if self._engine.name == "sqlite" else nullcontext()

    def _rows(self, query: Executable, **parameters: object) -> Sequence[Row[Any]]:
        with self._engine.connect() as connection:
            return connection.execute(query, parameters).all()

    def _scalar(self, query: Executable) -> Any:
        return self._rows(query)[0][0]

    def _last_id(self, table: Table) -> int:
        return int(self._scalar(select(func.max(table.c.id))) or 0)

    def _write(self) -> AbstractContextManager[Connection]:
        """A write transaction. Writers take turns, so what one has read holds until it commits."""
        return self._writer.begin()

    def _frequent_rows(self, query: Executable, **parameters: object) -> Iterable[Sequence[Any]]:
        """Like `_rows`, for a prebuilt query that every paid call runs. It is fast within `kept_open`."""
        held = direct.held(self._engine)
        return held.execute(query, parameters) if held else self._rows(query, **parameters)

    def _frequent_write(self) -> AbstractContextManager[Transaction]:
        """The same for `_write`."""
        held = direct.held(self._engine)
        return held.transaction() if held else self._write()

    def _insert(self, table: Table) -> Any:
        """An INSERT in this database's dialect, which has `on_conflict_do_nothing` and its like."""
        return (sqlite_insert if self._engine.name == "sqlite" else postgresql_insert)(table)


def batches(values: Sequence[_Value]) -> Iterator[Sequence[_Value]]:
    """Slices of `values` that are short enough for a query's IN list."""
    return (values[start : start + _BATCH_SIZE] for start in range(0, len(values), _BATCH_SIZE))


def unindexed(column: ColumnElement[str]) -> ColumnElement[str]:
    """The column, hidden from SQLite's planner, which would scan most of an index that starts with it."""
    return column.concat(literal_column("''"))


def open_database(home: Path, url: str | None) -> Engine:
    try:
        home.mkdir(parents=True, exist_ok=True, mode=0o700)
        engine = postgres.engine_for(url) if url else sqlite.engine_for(sqlite_path(home))
        with FileLock(home / "tiltyard.migration.lock"):
            migrate(engine)
    except OSError as error:
        raise InputError(f"{home} cannot be Tiltyard's home ({error.strerror}). Set TILTYARD_HOME.") from None
    except DatabaseError as error:
        cause = str(error.orig).splitlines()[0]
        raise InputError(f"{name_of(engine)} cannot be opened as Tiltyard's store: {cause}.") from None
    return engine


def name_of(engine: Engine) -> str:
    return str(engine.url.database) if engine.name == "sqlite" else postgres.name_of(engine.url)


def sqlite_path(home: Path) -> Path:
    return home / "tiltyard.db"


def is_up_to_date(engine: Engine) -> bool:
    known = _revisions()
    with engine.connect() as connection:
        current = MigrationContext.configure(connection).get_current_revision()
    if current is not None and current not in known:
        name = name_of(engine)
        if current < min(known):
            advice = "Open it once with release 871728a, which upgrades it."
            raise InputError(f"{name} is from before the first release (schema {current}). {advice}")
        raise InputError(f"{name} was written by a newer Tiltyard (schema {current}). Upgrade to open it.")
    return current == known[0]


def migrate(engine: Engine) -> None:
    if not is_up_to_date(engine):
        with engine.execution_options(writes=True).begin() as connection:
            config = _config()
            config.attributes["connection"] = connection
            command.upgrade(config, "head")


@cache
def _revisions() -> list[str]:
    """The schema's revisions, newest first."""
    return [script.revision for script in ScriptDirectory.from_config(_config()).walk_revisions()]


def _config() -> Config:
    config = Config()
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    return config
