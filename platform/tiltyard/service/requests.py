"""What developers ask of the service. It is recorded here, and the driver carries it out."""

import getpass
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Literal

from tiltyard.chat.conversation_files import STARTER_NAME, read_conversations
from tiltyard.errors import Conflict, Forbidden, Outage, TooMany
from tiltyard.lifecycle.history import has_figures
from tiltyard.service.permissions import admit, admit_again, require_hub_access, used_hub_login
from tiltyard.service.uploads import Uploads
from tiltyard.settings.operator import read_settings
from tiltyard.settings.stored import StoredSettings
from tiltyard.store.origins import Origin
from tiltyard.store.state import ServiceConfig, StopRequest, SubmissionState
from tiltyard.store.statuses import Status
from tiltyard.store.store import Store
from tiltyard.submissions.kinds import Submission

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

    def may_change(self, state: SubmissionState) -> bool:
        return self.is_admin or self.name == state.developer_uid


def local_caller() -> Caller:
    """Whoever can open the store could change anything in it."""
    try:
        return Caller(getpass.getuser(), is_admin=True)
    except (KeyError, OSError):  # A container's user may have no name.
        return Caller("unknown", is_admin=True)


@dataclass(frozen=True)
class SubmissionQueue:
    store: Store

    def service_config(self) -> ServiceConfig:
        """Before any service has run, stand-ins that the first one replaces."""
        if config := self.store.service_config():
            return config
        starter = self.store.add_conversations(STARTER_NAME, read_conversations())
        return ServiceConfig(url=None, settings=read_settings(), conversations=starter)

    def has_driver(self) -> bool:
        return self.store.lock("driver").is_held()

    def admit(self, submission: Submission, caller: Caller, where: str) -> str:
        """Queues one that came over the API, if the operator allows what it asks for."""
        settings = self._settings_for(caller.name, self.service_config())
        admitted = admit(submission, settings, where)
        with self._room_for_one_more(caller.name, settings):
            return self.submit(admitted, caller, "api")

    @contextmanager
    def _room_for_one_more(self, developer: str, settings: StoredSettings) -> Iterator[None]:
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

    def _settings_for(self, developer: str, config: ServiceConfig) -> StoredSettings:
        folders = (*config.settings.api_folders, str(Uploads(self.store).folder_of(developer)))
        return config.settings.model_copy(update={"api_folders": folders})

    def submit(self, submission: Submission, caller: Caller, origin: Origin) -> str:
        config = self.service_config()
        return self.store.add([submission], config.settings, config.conversations, caller.name, None, origin)[
            0
        ]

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

    def _record(self, action: Action, state: SubmissionState, caller: Caller) -> bool:
        if not caller.may_change(state):
            raise Forbidden(f"{state.id} is {state.developer_uid}'s. Only they or an admin may change it.")
        is_going = state.status is Status.TORNDOWN or state.wants_teardown
        if action != "redeploy":
            if is_going or state.status in _AIMS[action]:
                return True
            return self.store.request_stop(state, StopRequest(action=action, by=caller.name, at=time.time()))
        if is_going:
            raise Conflict(f"{state.id} has been torn down, so it cannot be redeployed. Submit it again.")
        if state.status not in (Status.INACTIVE, Status.FAILED):
            raise Conflict(f"{state.id} is {state.status}. Only an inactive or failed one can be redeployed.")
        config = self.store.service_config()
        with ExitStack() as room:
            if config and not state.policy.is_trusted:
                settings = self._settings_for(state.developer_uid, config)
                admit_again(state.submission, state.settings, settings, state.id)
                # One without figures goes through preflight again, which asks the Hub itself.
                if has_figures(state) and used_hub_login(state):
                    require_hub_access(self.store, state)
                room.enter_context(self._room_for_one_more(state.developer_uid, settings))
            return self.store.redeploy(state, caller.name, None if has_figures(state) else config)

    def queue_limit(self, state: SubmissionState) -> int:
        """The service's present one, for the hardware that this submission is on."""
        settings = (self.store.service_config() or state).settings
        return settings.for_hardware(state.settings.gpus or 0).chat_queue_limit

    def for_chat(self, submission_id: str) -> SubmissionState:
        """A pending one may be up, but is being measured, and that must be alone on the replica."""
        state = self.store.get(submission_id)
        if not state.submission.has_weights:
            raise Conflict(
                f"{state.id} is {state.submission.noun}, which Tiltyard does not serve. Call it directly."
            )
        if state.status is not Status.DEPLOYED:
            advice = {Status.PENDING: "Wait until it is deployed.", Status.TORNDOWN: "Submit it again."}
            raise Conflict(f"{state.id} is {state.status}. {advice.get(state.status, 'Redeploy it.')}")
        return state
