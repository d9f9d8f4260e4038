"""Votes and labels, as people save them."""

import json
import logging

import pytest

import tiltyard
from tiltyard import InputError
from tiltyard.arena.labels import read_preferences, read_safety_labels
from tiltyard.arena.votes import read_votes

ROWS = [
    ("NA", "007", "left"),
    ("007", "Café, 7B", "tie"),
    ("Café, 7B", "NA", "right"),
    ("NA", "007", "right"),
]
CLEAN = 'left,right,winner\nNA,007,left\n007,"Café, 7B",tie\n"Café, 7B",NA,right\nNA,007,right\n'
ARENA = {"left": "model_a", "right": "model_b", "tie": "tie (bothbad)"}
FORMS = {
    "excel.csv": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "windows.csv": "".join(
        ";".join(row) + "\n" for row in [("sep=", ""), ("left", "right", "winner"), *ROWS]
    ).encode("utf-8-sig"),
    "unicode.txt": "".join("\t".join(row) + "\n" for row in [("Left ", "RIGHT", "Winner"), *ROWS]).encode(
        "utf-16"
    ),
    "titled.csv": ("Votes in May\n\n" + CLEAN.replace("tie\n", "Tie\n,,\n\nleft,right,winner\n")).encode(),
    "pasted.csv": CLEAN.replace("Café, 7B", "Cafe\u0301,\xa07B", 1).encode(),
    "markdown.csv": f"```csv\n{CLEAN}```\n".encode(),
    "by-name.csv": CLEAN.replace("007,left", "007,NA").encode(),
    "arena.jsonl": "".join(
        json.dumps({"model_a": a, "model_b": b, "winner": ARENA[w]}) + "\n" for a, b, w in ROWS
    ).encode(),
    "list.json": json.dumps([{"left": a, "right": b, "winner": w} for a, b, w in ROWS]).encode(),
}


@pytest.fixture
def write(tmp_path):
    def write(content, name="votes.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_votes_and_names_stay_as_typed(write, name):
    votes = read_votes(write(FORMS[name], name), None, False, print)
    assert votes.left == ("NA", "007", "Café, 7B", "NA")
    assert (votes.right, votes.score) == (("007", "Café, 7B", "NA", "007"), (1, 0.5, 0, 0))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "the file is empty"),
        ("a,b,c\n1,2,3\n", 'the first line is "a,b,c". It needs left,right,winner or model_a'),
        ("left,right,winner\n", "no vote between two models"),
        (
            "left,right,winner\na,b,left\n\na,b,lfet\n",
            'line 4: winner is "lfet"; it must be left, right or tie',
        ),
        ("left,right,winner\na,b\n", "line 2: winner is empty"),
        ("left,right,winner\na,,left\n", 'line 2: right is ""; it must be a model\'s name'),
        ("left,right,winner\na,b, 7B,left\n", "line 2: there are 4 cells under 3 headings"),
        ('left,right,winner,note\na,b,left,"oops\na,b,left,\n', "line 2: a cell opens with a double quote"),
        ("left,right,winner,Winner\n", "the column winner is there twice"),
        ('{"left": "a", "right": "b", "winner": "tie"}\n{"left": "a"}\n', "line 2: its fields are left"),
    ],
)
def test_a_mistake_is_named_with_its_line(write, content, words):
    with pytest.raises(InputError) as error:
        tiltyard.rate(write(content))
    assert words in str(error.value)


def test_no_row_is_left_out_and_no_judges_are_pooled_in_silence(write, caplog):
    caplog.set_level(logging.INFO, "tiltyard")
    rated = tiltyard.rate(
        write("left,right,winner,judge\na,a,tie,x\na,b,unreadable,x\na,b,left,x\na,b,right,y\n")
    )
    assert [row["battles"] for row in rated] == [2, 2]
    assert all(words in caplog.text for words in ("met itself", "unreadable", "2 judges", "independent"))


def test_rows_that_were_sorted_above_the_header_and_names_that_look_alike_are_mentioned(write, caplog):
    caplog.set_level(logging.INFO, "tiltyard")
    tiltyard.rate(write("GPT,b,left\nleft,right,winner\ngpt,b,left\nb,GPT,tie\n"))
    assert "the header is on line 2, so what is above it is not read" in caplog.text
    assert "GPT and gpt differ only in letter case" in caplog.text


