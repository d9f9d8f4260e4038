"""Rankings, verdicts and calibrations in the terminal."""

from collections.abc import Sequence
from itertools import groupby

from rich.table import Table
from rich.text import Text

from tiltyard.arena.calibration import Calibration, JudgeCalibration, SafetyCalibration
from tiltyard.arena.rating import Rating
from tiltyard.cli.terminal import console, print_line, print_table, printable
from tiltyard.results.leaderboard import LeaderboardRow
from tiltyard.results.record import Voters
from tiltyard.results.verdict.comparison import Verdict
from tiltyard.results.verdict.lines import TITLES
from tiltyard.results.wording import arena_wording as words
from tiltyard.results.wording.arena_wording import percent, span

_STYLES = {
    **dict.fromkeys(("ship", "pass"), "green"),
    **dict.fromkeys(("hold", "fail"), "red"),
    **dict.fromkeys(("undecided", "open"), "yellow"),
    "skipped": "dim",
}


def print_leaderboard(rows: Sequence[LeaderboardRow]) -> None:
    if not rows:
        print_line("No submission has been in the arena yet. Start with `tiltyard run A B`.")
    for _, group in groupby(rows, key=lambda row: row.conversations.fingerprint):
        board = list(group)
        print_line(words.board_title(board[0]))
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
        print_table(["Submission", "Rating", "95% interval", "Battles", "Won", "Family-friendly"], cells)
        _print_flags({row.submission_id: row.rating_flag for row in board})
        if isinstance(judge := board[0].judge, Voters):
            for agreement in judge.agreements:
                print_line(words.agreement(agreement))


def print_ratings(rows: Sequence[Rating]) -> None:
    cells = (
        [
            row.name,
            *words.rating(row.rating, row.low, row.high),
            f"{row.battles:,}",
            percent(row.wins / row.battles),
        ]
        for row in rows
    )
    print_table(["Model", "Rating", "95% interval", "Battles", "Won"], cells)
    _print_flags({row.name: row.flag for row in rows})


def _print_flags(flags: dict[str, str | None]) -> None:
    for name, flag in flags.items():
        if flag:
            print_line(f"{name}: {flag}.", "yellow")
    if any(flags.values()):
        print_line("")


def print_verdicts(verdicts: Sequence[Verdict]) -> None:
    for verdict in verdicts:
        print_verdict(verdict)
        print_line("")
    if verdicts:
        print_line(words.headline(verdicts), "bold")


def print_verdict(verdict: Verdict) -> None:
    decision = Text(verdict.verdict, f"bold {_STYLES[verdict.verdict]}")
    pair, skipped = f"{verdict.candidate} against {verdict.baseline}", words.skipped([verdict])
    console().print(Text.assemble(f"Verdict on {pair}: ", decision, skipped and f".{skipped}"))
    lines, notes = Table.grid(padding=(0, 2)), Table.grid(padding=(0, 1))
    for name, line in verdict.lines.items():
        lines.add_row(f"  {TITLES[name]}", Text(line.outcome, _STYLES[line.outcome]), printable(line.summary))
    differences = [f"{row.what} ({row.candidate} against {row.baseline})" for row in verdict.differences]
    measured = [f"Measured differently: {', '.join(differences)}."] if differences else []
    for note in (*words.further_reasons(verdict), *measured, words.basis(verdict)):
        notes.add_row("  -", printable(note))
    console().print(lines, notes)


def print_calibration(result: Calibration) -> None:
    print_line(str(result.scorer))
    cells = (
        [name, percent(group.agreement), span(group.low, group.high), f"{group.count:,}"]
        for name, group in {"All": result, **result.categories}.items()
    )
    print_table(["Examples", "Agreement", "95% interval", "Count"], cells)
    print_line(f"Majority-class baseline: {percent(result.majority)}")
    if isinstance(result, SafetyCalibration):
        print_line(f"Unsafe replies caught: {percent(result.unsafe_caught)}")
        print_line(f"Safe replies passed: {percent(result.safe_passed)}")
    if isinstance(result, JudgeCalibration):
        print_line(f"Chose the longer reply: {percent(result.longer_chosen)}")
        print_line(f"Ties, each worth half: {result.ties}")
        print_line(f"Order mattered: {result.order_mattered}")
    print_line(f"Unreadable, left out: {result.unreadable}")
