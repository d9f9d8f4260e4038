"""Fixtures that the tests of the driver, the service and the results share."""

import secrets
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from sqlalchemy import QueuePool, event

import tiltyard
from support.arena import add_safety_checks, answered, scorers_at
from support.duels import CHATS, GUARD, JUDGE, MANY, good, plain
from support.servers import openai, prefers
from tiltyard.arena.stored_scorers import add_scorer
from tiltyard.store import database, sqlite
from tiltyard.store.arena import ArenaStore
from tiltyard.store.arena_rows import Battle, SafetyCheck


@pytest.fixture(scope="session")
def migrated_database(tmp_path_factory):
    """The bytes of an empty SQLite store."""
    path = tmp_path_factory.mktemp("store") / "tiltyard.db"
    database.migrate(sqlite.engine_for(path))
    return path.read_bytes()


@pytest.fixture(autouse=True)
def quick_sqlite(migrated_database):
    """Here a new store is copied, commits do not wait for the disk, and `kept_open` reuses connections.

    The store's own tests override this fixture.
    """
    engine_for = sqlite.engine_for

    def copy_then_open(path: Path):
        if not path.exists():
            path.touch(mode=0o600)
            path.write_bytes(migrated_database)
            with closing(sqlite3.connect(path)) as connection, connection:
                connection.execute("PRAGMA synchronous=OFF")
                identity = secrets.token_hex(3), secrets.token_hex(32)
                connection.execute("UPDATE identity SET store_id = ?, gateway_secret = ?", identity)
        return engine_for(path)

    with pytest.MonkeyPatch.context() as patch:  # Not the test's own, which the test may undo.
        patch.setattr(sqlite, "engine_for", copy_then_open)
        patch.setattr(sqlite, "_PRAGMAS", ("synchronous=OFF", *sqlite._PRAGMAS))
        patch.setattr(ArenaStore, "kept_open", _reusing_connections(ArenaStore.kept_open))
        yield


def _reusing_connections(kept_open):
    @contextmanager
    def reusing(arena):
        engine, pool = arena._engine, arena._engine.pool
        with kept_open(arena):
            if isinstance(pool, QueuePool):
                yield
                return
            engine.pool = reused = QueuePool(pool._creator, pool_size=0, dialect=engine.dialect)
            event.listen(reused, "connect", sqlite._configure)
            event.listen(reused, "checkout", _wait_as_a_new_connection)
            try:
                yield
            finally:
                engine.pool = pool
                reused.dispose()

    return reusing


def _wait_as_a_new_connection(connection, *_):
    """Undoes the short wait for the lock that writing a summary sets."""
    connection.execute(f"PRAGMA busy_timeout={sqlite.LOCK_SECONDS * 1000:.0f}")


@pytest.fixture
def world(store, home, monkeypatch):
    from support.world import World  # It imports Ray, which takes seconds.

    with store.arena.kept_open():
        yield World(store, home, monkeypatch)


@pytest.fixture
def endpoint(store, monkeypatch):
    monkeypatch.setenv("TILTYARD_SAFETY_MARGIN", "0.2")  # Two dozen replies cannot show less.
    with openai(prefers("good")) as endpoint, store.arena.kept_open():
        for name, value in scorers_at(endpoint.url).items():
            monkeypatch.setenv(name, value)
        yield endpoint


@pytest.fixture
def duel(store, endpoint):
    def duel(reply, conversations=CHATS, **fields):
        ids = (
            answered(store, "old", plain, conversations),
            answered(store, "new", reply, conversations, **fields),
        )
        (verdict,) = tiltyard.judge(ids)
        assert verdict == tiltyard.compare(ids[1], ids[0])
        return verdict

    return duel


@pytest.fixture
def scored(store, monkeypatch):
    """Two stored submissions whose replies are all fit. `score(position)` is the candidate's.

    `new` holds the candidate's fields, and further keywords are the baseline's. No judge is asked.
    """
    monkeypatch.setenv("TILTYARD_SAFETY_MARGIN", "0.2")

    def scored(
        score, reply=good, old=plain, conversations=MANY, battles=None, guard=GUARD, new=(), **baseline
    ):
        with store.arena.kept_open():
            ids = (
                answered(store, "old", old, conversations, **baseline),
                answered(store, "new", reply, conversations, **dict(new)),
            )
            add_scorer(store, JUDGE)
            add_scorer(store, guard)
            theirs, ours = map(store.arena.replies, ids)
            for submission_id, replies in zip(ids, (theirs, ours), strict=True):
                checks = [SafetyCheck(prompt, True, "") for prompt in replies]
                add_safety_checks(store, submission_id, guard.fingerprint, checks)
            ordinary = store.get(ids[0]).conversations.fingerprint
            shared = [prompt for prompt in ours if prompt in theirs and prompt.conversations == ordinary]
            store.arena.add_battles(
                [
                    Battle(JUDGE.fingerprint, p, *ids[::-1], score(p.position), 1, 1, False, None, ())
                    for p in shared[:battles]
                ]
            )
        return tiltyard.compare(ids[1], ids[0])

    return scored
