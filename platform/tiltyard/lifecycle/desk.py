"""What developers ask of the service. It is recorded here, and the driver carries it out."""

import getpass
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, Literal

from tiltyard.chat.files import STARTER_NAME, read_conversations
from tiltyard.errors import Conflict, Forbidden, Outage, TooMany
from tiltyard.lifecycle.permissions import admit, admit_again, had_hub_login, require_hub_access
from tiltyard.lifecycle.record import log_entry, queue_position
from tiltyard.lifecycle.steps import has_figures, has_results
from tiltyard.lifecycle.uploads import Uploads
from tiltyard.settings import Settings, read_settings
from tiltyard.store.entries import Entry, Origin, Terms, Wish
from tiltyard.store.statuses import Status
from tiltyard.store.store import Store
from tiltyard.submissions.submission import Submission

Action = Literal["deactivate", "redeploy", "teardown"]

# The statuses in which each has been carried out.
_AIMS: dict[Action, tuple[Status, ...]] = {
    "deactivate": (Status.INACTIVE, Status.FAILED, Status.TORNDOWN),
    "teardown": (Status.TORNDOWN,),
}
_PATIENCE_SECONDS = 15
_LOOK_SECONDS = 0.25
_UNFINISHED = (Status.PENDING, Status.DEPLOYED)
_RETRY_SECONDS = 60  # A submission takes minutes.

# A store has one API, in one process, so this is enough to make counting and adding one step.
_admitting = threading.Lock()


@dataclass(frozen=True)
class Caller:
    name: str
    is_admin: bool

    def may_change(self, entry: Entry) -> bool:
        return self.is_admin or self.name == entry.developer_uid


def local_caller() -> Caller:
    """Whoever can open the store could change anything in it."""
    try:
        return Caller(getpass.getuser(), is_admin=True)
    except (KeyError, OSError):  # A container's user may have no name.
        return Caller("unknown", is_admin=True)


@dataclass(frozen=True)
class Desk:
    store: Store

    def terms(self) -> Terms:
        """Before any service has run, stand-ins that the first one replaces."""
        if terms := self.store.terms():
            return terms
        starter = self.store.add_conversations(STARTER_NAME, read_conversations())
        return Terms(url=None, settings=read_settings(), conversations=starter)

    def has_driver(self) -> bool:
        return self.store.lock("driver").is_held()

    def admit(self, submission: Submission, caller: Caller, where: str) -> str:
        """Queues one that came over the API, if the operator allows what it asks for."""
        settings = self._settings_for(caller.name, self.terms())
        admitted = admit(submission, settings, where)
        with self._room_for_one_more(caller.name, settings):
            return self.submit(admitted, caller, "api")

    @contextmanager
    def _room_for_one_more(self, developer: str, settings: Settings) -> Iterator[None]:
        if not _admitting.acquire(timeout=_PATIENCE_SECONDS):
            raise Outage("The store is still busy with an earlier submission. Try again.")
        try:
            count = sum(status in _UNFINISHED for status in self.store.statuses(developer).values())
            if count >= (limit := settings.api_submissions_limit):
                raise TooMany(
                    f"{developer} has {count:,} pending or deployed, and the operator allows {limit:,} "
                    "(the setting api_submissions_limit). Wait for one to finish, or deactivate one.",
                    _RETRY_SECONDS,
                )
            yield
        finally:
            _admitting.release()

    def _settings_for(self, developer: str, terms: Terms) -> Settings:
        folders = (*terms.settings.api_folders, str(Uploads(self.store).folder_of(developer)))
        return terms.settings.model_copy(update={"api_folders": folders})

    def submit(self, submission: Submission, caller: Caller, origin: Origin) -> str:
        terms = self.terms()
        return self.store.add([submission], terms.settings, terms.conversations, caller.name, None, origin)[0]

    def ask(self, action: Action, submission_id: str, caller: Caller) -> dict[str, str]:
        """Gives the driver a moment, so that the status in the answer is usually the one asked for."""
        while not self._record(action, self.store.get(submission_id), caller):
            pass  # The driver changed it in between.
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while (status := self.store.get(submission_id).status) not in _AIMS.get(action, (status,)):
            if time.monotonic() > deadline or not self.has_driver():
                break
            time.sleep(_LOOK_SECONDS)
        return {"submission_id": submission_id, "status": status.value}

    def _record(self, action: Action, entry: Entry, caller: Caller) -> bool:
        if not caller.may_change(entry):
            raise Forbidden(f"{entry.id} is {entry.developer_uid}'s. Only they or an admin may change it.")
        is_going = entry.status is Status.TORNDOWN or (entry.wish and entry.wish.action == "teardown")
        if action != "redeploy":
            if is_going or entry.status in _AIMS[action]:
                return True
            return self.store.wish(entry, Wish(action=action, by=caller.name, at=time.time()))
        if is_going:
            raise Conflict(f"{entry.id} has been torn down, so it cannot be redeployed. Submit it again.")
        if entry.status not in (Status.INACTIVE, Status.FAILED):
            raise Conflict(f"{entry.id} is {entry.status}. Only an inactive or failed one can be redeployed.")
        terms = self.store.terms()
        with ExitStack() as room:
            if terms and entry.origin == "api":
                settings = self._settings_for(entry.developer_uid, terms)
                admit_again(entry.submission, entry.settings, settings, entry.id)
                # One without figures goes through preflight again, which asks the Hub itself.
                if has_figures(entry) and had_hub_login(entry):
                    require_hub_access(self.store, entry)
                room.enter_context(self._room_for_one_more(entry.developer_uid, settings))
            return self.store.redeploy(entry, caller.name, None if has_figures(entry) else terms)

    def news(self, submission_id: str, after: int) -> dict[str, Any]:
        """How it stands, and the lines of its log after the first so many."""
        entry = self.store.get(submission_id)  # Read first, so that no line behind its status is missed.
        return {
            "status": entry.status.value,
            "error": entry.error,
            "stage": entry.running and entry.running.stage,
            "queue_position": queue_position(self.store, entry),
            "has_results": has_results(entry),
            "logs": [log_entry(line) for line in self.store.log_lines([entry.id], skip=after)],
        }

    def queue_limit(self, entry: Entry) -> int | None:
        """The service's present one, for the hardware that this submission is on."""
        settings = (self.store.terms() or entry).settings
        return settings.for_hardware(entry.settings.gpus or 0).chat_queue_limit

    def for_chat(self, submission_id: str) -> Entry:
        """A pending one may be up, but is being measured, and that must be alone on the replica."""
        entry = self.store.get(submission_id)
        if entry.submission.endpoint:
            raise Conflict(f"{entry.id} is an endpoint, which Tiltyard does not serve. Call it directly.")
        if entry.status is not Status.DEPLOYED:
            advice = {Status.PENDING: "Wait until it is deployed.", Status.TORNDOWN: "Submit it again."}
            raise Conflict(f"{entry.id} is {entry.status}. {advice.get(entry.status, 'Redeploy it.')}")
        return entry
