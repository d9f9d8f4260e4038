"""What earlier releases stored opens whole, and what a later one stored is left alone."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from alembic import command
from sqlalchemy import MetaData, create_engine, func, insert, select, update

import tiltyard
from support.history import add
from tiltyard.chat.conversation import fingerprint_of
from tiltyard.lifecycle.history import arena_plan_of
from tiltyard.lifecycle.plan import plan_of
from tiltyard.store import tables
from tiltyard.store.database import _config
from tiltyard.store.postgres import engine_for
from tiltyard.store.store import Store


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_records_of_a_newer_release_are_not_overwritten(cli, tmp_path, store):
    (tmp_path / "records.json").write_text(newer := '[{"format_version": 2}]')
    status, _, message = cli("run", "org/model", "--out", tmp_path)
    assert (status, "records.json was written by a newer Tiltyard (format 2" in message) == (2, True), message
    assert ((tmp_path / "records.json").read_text(), store.all()) == (newer, [])


def test_a_key_that_another_release_stored_is_ignored_wherever_it_is(store):
    submission_id = add(store, formatter="chatml")
    before = tiltyard.list_submissions()
    with store._write() as connection:
        row = connection.execute(select(tables.submissions)).one()
        submission = row.submission | {"new": 1, "formatter": row.submission["formatter"] | {"new": 1}}
        submission["generation_params"]["new"] = 1
        connection.execute(
            update(tables.submissions).values(submission=submission, settings=row.settings | {"new": 1})
        )
        config = {"url": None, "settings": {"new": 1}, "conversations": row.conversations, "new": 1}
        connection.execute(insert(tables.service).values(terms=config, scorer_keys={}))
        times = {"started_at": 1, "deadline": 2, "finished_at": 2, "outcome": "done", "result": {"new": 1}}
        connection.execute(
            insert(tables.attempts).values(submission_id=submission_id, stage="new", number=1, **times)
        )
    (after,) = tiltyard.list_submissions()
    assert [stage["stage"] for stage in after["stages"]] == ["new"]
    assert [after | {"stages": []}] == before
    assert store.service_config().settings.replicas == 1


def test_a_store_from_before_the_first_release_is_refused_with_the_way_to_upgrade_it(store, home):
    with store._write() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '0002'")
    with pytest.raises(tiltyard.InputError, match="Open it once with release 871728a"):
        Store(home)


def test_a_store_of_schema_0004_opens_whole_and_can_go_on(home, database):
    """It has a run's submission, a failed one and an inactive one of the service's, keys and votes."""
    before = json.loads((Path(__file__).parent / "schema_0004.json").read_text())
    _restore("0004", home, database)
    store = Store(home)
    assert store.keys.find(before.pop("key")).name == "ann"
    after = {
        "records": tiltyard.list_submissions(),
        "logs": [tiltyard.logs(submission_id) for submission_id in store.ids()],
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
    engine, config = engine_for(database), _config()
    with engine.begin() as config.attributes["connection"]:
        command.upgrade(config, revision)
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
