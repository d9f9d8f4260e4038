"""The command `quantize`."""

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
    from tiltyard.api.quantize import QuantizeReport
    from tiltyard.quantization.quality import refusal

    with redirect_stdout(sys.stderr):
        result = tiltyard.quantize(
            model,
            out,
            scheme=scheme,
            conversations=conversations,
            push_to=push_to,
            public=public,
            config=config,
        )
    report = QuantizeReport.from_flat(result)
    if as_json:
        print_json(result)
    else:
        group = f", in groups of {report.group_size}" if report.group_size else ""
        rows = [["Scheme", report.scheme + group], ["Size", f"{report.size_bytes / 1e6:,.0f} MB"]]
        if report.gate:
            rows.append(["Quality gate", f"{'passed' if report.gate.passed else 'failed'}: {report.gate}"])
        if report.hub_repo:
            rows.append(["On the Hub", report.hub_repo + (", reused" if report.reused else "")])
        print_table(["Checkpoint", str(out)], rows)
    if report.gate and not report.gate.passed:
        why = refusal(report.gate.kl_divergence, report.scheme, report.gate.max_kl_divergence)
        raise Fault(f"{why} The checkpoint is in {out}, for you to look into.")
