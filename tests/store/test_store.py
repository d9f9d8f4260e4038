import os
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

from support.arena import answered, chats
from support.attempts import attempted
from support.backends import PASSWORD
from support.history import add
from tiltyard import InputError
from tiltyard.errors import Outage
from tiltyard.schema.models import Frozen
from tiltyard.store import tables
from tiltyard.store.database import open_database
from tiltyard.store.locks import LockLost
from tiltyard.store.state import StopRequest
from tiltyard.store.statuses import Status
from tiltyard.store.store import Store

only_sqlite = pytest.mark.parametrize("database", ["sqlite"], indirect=True)
only_postgresql = pytest.mark.parametrize("database", ["postgresql"], indirect=True)


class Said(Frozen):
    text: str


def test_the_migrations_build_exactly_the_declared_schema(home, database):
    with open_database(home, database).connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []
        assert (home / "tiltyard.db").exists() == (database is None)
        assert database or connection.exec_driver_sql("PRAGMA journal_mode").scalar() == "wal"


def test_a_store_from_a_newer_release_is_refused(home, database):
    with open_database(home, database).begin() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(InputError, match="newer Tiltyard"):
        Store(home)


@only_sqlite
def test_a_file_that_is_no_database_is_refused_and_left_alone(home):
    home.mkdir()
    (home / "tiltyard.db").write_text("notes " * 100)
    with pytest.raises(InputError, match="cannot be opened"):
        Store(home)
    assert (home / "tiltyard.db").read_text() == "notes " * 100


def test_writers_that_start_together_share_one_store_and_get_a_version_each(home, database):
    homes = [home / str(n) if database else home for n in range(6)]
    with ThreadPoolExecutor(6) as pool:
        ids = list(pool.map(lambda at, repo: add(Store(at), repo), homes, ["org/model", "Org/Model"] * 3))
    assert sorted(ids) == [f"org-model_v{version}" for version in range(1, 7)]


def test_a_status_changes_only_from_the_one_that_was_seen_and_is_logged_with_its_reason(store):
    seen = store.get(add(store))
    assert store.set_status(seen, Status.FAILED, "the cause")
    assert not store.set_status(seen, Status.DEPLOYED, "too late")
    assert (store.get(seen.id).status, store.get(seen.id).error) == (Status.FAILED, "the cause")
    assert store.log_lines([seen.id])[-1].entry == "Status is failed: the cause"
    with pytest.raises(ValueError, match="cannot go from pending to torndown"):
        store.set_status(seen, Status.TORNDOWN, "")


def test_an_attempt_ends_once(store):
    attempt = store.begin_attempt(store.get(add(store)), "sweep", "job", 60)
    for _ in range(2):
        store.finish_attempt(attempt, "done", requests=[Said(text="Hi")])
    assert store.requests(attempt) == [{"text": "Hi"}]


def test_a_token_is_stored_apart_hidden_in_messages_and_gone_from_the_disk_once_finished(store, home):
    state = store.get(add(store, hf_token="hf_SECRET"))
    assert (store.hf_token(state.id), state.submission.token) == ("hf_SECRET", None)
    store.log(state.id, "Bearer hf_SECRET")
    store.finish_attempt(store.begin_attempt(state, "preflight", None, 60), "retried", "bad header hf_SECRET")
    store.set_status(state, Status.FAILED, "bad header hf_SECRET")
    store.finish(store.get(state.id))
    assert store.get(state.id).error == "bad header [hf_token]"
    assert not [path for path in home.iterdir() if b"SECRET" in path.read_bytes()]


def test_an_unknown_id_suggests_the_nearest(store):
    add(store)
    with pytest.raises(InputError, match=r"Did you mean org-model_v1\?"):
        store.get("org-model-v1")


def test_the_driver_and_a_developer_never_act_on_what_the_other_has_changed(store):
    seen = store.get(add(store, origin="api"))
    assert store.request_stop(seen, StopRequest(action="teardown", by="ann", at=0))
    assert store.begin_attempt(seen, "preflight", None, 60) is None
    store.finish(seen)
    assert not store.request_stop(seen, StopRequest(action="deactivate", by="bob", at=0))
    assert [(state.stop_request.by, state.attempts) for state in store.active()] == [("ann", ())]


