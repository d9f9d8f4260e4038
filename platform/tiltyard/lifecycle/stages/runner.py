"""The class that does a stage's work."""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping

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


class _Runners(Mapping[str, StageRunner]):
    def __init__(self, context: StageContext) -> None:
        self._context = context
        self._classes = {stage.name: f"{__package__}.{stage.runner}" for stage in PIPELINE}
        self._loaded: dict[str, StageRunner] = {}

    def __getitem__(self, stage: str) -> StageRunner:
        if stage not in self._loaded:
            self._loaded[stage] = pkgutil.resolve_name(self._classes[stage])(self._context)
        return self._loaded[stage]

    def __iter__(self) -> Iterator[str]:
        return iter(self._classes)

    def __len__(self) -> int:
        return len(self._classes)


def load_runners(context: StageContext) -> Mapping[str, StageRunner]:
    """The runner of each stage, by the stage's name. Each is imported at its first use, as some need Ray."""
    return _Runners(context)
