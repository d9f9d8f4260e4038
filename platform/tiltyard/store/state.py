"""A submission as the store holds it: what was submitted, its status, and its attempts at each stage."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

from pydantic import JsonValue

from tiltyard.chat.merging import MergedChats
from tiltyard.schema.models import Frozen
from tiltyard.settings.stored import ResolvedSettings, StoredSettings
from tiltyard.store.origins import POLICIES, Origin, Policy
from tiltyard.store.statuses import Status
from tiltyard.submissions.kinds import Submission

AttemptOutcome = Literal["running", "done", "retried", "stopped", "failed"]


class ConversationSet(Frozen):
    name: str  # Of the file.
    fingerprint: str  # A hash of the content.
    conversations: int  # Chats that continue or repeat each other count once.
    prompts: int

    @classmethod
    def of(cls, name: str, fingerprint: str, merged: MergedChats) -> Self:
        return cls(
            name=name, fingerprint=fingerprint, conversations=merged.conversations, prompts=merged.prompts
        )


class ServiceConfig(Frozen):
    """What the service gives each of its submissions, and where it listens."""

    url: str | None
    settings: StoredSettings
    conversations: ConversationSet
    dashboard_url: str | None = None


class StopRequest(Frozen):
    """A developer's request, which the driver carries out on its next tick."""

    action: Literal["deactivate", "teardown"]
    by: str
    at: float


@dataclass(frozen=True)
class Attempt:
    """One try at one stage. Its times are Unix seconds."""

    id: int
    submission_id: str
    stage: str
    number: int  # Among the attempts at this stage, from 1.
    ray_name: str | None  # Of its job or Serve application.
    started_at: float
    deadline: float
    finished_at: float | None
    outcome: AttemptOutcome
    error: str | None
    result: dict[str, JsonValue]  # The pipeline knows its type.


@dataclass(frozen=True)
class SubmissionState:
    """A submission and its history so far."""

    id: str
    developer_uid: str
    submitted_at: float
    status: Status
    submission: Submission
    settings: StoredSettings
    conversations: ConversationSet
    attempts: tuple[Attempt, ...]
    stop_reason: str | None = None  # Set when its run is interrupted. The driver then fails it.
    error: str | None = None
    cluster_address: str | None = None  # Of the cluster on which it last had work.
    finished_at: float | None = None  # From then on the driver has nothing more to do for it.
    baseline: str | None = None  # What its run compares it with. The baseline has its own id here.
    origin: Origin = "run"
    stop_request: StopRequest | None = None
    redeployed_at: float | None = None
    redeployed_after: int | None = None  # The id of the last attempt before the redeploy.
    run: str = ""  # The id of the baseline that was queued with it, or else of its run's first submission.
    # What it races, in a tune; it then becomes the winner. A tune's baseline has none. None outside a tune.
    variants: tuple[Submission, ...] | None = None
    host: str | None = None  # The submission on whose replica it answers, as one of that one's variants.

    @property
    def policy(self) -> Policy:
        return POLICIES[self.origin]

    @property
    def has_own_replica(self) -> bool:
        return self.submission.has_weights and self.host is None

    @property
    def has_stored_baseline(self) -> bool:
        """Whether its baseline is from an earlier run."""
        return self.baseline not in (None, self.run)

    @property
    def is_measured(self) -> bool:
        return self.settings.measure_speed and self.submission.is_swept

    @property
    def is_candidate(self) -> bool:
        """Whether it gets a verdict."""
        return self.baseline not in (None, self.id) and self.settings.arena_prompts != 0

    @cached_property
    def resolved(self) -> ResolvedSettings:
        """The settings that preflight resolved. A setting that is newer than the row has its default."""
        return self.settings.for_hardware(0)

    @property
    def was_interrupted(self) -> bool:
        return self.stop_reason is not None and self.error in (None, self.stop_reason)

    @property
    def wants_teardown(self) -> bool:
        return self.stop_request is not None and self.stop_request.action == "teardown"

    @property
    def queued_at(self) -> float:
        return self.redeployed_at or self.submitted_at

    @property
    def current_attempts(self) -> tuple[Attempt, ...]:
        """The attempts since the submission was last queued."""
        return tuple(attempt for attempt in self.attempts if attempt.id > (self.redeployed_after or 0))

    @property
    def running(self) -> Attempt | None:
        return self.attempts[-1] if self.attempts and self.attempts[-1].outcome == "running" else None

    def next_attempt_number(self, stage: str) -> int:
        """The number that the next attempt at this stage gets."""
        return 1 + sum(attempt.stage == stage for attempt in self.attempts)
