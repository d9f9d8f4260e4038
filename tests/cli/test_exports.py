"""The leaderboard, sweeps and battles as CSV, JSON and DataFrames, on this machine and from a service."""

import csv
import io
import json
import os
import shutil
import subprocess
import sys

import pandas as pd
import pytest
from sqlalchemy import event

import tiltyard
from support.arena import answered, chats
from tiltyard.arena.labels import read_preferences
from tiltyard.arena.stored_scorers import add_scorer
from tiltyard.chat.conversation import Conversation
from tiltyard.chat.conversation_files import read_conversations
from tiltyard.chat.merging import merge
from tiltyard.cli.formats import print_csv
from tiltyard.load.statistics import Level
from tiltyard.results import battles
from tiltyard.scorers.identity import Scorer
from tiltyard.store.arena_rows import Battle, PromptId
from tiltyard.store.store import Store

NAMES = ["NA", "007", "=1+1 Café 模型"]
IDS = ["a_v1", "b_v1", "c_v1"]
FIRST, LAST = (Scorer(role="judge", kind="endpoint", model=m, url="http://127.0.0.1:1/v1") for m in "FL")
# The left submission's score on each of six conversations.
SCORES = {
    ("a_v1", "b_v1"): [1, 1, 0, 0.5, None, 1],
    ("a_v1", "c_v1"): [0, 1, 0, 0, 1, 0.5],
    ("b_v1", "c_v1"): [0, 0, 1, 0, 0, 0],
}


def add_battles(store, judge, left, right, scores, turn=1):
    add_scorer(store, judge)
    chats, reasons = store.get(left).conversations.fingerprint, ((right, "-B is kinder."),)
    store.arena.add_battles(
        [
            Battle(
                judge.fingerprint,
                PromptId(chats, at, turn),
                left,
                right,
                score,
                3 + at,
                5,
                False,
                None,
                reasons,
            )
            for at, score in enumerate(scores)
        ]
    )


@pytest.fixture(scope="module")
def arena_home(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("arena_home"))
    with store.arena.kept_open():
        for model, name in zip("abc", NAMES, strict=True):
            answered(store, model, lambda at, model=model: f"={model}{at}", chats(6), model_name=name)
        add_battles(store, FIRST, "a_v1", "b_v1", [0, 0])
        for pair, scores in SCORES.items():
            add_battles(store, LAST, *pair, scores)
    return store.home


@pytest.fixture
def arena(arena_home, home, monkeypatch):
    """A store whose battles are read four to a page, so that every export takes several pages."""
    monkeypatch.setattr(battles, "_ON_A_PAGE", dict.fromkeys(battles._ON_A_PAGE, 4))
    store = Store(shutil.copytree(arena_home, home))
    with store.arena.kept_open():
        yield store


def read_csv(stdout):
    assert stdout.startswith("\ufeff")
    return list(csv.DictReader(io.StringIO(stdout[1:], newline="")))


@pytest.mark.parametrize("start", ["=", "+", "-", "@", "\t", "\r", " =", "\n=", "\uff1d"])
def test_text_that_a_spreadsheet_would_compute_stays_text_and_a_number_stays_a_number(capsys, start):
    print_csv("abcd", [{"a": f'{start}1,"2"', "b": -1.5, "c": None, "d": "1=1"}])
    assert read_csv(capsys.readouterr().out) == [{"a": f'\'{start}1,"2"', "b": "-1.5", "c": "", "d": "1=1"}]


def test_names_are_kept_and_what_is_unknown_is_empty(arena, cli):
    answered(arena, "new", str, chats(6))
    rows, frame = read_csv(cli("leaderboard", "--csv")[1]), tiltyard.leaderboard_frame()
    assert [row["model_name"] for row in rows] == ["'=1+1 Café 模型", "NA", "007", "new_v1"]
    assert list(frame["model_name"]) == ["=1+1 Café 模型", "NA", "007", "new_v1"]
    assert [row["rank"] for row in rows] == ["1", "2", "3", ""]
    assert [rows[3][name] for name in ("rating", "win_ratio", "num_battles")] == ["", "", "0"]
    assert list(frame["rank"].isna()) == list(frame["rating"].isna()) == [False, False, False, True]
    assert list(frame) == list(rows[0])
    assert [float(row["rating"]) for row in rows[:3]] == list(frame["rating"][:3])


@pytest.mark.parametrize("command", ["leaderboard", "sweeps", "battles"])
def test_an_empty_table_has_its_columns(cli, command):
    frame = getattr(tiltyard, f"{command}_frame")()
    assert cli(command, "--csv")[:2] == (0, "\ufeff" + ",".join(frame) + "\r\n")
    assert (len(frame), len(frame.columns) > 10, cli(command, "--json")[1]) == (0, True, "[]\n")
    assert cli(command, "--csv", "--json") == (
        2,
        "",
        "--csv and --json do not go together. Give one of them.\n",
    )


