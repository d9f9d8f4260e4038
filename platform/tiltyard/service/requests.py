"""Developers' requests to the service. They are only recorded here, and the driver carries them out."""

import getpass
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Literal

from tiltyard.chat.conversation_files import STARTER_NAME, read_conversations
from tiltyard.errors import Conflict, Forbidden, InputError, Outage, TooMany
from tiltyard.lifecycle.baselines import check_baseline, check_has_replies
from tiltyard.lifecycle.history import has_figures
from tiltyard.lifecycle.plan import plan_of
from tiltyard.service.permissions import admit, require_hub_access
from tiltyard.service.uploads import Uploads
from tiltyard.settings.operator import read_settings
from tiltyard.settings.stored import StoredSettings
from tiltyard.store.lineup import Lineup
from tiltyard.store.origins import Origin
from tiltyard.store.state import ServiceConfig, StopRequest, SubmissionState
from tiltyard.store.statuses import Status
from tiltyard.store.store import Store
from tiltyard.submissions.kinds import Submission

Action = Literal["deactivate", "redeploy", "teardown"]
BASELINE = "The baseline"  # Where an error is, in a request with two submissions.

# The statuses in which a request to stop has been carried out.
_TARGET_STATUSES: dict[Action, tuple[Status, ...]] = {
    "deactivate": (Status.INACTIVE, Status.FAILED, Status.TORNDOWN),
    "teardown": (Status.TORNDOWN,),
}
_WAIT_SECONDS = 15
_POLL_SECONDS = 0.25
_UNFINISHED = (Status.PENDING, Status.DEPLOYED)
_RETRY_SECONDS = 60  # A submission takes minutes.

# A store has one API, in one process, so this is enough to make counting and adding one step.
_ADMISSION_LOCK = threading.Lock()


@dataclass(frozen=True)
class Caller:
    name: str
    is_admin: bool

    def may_change(self, state: SubmissionState) -> bool:
        return self.is_admin or self.name == state.developer_uid


def local_caller() -> Caller:
    """The user of this process, as an admin: whoever can open the store could change anything in it."""
    try:
        return Caller(getpass.getuser(), is_admin=True)
    except (KeyError, OSError):  # A container's user may have no name.
        return Caller("unknown", is_admin=True)


