"""The store in PostgreSQL, made to behave as it does in SQLite."""

import json
import re
import weakref
from typing import Any

from sqlalchemy import URL, Connection, Dialect, Engine, String, Text, TypeDecorator, create_engine, event
from sqlalchemy.engine import ExceptionContext, make_url
from sqlalchemy.exc import ArgumentError, OperationalError

from tiltyard.errors import InputError, Outage

# The first half of every advisory lock's key. One database may hold a store in each of its schemas.
SCHEMA = "(SELECT oid FROM pg_namespace WHERE nspname = current_schema())"

# Each side notices within a minute that the other's machine has gone, and so its locks are freed.
_CLIENT_OPTIONS = {"connect_timeout": "5", "keepalives_idle": "20", "tcp_user_timeout": "30000"}
_SESSION_SETTINGS = (
    "SET tcp_keepalives_idle = 20; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3;"
    "SET lock_timeout = '60s'; SET idle_in_transaction_session_timeout = '5min'"
)
_REFUSED = re.compile("authentication failed|does not exist|no password supplied|pg_hba|permission denied")
_ESCAPE = "\uffff"  # A noncharacter, which Unicode leaves to programs for their own use.
_ESCAPED = re.compile(f"{_ESCAPE}([0{_ESCAPE}])")


class EscapedString(TypeDecorator[str]):
    """A string column that escapes NUL, which a model can write and PostgreSQL's text cannot hold."""

    impl = String
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and value.replace(_ESCAPE, _ESCAPE * 2).replace("\0", f"{_ESCAPE}0")

    def process_result_value(self, value: str | None, dialect: Dialect) -> str | None:
        if value is None or _ESCAPE not in value:
            return value
        return _ESCAPED.sub(lambda match: "\0" if match[1] == "0" else _ESCAPE, value)


class EscapedText(EscapedString):
    impl = Text
    cache_ok = True


# The schema's types for text, which hold any string in either database.
STRING = String().with_variant(EscapedString(), "postgresql")
TEXT = Text().with_variant(EscapedText(), "postgresql")


def engine_for(address: str) -> Engine:
    try:
        url = make_url(address)
    except (ArgumentError, ValueError):
        url = None
    # With a bare @ in the password, the rest of that would be taken for the host, and shown in errors.
    if not url or url.get_backend_name() not in ("postgres", "postgresql") or "@" in (url.host or ""):
        raise InputError(
            "TILTYARD_DATABASE must be a URL such as postgresql://tiltyard:PASSWORD@db.internal/tiltyard, "
            "with any @, : or / in the password percent-encoded."
        )
    engine = create_engine(
        url.set(drivername="postgresql+psycopg", query={**_CLIENT_OPTIONS, **url.query}),
        connect_args={"client_encoding": "utf8"},
        pool_pre_ping=True,
        max_overflow=-1,
        hide_parameters=True,
        json_serializer=_json,
    )
    event.listen(engine, "connect", _configure)
    event.listen(engine, "begin", _begin)
    event.listen(engine, "handle_error", _translate_error)
    weakref.finalize(engine, engine.pool.dispose)
    return engine


def name_of(url: URL) -> str:
    host = url.host or url.query.get("host", "localhost")
    return f"The database {url.database or url.username} at {host}"


def _json(value: Any) -> str:
    try:
        return json.dumps(value, allow_nan=False)
    except ValueError:  # PostgreSQL's JSON has no NaN.
        return json.dumps(json.loads(json.dumps(value), parse_constant=lambda _: None))


def _configure(connection: Any, _: Any) -> None:
    connection.execute(_SESSION_SETTINGS)
    connection.commit()


def _begin(connection: Connection) -> None:
    options = connection.get_execution_options()
    # Writers take turns, as in SQLite. Ids then grow in the order of commits, which following a log needs.
    if options.get("writes"):
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({SCHEMA}::int, 0)")
    elif options.get("isolation_level") != "AUTOCOMMIT":
        connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")


def _translate_error(context: ExceptionContext) -> Exception | None:
    is_down = context.is_disconnect or isinstance(context.sqlalchemy_exception, OperationalError)
    if context.is_pre_ping or not is_down or context.engine is None:
        return None
    name, cause = name_of(context.engine.url), str(context.original_exception).splitlines()[0]
    cause = " ".join(cause.rpartition("failed: ")[2].removeprefix("FATAL:").split())
    if _REFUSED.search(cause):
        return InputError(f"{name} refused: {cause}. Check TILTYARD_DATABASE.")
    return Outage(f"{name} is not available: {cause}.")
