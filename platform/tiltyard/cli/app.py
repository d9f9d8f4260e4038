"""The `tiltyard` command, with `check` and `prompt`. Heavy imports wait, so `--help` is quick."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

import tiltyard
from tiltyard.cli import arena, doctor, exports, quantize, runs, service, submissions, sweep
from tiltyard.cli.options import (
    ConfigOption,
    JsonFlag,
    SubmissionArgument,
)
from tiltyard.cli.terminal import exit_on_error, logging_to_stderr, print_json, printable

app = typer.Typer(
    help="Quantize, serve, measure and rank chat models on Ray, then give the GPUs back.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # It can print local variables, tokens among them.
)


def _print_version(is_set: bool) -> None:
    if is_set:
        from importlib.metadata import version

        print(version("tiltyard"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


app.command()(runs.run)
app.command()(runs.tune)


@app.command()
def check(submission: SubmissionArgument, config: ConfigOption = None, as_json: JsonFlag = False) -> None:
    """Check a submission, and print it with its defaults filled in. Needs no network."""
    from tiltyard.files.documents import to_yaml

    checked = tiltyard.check(submission, config=config)
    if as_json:
        print_json(checked)
    else:
        print(to_yaml(checked), end="")
    if checked["formatter"] is None and not checked.keys() & {"endpoint", "replies"}:
        note = "The formatter will be the model's own chat template, or pygmalion if it has none."
        print(note, file=sys.stderr)


@app.command()
def prompt(
    submission: SubmissionArgument,
    conversation: Annotated[Path, typer.Argument(metavar="CONVERSATION", help="A chat request, as JSON.")],
    config: ConfigOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Print the exact text that the model would get."""
    result = tiltyard.prompt(submission, conversation, config=config)
    if as_json:
        print_json(result)
    elif sys.stdout.isatty():
        print(printable(result["model_input"]))
    else:
        sys.stdout.buffer.write(result["model_input"].encode())


for module in (quantize, sweep, service, submissions, arena, exports, doctor):
    app.add_typer(module.commands)


def main(arguments: list[str] | None = None) -> None:
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")  # They would write over our own progress.
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # Preflight calls the Hub from this process.
    with logging_to_stderr():
        exit_on_error(lambda: app(arguments, prog_name="tiltyard"))
