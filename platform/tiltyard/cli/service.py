"""The operator's commands. They work on this machine's store, whatever TILTYARD_URL says."""

import sys
from contextlib import redirect_stdout
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from tiltyard.api.arguments import path_or_none
from tiltyard.api.clients.service_client import open_local_store
from tiltyard.cli.options import ConfigOption, ConversationsOption, JsonFlag
from tiltyard.cli.terminal import console, print_json, print_table
from tiltyard.progress import iso_time

if TYPE_CHECKING:
    from tiltyard.store.keys import Key

commands = typer.Typer()
keys = typer.Typer(help="Add, list and revoke developers' keys.", no_args_is_help=True)
commands.add_typer(keys, name="keys")


@commands.command()
def up(
    port: Annotated[int | None, typer.Option(metavar="N", min=1, max=65535, show_default="8000")] = None,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Where to listen; 0.0.0.0 is everywhere.")
    ] = "127.0.0.1",
    conversations: ConversationsOption = None,
    config: ConfigOption = None,
) -> None:
    """Run the service in the foreground: the driver, the API and the pages."""
    from tiltyard.cli.progress import follow_all_logs, print_with_time
    from tiltyard.service.server import Service
    from tiltyard.web.service.deployment import api_application

    output = console(stderr=True)
    log = partial(print_with_time, output)
    service = Service(host, port, path_or_none(conversations), path_or_none(config), log)
    with redirect_stdout(sys.stderr):  # Ray prints the news of a dead worker there.
        service.serve(api_application, follow_all_logs(service.store, output))


@keys.command()
def add(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The developer. One may have several keys.")],
    admin: Annotated[bool, typer.Option("--admin", help="It may change anyone's submissions.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Print a new key. It is shown only now."""
    from tiltyard.schema.fields import Name
    from tiltyard.schema.models import Frozen, parse

    class Developer(Frozen):
        name: Name

    name = parse(Developer, {"name": name}, "The command line").name
    key = open_local_store().keys.add(name, admin)
    if as_json:
        print_json({"key": key, "name": name, "admin": admin})
    else:
        print(key)


@keys.command("list")
def list_(as_json: JsonFlag = False) -> None:
    """List the keys, by their ids."""
    _print_keys(open_local_store().keys.all(), as_json)


@keys.command()
def revoke(
    target: Annotated[str, typer.Argument(metavar="NAME|ID", help="All of a developer's keys, or one key.")],
    as_json: JsonFlag = False,
) -> None:
    """Revoke keys at once, and the logins that were made with them."""
    _print_keys(open_local_store().keys.revoke(target), as_json)


def _print_keys(listed: list["Key"], as_json: bool) -> None:
    rows = [
        {
            "id": key.id,
            "name": key.name,
            "admin": key.is_admin,
            "added": iso_time(key.added_at),
            "revoked": key.revoked_at and iso_time(key.revoked_at),
        }
        for key in listed
    ]
    if as_json:
        print_json(rows)
        return
    cells = []
    for key in listed:
        dates = [iso_time(time)[:10] if time else "" for time in (key.added_at, key.revoked_at)]
        cells.append([key.id, key.name, "admin" if key.is_admin else "developer", *dates])
    print_table(["Key", "Name", "Role", "Added", "Revoked"], cells)
