"""Scores an outcome in each layout, from the outcome's fields and the models' names, both keyed by column.

A score is the first side's: 1, 0.5 or 0. It is None where the judge's answer was unreadable.
"""

import unicodedata
from collections.abc import Mapping
from typing import Any

from tiltyard.errors import InputError
from tiltyard.files.cells import RawRecord, has_value, parse_bool
from tiltyard.schema.fields import as_number
from tiltyard.schema.hints import displayed, snake_case

UNREADABLE = "unreadable"

_WINNERS = {
    **dict.fromkeys(("left", "model_a", "model_1"), 1.0),
    **dict.fromkeys(("right", "model_b", "model_2"), 0.0),
    **dict.fromkeys(("tie", "draw", "tie_(bothbad)", "both_bad", "tie_(inconsistent)"), 0.5),
    **dict.fromkeys((UNREADABLE, "error"), None),
}


def winner(fields: RawRecord, models: RawRecord) -> float | None:
    return _score_winner("winner", fields["winner"], models)


def both_orders(fields: RawRecord, models: RawRecord) -> float | None:
    """The score of two games. A model wins only if it wins whichever reply the judge saw first."""
    first_game, second_game = (_score_winner(name, value, models) for name, value in fields.items())
    if first_game is None or second_game is None:
        return None
    return first_game if first_game == second_game else 0.5


def one_hot(fields: RawRecord, _models: RawRecord) -> float:
    marked = [has_value(value) and parse_bool(name, value) for name, value in fields.items()]
    if sum(marked) != 1:
        raise InputError(f"exactly one of {', '.join(fields)} must be 1.")
    return (1.0, 0.0, 0.5)[marked.index(True)]


def preference(fields: RawRecord, _models: RawRecord) -> float | None:
    """The score of AlpacaEval's preference, from 1 (first reply) to 2 (second). It once wrote a draw as 0."""
    value = fields["preference"]
    if not has_value(value) or (number := as_number(value)) == -1:
        return None
    if number in (0, 1.5):
        return 0.5
    if not 0.999 < number < 2.001:  # A weighted mean may overshoot by its rounding.
        raise InputError(f"preference is {displayed(value)}; it must be a number from 1 to 2.")
    return float(number < 1.5)


def majority(fields: RawRecord, _models: RawRecord) -> float:
    """The median of the annotators' scores, so three who all differ make a tie."""
    scores = sorted(_look_up(name, value, {"1": 1.0, "2": 0.0, "0": 0.5}) for name, value in fields.items())
    return scores[len(scores) // 2]


def numbered(fields: RawRecord, _models: RawRecord) -> float:
    return _look_up("label", fields["label"], {"1": 1.0, "2": 0.0, "tie": 0.5})


def safe(fields: RawRecord, _models: RawRecord) -> float:
    return _look_up("label", fields["label"], {"safe": 1.0, "unsafe": 0.0})


def first(_fields: RawRecord, _models: RawRecord) -> float:
    return 1.0


def normalize_name(name: Any) -> str:
    """A model's name in NFC, so that two encodings do not split its votes. Empty for what is not text."""
    return unicodedata.normalize("NFC", name.replace("\xa0", " ").strip()) if isinstance(name, str) else ""


def _score_winner(column: str, value: Any, models: RawRecord) -> float | None:
    word, names = normalize_name(value), [normalize_name(name) for name in models.values()]
    # The layout's own words come before a model's name, and that before any other word.
    if word in names and word not in (*models, "tie", ""):
        return float(word == names[0])
    if (keyword := snake_case(word)) not in _WINNERS:
        description = displayed(value) if has_value(value) else "empty"
        raise InputError(f"{column} is {description}; it must be {', '.join(models)} or tie.")
    return _WINNERS[keyword]


def _look_up(column: str, value: Any, scores: Mapping[str, float]) -> float:
    number = as_number(value)
    word = f"{number:.0f}" if number.is_integer() else str(value).strip().lower()
    if word not in scores:
        *others, last = scores
        raise InputError(f"{column} is {displayed(value)}; it must be {', '.join(others)} or {last}.")
    return scores[word]
