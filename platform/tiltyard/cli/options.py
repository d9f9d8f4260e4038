"""The arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

SUBMISSION_HELP = "A submission file (YAML or JSON), a Hub repo or a model folder."
BASELINE_HELP = "What a candidate must beat: a stored submission's id, or any submission."
ID_HELP = "A submission's id, as `tiltyard list` shows it."
SubmissionArgument = Annotated[str, typer.Argument(metavar="SUBMISSION", help=SUBMISSION_HELP)]
IdArgument = Annotated[str, typer.Argument(metavar="ID", help=ID_HELP)]
ConfigOption = Annotated[Path | None, typer.Option(metavar="FILE", help="A YAML file of settings.")]
ConversationsOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="JSON Lines, one chat request a line.", show_default="a starter set"),
]
JsonFlag = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
CsvFlag = Annotated[bool, typer.Option("--csv", help="Print the result as CSV, for a spreadsheet.")]
RankingOption = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="A judge's model or fingerprint, or people.", show_default="the last to judge"
    ),
]
