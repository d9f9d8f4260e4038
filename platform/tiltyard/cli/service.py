"""The operator's commands. They work on this machine's store, whatever TILTYARD_URL says."""

import sys
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tiltyard.api.arguments import path_or_none
from tiltyard.cli.options import ConfigOption, ConversationsOption, JsonFlag
from tiltyard.cli.terminal import print_json, print_table

if TYPE_CHECKING:
    from tiltyard.store.keys import Key, KeyStore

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
    from tiltyard.cli.progress import ServiceLog
    from tiltyard.service.server import Service
    from tiltyard.web.service.deployment import api_application

    log = ServiceLog()
    service = Service(host, port, path_or_none(conversations), path_or_none(config), log.log)
    with redirect_stdout(sys.stderr):  # Ray prints the news of a dead worker there.
        service.serve(api_application, log.following(service.store))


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
    key = _keys().add(name, admin)
    if as_json:
        print_json({"key": key, "name": name, "admin": admin})
    else:
        print(key)


@keys.command("list")
def list_(as_json: JsonFlag = False) -> None:
    """List the keys, by their ids."""
    _print_keys(_keys().all(), as_json)


@keys.command()
def revoke(
    which: Annotated[str, typer.Argument(metavar="NAME|ID", help="All of a developer's keys, or one key.")],
    as_json: JsonFlag = False,
) -> None:
    """Revoke keys at once, and the logins that were made with them."""
    _print_keys(_keys().revoke(which), as_json)


def _keys() -> "KeyStore":
    from tiltyard.api.clients.service_client import own_store

    return own_store().keys


def _print_keys(found: list["Key"], as_json: bool) -> None:
    from tiltyard.progress import iso_time

    rows: list[dict[str, Any]] = [
        {
            "id": key.id,
            "name": key.name,
            "admin": key.is_admin,
            "added": iso_time(key.added_at),
            "revoked": key.revoked_at and iso_time(key.revoked_at),
        }
        for key in found
    ]
    if as_json:
        print_json(rows)
        return
    print_table(
        ["Key", "Name", "Role", "Added", "Revoked"],
        (
            [
                r["id"],
                r["name"],
                "admin" if r["admin"] else "developer",
                r["added"][:10],
                (r["revoked"] or "")[:10],
            ]
            for r in rows
        ),
    )
