"""Results as flat tables. Their columns are fixed, and are the same in a CSV and in a DataFrame."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from tiltyard.load.statistics import Level

TableRow = dict[str, Any]
Columns = Mapping[str, type]

_ROWS_AT_ONCE = 50_000
# Those that hold an unknown value without turning whole numbers into fractions, or text into NaN.
_DTYPES = {str: "string[python]", int: "Int64", float: "float64", bool: "boolean"}
_WITH_INTERVALS = (
    *("throughput", "tokens_per_second", "latency_mean", "latency_p50", "latency_p90", "latency_p99"),
    *("first_token_mean", "first_token_p99", "failure_rate", "cache_hit_rate", "lag_mean"),
)


def _of(kind: type, *names: str) -> dict[str, type]:
    return dict.fromkeys(names, kind)


LEADERBOARD: Columns = {
    "rank": int,
    **_of(str, "submission_id", "model_name", "model_repo", "status"),
    **_of(float, "rating", "rating_low", "rating_high"),
    "rating_flag": str,
    "celo_rating": float,
    "ineligible_reason": str,
    "num_battles": int,
    "num_wins": float,
    **_of(int, "num_ties", "num_unreadable"),
    **_of(float, "win_ratio", "family_friendly_score", "family_friendly_standard_error"),
    **_of(float, "latency_limit", "throughput_3p7s", "throughput_at_limit", "cost_per_1000_replies"),
    **_of(str, "retirement", "safety_model", "judge_model", "judge", "conversations_name", "conversations"),
}
_TIMES: Columns = {
    "batch_size": int,
    "rate": float,
    **_of(float, *(name + end for name in _WITH_INTERVALS for end in ("", "_low", "_high"))),
    **_of(int, "succeeded", "failed", "failed_unmeasured"),
    "generator_limited": bool,
    "traffic": str,
    "latency_limit": float,
}
_LENGTHS: Columns = {
    **_of(float, "input_tokens_mean", "output_tokens_mean", "reply_length_mean"),
    **_of(bool, "replies_empty", "replies_short", "prompts_cut"),
}
LEVELS: Columns = {**_TIMES, **_LENGTHS}
SWEEPS: Columns = {
    **_of(str, "submission_id", "model_name"),
    **_TIMES,
    **_of(str, "quantization", "engine", "hardware", "fingerprint"),
    **_LENGTHS,
}
BATTLES: Columns = {
    **_of(str, "left", "right", "winner"),
    **_of(int, "conversation", "turn", "left_length", "right_length"),
    "order_mattered": bool,
    "margin": float,
    **_of(str, "judge_model", "judge", "conversations"),
}
BATTLES_WITH_TEXT: Columns = {
    **BATTLES,
    **_of(str, "message", "left_reply", "right_reply", "reason_left_as_a", "reason_right_as_a"),
}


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
    """Of the result of a sweep."""
    for given in result["latencies"]:
        level = Level.model_validate(given)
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
    """Built in pieces, as rows take many times the memory of columns."""
    import pandas as pd

    def piece(some: list[TableRow]) -> Any:
        return pd.DataFrame(
            {
                name: pd.Series([_shared(row[name]) for row in some], dtype=_DTYPES[kind])
                for name, kind in columns.items()
            }
        )

    rest = iter(rows)
    pieces = [piece(some) for some in iter(lambda: list(islice(rest, _ROWS_AT_ONCE)), [])]
    return pd.concat(pieces, ignore_index=True) if pieces else piece([])


def _shared(value: Any) -> Any:
    """Millions of battles have only a few names among them."""
    return sys.intern(value) if isinstance(value, str) else value
