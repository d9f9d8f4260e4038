"""Reading a file of votes."""

import json
import re
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tiltyard.arena.lookalikes import lookalikes
from tiltyard.arena.rating import Votes
from tiltyard.errors import InputError
from tiltyard.files.cells import RawRecord, has_value, parse_bool
from tiltyard.files.layouts import OUTCOMES, VOTES, outcome_layout
from tiltyard.files.messages import is_whole_chat, opening_words, read_sides, reply_lengths, unpack
from tiltyard.files.outcomes import normalize_name
from tiltyard.files.tables import read_rows
from tiltyard.progress import Log
from tiltyard.schema.fields import THOUSANDS, as_number
from tiltyard.schema.hints import displayed, shortened, snake_case, suggest

_CONVERSATION_COLUMNS = (
    "conversation_id",
    "conversation",
    "question_id",
    "prompt_id",
    "prompt",
    "instruction",
)
_MISSING_VALUES = {"", "NA", "N/A", "n/a", "#N/A", "NaN", "nan"}  # As R, Excel and pandas write them.
_LENGTH_COLUMNS = (("left_length", "right_length"), ("length_a", "length_b"))
_REPLY_COLUMNS = tuple(
    dict.fromkeys(layout.replies for layout in OUTCOMES if layout.models and layout.replies)
)
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")
_MIN_WEIGHT, _MAX_WEIGHT = 1e-9, 1e9


class _Vote(NamedTuple):
    left: str
    right: str
    score: float
    weight: float
    left_length: float
    right_length: float


def read_votes(path: Path, group_by: str | None, control_length: bool, log: Log) -> Votes:
    """The file's votes. Every assumption that is made, and every row that is left out, goes to `log`."""
    votes: list[_Vote] = []
    conversations: list[int] = []
    numbers: dict[str | int, int] = {}
    left_out: Counter[str] = Counter()
    written_weights: set[str] = set()
    judges, column = set(), group_by and snake_case(group_by)
    for index, (where, row) in enumerate(read_rows(path, VOTES)):
        try:
            if index == 0:
                column = _conversation_column(row, column)
            vote, group = _vote(row, control_length), _group(row, column)
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
        if isinstance(vote, str):
            left_out[vote] += 1
            continue
        votes.append(vote)
        # A vote that names no conversation shares none.
        conversations.append(numbers.setdefault(index if group in _MISSING_VALUES else group, len(numbers)))
        judges.add(_judge(row))
        written_weights.add(_text(row.get("weight")))

    for reason, count in left_out.items():
        log(f"Left out {count:,} of the votes, in which {reason}.")
    if not votes:
        raise InputError(f"{path}: there is no vote between two models in it.")
    _refuse_thousands(written_weights, path)
    if len(judges) > 1:
        log(f"These ratings pool the votes of {len(judges):,} judges.")
    lefts, rights, scores, weights, left_lengths, right_lengths = zip(*votes, strict=True)
    for name, other in lookalikes({*lefts, *rights}):
        differences = "letter case, punctuation or the form of a character"
        log(f"{name} and {other} differ only in {differences}, and are rated as two models.")
    if column:
        same = "opening" if column == "chosen" else column
        log(f"Votes with the same {same} count as related, which makes {len(numbers):,} groups.")
    else:
        log("No column names a conversation, so the intervals take the votes as independent.")
    # Weights that are not counts must not narrow the intervals, so each row stays one observation.
    if are_relative := not all(weight.is_integer() for weight in weights):
        log("The weights are not all whole, so they are scaled to a mean of 1.")
        mean = sum(weights) / len(weights)
        weights = tuple(weight / mean for weight in weights)
    elif max(weights) > 1:
        log(f"Each row counts as many times as its weight, which makes {sum(weights):,.0f} votes.")
    return Votes(
        lefts,
        rights,
        scores,
        tuple(conversations) if column or are_relative else None,
        (left_lengths, right_lengths) if control_length else None,
        weights,
    )


