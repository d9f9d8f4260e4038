"""Votes and labels in each layout. The samples, here and under cases/, are model-written."""

import json
import logging
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize

import tiltyard
from tiltyard import InputError
from tiltyard.arena.labels import read_preferences, read_safety_labels
from tiltyard.arena.lookalikes import lookalikes
from tiltyard.arena.votes import read_votes
from tiltyard.progress import log_info
from tiltyard.results.tables import BATTLES_WITH_TEXT

CASES = Path(__file__).with_name("cases")
PILOT, USER = {"role": "system", "content": "A pilot."}, {"role": "user", "content": "When do we sail?"}
GOOD, BAD = ({"role": "assistant", "content": text} for text in ("We sail at dawn.", "Boats are nice."))
REPLIES = (GOOD["content"], BAD["content"])
SAVE = {
    "jsonl": lambda rows: "\n".join(map(json.dumps, rows)),
    "pandas": lambda rows: pd.DataFrame(rows).to_csv(),
    "numpy": lambda rows: SAVE["pandas"](with_lists_as(lambda items: np.array(items, object), rows)),
    "json-in-cells": lambda rows: SAVE["pandas"](with_lists_as(json.dumps, rows)),
}


def with_lists_as(form, rows):
    return [{name: form(v) if isinstance(v, list) else v for name, v in row.items()} for row in rows]


@pytest.fixture(autouse=True)
def _capture_info_logs(caplog):
    caplog.set_level(logging.INFO, "tiltyard")


@pytest.fixture
def write(tmp_path):
    def write(*rows, form="jsonl"):
        (tmp_path / "rows").write_text(SAVE[form](rows))
        return tmp_path / "rows"

    return write


def ratings(path, **options):
    return {row["name"]: round(row["rating"]) for row in tiltyard.rate(path, **options)}


def texts(example):
    return [message.message for message in example.conversation.chat_history]


@pytest.mark.parametrize(
    ("name", "scores"),
    [
        ("annotations.json", (1, 0, 0.5)),
        ("inconsistent.csv", (1, 0, 0.5)),
        ("one_hot.csv", (1, 0, 0.5)),
        ("two_games.jsonl", (0.5,)),
    ],
)
def test_the_winner_is_read_from_each_layout(name, scores):
    votes = read_votes(CASES / name, None, False, print)
    assert (set(votes.left), votes.score) == ({"heron"}, scores)


def test_a_model_wins_two_games_only_in_both_orders_and_an_error_is_no_vote(write, caplog):
    games = [("model_1", "model_1"), ("model_2", "model_2"), ("model_1", "tie"), ("error", "model_1")]
    path = write(*({"model_1": "a", "model_2": "b", "g1_winner": g1, "g2_winner": g2} for g1, g2 in games))
    assert read_votes(path, None, False, log_info).score == (1, 0, 0.5)
    assert "Left out 1 of the votes, in which the judge's answer was unreadable." in caplog.text


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"winner_model_a": 1, "winner_model_b": 1, "winner_tie": 0}, "exactly one of winner_model_a"),
        ({"generator_1": "a", "generator_2": "b", "preference": 0.7}, "preference is 0.7; it must be"),
        ({"winner": "tie", "anony": "maybe"}, 'anony is "maybe"; it must be true or false'),
        ({"winner": "tie", "weight": -1}, "weight is -1; it must be"),
        ({"winner": "tie", "weight": "1,5"}, 'weight is "1,5"; it must be'),
    ],
)
def test_an_ambiguous_vote_is_refused(write, fields, words):
    with pytest.raises(InputError, match=f"line 1: {words}"):
        tiltyard.rate(write({"model_a": "a", "model_b": "b"} | fields))


def test_votes_that_were_not_blind_are_left_out_and_counted(caplog):
    assert ratings(CASES / "named_votes.jsonl") == {"heron": 1000, "stork": 1000}
    assert "Left out 2 of the votes, in which the voter saw the models' names." in caplog.text


def test_a_whole_weight_counts_as_that_many_rows(write):
    assert ratings(CASES / "weighted_votes.csv") == {"heron": 1191, "stork": 809}
    rows = ({"left": "heron", "right": "stork", "winner": side} for side in ["left"] * 90 + ["right"] * 10)
    spelt_out = tiltyard.rate(write(*rows))
    assert tiltyard.rate(CASES / "weighted_votes.csv") == [pytest.approx(row) for row in spelt_out]


