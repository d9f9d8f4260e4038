"""Checking a database without making a store in it, or migrating the one that is there."""

from pathlib import Path

from sqlalchemy import inspect, update
from sqlalchemy.exc import DatabaseError

from tiltyard.errors import InputError
from tiltyard.store import postgres, sqlite, tables
from tiltyard.store.database import is_up_to_date, name_of, sqlite_path


def probe(home: Path, url: str | None) -> str:
    """A sentence on the database's state, if it can be read and written. The trial write is rolled back."""
    path = sqlite_path(home)
    if not url and not (path.exists() and path.stat().st_size):
        return f"{path} will be made at the first use."
    engine = postgres.engine_for(url) if url else sqlite.engine_for(path)
    try:
        is_current = is_up_to_date(engine)
        with engine.execution_options(writes=True).connect() as connection:
            if has_store := inspect(connection).has_table(tables.identity.name):
                connection.execute(update(tables.identity).values(store_id=tables.identity.c.store_id))
            else:
                tables.identity.create(connection)
    except DatabaseError as error:
        cause = str(error.orig).splitlines()[0]
        raise InputError(f"{name_of(engine)} cannot be Tiltyard's store: {cause}.") from None
    finally:
        engine.dispose()
    later = f", and will be {'upgraded' if has_store else 'set up'} at its next use"
    return f"{name_of(engine)} can be read and written{'' if is_current else later}."
