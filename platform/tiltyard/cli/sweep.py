"""The command `sweep`."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import tiltyard
from tiltyard.cli.formats import check_exclusive, print_csv
from tiltyard.cli.options import ConfigOption, ConversationsOption, CsvFlag, JsonFlag
from tiltyard.cli.terminal import print_result, printable

commands = typer.Typer()
_SERVER, _LOAD = "A server instead of a submission", "The load"


@commands.command()
def sweep(
    submission_id: Annotated[str | None, typer.Argument(metavar="[ID]", help="A submission's id.")] = None,
    url: Annotated[str | None, Option(help="Such as http://host:8000/v1.", rich_help_panel=_SERVER)] = None,
    model: Annotated[str | None, Option(help="The model's name there.", rich_help_panel=_SERVER)] = None,
    api_key_env: Annotated[
        str | None, Option(metavar="NAME", help="The variable that holds its key.", rich_help_panel=_SERVER)
    ] = None,
    input_tokens: Annotated[
        int | None, Option(min=1, help="Cold prompt length.", show_default="1024", rich_help_panel=_SERVER)
    ] = None,
    output_tokens: Annotated[
        int | None, Option(min=1, help="Longest reply.", show_default="64", rich_help_panel=_SERVER)
    ] = None,
    batch_sizes: Annotated[
        str | None,
        Option(
            metavar="1,4", help="Requests kept in flight.", show_default="a search", rich_help_panel=_LOAD
        ),
    ] = None,
    rates: Annotated[
        str | None, Option(metavar="5,20", help="Arrivals a second.", rich_help_panel=_LOAD)
    ] = None,
    arrivals: Annotated[
        str | None,
        Option(metavar="poisson|even", help="For --rates.", show_default="poisson", rich_help_panel=_LOAD),
    ] = None,
    requests: Annotated[
        int | None, Option(min=1, help="Measured at each level.", rich_help_panel=_LOAD)
    ] = None,
    latency_limit: Annotated[
        float | None, Option(help="Highest mean latency, in seconds.", rich_help_panel=_LOAD)
    ] = None,
    traffic: Annotated[
        str | None,
        Option(
            metavar="cold|replay",
            help="Full prompts that are new to the cache, or chats turn by turn.",
            show_default="replay with --conversations",
            rich_help_panel=_LOAD,
        ),
    ] = None,
    conversations: ConversationsOption = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="For requests.jsonl, with every request.")] = None,
    config: ConfigOption = None,
    as_csv: CsvFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Measure the latency and throughput of a submission, or of any OpenAI-compatible server."""
    check_exclusive(csv=as_csv, json=as_json)
    from tiltyard.cli.tables import print_sweep
    from tiltyard.load.results import SweepReport
    from tiltyard.results.tables import LEVELS, level_rows

    result = tiltyard.sweep(
        submission_id,
        url=url,
        model=model,
        api_key_env=api_key_env,
        batch_sizes=batch_sizes,
        rates=rates,
        arrivals=arrivals,
        requests=requests,
        latency_limit=latency_limit,
        traffic=traffic,
        conversations=conversations,
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        out=out,
        config=config,
    )
    if as_csv:
        print_csv(LEVELS, level_rows(result))
    else:
        print_result(result, as_json, SweepReport, print_sweep)
    if result["error"]:
        print(printable(result["error"]), file=sys.stderr)
        raise typer.Exit(1)
