"""The commands for one submission, on this machine or, with TILTYARD_URL, at a service."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

import tiltyard
from tiltyard.api.arguments import path_of
from tiltyard.api.clients.service_client import JsonObject, open_client
from tiltyard.cli.options import IdArgument, JsonFlag, SubmissionArgument
from tiltyard.cli.terminal import print_json, print_result, printable
from tiltyard.errors import InputError

commands = typer.Typer()


@commands.command()
def submit(
    submission: SubmissionArgument,
    baseline: Annotated[
        str | None,
        typer.Option(
            metavar="ID|SUBMISSION",
            help="What it would replace: a stored id, or a submission to queue with it.",
            show_default="the service's",
        ),
    ] = None,
    wait: Annotated[
        bool, typer.Option("--wait", help="Show its log until it is deployed and has any verdict, or fails.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Queue a submission for the service, and print its id. With --json, its record."""
    record = tiltyard.submit(submission, baseline=baseline, wait=wait)
    if as_json:
        print_json(record)
    else:
        print(record["submission_id"])
        if verdict := record.get("verdict"):
            print(printable(f"Verdict against {verdict['baseline']}: {verdict['verdict']}."), file=sys.stderr)
    raise typer.Exit(int(wait and record["error"] is not None))


@commands.command("baseline")
def default_baseline(
    submission_id: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="The submission to make the default. Admins only.")
    ] = None,
    clear: Annotated[bool, typer.Option("--clear", help="Have no default. Admins only.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Show or set the baseline of the service's submissions that name none."""
    answer = tiltyard.baseline(submission_id, clear=clear)
    if as_json:
        print_json(answer)
    elif default := answer["baseline"]:
        print(printable(default))
    else:
        print("The service has no default baseline.", file=sys.stderr)


@commands.command("list")
def list_(as_json: JsonFlag = False) -> None:
    """List the submissions, oldest first."""
    from tiltyard.cli.tables import print_list
    from tiltyard.results.record import Record

    print_result(tiltyard.list_submissions(), as_json, list[Record], print_list)


@commands.command()
def show(submission_id: IdArgument, as_json: JsonFlag = False) -> None:
    """Show a submission's record, with its verdict."""
    from tiltyard.cli.tables import print_details
    from tiltyard.results.record import Record

    record = tiltyard.show(submission_id)
    print_result(record, as_json, Record, print_details)
    if record.get("verdict") and not as_json:
        _print_own_verdict(submission_id)


def _print_own_verdict(submission_id: str) -> None:
    """The whole of it, and by the submission's settings as in its record, whatever the caller's are."""
    from tiltyard.cli.arena_tables import print_verdict
    from tiltyard.results.verdict.comparison import Verdict
    from tiltyard.settings.operator import Settings

    print_verdict(Verdict.model_validate(open_client().compare(submission_id, None, None, Settings())))


@commands.command()
def logs(
    submission_id: IdArgument,
    follows: Annotated[
        bool, typer.Option("--follow", "-f", help="Go on until its results are in or it has failed.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON; with -f, JSON Lines.")] = False,
) -> None:
    """Print a submission's log."""
    from tiltyard.api.submissions import follow_log, format_log_line

    lines = follow_log(open_client(), submission_id, lambda news: news["has_results"] or not follows)
    if as_json and not follows:
        print_json(list(lines))
        return
    for line in lines:
        print(json.dumps(line) if as_json else printable(format_log_line(line)), flush=True)


@commands.command()
def chat(
    submission_id: IdArgument,
    message: Annotated[
        str | None, typer.Argument(metavar="[MESSAGE]", help="Without it, each line typed is one.")
    ] = None,
    conversation: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A chat request, as JSON, to go on from.")
    ] = None,
    candidates: Annotated[
        bool, typer.Option("--candidates", help="Also show every candidate and its reward.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Chat with a deployed submission."""
    from tiltyard.chat.conversation import Conversation
    from tiltyard.chat.conversation_files import read_conversation

    request = read_conversation(path_of(conversation)) if conversation else Conversation(chat_history=())
    history = list(request.model_dump()["chat_history"])

    def answer() -> None:
        reply = tiltyard.ask(submission_id, request.model_dump() | {"chat_history": history})
        history.append({"sender": request.bot_name, "message": reply["model_output"]})
        _print_reply(reply, candidates, as_json)

    if message is None and request.chat_history and request.chat_history[-1].from_user:
        answer()
        return
    for text in _read_messages(submission_id) if message is None else [message]:
        history.append({"sender": "user", "message": text})
        answer()
    if len(history) == len(request.chat_history) and not sys.stdin.isatty():
        raise InputError("There is nothing to answer. Give a message, as an argument or on standard input.")


def _read_messages(submission_id: str) -> Iterator[str]:
    if is_interactive := sys.stdin.isatty():
        status = tiltyard.show(submission_id)["status"]
        print(f"{submission_id} is {status}. Ctrl-D ends the chat.", file=sys.stderr)
    while True:
        print("> " if is_interactive else "", end="", file=sys.stderr, flush=True)
        try:
            line = sys.stdin.readline()
        except UnicodeDecodeError:
            raise InputError("The standard input is not UTF-8. Check the terminal's encoding.") from None
        if not line:
            return
        if line.strip():
            yield line.strip()


def _print_reply(reply: JsonObject, with_candidates: bool, as_json: bool) -> None:
    if as_json:
        print_json(reply)
        return
    if with_candidates:
        for candidate in sorted(reply["candidates"], key=lambda candidate: -(candidate["reward"] or 0)):
            reward = "-" if candidate["reward"] is None else f"{candidate['reward']:.3f}"
            print(printable(f"{reward:>8}  {' '.join(candidate['text'].split())}"), file=sys.stderr)
    print(printable(reply["model_output"]), flush=True)


@commands.command()
def deactivate(submission_id: IdArgument, as_json: JsonFlag = False) -> None:
    """Free a submission's replica, or take it out of the queue. It can be redeployed."""
    _print_status(tiltyard.deactivate(submission_id), as_json)


@commands.command()
def redeploy(submission_id: IdArgument, as_json: JsonFlag = False) -> None:
    """Queue an inactive or failed submission again. Only what is missing is repeated."""
    _print_status(tiltyard.redeploy(submission_id), as_json)


@commands.command()
def teardown(submission_id: IdArgument, as_json: JsonFlag = False) -> None:
    """End a submission for good, and drop its token. Its record and replies stay."""
    _print_status(tiltyard.teardown(submission_id), as_json)


def _print_status(answer: dict[str, str], as_json: bool) -> None:
    if as_json:
        print_json(answer)
    else:
        print(printable(f"{answer['submission_id']} is {answer['status']}."))
