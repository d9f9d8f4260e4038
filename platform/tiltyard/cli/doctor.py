"""The command `doctor`."""

import typer
from rich.table import Column, Table
from rich.text import Text

from tiltyard.api.doctor.findings import DoctorReport
from tiltyard.cli.options import ConfigOption, JsonFlag
from tiltyard.cli.terminal import console, print_json, printable

commands = typer.Typer()

_STYLES = {"ok": "green", "warning": "yellow", "missing": "bold red"}


@commands.command()
def doctor(config: ConfigOption = None, as_json: JsonFlag = False) -> None:
    """Say what this machine and configuration can do, and what is missing."""
    from tiltyard.api.doctor.checks import diagnose

    report = diagnose(config)
    if as_json:
        print_json(report.as_json())
    else:
        _print_report(report)
    raise typer.Exit(1 if report.missing else 0)


def _print_report(report: DoctorReport) -> None:
    lines = Table.grid(Column(no_wrap=True), Column(no_wrap=True), Column(overflow="fold"), padding=(0, 2))
    for name, finding in report.findings.items():
        text = "\n".join(filter(None, (finding.found, finding.advice)))
        lines.add_row(name, Text(finding.status, _STYLES[finding.status]), printable(text))
    console().print(lines)
    if report.missing:
        console().print(f"\nNot ready for `tiltyard run`. See: {', '.join(report.missing)}.")
    else:
        console().print("\nReady for `tiltyard run`.")
