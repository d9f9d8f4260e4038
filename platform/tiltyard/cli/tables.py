"""Records as tables."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.table import Table

from tiltyard.cli.terminal import console, printable
from tiltyard.lifecycle.record import Record
from tiltyard.web.wording import UNKNOWN, duration, figure, summary, unlike

_LEVEL_FIELDS = ("throughput", "latency_mean", "latency_p50", "latency_p90", "latency_p99")


def _print_table(headings: Sequence[str], rows: Iterable[Iterable[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for index, heading in enumerate(headings):
        table.add_column(heading, overflow="fold", no_wrap=index == 0)
    for row in rows:
        table.add_row(*map(printable, row))
    console().print(table, "", sep="")


def print_summary(records: Sequence[Record]) -> None:
    """Side by side, as many as the terminal has room for."""
    across = max(1, (console().width - 26) // 34)
    for start in range(0, len(records), across):
        group = records[start : start + across]
        columns = [summary(record) for record in group]
        rows = ([label, *(column[label] for column in columns)] for label in columns[0])
        _print_table(["", *(record["submission_id"] for record in group)], rows)
    for record in records:
        if record["error"]:
            console().print(printable(f"{record['submission_id']} failed: {record['error']}"), style="red")
    if warning := unlike(list(records)):
        console().print(warning, style="yellow")


def print_details(record: Record) -> None:
    print_summary([record])
    if record["latencies"]:
        _print_levels(record["latencies"])
    if record["stages"]:
        rows = (
            [s["stage"], str(s["attempt"]), s["outcome"], duration(s["seconds"])] for s in record["stages"]
        )
        _print_table(["Stage", "Attempt", "Outcome", "Time"], rows)


def _print_levels(levels: Sequence[Record]) -> None:
    headings = ["Batch size", "Requests/s", "Mean (s)", "p50", "p90", "p99", "Replies", "Failed"]
    rows = (
        [
            str(lv["batch_size"]),
            *(figure(lv[f]) for f in _LEVEL_FIELDS),
            str(lv["succeeded"]),
            str(lv["failed"]),
        ]
        for lv in levels
    )
    _print_table(headings, rows)


def print_list(records: Sequence[Record]) -> None:
    rows = (
        [r["submission_id"], r["status"], r["quantization"] or UNKNOWN, r["timestamp"][:16].replace("T", " ")]
        for r in records
    )
    _print_table(["Submission", "Status", "Quantization", "Submitted (UTC)"], rows)
