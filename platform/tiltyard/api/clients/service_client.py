"""What a client of the service can do, and the choice between the local and the remote one."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from tiltyard.progress import log_info
from tiltyard.settings.storage import home

if TYPE_CHECKING:  # The command line imports this file even for `--help`.
    from tiltyard.chat.conversation import Conversation
    from tiltyard.results.battles import BattlePage, BattleQuery
    from tiltyard.service.requests import Action
    from tiltyard.settings.operator import Settings
    from tiltyard.store.store import Store

# A service's JSON is passed on unparsed, so that a service of another release still works.
JsonObject = dict[str, Any]


class ServiceClient(Protocol):
    def submit(self, submission: str | Path, baseline: str | Path | None = None) -> str: ...

    def default_baseline(self) -> str | None: ...

    def set_default_baseline(self, submission_id: str | None) -> None: ...

    def records(self) -> list[JsonObject]: ...

    def record(self, submission_id: str) -> JsonObject: ...

    def news(self, submission_id: str, after: int) -> JsonObject: ...

    def chat(self, submission_id: str, conversation: "Conversation") -> JsonObject: ...

    def chat_endpoint(self, submission_id: str, seconds: float) -> tuple[str, str]:
        """A deployed submission's chat URL, and a key that is good there for at least `seconds`."""

    def request_action(self, action: "Action", submission_id: str) -> dict[str, str]: ...

    def leaderboard(self, judge: str | None, control_length: bool) -> list[JsonObject]: ...

    def battles(self, query: "BattleQuery") -> "BattlePage": ...

    def compare(
        self, candidate: str, baseline: str | None, judge: str | None, settings: "Settings"
    ) -> JsonObject: ...


def service_url() -> str:
    """The address of the remote service, or an empty string for this machine's store."""
    return os.environ.get("TILTYARD_URL", "").strip()


def service_key() -> str:
    return os.environ.get("TILTYARD_KEY", "").strip()


def open_local_store() -> "Store":
    """This machine's store, for the operations that a remote service does not offer."""
    from tiltyard.store.store import Store

    if service_url():
        log_info("This works on this machine's store, whatever TILTYARD_URL says.")
    return Store(home())


def open_client() -> ServiceClient:
    if service_url():
        from tiltyard.api.clients.remote import RemoteClient

        return RemoteClient(service_url(), service_key())
    from tiltyard.api.clients.local import LocalClient

    return LocalClient(home())
