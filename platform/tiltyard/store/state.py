"""What the store gives back."""

from dataclasses import dataclass
from typing import Any, Literal

from tiltyard.schema.models import Frozen
from tiltyard.settings.operator import Settings
from tiltyard.store.statuses import Status
from tiltyard.submissions.served_model import ServedModel

AttemptOutcome = Literal["running", "done", "retried", "stopped", "failed"]
KeyPurpose = Literal["contestant", "judge", "safety"]
# `tiltyard run`; the service, from its own machine; or the service, from a developer with a key.
Origin = Literal["run", "submit", "api"]
LogLevel = Literal["INFO", "WARNING", "ERROR"]


class ConversationSet(Frozen):
    name: str
    fingerprint: str
    conversations: int
    prompts: int


class ServiceConfig(Frozen):
    """What the service gives each of its submissions, and where it listens."""

    url: str | None
    settings: Settings
    conversations: ConversationSet
    dashboard_url: str | None = None


class StopRequest(Frozen):
    """A developer's request, which the driver carries out."""

    action: Literal["deactivate", "teardown"]
    by: str
    at: float


@dataclass(frozen=True)
class Attempt:
    id: int
    submission_id: str
    stage: str
    number: int
    ray_name: str | None
    started_at: float
    deadline: float
    finished_at: float | None
    outcome: AttemptOutcome
    error: str | None
    result: dict[str, Any]


@dataclass(frozen=True)
class SubmissionState:
    """A submission and its history so far."""

    id: str
    developer_uid: str
    submitted_at: float
    status: Status
    submission: ServedModel
    settings: Settings
    conversations: ConversationSet
    attempts: tuple[Attempt, ...]
    stop_reason: str | None = None  # A request to the driver, which carries it out.
    error: str | None = None
    cluster_address: str | None = None  # Of the cluster on which it last had work.
    settled_at: float | None = None  # From then on the driver has nothing more to do for it.
    baseline: str | None = None  # What its run compares it with. The baseline has its own id here.
    origin: Origin = "run"
    stop_request: StopRequest | None = None
    redeployed_at: float | None = None
    redeployed_after: int | None = None  # The id of the last attempt before then.

    @property
    def owned_by_service(self) -> bool:
        """The service keeps a submission for chatting, and until it is torn down. A run does neither."""
        return self.origin != "run"

    @property
    def was_interrupted(self) -> bool:
        return self.stop_reason is not None and self.error in (None, self.stop_reason)

    @property
    def queued_at(self) -> float:
        return self.redeployed_at or self.submitted_at

    @property
    def current(self) -> tuple[Attempt, ...]:
        """The attempts since it was last queued."""
        return tuple(attempt for attempt in self.attempts if attempt.id > (self.redeployed_after or 0))

    def seconds_for(self, stage: str) -> float:
        return self.settings.stage_timeout + (self.settings.chat_seconds if stage == "chat" else 0)

    @property
    def running(self) -> Attempt | None:
        return self.attempts[-1] if self.attempts and self.attempts[-1].outcome == "running" else None

    def latest(self, stage: str) -> Attempt | None:
        return next((attempt for attempt in reversed(self.attempts) if attempt.stage == stage), None)

    def result(self, stage: str) -> dict[str, Any]:
        """What the stage last found. An attempt that is under way, or was cut short, hides nothing."""
        for attempt in reversed(self.attempts):
            if attempt.stage == stage and attempt.result and attempt.outcome in ("done", "failed"):
                return attempt.result
            if attempt.stage == "preflight" and attempt.outcome == "done":
                break  # What came before it was found for another plan.
        return {}


@dataclass(frozen=True)
class LogLine:
    id: int
    submission_id: str
    logged_at: float
    level: LogLevel
    entry: str