@dataclass(frozen=True)
class SubmissionQueue:
    store: Store

    def service_config(self) -> ServiceConfig:
        """The service's config. Before any service has run, defaults that the first service replaces."""
        if config := self.store.service_config():
            return config
        starter = self.store.add_conversations(STARTER_NAME, read_conversations())
        return ServiceConfig(url=None, settings=read_settings(), conversations=starter)

    def has_driver(self) -> bool:
        return self.store.lock("driver").is_held()

    def admit(
        self, submission: Submission, caller: Caller, where: str, baseline: Submission | str | None = None
    ) -> str:
        """As `submit`, for what came over the API: all of it is queued if the operator allows it, or none."""
        settings = self._settings_for(caller.name, self.service_config())
        admitted = admit(submission, settings, where)
        if baseline is not None and not isinstance(baseline, str):
            baseline = admit(baseline, settings, BASELINE)
        lineup = self._lineup(admitted, baseline)
        with self._within_limit(caller.name, settings, len(lineup.entrants)):
            return self._add(lineup, caller, "api")

    @contextmanager
    def _within_limit(self, developer: str, settings: StoredSettings, added: int = 1) -> Iterator[None]:
        if not _ADMISSION_LOCK.acquire(timeout=_WAIT_SECONDS):
            raise Outage("The store is still busy with an earlier submission. Try again.")
        try:
            count = sum(status in _UNFINISHED for status in self.store.statuses(developer).values())
            if count + added > (limit := settings.api_submissions_limit):
                pair = "A submission with a new baseline counts as two. " if added > 1 else ""
                raise TooMany(
                    f"{developer} has {count:,} pending or deployed, and the operator allows {limit:,} "
                    f"(the setting api_submissions_limit). {pair}Wait for one to finish, or deactivate one.",
                    _RETRY_SECONDS,
                )
            yield
        finally:
            _ADMISSION_LOCK.release()

    def _settings_for(self, developer: str, config: ServiceConfig) -> StoredSettings:
        folders = (*config.settings.api_folders, str(Uploads(self.store).folder_of(developer)))
        return config.settings.model_copy(update={"api_folders": folders})

    def submit(
        self, submission: Submission, caller: Caller, origin: Origin, baseline: Submission | str | None = None
    ) -> str:
        """Queues a submission, and returns its id. A baseline that is not a stored id is queued before it."""
        return self._add(self._lineup(submission, baseline), caller, origin)

    def _add(self, lineup: Lineup, caller: Caller, origin: Origin) -> str:
        config = self.service_config()
        return self.store.add(lineup, config.settings, config.conversations, caller.name, origin)[-1]

    def _lineup(self, submission: Submission, baseline: Submission | str | None) -> Lineup:
        config = self.service_config()
        if baseline is None:
            baseline = self._usable_default()
        elif config.settings.arena_prompts == 0:
            raise Conflict(
                "The service's setting arena_prompts is 0, so it compares nothing with a baseline."
            )
        elif isinstance(baseline, str):
            check_baseline(self.store.get(baseline))
        lineup, chats = Lineup.against(baseline, [submission]), config.conversations
        if any(one.is_logged for one in lineup.submissions):
            check_has_replies(chats.name, self.store.conversations(chats.fingerprint))
        return lineup

    def _usable_default(self) -> str | None:
        """The default baseline. It may have failed since it was set, and would then fail each candidate."""
        if default := self.store.default_baseline():
            try:
                check_baseline(self.store.get(default))
            except InputError as error:
                raise Conflict(
                    "The service's default baseline is of no use. Name another, or have an admin change it "
                    f"with `tiltyard baseline`. {error}"
                ) from None
        return default

    def set_default_baseline(self, submission_id: str | None, caller: Caller) -> None:
        """Sets the baseline of later submissions that name none. None clears it."""
        if not caller.is_admin:
            raise Forbidden("Only an admin may change the default baseline.")
        if submission_id is not None:
            check_baseline(self.store.get(submission_id))
        self.store.set_default_baseline(submission_id)
        if submission_id is not None:
            self.store.log(submission_id, f"{caller.name} made it the default baseline.")

    def request_action(self, action: Action, submission_id: str, caller: Caller) -> dict[str, str]:
        """Records the action, and waits a moment for the driver. Returns the id and the status by then."""
        while not self._record(action, self.store.get(submission_id), caller):
            pass  # The driver changed the submission in between.
        deadline = time.monotonic() + _WAIT_SECONDS
        while True:
            status = self.store.get(submission_id).status
            is_done = action == "redeploy" or status in _TARGET_STATUSES[action]
            if is_done or time.monotonic() > deadline or not self.has_driver():
                return {"submission_id": submission_id, "status": status.value}
            time.sleep(_POLL_SECONDS)

    def _record(self, action: Action, state: SubmissionState, caller: Caller) -> bool:
        """Stores the action. Returns False if `state` was out of date."""
        if not caller.may_change(state):
            raise Forbidden(f"{state.id} is {state.developer_uid}'s. Only they or an admin may change it.")
        is_torn_down = state.status is Status.TORNDOWN or state.wants_teardown
        if action != "redeploy":
            if is_torn_down or state.status in _TARGET_STATUSES[action]:
                return True
            return self.store.request_stop(state, StopRequest(action=action, by=caller.name, at=time.time()))
        if is_torn_down:
            raise Conflict(f"{state.id} has been torn down, so it cannot be redeployed. Submit it again.")
        if state.variants is not None:
            raise Conflict(
                f"{state.id} is part of a tune. Give that command again, or submit its winner.yaml."
            )
        if state.status not in (Status.INACTIVE, Status.FAILED):
            raise Conflict(f"{state.id} is {state.status}. Only an inactive or failed one can be redeployed.")
        config = self.store.service_config()
        with self._readmitted(state, config) if config and not state.policy.is_trusted else nullcontext():
            return self.store.redeploy(state, caller.name, None if has_figures(state) else config)

    def _readmitted(self, state: SubmissionState, config: ServiceConfig) -> AbstractContextManager[None]:
        """Admits a redeploy afresh, as the operator may since have withdrawn what the submission needs."""
        settings = self._settings_for(state.developer_uid, config)
        admit(state.submission.with_default_reward(state.settings.reward_repo, None), settings, state.id)
        # A submission without figures goes through preflight again, which asks the Hub itself.
        if has_figures(state) and (plan := plan_of(state)) and plan.hub_login:
            require_hub_access(self.store, state)
        return self._within_limit(state.developer_uid, settings)

    def queue_limit(self, state: SubmissionState) -> int:
        """The service's current `chat_queue_limit`, for the hardware that this submission is on."""
        settings = (self.store.service_config() or state).settings
        return settings.for_hardware(state.settings.gpus or 0).chat_queue_limit

    def for_chat(self, submission_id: str) -> SubmissionState:
        """The submission, if it is open for chat. A pending model may be up, but is being measured."""
        state = self.store.get(submission_id)
        if not state.submission.has_weights:
            raise Conflict(
                f"{state.id} is {state.submission.noun}, which Tiltyard does not serve. Call it directly."
            )
        if state.variants is not None:
            raise Conflict(f"{state.id} is part of a tune. To chat with the winner, submit its winner.yaml.")
        if state.status is not Status.DEPLOYED:
            advice = {Status.PENDING: "Wait until it is deployed.", Status.TORNDOWN: "Submit it again."}
            raise Conflict(f"{state.id} is {state.status}. {advice.get(state.status, 'Redeploy it.')}")
        return state
