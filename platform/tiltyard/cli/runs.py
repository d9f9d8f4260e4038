"""`run` and `tune`, which stay until their submissions have ended."""

import shlex
import shutil
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from tiltyard.cli.options import BASELINE_HELP, SUBMISSION_HELP, ConfigOption, ConversationsOption, JsonFlag
from tiltyard.cli.terminal import print_json
from tiltyard.errors import InputError

if TYPE_CHECKING:
    from tiltyard.api.driving import Run
    from tiltyard.api.run_request import RunRequest
    from tiltyard.results.run_files import Results

SubmissionsArgument = Annotated[list[str], typer.Argument(metavar="SUBMISSION...", help=SUBMISSION_HELP)]
OutOption = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="For the report and its files.", show_default="under TILTYARD_HOME"),
]
BaselineOption = Annotated[
    str | None, typer.Option(metavar="B", help=BASELINE_HELP, show_default="one of the submissions")
]
BudgetOption = Annotated[
    int | None, typer.Option(metavar="CALLS", help="The most calls that the judge gets.")
]
NoSpeedFlag = Annotated[bool, typer.Option("--no-speed", help="Leave out the stress check and the sweep.")]
DryRunFlag = Annotated[
    bool, typer.Option("--dry-run", help="Print the deployments, calls, tokens and cost. Start nothing.")
]

_INTERRUPTED_STATUS = 130


def run(
    models: SubmissionsArgument,
    baseline: BaselineOption = None,
    conversations: ConversationsOption = None,
    out: OutOption = None,
    config: ConfigOption = None,
    budget: BudgetOption = None,
    no_speed: NoSpeedFlag = False,
    dry_run: DryRunFlag = False,
    require_ship: Annotated[
        bool, typer.Option("--require-ship", help="Exit with status 1 unless every verdict is ship.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Quantize, serve, measure and rank each submission, and say whether it should replace the baseline."""
    from tiltyard.api.run_request import RunOptions, RunRequest

    request = RunRequest.to_run(
        models, RunOptions(out, conversations, config, baseline, budget, not no_speed)
    )
    if require_ship and not (request.lineup.candidates and request.settings.arena_prompts != 0):
        raise InputError(
            "--require-ship needs a verdict. Give a --baseline, and leave arena_prompts above 0."
        )
    if dry_run:
        _print_bill(request, as_json)
    queued, results = _carry_out(request)
    from tiltyard.cli.arena_tables import print_leaderboard, print_verdicts
    from tiltyard.cli.tables import print_summary

    if as_json:
        print_json([record.model_dump(mode="json") for record in results.records])
    else:
        print_summary(results.records)
        if results.leaderboard:
            print_leaderboard(results.leaderboard)
        print_verdicts(results.verdicts)
    _exit(queued, not require_ship or {verdict.verdict for verdict in results.verdicts} == {"ship"})


def tune(
    models: SubmissionsArgument,
    vary: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=A,B", help="A generation parameter or formatter, and its values. Repeatable."
        ),
    ] = None,
    baseline: Annotated[
        str | None,
        typer.Option(metavar="B", help=BASELINE_HELP, show_default="the first submission as given"),
    ] = None,
    conversations: ConversationsOption = None,
    out: OutOption = None,
    config: ConfigOption = None,
    budget: BudgetOption = None,
    no_speed: NoSpeedFlag = False,
    dry_run: DryRunFlag = False,
    require_ship: Annotated[
        bool, typer.Option("--require-ship", help="Exit with status 1 unless the winner's verdict is ship.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Race variants on one deployment, then judge the winner on conversations that the race did not use."""
    from tiltyard.api.run_request import RunOptions, RunRequest
    from tiltyard.submissions.variants import parse_grid

    options = RunOptions(out, conversations, config, baseline, budget, not no_speed)
    request = RunRequest.to_tune(models, parse_grid(vary or ()), options)
    if dry_run:
        _print_bill(request, as_json)
    queued, results = _carry_out(request)
    from tiltyard.cli.arena_tables import print_verdicts
    from tiltyard.cli.tables import print_summary
    from tiltyard.cli.tune_tables import print_tune

    assert results.tune
    if as_json:
        print_json(results.tune.model_dump(mode="json"))
    else:
        print_summary(results.records)
        print_tune(results.tune)
        print_verdicts(results.verdicts)
    if results.tune.winner:
        print(f"Winner: {queued.out / 'winner.yaml'}", file=sys.stderr)
    _exit(queued, not require_ship or bool(results.tune.verdict and results.tune.verdict.verdict == "ship"))


def _print_bill(request: "RunRequest", as_json: bool) -> NoReturn:
    from tiltyard.api.bill import bill_of
    from tiltyard.cli.bill_table import print_bill

    if as_json:
        print_json(bill_of(request).model_dump(mode="json"))
    else:
        print_bill(bill_of(request))
    raise typer.Exit


def _carry_out(request: "RunRequest") -> tuple["Run", "Results"]:
    from tiltyard.api.driving import Run
    from tiltyard.cli.progress import RunProgress

    queued = Run.queue(request)
    progress = RunProgress(queued.store, queued.log_starts_after)
    # Ray prints the news of a dead worker to standard output, which is for the result alone.
    with progress.live(), redirect_stdout(sys.stderr):
        queued.drive(progress.watch)
    from tiltyard.results.run_files import write_results

    return queued, write_results(queued.store, queued.ids, queued.out)


def _exit(queued: "Run", is_accepted: bool) -> NoReturn:
    from tiltyard.cluster.connection import is_a_job
    from tiltyard.settings.storage import home

    print(f"Report: {queued.out / 'report.html'}", file=sys.stderr)
    if is_a_job():
        folder = queued.out.absolute()
        # Ray deletes a job's working folder.
        if folder.is_relative_to(Path.cwd()) and "working_dir_files" in folder.parts:
            folder = shutil.copytree(folder, home() / "runs" / queued.ids[0], dirs_exist_ok=True)
        source = shlex.quote(f"{folder}/")
        print(f"To fetch the results: ray rsync-down CLUSTER_FILE {source} out", file=sys.stderr)
    succeeded = queued.conclude()
    raise typer.Exit(_INTERRUPTED_STATUS if queued.interrupted else int(not (succeeded and is_accepted)))
