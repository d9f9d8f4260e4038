"""`tiltyard quantize`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

import tiltyard
from tiltyard.cli.options import SUBMISSION_HELP, ConfigOption, ConversationsOption, JsonFlag
from tiltyard.cli.terminal import print_json, print_table
from tiltyard.errors import Fault

commands = typer.Typer()


@commands.command()
def quantize(
    model: Annotated[str, typer.Argument(metavar="MODEL", help=SUBMISSION_HELP)],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder for the checkpoint.")],
    scheme: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="auto, fp8, int8, w4a16 or none.", show_default="the submission's, or auto"
        ),
    ] = None,
    conversations: ConversationsOption = None,
    push_to: Annotated[
        str | None, typer.Option(metavar="ORG", help="Push it to this organization or user on the Hub.")
    ] = None,
    public: Annotated[bool, typer.Option("--public", help="Let that repo be public.")] = False,
    config: ConfigOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Quantize a model and measure the damage, without serving it."""
    from tiltyard.quantization.quality import Quality, refusal

    with redirect_stdout(sys.stderr):
        made = tiltyard.quantize(
            model,
            out,
            scheme=scheme,
            conversations=conversations,
            push_to=push_to,
            public=public,
            config=config,
        )
    if as_json:
        print_json(made)
    else:
        group = f", in groups of {made['group_size']}" if made["group_size"] else ""
        rows = [["Scheme", made["scheme"] + group], ["Size", f"{made['size_bytes'] / 1e6:,.0f} MB"]]
        if made["passed"] is not None:
            result = "passed" if made["passed"] else "failed"
            rows.append(["Quality gate", f"{result}: {Quality.model_validate(made)}"])
        if made["hub_repo"]:
            rows.append(["On the Hub", made["hub_repo"] + (", reused" if made["reused"] else "")])
        print_table(["Checkpoint", str(out)], rows)
    if made["passed"] is False:
        why = refusal(made["kl_divergence"], made["scheme"], made["max_kl_divergence"])
        raise Fault(f"{why} The checkpoint is in {out}, for you to look into.")