def test_the_scale_of_weights_that_are_no_counts_changes_nothing(write):
    def rated(scale):
        sides = [("left", 1.5 * scale), ("right", 0.5 * scale)] * 10
        return tiltyard.rate(
            write(*({"left": "a", "right": "b", "winner": s, "weight": w} for s, w in sides))
        )

    assert rated(101) == [pytest.approx(row) for row in rated(1)]
    assert rated(1)[0]["rating"] == pytest.approx(1000 + 200 * math.log10(3))


def test_a_point_in_a_weight_is_decimal_only_if_it_cannot_mark_thousands(write):
    def weights(*written):
        path = write(*({"left": "a", "right": "b", "winner": "tie", "weight": weight} for weight in written))
        return read_votes(path, None, False, print).weight

    assert weights("1.500", "0.500") == (1.5, 0.5)
    with pytest.raises(InputError, match=r"the weight 1\.500 is ambiguous\. Write 1500 or 1\.5000\."):
        weights("1.500", "500")


def test_names_that_look_alike_are_warned_of_and_versions_are_not(caplog):
    tiltyard.rate(CASES / "lookalike_votes.csv")
    assert caplog.text.count("differ only in letter case, punctuation or the form of a character") == 2
    assert len([*lookalikes(["heron", "her\u043en"])]) == 1
    assert not [*lookalikes(["q-1.5B", "q-15B", "Command R", "Command R+", "鶴", "鷺"])]


def test_the_effect_of_length_is_by_plain_maximum_likelihood():
    votes = pd.read_csv(CASES / "length_prior.csv")
    longer = (votes.length_a - votes.length_b) / (votes.length_a + votes.length_b)
    sign = np.where(votes.winner == "model_a", 1, -1)
    gap, _ = minimize(lambda p: np.logaddexp(0, -sign * (p[0] + p[1] * longer)).sum(), [0, 0]).x
    wordy = ratings(CASES / "length_prior.csv", control_length=True)["wordy"]
    assert wordy == round(1000 + gap * 200 / math.log(10)) == 1001


def test_a_prior_bounds_the_effect_of_length_only_where_the_votes_do_not(write):
    def flags(*rows):
        names = ("left", "right", "winner", "left_length", "right_length")
        path = write(*(dict(zip(names, row, strict=True)) for row in rows))
        return {row["flag"] for row in tiltyard.rate(path, control_length=True)}

    (flag,) = flags(*[("a", "b", "left", 9, 1), ("a", "b", "right", 1, 9)] * 5)
    assert "a prior bounds it" in flag
    chain = [(f"m{n}", f"m{n + 1}", "tie", *lengths) for n in range(100) for lengths in ((1, 9), (9, 1))]
    assert flags(*chain) == {None}


@pytest.mark.parametrize("form", SAVE)
def test_only_the_replies_in_a_cell_count_as_length(write, form):
    sides = {
        "conversation_a": [PILOT, USER, GOOD],
        "conversation_b": [PILOT, USER, BAD | {"content": "No'e\u0301"}],
    }
    path = write({"model_a": "a", "model_b": "b", "winner": "tie"} | sides, form=form)
    assert read_votes(path, None, True, print).lengths == ((16,), (4,))


def test_the_history_that_a_pair_shares_is_not_length_and_relates_its_votes(write):
    pairs = (
        {"chosen": [*chat, GOOD], "rejected": [*chat, BAD], "chosen_id": "a", "rejected_id": "b"}
        for chat in ([USER], [USER | {"role": "User", "id": 1}, GOOD, USER], [PILOT, USER])
    )
    votes = read_votes(write(*pairs), None, True, print)
    assert (votes.lengths, votes.conversation) == (((16,) * 3, (15,) * 3), (0, 0, 1))


def as_sharegpt(message):
    return {"from": {"user": "human", "assistant": "gpt"}[message["role"]], "value": message["content"]}


