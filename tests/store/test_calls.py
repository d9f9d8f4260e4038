"""Claims, the ledger and the budget in both databases, with and without a held connection."""

import sqlite3
from contextlib import closing, nullcontext

import pytest

from support.history import add
from tiltyard.errors import Fault, Outage
from tiltyard.settings.operator import Settings
from tiltyard.store import sqlite
from tiltyard.store.spending import Usage
from tiltyard.store.store import Store


@pytest.mark.parametrize("is_held", [False, True])
def test_claims_in_flight_and_those_of_a_killed_process_take_from_the_budget(store, is_held):
    state = store.get(add(store, settings=Settings(judge_budget=4)))
    calls = store.calls.charged_to(state)
    with store.kept_open() if is_held else nullcontext():
        assert calls.claim({"a": None}, "killed", "judge", -1) == ["a"]
        assert calls.claim(dict.fromkeys("abc"), "one", "judge", 60) == ["a", "b", "c"]
        assert calls.claim({"a": None}, "two", "judge", 60) == []
        with pytest.raises(Fault, match="budget of 4 calls"):
            calls.claim({"d": None}, "two", "judge", 60)
        calls.settle({"a": {"refused": "No\0 ✓"}, "b": 0.5}, "judge", Usage(2, 70, 30))
        calls.release("one", "judge", Usage())
        assert store.spending.of(state.id) == {"judge": Usage(3, 70, 30)}
        assert calls.claim(dict.fromkeys("ac"), "two", "judge", 60) == ["c"]
        answer, stored_at = calls.get(["a"])["a"]
        assert answer == {"refused": "No\0 ✓"}
        unlimited = store.calls.charged_to(state, within_budget=False)
        assert unlimited.claim({"a": stored_at}, "two", "judge", 60) == ["a"]


@pytest.mark.parametrize("database", [None])
def test_a_held_connection_outlasts_an_outage_charges_once_and_leaves_no_log(home, monkeypatch, database):
    monkeypatch.setattr(sqlite, "LOCK_SECONDS", 0.05)
    store = Store(home)
    with store.spending.metering(one := add(store), "replies") as meter:
        meter.count(7, 3)
        with closing(sqlite3.connect(home / "tiltyard.db")) as other:
            other.execute("BEGIN IMMEDIATE")
            with pytest.raises(Outage, match="is locked by another program"):
                store.calls.put({"a": "Hi"})
        store.calls.put({"a": "Hi"})
        assert store.spending.of(one) == {"replies": Usage(1, 7, 3)}
    assert store.spending.of(one) == {"replies": Usage(1, 7, 3)}
    assert not (home / "tiltyard.db-wal").exists()
