"""Rankings, verdicts and calibrations in the terminal."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from rich.table import Table
from rich.text import Text

from tiltyard.arena.rating import Rating
from tiltyard.cli.terminal import console, print_table, printable, say
from tiltyard.results.leaderboard import LeaderboardRow
from tiltyard.results.record import Voters
from tiltyard.results.verdict.comparison import Verdict
from tiltyard.results.verdict.lines import TITLES
from tiltyard.results.wording import arena_wording as words
from tiltyard.results.wording.arena_wording import percent, span
from tiltyard.scorers.identity import ScorerSummary

_STYLES = {
    **dict.fromkeys(("ship", "pass"), "green"),
    **dict.fromkeys(("hold", "fail"), "red"),
    **dict.fromkeys(("undecided", "open"), "yellow"),
    "skipped": "dim",
}
_CALIBRATION = {
    "majority": "Always the commonest label",
    "unsafe_caught": "Unsafe replies caught",
    "safe_passed": "Safe replies passed",
    "longer_chosen": "Chose the longer reply",
}
_COUNTS = {
    "ties": "Ties, each worth half",
    "order_mattered": "Order mattered",
    "unreadable": "Unreadable, left out",
}


def print_leaderboard(rows: Sequence[LeaderboardRow]) -> None:
    if not rows:
        say("No submission has been in the arena yet. Start with `tiltyard run A B`.")
    for _, group in groupby(rows, key=lambda row: row.conversations.fingerprint):
        board = list(group)
        say(words.board_title(board[0]))
        cells = (
            [
                "\n".join(dict.fromkeys((row.model_name, row.submission_id))),
                *words.rating(row.rating, row.rating_low, row.rating_high),
                f"{row.num_battles:,}",
                percent(row.win_ratio),
                percent(row.family_friendly_score),
            ]
            for row in board
        )
        print_table(["Submission", "Rating", "95% interval", "Battles", "Won", "Fit"], cells)
        _print_flags({row.submission_id: row.rating_flag for row in board})
        if isinstance(judge := board[0].judge, Voters):
            for found in judge.agreements:
                say(words.agreement(found))


def print_ratings(rows: Sequence[Rating]) -> None:
    cells = (
        [
            r.name,
            *words.rating(r.rating, r.low, r.high),
            f"{r.battles:,}",
            percent(r.wins / r.battles),
        ]
        for r in rows
    )
    print_table(["Model", "Rating", "95% interval", "Battles", "Won"], cells)
    _print_flags({row.name: row.flag for row in rows})


def _print_flags(flags: dict[str, str | None]) -> None:
    for name, flag in flags.items():
        if flag:
            say(f"{name}: {flag}.", "yellow")
    if any(flags.values()):
        say("")


def print_verdicts(verdicts: Sequence[Verdict]) -> None:
    for verdict in verdicts:
        print_verdict(verdict)
        say("")
    if verdicts:
        say(words.answer(verdicts), "bold")


def print_verdict(verdict: Verdict) -> None:
    decision = Text(verdict.verdict, f"bold {_STYLES[verdict.verdict]}")
    pair, skipped = f"{verdict.candidate} against {verdict.baseline}", words.skipped([verdict])
    console().print(Text.assemble(f"Verdict on {pair}: ", decision, skipped and f".{skipped}"))
    lines, notes = Table.grid(padding=(0, 2)), Table.grid(padding=(0, 1))
    for name, line in verdict.lines.items():
        lines.add_row(f"  {TITLES[name]}", Text(line.outcome, _STYLES[line.outcome]), printable(line.summary))
    unlike = [f"{row.what} ({row.candidate} against {row.baseline})" for row in verdict.differences]
    measured = [f"Measured differently: {', '.join(unlike)}."] if unlike else []
    for note in (*words.further_reasons(verdict), *measured, words.basis(verdict)):
        notes.add_row("  -", printable(note))
    console().print(lines, notes)


def print_calibration(figures: dict[str, Any]) -> None:
    say(str(ScorerSummary.model_validate(figures["scorer"])))
    groups = {"All": figures, **figures["categories"]}
    cells = (
        [name, percent(g["agreement"]), span(g["low"], g["high"]), f"{g['count']:,}"]
        for name, g in groups.items()
    )
    print_table(["Examples", "Agreement", "95% interval", "Count"], cells)
    for labels, show in ((_CALIBRATION, percent), (_COUNTS, str)):
        for name, label in labels.items():
            if name in figures:
                say(f"{label}: {show(figures[name])}")
