"""The `tiltyard` command, with `run`, `check` and `prompt`. Heavy imports wait, so `--help` is quick."""

import os
import shlex
import shutil
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

import tiltyard
from tiltyard.cli import arena, doctor, exports, quantize, service, submissions, sweep
from tiltyard.cli.options import (
    SUBMISSION_HELP,
    ConfigOption,
    ConversationsOption,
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

_INTERRUPTED_STATUS = 130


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


@app.command()
def run(
    models: Annotated[list[str], typer.Argument(metavar="SUBMISSION...", help=SUBMISSION_HELP)],
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="For records.json and report.html.", show_default="under TILTYARD_HOME"
        ),
    ] = None,
    conversations: ConversationsOption = None,
    config: ConfigOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Quantize, serve, measure and rank each submission, and say whether any should replace the first."""
    from tiltyard.api.driving import Run
    from tiltyard.api.run_request import RunOptions, RunRequest

    queued = Run.queue(RunRequest.to_run(models, RunOptions(out, conversations, config)))

    from tiltyard.cli.progress import RunProgress
    from tiltyard.cli.tables import print_summary

    progress = RunProgress(queued.store, queued.log_starts_after)
    # Ray prints the news of a dead worker to standard output, which is for the result alone.
    with progress.live(), redirect_stdout(sys.stderr):
        queued.drive(progress.watch)

    from tiltyard.cli.arena_tables import print_leaderboard, print_verdicts
    from tiltyard.cluster.connection import is_a_job
    from tiltyard.results.run_files import write_results
    from tiltyard.settings.storage import home

    results = write_results(queued.store, queued.ids, queued.out)
    if as_json:
        print_json([record.model_dump(mode="json") for record in results.records])
    else:
        print_summary(results.records)
        if results.leaderboard:
            print_leaderboard(results.leaderboard)
        print_verdicts(results.verdicts)
    print(f"Report: {queued.out / 'report.html'}", file=sys.stderr)
    if is_a_job():
        folder = queued.out.absolute()
        # Ray deletes a job's working folder.
        if folder.is_relative_to(Path.cwd()) and "working_dir_files" in folder.parts:
            folder = shutil.copytree(folder, home() / "runs" / queued.ids[0], dirs_exist_ok=True)
        source = shlex.quote(f"{folder}/")
        print(f"To fetch the results: ray rsync-down CLUSTER_FILE {source} out", file=sys.stderr)
    succeeded = queued.conclude()
    raise typer.Exit(_INTERRUPTED_STATUS if queued.interrupted else int(not succeeded))


@app.command()
def check(submission: SubmissionArgument, config: ConfigOption = None, as_json: JsonFlag = False) -> None:
    """Check a submission, and print it with its defaults filled in. Needs no network."""
    from tiltyard.files.documents import to_yaml

    checked = tiltyard.check(submission, config=config)
    if as_json:
        print_json(checked)
    else:
        print(to_yaml(checked), end="")
    if checked["formatter"] is None and "endpoint" not in checked:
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
