"""Which of the two it is."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol

from tiltyard.chat.conversation import Conversation
from tiltyard.progress import log_info
from tiltyard.settings.operator import Settings
from tiltyard.settings.storage import home

if TYPE_CHECKING:
    from tiltyard.api.clients.remote import RemoteClient
    from tiltyard.results.battles import BattlePage, BattleQuery
    from tiltyard.store.store import Store

JsonObject = dict[str, Any]


class ServiceClient(Protocol):
    def submit(self, submission: str | Path) -> str: ...

    def records(self) -> list[JsonObject]: ...

    def record(self, submission_id: str) -> JsonObject: ...

    def news(self, submission_id: str, after: int) -> JsonObject: ...

    def chat(self, submission_id: str, conversation: Conversation) -> JsonObject: ...

    def chat_endpoint(self, submission_id: str, seconds: float) -> tuple[str, str]:
        """The URL that takes a deployed submission's chat requests, and a key that opens it for so long."""

    def ask(
        self, action: Literal["deactivate", "redeploy", "teardown"], submission_id: str
    ) -> dict[str, str]: ...

    def leaderboard(self, judge: str | None, control_length: bool) -> list[JsonObject]: ...

    def battles(self, asked: "BattleQuery") -> "BattlePage": ...

    def compare(self, candidate: str, baseline: str, judge: str | None, settings: Settings) -> JsonObject: ...


def service_url() -> str:
    """Empty where there is none."""
    return os.environ.get("TILTYARD_URL", "").strip()


def remote() -> "RemoteClient":
    from tiltyard.api.clients.remote import RemoteClient

    return RemoteClient(service_url(), os.environ.get("TILTYARD_KEY", "").strip())


def own_store() -> "Store":
    """For what no service does from afar."""
    from tiltyard.store.store import Store

    if service_url():
        log_info("This works on this machine's store, whatever TILTYARD_URL says.")
    return Store(home())


def client() -> ServiceClient:
    if service_url():
        return remote()
    from tiltyard.api.clients.local import LocalClient

    return LocalClient(home())
