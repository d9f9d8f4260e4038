"""The commands that take things out of the store: weights, sweeps and battles."""

import json
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

import tiltyard
from tiltyard.cli.formats import check_exclusive, print_csv, print_json_list
from tiltyard.cli.options import ID_HELP, CsvFlag, JsonFlag, RankingOption
from tiltyard.cli.terminal import print_json, print_table
from tiltyard.errors import InputError
from tiltyard.progress import log_info

commands = typer.Typer()

_BATTLES_SHOWN = 20


def _refuse_table_name(argument: str) -> str:
    if argument in ("leaderboard", "sweeps", "battles", "pairs"):
        command = "battles --pairs" if argument == "pairs" else f"{argument} --csv"
        raise InputError(f"`export` copies a submission's weights. For the {argument}: `tiltyard {command}`.")
    return argument


@commands.command()
def export(
    submission_id: Annotated[str, typer.Argument(metavar="ID", help=ID_HELP, callback=_refuse_table_name)],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder.")],
    as_json: JsonFlag = False,
) -> None:
    """Copy out the weights that were measured, and the settings to serve them with."""
    folder = tiltyard.export(submission_id, out)
    if as_json:
        files = sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())
        print_json({"submission_id": submission_id, "folder": str(folder), "files": files})
    else:
        print(folder)


@commands.command()
def sweeps(
    submission_ids: Annotated[
        list[str] | None, typer.Argument(metavar="[ID]...", help="Without any, all.", show_default=False)
    ] = None,
    as_csv: CsvFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Print the stored sweeps, with a row for each level. Nothing is measured."""
    check_exclusive(csv=as_csv, json=as_json)
    from tiltyard.cli.tables import print_sweeps
    from tiltyard.results.tables import SWEEPS

    rows = tiltyard.sweeps(submission_ids or None)
    if as_csv:
        print_csv(SWEEPS, rows)
    elif as_json:
        print_json(rows)
    else:
        print_sweeps(rows)


@commands.command()
def battles(
    submission_id: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="Only this submission's.", show_default=False)
    ] = None,
    judge: RankingOption = None,
    conversations: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="A set's file name or fingerprint.", show_default="the newest"),
    ] = None,
    text: Annotated[
        bool, typer.Option("--text", help="Add the user's message, both replies and the judge's reasons.")
    ] = False,
    as_csv: CsvFlag = False,
    as_json: JsonFlag = False,
    as_pairs: Annotated[
        bool, typer.Option("--pairs", help="Print chosen and rejected pairs, as JSON Lines.")
    ] = False,
    candidates: Annotated[
        bool, typer.Option("--candidates", help="With --pairs: pair a model's own best-of candidates.")
    ] = False,
) -> None:
    """Print the battles behind a ranking, or pairs for training a reward model."""
    check_exclusive(csv=as_csv, json=as_json, pairs=as_pairs)
    if candidates and not as_pairs:
        raise InputError("--candidates needs --pairs: candidates are exported only as chosen and rejected.")
    from tiltyard.results.tables import BATTLES, BATTLES_WITH_TEXT

    if as_pairs:
        for pair in tiltyard.pairs(
            submission_id, judge=judge, conversations=conversations, candidates=candidates
        ):
            print(json.dumps(pair))
        return
    rows = tiltyard.battles(submission_id, judge=judge, conversations=conversations, text=text)
    if as_csv:
        print_csv(BATTLES_WITH_TEXT if text else BATTLES, rows)
    elif as_json:
        print_json_list(rows)
    elif first := list(islice(rows, _BATTLES_SHOWN)):
        names = ["left", "right", "winner", "conversation", "turn"]
        if text:
            names += ["left_reply", "right_reply"]
        headings = [name.replace("_", " ").capitalize() for name in names]
        print_table(headings, ([str(row[name]) for name in names] for row in first))
        if next(rows, None):
            log_info(f"Those are the first {_BATTLES_SHOWN}. With --csv or --json, all are printed.")