def _vote(row: RawRecord, control_length: bool) -> _Vote | str:
    """The row's vote, or the reason to leave the row out."""
    if has_value(row.get("anony")) and not parse_bool("anony", row["anony"]):
        return "the voter saw the models' names"
    layout = outcome_layout(row, VOTES)
    left, right = (_name(row, side) for side in layout.models)
    if (score := layout.score_of(row)) is None:
        return "the judge's answer was unreadable"
    if left == right:
        return "a model met itself"
    if not (weight := _weight(row.get("weight", 1))):
        return "the weight is 0"
    return _Vote(left, right, score, weight, *(_lengths(row) if control_length else (0.0, 0.0)))


def _conversation_column(row: RawRecord, group_by: str | None) -> str | None:
    if not group_by:
        in_pairs = "chosen" if is_whole_chat(unpack("chosen", row.get("chosen"))) else None
        return next((name for name in _CONVERSATION_COLUMNS if name in row), in_pairs)
    if group_by not in row and group_by != "none":
        hint = suggest(group_by, [*map(shortened, row), "none"])
        raise InputError(f"there is no column {group_by} to group by. {hint}")
    return group_by if group_by in row else None


def _group(row: RawRecord, column: str | None) -> str:
    """The row's conversation. A chosen/rejected pair names none, so its opening message stands in."""
    value = row.get(column) if column else None
    return opening_words(unpack(column, value)) if column == "chosen" else _text(value)


def _judge(row: RawRecord) -> str:
    """The name of the row's judge. MT-Bench lists the judge, and then its prompt."""
    judge = row.get("judge", row.get("annotator"))
    return _text(judge[:1] if isinstance(judge, list) else judge)


def _text(value: Any) -> str:
    if value is None:
        return ""
    return value.strip() if isinstance(value, str) else json.dumps(value, sort_keys=True)


def _name(row: RawRecord, side: str) -> str:
    name = normalize_name(row[side])
    if not name or "\n" in name or _LONE_SURROGATE.search(name):
        raise InputError(f"{side} is {displayed(row[side])}; it must be a model's name.")
    return sys.intern(name)


def _weight(cell: Any) -> float:
    if (weight := as_number(cell)) != 0 and not _MIN_WEIGHT <= weight <= _MAX_WEIGHT:
        rule = "a number from 0 to a billion, with a point for decimals and no mark for thousands"
        raise InputError(f"weight is {displayed(cell)}; it must be {rule}.")
    return weight


def _refuse_thousands(weights: set[str], path: Path) -> None:
    """Raises if every weight with a point looks like 1.000. One such as 0.5 shows that points are decimal."""
    with_points = sorted(weight for weight in weights if "." in weight)
    if with_points and all(map(THOUSANDS.fullmatch, with_points)):
        first, whole = with_points[0], with_points[0].replace(".", "")
        raise InputError(f"{path}: the weight {first} is ambiguous. Write {whole} or {first}0.")


def _lengths(row: RawRecord) -> Sequence[float]:
    for columns in _LENGTH_COLUMNS:
        if all(name in row for name in columns):
            return [_length(row, name) for name in columns]
    for replies in _REPLY_COLUMNS:
        if all(name in row for name in replies):
            return reply_lengths(*read_sides(row, replies))
    choices = " or ".join(",".join(pair) for pair in _LENGTH_COLUMNS + _REPLY_COLUMNS)
    raise InputError(f"to control for length, it needs {choices}.")


def _length(row: RawRecord, column: str) -> float:
    # Not 1.000, which is one in some places and a thousand in others.
    written = re.sub(r"(?<=\d)[,\s](?=\d{3}\b)", "", _text(row[column]))
    length = as_number(written)
    if not (length.is_integer() and 0 <= length < 1e15) or re.search(r"\.\d{3}$", written):
        raise InputError(f"{column} is {displayed(row[column])}; it must be a whole number.")
    return length