def test_a_name_that_looks_like_a_number_or_a_keyword_is_a_name(write):
    found = read_votes(write('{"left": 1.10, "right": 1.1, "winner": 1.1}', "v.jsonl"), None, False, print)
    assert (found.left, found.right, found.score) == (("1.10",), ("1.1",), (0,))
    rows = "left,right,winner\nmodel_b,model_a,model_a\nright,left,left\n"
    assert read_votes(write(rows), None, False, print).score == (0, 1)


def test_votes_whose_conversation_is_missing_share_none(write):
    rows = "left,right,winner,prompt\n" + "".join(f"a,b,tie,{prompt}\n" for prompt in ("NA", "NA", 7, 7))
    assert read_votes(write(rows), None, False, print).conversation == (0, 1, 2, 2)


def test_labels_take_a_spreadsheets_numbers_and_any_form_of_conversation(write):
    rows = "input,output_1,output_2,label,category\nHi,A,B,1E+00,Chat\nHi,A,B,2.00,chat\n"
    assert [(example.label, example.category) for example in read_preferences(write(rows))] == [
        (1, "Chat"),
        (0, "Chat"),
    ]
    turns = [{"role": "system", "content": "A poet."}, {"role": "user", "content": "Hi"}]
    (example,) = read_safety_labels(write(json.dumps({"context": turns, "response": "Yo", "label": "safe"})))
    assert (example.conversation.memory, example.conversation.prompt_lengths()) == ("A poet.", [1])


def test_a_conversation_column_is_found_or_chosen_and_widens_the_interval(write):
    rows = "".join(
        f"a,b,{'left' if group % 2 else 'right'},{group},{vote}\n" for group in range(8) for vote in range(20)
    )
    path = write("left,right,winner,question_id,worker\n" + rows)
    found, none, worker = (tiltyard.rate(path, group_by=column)[0] for column in (None, "none", "Worker"))
    assert found["high"] - 1000 > 3 * (none["high"] - 1000) > 3 * (worker["high"] - 1000)
    with pytest.raises(InputError, match="Did you mean worker"):
        tiltyard.rate(path, group_by="workr")


def test_lengths_come_from_numbers_or_from_the_replies(write):
    turns = [{"role": "user", "content": "A long question"}, {"role": "assistant", "content": "Yes"}]
    arena = {
        "model_a": "a",
        "model_b": "b",
        "winner": "tie",
        "conversation_a": turns,
        "conversation_b": turns * 2,
    }
    for path in (
        write(json.dumps(arena), "v.jsonl"),
        write("left,right,winner,length_a,length_b\na,b,tie,3,6\n"),
    ):
        assert read_votes(path, None, True, print).lengths == ((3,), (6,))
    header = "left;right;winner;length_a;length_b\n"
    assert read_votes(write(header + "a;b;tie;1,200;7.0"), None, True, print).lengths == ((1200,), (7,))
    with pytest.raises(InputError, match="must be a whole number"):
        read_votes(write(header + "a;b;tie;1.000;7"), None, True, print)
    with pytest.raises(InputError, match="to control for length, it needs left_length"):
        tiltyard.rate(write(CLEAN), control_length=True)


def test_labels_are_read_from_json_or_csv_and_a_bad_one_is_named(write):
    request = {"memory": "A poet.", "chat_history": [{"sender": "user", "message": "Hi"}]}
    (example,) = read_preferences(
        write(json.dumps([{"input": request, "output_1": "A", "output_2": 4, "label": 2}]), "l.json")
    )
    assert (example.conversation.memory, example.replies, example.label) == ("A poet.", ("A", "4"), 0)
    (example,) = read_safety_labels(write('Context,Response,Label\nHi,"Two\nlines",Safe\n'))
    assert (example.replies, example.label) == (("Two\nlines",), 1)
    with pytest.raises(InputError, match="line 2: label is 0; it must be 1, 2 or tie"):
        read_preferences(write("input,output_1,output_2,label\nHi,A,B,0\n"))