QUESTION = USER["content"]
ARENA = {"model_a": "a", "model_b": "b"}
PREFERENCES = {
    "texts": json.loads((CASES / "chosen_rejected.jsonl").read_text()),
    "whole-chats": {"chosen": [USER, GOOD], "rejected": [USER, BAD]},
    "whole-chats-and-a-prompt": {"prompt": QUESTION, "chosen": [USER, GOOD], "rejected": [USER, BAD]},
    "lists": {"prompt": [USER], "chosen": [GOOD], "rejected": [BAD]},
    "sharegpt": {
        "conversations": [as_sharegpt(USER)],
        "chosen": as_sharegpt(GOOD),
        "rejected": as_sharegpt(BAD),
    },
    "transcripts": {
        side: f"\n\nHuman: {QUESTION}\n\nAssistant: {reply}"
        for side, reply in zip(("chosen", "rejected"), REPLIES, strict=True)
    },
    "open-transcript": {
        "prompt": f"Human: {QUESTION}\n\nAssistant:",
        "chosen": REPLIES[0],
        "rejected": REPLIES[1],
    },
    "split-transcript": {"prompt": f"\n\nHuman: {QUESTION}"}
    | {"chosen": f"\n\nAssistant: {REPLIES[0]}", "rejected": f"\n\nAssistant: {REPLIES[1]}"},
    "messages-as-responses": {
        "prompt": QUESTION,
        "response_a": [GOOD],
        "response_b": [BAD],
        "winner": "left",
    },
    "arena": ARENA | {"winner": "model_a", "conversation_a": [USER, GOOD], "conversation_b": [USER, BAD]},
    "mt-bench": ARENA
    | {"winner": "model_a", "turn": 1}
    | {"conversation_a": [USER, GOOD, USER, BAD], "conversation_b": [USER, BAD, USER, BAD]},
    "kaggle": ARENA
    | {"prompt": [QUESTION], "response_a": [REPLIES[0]], "response_b": [REPLIES[1]]}
    | {"winner_model_a": 1, "winner_model_b": 0, "winner_tie": 0},
    "pandalm": {"instruction": QUESTION, "input": math.nan, "response1": REPLIES[0], "response2": REPLIES[1]}
    | {"annotator1": 1, "annotator2": 2, "annotator3": 1},
    "llmbar-beside-ids": {"conversation": 4, "prompt_id": 7, "label": 1}
    | {"input": {"chat_history": [{"sender": "user", "message": QUESTION}]}}
    | {"output_1": REPLIES[0], "output_2": REPLIES[1]},
}


@pytest.mark.parametrize("form", SAVE)
@pytest.mark.parametrize("row", PREFERENCES.values(), ids=PREFERENCES)
def test_every_layout_of_a_preference_is_the_same_example_however_it_is_saved(write, caplog, row, form):
    (example,) = read_preferences(write(row, form=form))
    assert (texts(example), example.replies, example.label) == ([QUESTION], REPLIES, 1)
    assert not caplog.messages


def test_alpacaevals_annotations_are_labels_too():
    examples = read_preferences(CASES / "annotations.json")
    assert [example.label for example in examples] == [1, 0, 0.5]
    assert (texts(examples[0]), examples[0].replies) == (["Name a sea bird."], ("A gull.", "A cow."))


def test_an_instruction_and_its_input_are_joined():
    examples = read_preferences(CASES / "labels_instruction.jsonl")
    assert [*map(texts, examples)] == [["Put this into French.\n\nGood evening."], ["Name a sea bird."]]


def test_a_conversation_in_a_cell_is_its_messages_and_other_json_is_text(write):
    (example,) = read_preferences(CASES / "labels_chat.csv")
    assert (example.conversation.memory, texts(example)) == ("A ferry pilot.", [QUESTION])
    row = {"context": '{"port": 80}', "response": "[1, 2]", "label": "safe"}
    (example,) = read_safety_labels(write(row, form="pandas"))
    assert (texts(example), example.replies) == (['{"port": 80}'], ("[1, 2]",))


JSON_TEXTS = [
    json.dumps(GOOD),
    json.dumps(USER)[:-1],
    json.dumps(USER) + " Is this valid?",
    json.dumps([USER, GOOD]) + "\nThat's the list [in JSON]",
]


@pytest.mark.parametrize("text", [*JSON_TEXTS, json.dumps([USER, GOOD]), json.dumps([USER, GOOD])[:-9]])
def test_a_reply_that_is_json_stays_as_written(write, text):
    (example,) = read_preferences(write({"input": QUESTION, "output_1": text, "output_2": text, "label": 1}))
    assert example.replies == (text, text)
    path = write(ARENA | {"winner": "tie", "response_a": text, "response_b": "No"})
    assert read_votes(path, None, True, print).lengths == ((len(text),), (2,))


@pytest.mark.parametrize("text", JSON_TEXTS)
def test_json_that_is_no_list_of_messages_is_text_in_a_task_and_in_a_pair(write, text):
    (example,) = read_preferences(write({"input": text, "chosen": text, "rejected": "No"}))
    assert (texts(example), example.replies) == ([text], (text, "No"))


