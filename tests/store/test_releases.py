"""What earlier releases stored opens whole, and what a later one stored is left alone."""

import json
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import MetaData, create_engine, func, select

import tiltyard
from support.arena import answered, chats
from tiltyard.chat.conversation import fingerprint_of
from tiltyard.lifecycle.plan import arena_plan_of, plan_of
from tiltyard.service.voting import next_ballot
from tiltyard.store.database import migrate
from tiltyard.store.postgres import engine_for
from tiltyard.store.store import Store


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_records_of_a_newer_release_are_not_overwritten(cli, tmp_path, store):
    (tmp_path / "records.json").write_text(newer := '[{"format_version": 2}]')
    status, _, message = cli("run", "org/model", "--out", tmp_path)
    assert (status, "records.json was written by a newer Tiltyard (format 2" in message) == (2, True), message
    assert ((tmp_path / "records.json").read_text(), store.all()) == (newer, [])


def test_a_store_of_schema_0001_opens_whole_and_can_hold_the_arena(home, database):
    fixtures = Path(__file__).parent
    _restore("0001", home, database)
    (before,), (after,) = json.loads((fixtures / "schema_0001.json").read_text()), tiltyard.list_submissions()
    assert _shaped_like(before, after) == before
    assert (after["num_battles"], after["family_friendly_score"], len(tiltyard.logs("tiny_v1")) > 10) == (
        0,
        None,
        True,
    )

    store, fingerprint = Store(home), before["conversations"]["fingerprint"]
    assert fingerprint_of(store.conversations(fingerprint)) == fingerprint
    assert len(store.arena.replies(answered(store, "new", lambda _: "Hi", chats(3)))) == 3 + 12


def test_a_store_of_schema_0002_opens_whole_and_can_hold_a_service(home, database):
    fixtures = Path(__file__).parent
    _restore("0002", home, database)
    before, after = json.loads((fixtures / "schema_0002.json").read_text()), tiltyard.list_submissions()
    assert [record["num_battles"] for record in after] == [3, 3]
    for old, new in zip(before, after, strict=True):
        for name in ("rating", "rating_low", "rating_high"):
            assert new[name] == pytest.approx(old.pop(name))
        assert _rounded(_shaped_like(old, new)) == _rounded(old)

    store = Store(home)
    assert (store.unsettled(), store.kept_since(time.time())) == ([], [])
    assert store.keys.find(store.keys.add("ann", False)).name == "ann"
    assert {next_ballot(store, "ann").left_id, next_ballot(store, "ann").right_id} == {"old_v1", "new_v1"}


def test_a_store_of_schema_0004_opens_whole_and_can_go_on(home, database):
    """It has a run's submission, a failed one and an inactive one of the service's, keys and votes."""
    before = json.loads((Path(__file__).parent / "schema_0004.json").read_text())
    _restore("0004", home, database)
    store = Store(home)
    assert store.keys.find(before.pop("key")).name == "ann"
    after = {
        "records": tiltyard.list_submissions(),
        "logs": [tiltyard.logs(one) for one in store.ids()],
        "battles": list(tiltyard.battles(text=True)),
        "people": tiltyard.leaderboard(judge="people"),
    }
    assert _rounded(_shaped_like(before, after), 2) == _rounded(before, 2)

    state = store.get("tiny_v2")
    assert plan_of(state).model.key == before["records"][2]["artifact"]["key"]
    planned, judged = arena_plan_of(state).judge, before["records"][2]["judge"]
    assert planned.model == judged["model"] and planned.fingerprint != judged["fingerprint"]
    assert fingerprint_of(store.conversations(state.conversations.fingerprint)) == "195b665679754fdb"
    assert [bool(key.revoked_at) for key in store.keys.all()] == [False, True]
    assert tiltyard.compare("tiny_v2", "tiny_v1")["verdict"] == "undecided"
    assert tiltyard.redeploy("tiny_v2")["status"] == "pending"


def _restore(revision, home, database):
    home.mkdir()
    with closing(sqlite3.connect(home / "tiltyard.db")) as connection:
        connection.executescript((Path(__file__).parent / f"schema_{revision}.sql").read_text())
    if not database:
        return
    migrate(engine := engine_for(database), revision)
    (schema := MetaData()).reflect(engine)
    with create_engine(f"sqlite:///{home}/tiltyard.db").connect() as old, engine.begin() as new:
        for table in schema.sorted_tables:
            new.execute(table.delete())
            if rows := old.execute(table.select()).mappings().all():
                new.execute(table.insert(), rows)
            if rows and (counter := table.autoincrement_column) is not None:
                sequence = func.pg_get_serial_sequence(table.name, counter.name)
                new.execute(select(func.setval(sequence, func.max(counter))))
    (home / "tiltyard.db").unlink()


def _shaped_like(old, new):
    """Without the fields that have been added since, at any depth."""
    if isinstance(old, dict):
        return {name: _shaped_like(value, new[name]) for name, value in old.items()}
    return [_shaped_like(*pair) for pair in zip(old, new, strict=True)] if isinstance(old, list) else new


def _rounded(record, digits=9):
    return json.loads(json.dumps(record), parse_float=lambda text: round(float(text), digits))
