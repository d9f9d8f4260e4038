"""Records and sweeps as tables in the terminal."""

from collections.abc import Sequence

from tiltyard.cli.terminal import console, print_line, print_table
from tiltyard.load.cache_forecast import CacheForecast
from tiltyard.load.results import SweepReport
from tiltyard.load.statistics import Level
from tiltyard.results.record import Record
from tiltyard.results.run_spending import RunSpending
from tiltyard.results.tables import TableRow
from tiltyard.results.wording import load_wording, spending_wording
from tiltyard.results.wording.arena_wording import UNKNOWN
from tiltyard.results.wording.record_wording import (
    comparability_warning,
    duration,
    figure,
    status,
    stored_baselines,
    summary_rows,
)


def print_summary(records: Sequence[Record]) -> None:
    """Prints the records side by side, as many as fit the terminal's width."""
    across = max(1, (console().width - 26) // 34)
    for start in range(0, len(records), across):
        group = records[start : start + across]
        rows = ([label, *row] for label, row in summary_rows(group).items())
        print_table(["", *(record.submission_id for record in group)], rows)
    for baseline in stored_baselines(records):
        print_line(f"The baseline, {baseline}, is from an earlier run: see `tiltyard show {baseline}`.")
    for record in records:
        if record.error:
            print_line(f"{record.submission_id} failed: {record.error}", "red")
    if warning := comparability_warning(list(records)):
        print_line(warning, "yellow")
    if spent := spending_wording.sentence(RunSpending.of(records)):
        print_line(spent)
        print_line("")


def print_details(record: Record) -> None:
    print_summary([record])
    if record.latencies:
        _print_levels(record.latencies + (record.rate_latencies or ()), record.sweep_traffic)
        _print_cache_advice(record.cache_forecast)
    if record.stages:
        rows = ([row.stage, str(row.attempt), row.outcome, duration(row.seconds)] for row in record.stages)
        print_table(["Stage", "Attempt", "Outcome", "Time"], rows)


def print_sweep(result: SweepReport) -> None:
    _print_levels(result.latencies, result.traffic)
    if (throughput := result.throughput_at_limit) is not None:
        limit, rate = result.latency_limit, figure(throughput)
        print_line(f"The highest throughput found within a mean of {limit:g} s: {rate} requests/s")
    _print_cache_advice(result.cache_forecast)


def _print_cache_advice(forecast: CacheForecast | None) -> None:
    for line in load_wording.cache_advice(forecast):
        print_line(line)


def print_sweeps(rows: Sequence[TableRow]) -> None:
    if not rows:
        print_line("No sweep is stored for these. `tiltyard run` makes one for each submission.")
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
    print_line(method)
    for warning in warnings:
        print_line(warning, "yellow")


def print_list(records: Sequence[Record]) -> None:
    rows = []
    for record in records:
        submitted, scheme = record.timestamp[:16].replace("T", " "), record.quantization or UNKNOWN
        rows.append([record.submission_id, status(record), record.developer_uid, scheme, submitted])
    print_table(["Submission", "Status", "Developer", "Quantization", "Submitted (UTC)"], rows)
