"""What exports and `tiltyard doctor` ask of either database."""

from sqlalchemy import inspect

import tiltyard
from support.arena import answered, chats
from tiltyard.arena.stored_scorers import add_scorer
from tiltyard.scorers.identity import Scorer
from tiltyard.store import postgres
from tiltyard.store.arena_rows import Battle, PromptId
from tiltyard.store.probe import probe
from tiltyard.store.store import Store


def test_a_probe_makes_no_store_and_finds_one_that_is_there(database, home):
    assert "will be" in probe(home, database)
    assert not (inspect(postgres.engine_for(database)).get_table_names() if database else home.exists())
    Store(home)
    assert probe(home, database).endswith("can be read and written.")


def test_a_battle_comes_out_with_its_replies_whole(store):
    judge = Scorer(role="judge", kind="classifier", model="judge")
    ids = [answered(store, name, lambda at, name=name: f"{name}\0{at}", chats(2)) for name in "ab"]
    prompt = PromptId(store.get(ids[0]).conversations.fingerprint, 1, 1)
    add_scorer(store, judge)
    store.arena.add_battles([Battle(judge.fingerprint, prompt, *ids, 0, 3, 3, False, None, ())])
    (row,) = tiltyard.battles("b_v1", text=True)
    assert (row["winner"], row["left_reply"], row["right_reply"]) == ("left", "b\x001", "a\x001")
