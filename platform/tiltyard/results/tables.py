"""Results as flat tables. Their columns are fixed, and are the same in a CSV and in a DataFrame."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, TypedDict, get_args, get_type_hints

from tiltyard.load.statistics import Level

TableRow = dict[str, Any]  # A row as the Python API returns it.
Columns = Mapping[str, type]

_CHUNK_ROWS = 50_000
# The pandas types that hold an unknown value without turning whole numbers into fractions, or text into NaN.
_DTYPES = {str: "string[python]", int: "Int64", float: "float64", bool: "boolean"}
_WITH_INTERVALS = (
    *("throughput", "tokens_per_second", "latency_mean", "latency_p50", "latency_p90", "latency_p99"),
    *("first_token_mean", "first_token_p99", "failure_rate", "cache_hit_rate", "lag_mean"),
)


def _typed(kind: type, *names: str) -> dict[str, type]:
    return dict.fromkeys(names, kind)


LEADERBOARD: Columns = {
    "rank": int,
    **_typed(str, "submission_id", "model_name", "model_repo", "status"),
    **_typed(float, "rating", "rating_low", "rating_high"),
    "rating_flag": str,
    "celo_rating": float,
    "ineligible_reason": str,
    "num_battles": int,
    "num_wins": float,
    **_typed(int, "num_ties", "num_unreadable"),
    **_typed(float, "win_ratio", "family_friendly_score", "family_friendly_standard_error"),
    **_typed(float, "latency_limit", "throughput_3p7s", "throughput_at_limit", "cost_per_1000_replies"),
    **_typed(
        str, "retirement", "safety_model", "judge_model", "judge", "conversations_name", "conversations"
    ),
}
_TIMES: Columns = {
    "batch_size": int,
    "rate": float,
    **_typed(float, *(name + end for name in _WITH_INTERVALS for end in ("", "_low", "_high"))),
    **_typed(int, "succeeded", "failed", "failed_unmeasured"),
    "generator_limited": bool,
    "traffic": str,
    "latency_limit": float,
}
_LENGTHS: Columns = {
    **_typed(float, "input_tokens_mean", "output_tokens_mean", "reply_length_mean"),
    **_typed(bool, "replies_empty", "replies_short", "prompts_cut"),
}
LEVELS: Columns = {**_TIMES, **_LENGTHS}
SWEEPS: Columns = {
    **_typed(str, "submission_id", "model_name"),
    **_TIMES,
    **_typed(str, "quantization", "engine", "hardware", "fingerprint"),
    **_LENGTHS,
}


class BattleRow(TypedDict):
    left: str  # These two are submission ids.
    right: str
    winner: str  # left, right, tie or unreadable.
    conversation: int  # From 1.
    turn: int
    left_length: int  # In characters.
    right_length: int
    order_mattered: bool | None  # None for a vote, and for an unreadable battle.
    margin: float | None
    judge_model: str
    judge: str  # These two are fingerprints.
    conversations: str


class BattleTexts(TypedDict):
    message: str  # The user's last.
    left_reply: str
    right_reply: str
    reason_left_as_a: str | None  # The judge's reason, with the left reply shown first.
    reason_right_as_a: str | None


def _columns_of(row: type) -> Columns:
    return {name: (get_args(hint) or [hint])[0] for name, hint in get_type_hints(row).items()}


BATTLES = _columns_of(BattleRow)
BATTLES_WITH_TEXT: Columns = {**BATTLES, **_columns_of(BattleTexts)}


def leaderboard_rows(board: Iterable[TableRow]) -> Iterator[TableRow]:
    for row in board:
        judge = row["judge"] or {}
        yield row | {
            "retirement": row["retirement"] and row["retirement"].get("reason"),
            "safety_model": row["safety"] and row["safety"]["classifier"]["model"],
            "judge_model": judge.get("model"),
            "judge": judge.get("fingerprint"),
            "conversations_name": row["conversations"]["name"],
            "conversations": row["conversations"]["fingerprint"],
        }


def level_rows(result: Mapping[str, Any]) -> Iterator[TableRow]:
    """A row of `LEVELS` for each level of a sweep's result."""
    for level in map(Level.model_validate, result["latencies"]):
        row = level.model_dump() | {name: result[name] for name in ("traffic", "latency_limit")}
        for name in _WITH_INTERVALS:
            row[f"{name}_low"], row[f"{name}_high"] = level.intervals.get(name, (None, None))
        yield {name: row[name] for name in LEVELS}


def sweep_rows(records: Iterable[TableRow]) -> Iterator[TableRow]:
    from tiltyard.engines.hardware import Hardware

    for record in records:
        levels = (record["latencies"] or []) + (record["rate_latencies"] or [])
        hardware = record["hardware"] and str(Hardware.model_validate(record["hardware"]))
        for level in level_rows(record | {"latencies": levels, "traffic": record["sweep_traffic"]}):
            row = record | level | {"hardware": hardware}
            yield {name: row[name] for name in SWEEPS}


def frame(columns: Columns, rows: Iterable[TableRow]) -> Any:
    """A DataFrame of the rows. It is built in chunks, as rows take many times the memory of columns."""
    import pandas as pd

    def chunk_frame(chunk: list[TableRow]) -> Any:
        values = {name: [_interned(row[name]) for row in chunk] for name in columns}
        return pd.DataFrame({name: pd.Series(values[name], dtype=_DTYPES[columns[name]]) for name in columns})

    rest = iter(rows)
    frames = [chunk_frame(chunk) for chunk in iter(lambda: list(islice(rest, _CHUNK_ROWS)), [])]
    return pd.concat(frames, ignore_index=True) if frames else chunk_frame([])


def _interned(value: Any) -> Any:
    """The value, interned if it is text: millions of battles have only a few names among them."""
    return sys.intern(value) if isinstance(value, str) else value
