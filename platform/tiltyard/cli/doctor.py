"""`tiltyard doctor`."""

from typing import Any

import typer
from rich.table import Table
from rich.text import Text

import tiltyard
from tiltyard.cli.options import ConfigOption, JsonFlag
from tiltyard.cli.terminal import console, print_json, printable

commands = typer.Typer()

_STYLES = {"ok": "green", "warning": "yellow", "missing": "bold red"}


@commands.command()
def doctor(config: ConfigOption = None, as_json: JsonFlag = False) -> None:
    """Say what this machine and configuration can do, and what is missing."""
    report = tiltyard.doctor(config=config)
    (print_json if as_json else _print_report)(report)
    raise typer.Exit(int(not report["ready"]))


def _print_report(report: dict[str, Any]) -> None:
    lines = Table.grid(padding=(0, 2))
    for _ in range(2):
        lines.add_column(no_wrap=True)
    lines.add_column(overflow="fold")
    for check in report["checks"]:
        words = "\n".join(filter(None, (check["found"], check["advice"])))
        lines.add_row(check["name"], Text(check["status"], _STYLES[check["status"]]), printable(words))
    missing = ", ".join(check["name"] for check in report["checks"] if check["status"] == "missing")
    console().print(lines)
    console().print(
        f"\nNot ready for `tiltyard run`. See: {missing}." if missing else "\nReady for `tiltyard run`."
    )
