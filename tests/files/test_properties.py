"""Every reader, on files that Hypothesis damages or saves in other ways."""

import csv
import io
import json
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tiltyard import InputError
from tiltyard.arena.labels import read_preferences, read_safety_labels
from tiltyard.arena.votes import read_votes
from tiltyard.chat.conversation_files import read_conversation, read_conversations
from tiltyard.files import records
from tiltyard.files.documents import parse_body
from tiltyard.settings.operator import Settings, read_settings
from tiltyard.submissions.reading import read_submission


def submission(path):
    return read_submission(path, Settings())


def votes(path):
    return read_votes(path, None, True, lambda line: None)


SAMPLES = {
    "submission": (
        submission,
        'model_repo: hf.co/a/b/tree/c\ngeneration_params: &p\n  stopping_words: ["\\n"]\n',
    ),
    "page": (
        submission,
        "a\n\nsubmission_id: a\ndeveloper_uid: d\nmodel_repo: a/b\nbest_of: 2\n"
        "generation_params: {'best_of': 2}\nformatter: {'bot_template': '{message}\\n'}\nlog",
    ),
    "settings": (
        read_settings,
        "gpus: 0\nsweep_batch_sizes: [1, 2]\njudge_url: http://h/v1\njudge_model: m\n",
    ),
    "request": (read_conversation, '{"tag": "t", "chat_history": [{"sender": "user", "message": "Hi"}]}'),
    "openai": (
        read_conversations,
        '{"messages": [{"role": "user", "name": "n", "content": [{"text": "Hi"}]}]}',
    ),
    "sharegpt": (
        read_conversations,
        '[{"system": "s", "conversations": [{"from": "human", "value": "Hi"}]}]',
    ),
    "votes": (votes, 'left,right,winner,length_a,length_b\na,"b",tie,1,2\n'),
    "json-votes": (
        votes,
        '{"left": "a", "right": "b", "winner": "a", "left_reply": [{}], "right_reply": "r"}',
    ),
    "preferences": (read_preferences, '{"input": "i", "output_1": "a", "output_2": "b", "label": 1}'),
    "safety": (read_safety_labels, "context;response;label\nHi;Yo;Safe\n"),
    "body": (lambda path: parse_body(path.read_bytes(), "The request"), '{"a": [1, 2.5, "b", null]}'),
}
SYNTAX = [
    *"{}[],:\"'\n\r\t#&*!|>%-?\\ \x1a\ufeff",
    "\\ud800",
    "<<: ",
    "!!set ",
    "*p",
    "null",
    "NaN",
    "1e999",
    "True",
]
PIECES = st.sampled_from([piece.encode() for piece in SYNTAX]) | st.binary(max_size=3)
VALUES = [None, True, 7, float("nan"), "", "\ud800", "a\nb", [], [None], {}, {"role": []}, [{"text": 1}]]
WORDS = st.sampled_from(["NA", "007", "1.10", "null", "=1+1", "Zoë’s", 'a "b"', "a,b;c|d", "x\ty", "€5"])  # noqa: RUF001


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("properties") / "file"


def read_or_refuse(reader, path, content):
    path.write_bytes(content)
    try:
        reader(path)
    except InputError as refusal:
        assert 0 < len(str(refusal).encode()) < 5000  # It can be printed, and read.


@pytest.mark.parametrize(("reader", "sample"), SAMPLES.values(), ids=SAMPLES)
def test_any_bytes_give_a_result_or_a_refusal(path, reader, sample):
    path.write_text(sample)
    assert reader(path)

    @given(
        st.lists(st.tuples(st.integers(0, len(sample)), st.integers(0, 8), PIECES), max_size=3), st.binary()
    )
    def check(edits, noise):
        content = sample.encode()
        for place, length, piece in edits:
            content = content[:place] + piece + content[place + length :]
        read_or_refuse(reader, path, content)
        read_or_refuse(reader, path, noise)

    check()


def replacements(value, other):
    """The value, with each part of it in turn replaced."""
    yield other
    if isinstance(value, dict):
        for key, part in value.items():
            yield from (value | {key: changed} for changed in replacements(part, other))
    elif isinstance(value, list):
        yield from ([changed] for changed in replacements(value[0], other))


@pytest.mark.parametrize("other", VALUES, ids=ascii)
def test_any_value_anywhere_in_a_record_gives_a_result_or_a_refusal(path, other):
    for name in ("request", "openai", "sharegpt", "json-votes", "preferences"):
        reader, sample = SAMPLES[name]
        for changed in replacements(json.loads(sample), other):
            read_or_refuse(reader, path, json.dumps(changed).encode())


@st.composite
def savers(draw):
    ending = draw(st.sampled_from(["\n", "\r\n", "\r", "\n\n"]))
    encoding = draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]))
    return lambda text: text.replace("\n", ending).encode(encoding)


CASES = st.sampled_from([str.lower, str.upper, str.title])


@given(
    st.lists(st.lists(WORDS, min_size=2, max_size=2, unique=True), min_size=1, max_size=4),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["", "Votes, in May\n", "\n;;\n"]),
    CASES,
    savers(),
)
def test_a_table_is_the_same_however_it_is_saved(path, pairs, separator, quoting, title, case, save):
    table = io.StringIO()
    writer = csv.writer(table, delimiter=separator, quoting=quoting, lineterminator="\n")
    writer.writerow(map(case, ("left", "right", "winner", "length_a", "length_b")))
    writer.writerows((left, right, right, 1, 2) for left, right in pairs)
    path.write_bytes(save(title + table.getvalue()))
    found = votes(path)
    assert [*zip(found.left, found.right, found.score, strict=True)] == [(*pair, 0) for pair in pairs]


@given(WORDS.filter(str.isprintable), CASES, savers())
def test_a_submission_and_settings_are_the_same_however_they_are_saved(path, name, case, save):
    quoted = json.dumps(name, ensure_ascii=False)
    path.write_bytes(save(f"{case('model_repo')}: a/b\n{case('model_name')}: {quoted}\n"))
    assert submission(path).model_name == name
    path.write_bytes(save(f"{case('judge_url')}: http://h/v1\n{case('judge_model')}: {quoted}\n"))
    assert read_settings(path).judge_model == name


@given(
    st.lists(WORDS, min_size=1, max_size=4),
    st.sampled_from([None, 1]),
    st.booleans(),
    st.integers(1, 50),
    savers(),
)
def test_conversations_are_the_same_however_saved_and_wherever_a_chunk_ends(
    path, texts, indent, listed, chunk, save
):
    chats = [
        {"id": -1.5e3, "messages": [{"role": "user", "content": words, "seen": True}]} for words in texts
    ]
    lines = (json.dumps(value, indent=indent, ensure_ascii=False) for value in ([chats] if listed else chats))
    path.write_bytes(save("\n".join(lines)))
    with patch.object(records, "CHUNK_SIZE", chunk):
        assert [chat.chat_history[0].message for chat in read_conversations(path)] == texts