@pytest.mark.parametrize(("flag", "control_length"), [("--csv", False), ("--json", True)])
def test_exported_battles_give_the_leaderboards_ratings(arena, cli, tmp_path, flag, control_length):
    _, stdout, stderr = cli("battles", flag)
    (tmp_path / "battles").write_bytes(stdout.encode())
    rated = tiltyard.rate(tmp_path / "battles", control_length=control_length)
    for exported, ranked in zip(rated, tiltyard.leaderboard(control_length=control_length), strict=True):
        assert (exported["name"], exported["battles"]) == (ranked["submission_id"], ranked["num_battles"])
        assert (exported["rating"], exported["low"]) == pytest.approx(
            (ranked["rating"], ranked["rating_low"])
        )
    assert f"battles before {LAST}" in stderr and f"(--judge): {FIRST}" in stderr


def test_battles_are_those_of_one_judge_on_one_set_of_conversations(arena, cli):
    older = list(tiltyard.battles())
    newer = [answered(arena, model, str, chats(2), set_name="new.jsonl") for model in "de"]
    add_battles(arena, LAST, *newer, [1, 0])
    _, stdout, stderr = cli("battles", "--json")
    assert [(row["left"], row["winner"]) for row in json.loads(stdout)] == [
        ("d_v1", "left"),
        ("d_v1", "right"),
    ]
    assert "(--conversations): chats.jsonl" in stderr
    assert list(tiltyard.battles(conversations="data/chats.jsonl")) == older and len(older) == 18
    assert [row["winner"] for row in tiltyard.battles(judge="F")] == ["right", "right"]
    assert [(row["left"], row["winner"]) for row in tiltyard.battles("b_v1", judge="F")] == [
        ("b_v1", "left")
    ] * 2
    for arguments, cause in (
        (["--judge", "G"], "The judges are: L"),
        (["--conversations", "x"], "The sets are: new.jsonl"),
        (["a_v2"], "Did you mean a_v1?"),
    ):
        status, stdout, stderr = cli("battles", "--csv", *arguments)
        assert (status, stdout, cause in stderr) == (2, "", True)


def test_the_text_of_a_battle_is_escaped_only_in_a_csv(arena, cli):
    words = ("message", "left_reply", "right_reply", "reason_left_as_a", "reason_right_as_a")
    row, frame = read_csv(cli("battles", "--csv", "--text")[1])[2], tiltyard.battles_frame(text=True)
    assert [row[name] for name in words] == ["Question 2", "'=a2", "'=b2", "", "'-B is kinder."]
    assert [frame[name][2] for name in words] == ["Question 2", "=a2", "=b2", pd.NA, "-B is kinder."]
    assert json.loads(cli("battles", "--json", "--text")[1])[2]["left_reply"] == "=a2"


def test_pairs_put_the_winner_first_and_say_what_was_left_out(arena, cli):
    _, stdout, stderr = cli("battles", "--pairs")
    pairs = [json.loads(line) for line in stdout.splitlines()]
    replies = [(pair["chosen"][-1]["content"], pair["rejected"][-1]["content"]) for pair in pairs]
    assert replies[:4] == [("=a0", "=b0"), ("=a1", "=b1"), ("=b2", "=a2"), ("=a5", "=b5")]
    assert (len(pairs), pairs[2]["chosen_id"]) == (15, "b_v1")
    assert stderr.endswith("Pairs: 15. Left out: 2 tied, 1 unreadable.\n")


def test_pairs_read_back_as_labels_as_votes_and_as_conversations(arena, cli, tmp_path):
    (path := tmp_path / "pairs.jsonl").write_text(cli("battles", "--pairs")[1])
    examples = read_preferences(path)
    assert (len(examples), {example.label for example in examples}) == (15, {1})
    assert (examples[2].conversation.turns(), examples[2].replies) == (
        chats(6)[2].up_to(1).turns(),
        ("=b2", "=a2"),
    )
    assert {row["name"]: row["wins"] for row in tiltyard.rate(path)} == {"a_v1": 5, "b_v1": 2, "c_v1": 8}
    assert merge(read_conversations(path)).prompts == 6


def test_a_pair_holds_the_chat_up_to_its_turn(store):
    messages = [{"sender": who, "message": str(n)} for n, who in enumerate(["user", "Mara"] * 3)]
    chat = [Conversation(memory="Kind.", chat_history=messages)]
    ids = [answered(store, model, lambda _, model=model: model, chat) for model in "ab"]
    (turn,) = [prompt.turn for prompt in store.arena.replies(ids[0]) if prompt.position == 0][:1]
    add_battles(store, LAST, *ids, [0], turn)
    (pair,) = tiltyard.pairs()
    history = [("system", "Kind."), *zip(["user", "assistant"] * 3, map(str, range(turn)), strict=False)]
    assert turn < len(messages)
    assert [tuple(message.values()) for message in pair["chosen"]] == [*history, ("assistant", "b")]
    assert [tuple(message.values()) for message in pair["rejected"]] == [*history, ("assistant", "a")]