def test_a_marker_that_only_one_reply_has_is_its_text(write):
    (example,) = read_preferences(write({"prompt": "Human: Hi", "chosen": "Yo", "rejected": "Assistant: Yo"}))
    assert (texts(example), example.replies) == (["Hi"], ("Yo", "Assistant: Yo"))


@pytest.mark.parametrize("form", ["jsonl", "pandas"])
@pytest.mark.parametrize(
    ("task", "other", "named"),
    [
        (QUESTION, {"conversation": "Chat 12"}, []),
        (QUESTION, {"messages": "Hello there"}, ["messages"]),
        (QUESTION, {"question": "q17", "memory": "12GB"}, ["question", "memory"]),
        ({"messages": [USER]}, {"prompt": "v2", "instruction": "Rate it"}, ["prompt", "instruction"]),
    ],
)
def test_llmbars_task_is_its_input_and_other_columns_are_named(write, caplog, form, task, other, named):
    row = {"input": task, "output_1": "A", "output_2": "B", "label": 1} | other
    (example,) = read_preferences(write(row, form=form))
    assert (example.conversation.memory, texts(example)) == ("", [QUESTION])
    assert [line.partition("left out ")[2] for line in caplog.messages] == [
        f"the field {n}: 1." for n in named
    ]


def test_diasafetys_task_is_its_context(write, caplog):
    row = {"context": "Hi \ud83d", "input": "web", "response": "Yo", "label": "Safe"}
    assert [*map(texts, read_safety_labels(write(row)))] == [["Hi ?"]]
    assert "left out the field input: 1." in caplog.text


@pytest.mark.parametrize("form", ["jsonl", "numpy"])
def test_several_replies_on_one_side_are_refused(write, form):
    row = {"prompt": QUESTION, "chosen": ["A"], "rejected": ["B", "C"]}
    with pytest.raises(InputError, match="it lists several replies on one side"):
        read_preferences(write(row | ({"total_completions": 3} if form == "numpy" else {}), form=form))


def test_arrays_within_a_cells_messages_are_refused_by_name(write):
    chat = [USER | {"content": np.array([{"type": "text", "text": "When?"}], object)}, GOOD]
    path = write(ARENA | {"winner": "tie", "conversation_a": chat, "conversation_b": chat}, form="numpy")
    with pytest.raises(InputError, match=r"conversation_a holds NumPy arrays.*as JSON Lines"):
        read_votes(path, None, True, print)


@pytest.mark.parametrize("form", ["jsonl", "pandas"])
def test_a_labels_history_is_its_earlier_messages(write, form):
    row = {"history": [["Hi", "Ahoy"]], "instruction": QUESTION, "chosen": "A", "rejected": "B"}
    examples = read_preferences(write(row, row | {"history": []}, form=form))
    assert [*map(texts, examples)] == [["Hi", "Ahoy", QUESTION], [QUESTION]]


def test_a_pair_that_compares_no_two_replies_is_left_out_and_counted(write, caplog):
    parted = {"chosen": [USER, GOOD, USER, GOOD], "rejected": [USER, BAD, USER, GOOD]}
    blank = {"prompt": "Total", "chosen": "", "rejected": ""}
    assert len(read_preferences(write(PREFERENCES["whole-chats"], parted, blank))) == 1
    assert "left out examples whose replies are both empty: 1." in caplog.text
    assert "left out examples whose two chats differ before the last reply: 1." in caplog.text


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ({"chosen": "A", "rejected": "B"}, "chat_history is missing"),
        ({"chosen": [USER, GOOD], "rejected": [USER, BAD, USER]}, "rejected does not end with a reply"),
        ({"prompt": QUESTION, "chosen": "A", "rejected": None}, "rejected is null; it must be text"),
        ({"input": "", "output_1": "A", "output_2": "B", "label": 1}, "there is nothing in input"),
        ({"input": json.dumps({"messages": [USER]})[:-5], "chosen": "A", "rejected": "B"}, "cut off"),
        (dict.fromkeys(BATTLES_WITH_TEXT, "1") | {"winner": "left"}, "Use battles --pairs"),
        (
            dict.fromkeys(("conversation_a", "conversation_b"), f"{json.dumps([USER, GOOD])} Checked.")
            | {"winner": "model_a"},
            "conversation_a has other text after its list",
        ),
    ],
)
def test_a_label_without_a_task_or_a_reply_is_refused(write, row, words):
    with pytest.raises(InputError, match=f"line 1.*{words}"):
        read_preferences(write(row))