@pytest.mark.parametrize("text", ["a\0b", "\uffff0\0\uffff", "'); DROP TABLE replies; --%s", "\U0001f3c7"])
def test_whatever_a_model_says_comes_back_as_it_was(store, text):
    submission_id = answered(store, "odd", lambda _: text, chats(1), provoked=text)
    attempted(store, submission_id, "stress", Said(text=text))
    store.log(submission_id, text)
    assert set(store.arena.replies(submission_id).values()) == {text}
    assert (store.log_lines([submission_id])[-1].entry, store.get(submission_id).attempts[-1].result) == (
        text,
        {"text": text},
    )


def test_a_store_has_one_driver_until_that_is_killed(store, home, python):
    script = (
        "import time; from tiltyard.settings.storage import home; from tiltyard.store.store import Store\n"
        "lock = Store(home()).lock('driver'); print(lock.acquire(1), flush=True); time.sleep(600)"
    )
    holder, ours = python("-c", script), store.lock("driver")
    assert holder.until(lambda: holder.stdout).strip() == "True"
    assert (ours.acquire(0.2), ours.is_held(), store.lock("service").is_held()) == (False, True, False)
    holder.process.kill()
    assert ours.acquire(30) and not Store(home).lock("driver").acquire(0)
    ours.release()
    assert not store.lock("driver").is_held()


@only_postgresql
def test_an_outage_loses_nothing_and_the_driver_takes_its_lock_back_before_one_that_waits(store, postgres):
    submission_id, ours, theirs = add(store), store.lock("driver"), store.lock("driver")
    assert ours.acquire(0) and not theirs.acquire(0)
    postgres.stop()
    try:
        for action in (ours.ensure_held, store.active, lambda: add(store)):
            with pytest.raises(Outage, match=r"The database store_\w+ at 127.0.0.1 is not available"):
                action()
    finally:
        postgres.start()
    assert not theirs.acquire(0)
    ours.ensure_held()
    assert ([state.id for state in store.active()], theirs.is_held()) == ([submission_id], True)


@only_postgresql
def test_a_driver_whose_lock_went_to_another_may_not_go_on(store, postgres):
    ours, theirs = store.lock("driver"), store.lock("driver")
    assert ours.acquire(0)
    postgres.stop()
    postgres.start()
    assert theirs.acquire(0)
    with pytest.raises(LockLost):
        ours.ensure_held()


@only_postgresql
@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (PASSWORD, "wrong-SECRET", "refused: password authentication failed"),
        ("/store_", "/other_", "does not exist"),
        (PASSWORD, "a@b-SECRET", "percent-encoded"),
        ("postgresql:", "mysql:", "must be a URL such as"),
    ],
)
def test_a_wrong_url_is_named_without_its_password(cli, database, monkeypatch, old, new, words):
    monkeypatch.setenv("TILTYARD_DATABASE", database.replace(old, new))
    status, _, message = cli("list")
    assert (status, words in message, "SECRET" in message) == (2, True, False), message


@only_postgresql
def test_a_driver_is_not_displaced_by_its_own_session_that_the_server_has_yet_to_miss(store):
    ours = store.lock("driver")
    assert ours.acquire(0)
    with socket.socket(fileno=os.dup(ours._connection.connection.dbapi_connection.fileno())) as still_open:
        with socket.socket() as dead:
            os.dup2(dead.fileno(), ours._connection.connection.dbapi_connection.fileno())
        ours.ensure_held()
        assert b"terminating connection" in still_open.recv(1000)
    assert not store.lock("driver").acquire(0)


def test_deleting_an_artifact_leaves_the_claim_of_one_that_has_just_come_to_need_it(store):
    ended, new = add(store), add(store)
    for submission_id in (ended, new):
        store.use_artifacts(submission_id, ["key"])
    for submission_id in (ended, new):
        assert store.artifacts_unused_since(time.time()) == []
        store.forget_artifact("key")
        store.finish(store.get(submission_id))
    assert store.artifacts_unused_since(time.time()) == ["key"]
    store.forget_artifact("key")
    assert store.artifacts_unused_since(time.time()) == []
