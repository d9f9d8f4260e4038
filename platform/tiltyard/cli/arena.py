"""The arena's commands. None of them needs Ray or a GPU."""

from pathlib import Path
from typing import Annotated

import typer

import tiltyard
from tiltyard.cli.formats import check_exclusive, print_csv
from tiltyard.cli.options import ConfigOption, CsvFlag, JsonFlag, RankingOption
from tiltyard.cli.terminal import print_result

commands = typer.Typer()

JudgeOption = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="A judge's model or fingerprint.", show_default="the last to judge"),
]
ControlLengthFlag = Annotated[
    bool, typer.Option("--control-length", help="Rate as if replies were equally long.")
]


@commands.command()
def leaderboard(
    judge: RankingOption = None,
    control_length: ControlLengthFlag = False,
    as_csv: CsvFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Rank the submissions by one judge's battles, or by people's votes."""
    check_exclusive(csv=as_csv, json=as_json)
    from tiltyard.cli.arena_tables import print_leaderboard
    from tiltyard.results.leaderboard import LeaderboardRow
    from tiltyard.results.tables import LEADERBOARD, leaderboard_rows

    rows = tiltyard.leaderboard(judge=judge, control_length=control_length)
    if as_csv:
        print_csv(LEADERBOARD, leaderboard_rows(rows))
    else:
        print_result(rows, as_json, list[LeaderboardRow], print_leaderboard)


@commands.command()
def compare(
    candidate: Annotated[str, typer.Argument(metavar="CANDIDATE", help="The id of the new submission.")],
    baseline: Annotated[
        str | None,
        typer.Argument(
            metavar="[BASELINE]", help="The id of the one it would replace.", show_default="its own baseline"
        ),
    ] = None,
    judge: JudgeOption = None,
    config: ConfigOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Give the verdict: ship (exit status 0), or hold or undecided (1)."""
    from tiltyard.cli.arena_tables import print_verdict
    from tiltyard.results.verdict.comparison import Verdict

    verdict = tiltyard.compare(candidate, baseline, judge=judge, config=config)
    print_result(verdict, as_json, Verdict, print_verdict)
    raise typer.Exit(int(verdict["verdict"] != "ship"))


@commands.command()
def judge(
    submission_ids: Annotated[
        list[str], typer.Argument(metavar="ID...", help="The baseline, then any candidates.")
    ],
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="For a new report and its files.")] = None,
    config: ConfigOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Score stored replies: with another judge or classifier, or to finish after an outage."""
    from tiltyard.cli.arena_tables import print_verdicts
    from tiltyard.results.verdict.comparison import Verdict

    verdicts = tiltyard.judge(submission_ids, out=out, config=config)
    print_result(verdicts, as_json, list[Verdict], print_verdicts)


@commands.command()
def rate(
    votes: Annotated[
        Path,
        typer.Argument(
            metavar="VOTES", help="CSV or JSON: left,right,winner, or another layout in docs/ratings.md."
        ),
    ],
    group_by: Annotated[
        str | None,
        typer.Option(
            metavar="COLUMN",
            help="The column that names a vote's conversation, or none.",
            show_default="found by name",
        ),
    ] = None,
    control_length: ControlLengthFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Rate the models in any file of votes."""
    from tiltyard.arena.rating import Rating
    from tiltyard.cli.arena_tables import print_ratings

    ratings = tiltyard.rate(votes, group_by=group_by, control_length=control_length)
    print_result(ratings, as_json, list[Rating], print_ratings)


@commands.command()
def calibrate(
    scorer: Annotated[
        str, typer.Argument(metavar="judge|reward|safety", help="The scorer, as the settings give it.")
    ],
    labels: Annotated[
        Path,
        typer.Argument(
            metavar="LABELS",
            help="Such as prompt,chosen,rejected; for safety, context,response,label. See docs/files.md.",
        ),
    ],
    config: ConfigOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Measure how well a scorer agrees with your labels."""
    from tiltyard.arena.calibration import JudgeCalibration, SafetyCalibration
    from tiltyard.cli.arena_tables import print_calibration

    kind = SafetyCalibration if scorer == "safety" else JudgeCalibration
    print_result(tiltyard.calibrate(scorer, labels, config=config), as_json, kind, print_calibration)