def test_peoples_votes_export_as_a_judges_battles_do_without_their_names(arena, cli, tmp_path):
    fingerprint = arena.get("a_v1").conversations.fingerprint
    for at, choice in enumerate(["left", "skip", "right", "tie", "left", "left"]):
        ballot = arena.ballots.add("annabel", PromptId(fingerprint, at, 1), "c_v1", "a_v1")
        arena.ballots.cast(ballot.id, "annabel", choice)
    (tmp_path / "votes.csv").write_text(stdout := cli("battles", "--judge", "people", "--csv")[1])
    assert "annabel" not in stdout
    assert [row["rating"] for row in tiltyard.rate(tmp_path / "votes.csv")] == pytest.approx(
        [row["rating"] for row in tiltyard.leaderboard(judge="people")[:2]]
    )
    chosen = [pair["chosen"][-1]["content"] for pair in tiltyard.pairs(judge="people")]
    assert chosen == ["=c0", "=a2", "=c4", "=c5"]


def test_a_sweep_has_a_row_for_each_level_with_every_figure(arena, cli, monkeypatch):
    rows = read_csv(cli("sweeps", "b_v1", "--csv")[1])
    seen = [(row["model_name"], row["batch_size"], row["latency_mean"], row["rate"]) for row in rows]
    assert seen == [("007", "1", "0.1", ""), ("007", "100", "10.0", "")]
    assert set(Level.model_fields) - set(rows[0]) == {"intervals"}
    assert list(tiltyard.sweeps_frame()["submission_id"]) == sorted(IDS * 2)

    assert tiltyard.sweeps_frame(tiltyard.show("a_v1")).equals(tiltyard.sweeps_frame("a_v1"))

    level = tiltyard.show("a_v1")["latencies"][0] | {"intervals": {"latency_mean": [0.05, None]}}
    result = {"latencies": [level], "traffic": "cold", "latency_limit": 2.0, "error": None}
    monkeypatch.setattr("tiltyard.sweep", lambda *_, **__: result)  # Measuring would take Ray.
    (row,) = read_csv(cli("sweep", "a_v1", "--csv")[1])
    assert (row["latency_mean_low"], row["latency_mean_high"], row["traffic"]) == ("0.05", "", "cold")
    assert list(tiltyard.sweeps_frame(result)) == list(row)


def test_a_service_gives_the_same_bytes(arena, api, cli, monkeypatch, tmp_path):
    commands = [
        ["leaderboard", "--csv"],
        ["sweeps", "--csv"],
        ["battles", "--csv", "--text"],
        ["battles", "c_v1", "--pairs"],
        ["battles", "--judge", "nobody"],
    ]
    here = [cli(*command)[:2] for command in commands]
    for name, value in {"HOME": tmp_path / "elsewhere", "URL": api.url, "KEY": api.keys["ann"]}.items():
        monkeypatch.setenv(f"TILTYARD_{name}", str(value))
    assert [cli(*command)[:2] for command in commands] == here
    assert api("/api/battles?after=3&judge=nobody")[0] == 422


def test_a_page_is_read_only_when_it_is_needed_and_without_sorting_the_ranking(arena):
    rows = tiltyard.battles("a_v1")
    add_battles(arena, LAST, "a_v1", "b_v1", [1], turn=3)
    assert list(rows)[-1]["turn"] == 3

    queries = []
    event.listen(arena._engine, "before_cursor_execute", lambda *arguments: queries.append(arguments[2:4]))
    arena.exports.battles(LAST.fingerprint, "set", None, 0, 4)
    query, values = queries[-1]
    with arena._engine.connect() as connection:
        plan = [step.detail for step in connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {query}", values)]
    assert plan == ["SEARCH battles USING INTEGER PRIMARY KEY (rowid>?)"]


def test_a_closed_pipe_and_a_full_disk_give_no_traceback():
    reading, writing = os.pipe()
    os.close(reading)
    for output, message in (
        (writing, ""),
        ("/dev/full", "The output cannot be written: No space left on device.\n"),
    ):
        with open(output, "w") as stdout:  # noqa: PTH123 - one of them is a descriptor.
            command = [sys.executable, "-m", "tiltyard", "check", "a/b", "--json"]
            done = subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, text=True)
        assert (done.returncode, done.stderr.rpartition("has none.\n")[2]) == (1, message)
