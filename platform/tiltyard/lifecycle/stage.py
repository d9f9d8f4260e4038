"""A row of the pipeline: all that the driver, the slots and the results know about a stage."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Generic

from typing_extensions import TypeVar

from tiltyard.lifecycle.conditions import Condition, never
from tiltyard.schema.models import Frozen, from_store
from tiltyard.settings.sections import ScorerRole
from tiltyard.store.state import Attempt, SubmissionState
from tiltyard.store.statuses import Status

ResultT = TypeVar("ResultT", bound=Frozen, default=Frozen, covariant=True)


@dataclass(frozen=True, eq=False)
class Stage(Generic[ResultT]):
    name: str
    # Its `StageRunner`, as MODULE:CLASS in `stages/`. Only the driver imports it, as it may need Ray.
    runner: str
    # The statuses in which it runs, each with the submissions that need it then.
    when: Mapping[Status, Condition] = field(default_factory=dict)
    result: type[ResultT] | None = None
    holds_gpus: bool = False  # From its start until a stage that `releases`. On a CPU, it holds the machine.
    releases: bool = False  # It removes all that the submission has on the cluster.
    alone: bool = False  # It measures speed, so nothing else may work on its replica or its cores.
    exclusive: bool = False  # One submission runs it at a time.
    open_ended: bool = False  # It runs until the status changes, and is retried without limit.
    scorer: ScorerRole | None = None  # It scores the stored replies, if there are any and such a scorer.
    survives_redeploy: Callable[[Attempt], bool] = never  # Whether this attempt still counts after one.
    stale_after: Callable[[Attempt], bool] = never  # Whether this later attempt makes it due again.

    def attempts(self, state: SubmissionState) -> list[Attempt]:
        return [attempt for attempt in state.attempts if attempt.stage == self.name]

    def latest(self, state: SubmissionState) -> Attempt | None:
        return next(reversed(self.attempts(state)), None)

    def is_running(self, state: SubmissionState) -> bool:
        return state.running is not None and state.running.stage == self.name

    def parse(self, attempt: Attempt | None) -> ResultT | None:
        """The result of an attempt, if that is at this stage and has one."""
        if not (self.result and attempt and attempt.stage == self.name and attempt.result):
            return None
        return from_store(self.result, attempt.result)

    def timeout(self, state: SubmissionState) -> float:
        """The time that an attempt gets."""
        return state.settings.stage_timeout + (state.settings.chat_seconds if self.open_ended else 0)
