"""The class that does a stage's work."""

import pkgutil
from abc import ABC, abstractmethod

from tiltyard.cluster.output import StageOutput
from tiltyard.lifecycle.pipeline import PIPELINE
from tiltyard.lifecycle.stages.context import StageContext
from tiltyard.store.state import Attempt, SubmissionState


class StageRunner(ABC):
    """One instance serves every submission. Nothing that it remembers may be needed after a restart."""

    def __init__(self, context: StageContext) -> None:
        self.context = context

    def ray_name(self, state: SubmissionState, number: int) -> str | None:
        """The name of the job or application of attempt `number`. It is stored before anything is started."""
        return None

    def warm_up(self) -> None:
        """Called while a new service is idle, for work that would delay its first submission."""
        return None

    @abstractmethod
    def poll(self, state: SubmissionState, attempt: Attempt) -> StageOutput | None:
        """Starts the work unless the cluster has it, and never waits for it. None while it runs."""


def load_runners(context: StageContext) -> dict[str, StageRunner]:
    """The runner of each stage, by the stage's name."""
    return {stage.name: pkgutil.resolve_name(f"{__package__}.{stage.runner}")(context) for stage in PIPELINE}
