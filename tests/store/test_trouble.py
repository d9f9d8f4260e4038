"""A full disk and a locked database."""

import sqlite3
from contextlib import closing

import pytest
from sqlalchemy import event

import tiltyard
from support.arena import answered, chats
from support.history import add
from tiltyard.arena.stored_scorers import add_scorer
from tiltyard.errors import Fault, Outage
from tiltyard.results.output_folder import write_atomically
from tiltyard.scorers.identity import Scorer
from tiltyard.store import sqlite
from tiltyard.store.arena_rows import PromptId, SafetyCheck
from tiltyard.store.store import Store

pytestmark = pytest.mark.parametrize("database", ["sqlite"], indirect=True)


def test_a_full_disk_is_named_and_takes_only_the_write_that_met_it(store, home):
    submission_id = answered(store, "model", lambda _: "Hi", chats(2))
    before, full = tiltyard.show(submission_id), Store(home)
    # SQLite's own way to run out of room: no page beyond those that it has.
    event.listen(full._engine, "connect", lambda connection, _: connection.execute("PRAGMA max_page_count=1"))
    with pytest.raises(Outage, match=r"tiltyard\.db cannot grow, as its disk is full"):
        full.add_conversations("many", chats(2000))
    assert tiltyard.show(submission_id) == before
    assert len(store.conversations(store.add_conversations("many", chats(2000)).fingerprint)) == 2000


def test_a_locked_database_is_named_and_can_still_be_read(store, home, cli, monkeypatch):
    monkeypatch.setattr(sqlite, "LOCK_SECONDS", 0.05)
    submission_id, waiting = answered(store, "model", lambda _: "Hi", chats(2)), add(store, origin="submit")
    add_scorer(store, scorer := Scorer(role="safety", kind="classifier", model="guard"))
    prompt = PromptId(store.get(submission_id).conversations.fingerprint, 0, 1)
    store.arena.add_safety_check(submission_id, scorer.fingerprint, SafetyCheck(prompt, True, ""))
    with closing(sqlite3.connect(home / "tiltyard.db")) as other:
        other.execute("BEGIN EXCLUSIVE")
        assert tiltyard.show(submission_id)["family_friendly_score"] == 1
        status, _, message = cli("teardown", waiting)
    assert (status, "tiltyard.db is locked by another program" in message) == (1, True), message
    assert cli("teardown", waiting)[0] == 0


def test_a_damaged_database_is_named_and_left_alone(store, home, cli):
    add(store)
    whole = (home / "tiltyard.db").read_bytes()
    (home / "tiltyard.db").write_bytes(half := whole[: len(whole) // 2])
    status, _, message = cli("list")
    assert (status, "is damaged" in message, (home / "tiltyard.db").read_bytes()) == (1, True, half)


def test_results_that_find_no_room_leave_the_earlier_file_whole(tmp_path):
    (tmp_path / "records.json").write_text("earlier")
    (tmp_path / ".records.json.draft").symlink_to("/dev/full")
    with pytest.raises(Fault, match=r"records\.json cannot be written: No space left on device"):
        write_atomically(tmp_path / "records.json", ["later"])
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("records.json", "earlier")]
