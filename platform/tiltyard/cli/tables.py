"""Records as tables."""

from collections.abc import Sequence

from tiltyard.cli.terminal import console, print_table, say
from tiltyard.load.results import SweepReport
from tiltyard.load.statistics import Level
from tiltyard.results.record import Record
from tiltyard.results.tables import TableRow
from tiltyard.results.wording import load_wording
from tiltyard.results.wording.arena_wording import UNKNOWN
from tiltyard.results.wording.record_wording import duration, figure, status, summary, unlike


def print_summary(records: Sequence[Record]) -> None:
    """Side by side, as many as the terminal has room for."""
    across = max(1, (console().width - 26) // 34)
    for start in range(0, len(records), across):
        group = records[start : start + across]
        columns = [summary(record) for record in group]
        rows = ([label, *(column[label] for column in columns)] for label in columns[0])
        print_table(["", *(record.submission_id for record in group)], rows)
    for record in records:
        if record.error:
            say(f"{record.submission_id} failed: {record.error}", "red")
    if warning := unlike(list(records)):
        say(warning, "yellow")


def print_details(record: Record) -> None:
    print_summary([record])
    if record.latencies:
        _print_levels(record.latencies + (record.rate_latencies or ()), record.sweep_traffic)
    if record.stages:
        rows = ([s.stage, str(s.attempt), s.outcome, duration(s.seconds)] for s in record.stages)
        print_table(["Stage", "Attempt", "Outcome", "Time"], rows)


def print_sweep(result: SweepReport) -> None:
    _print_levels(result.latencies, result.traffic)
    if (throughput := result.throughput_at_limit) is not None:
        limit = result.latency_limit
        say(f"The highest throughput found within a mean of {limit:g} s: {figure(throughput)} requests/s")


def print_sweeps(rows: Sequence[TableRow]) -> None:
    if not rows:
        say("No sweep is stored for these. `tiltyard run` makes one for each submission.")
        return
    names = ("batch_size", "rate", "throughput", "latency_mean", "latency_p90", "succeeded", "failed")
    cells = (
        [row["submission_id"], *(str(v) if isinstance(v := row[name], int) else figure(v) for name in names)]
        for row in rows
    )
    headings = ["In flight", "Arrivals/s", "Requests/s", "Mean (s)", "p90 (s)", "Replies", "Failed"]
    print_table(["Submission", *headings], cells)


def _print_levels(levels: Sequence[Level], traffic: str | None) -> None:
    headings, rows = load_wording.table(levels)
    print_table(headings, (["\n".join(filter(None, cell)) for cell in row] for row in rows))
    method, warnings = load_wording.notes(levels, traffic)
    say(method)
    for warning in warnings:
        say(warning, "yellow")


def print_list(records: Sequence[Record]) -> None:
    rows = (
        [
            r.submission_id,
            status(r),
            r.developer_uid,
            r.quantization or UNKNOWN,
            r.timestamp[:16].replace("T", " "),
        ]
        for r in records
    )
    print_table(["Submission", "Status", "Developer", "Quantization", "Submitted (UTC)"], rows)
