"""What a stage is, and what it has to work with."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from tiltyard.artifacts.local import LocalArtifacts
from tiltyard.cluster.applications import Applications
from tiltyard.cluster.connection import Cluster
from tiltyard.cluster.jobs import Jobs
from tiltyard.cluster.mailbox import Report
from tiltyard.cluster.names import Names
from tiltyard.errors import describe
from tiltyard.narration import Say
from tiltyard.store.entries import Attempt, Entry
from tiltyard.store.store import Store

_LAST_LINES = 60


class Stage(Protocol):
    def ray_name(self, entry: Entry, number: int) -> str | None:
        """The job or application of attempt `number`. It is stored before anything is started."""

    def poll(self, entry: Entry, attempt: Attempt) -> Report | None:
        """Starts the work if the cluster does not have it, and never waits for it. None while it runs."""


@dataclass(frozen=True)
class Site:
    store: Store
    artifacts: LocalArtifacts
    cluster: Cluster
    names: Names
    jobs: Jobs
    applications: Applications

    def say(self, entry: Entry) -> Say:
        return partial(self.store.log, entry.id)

    def log_output(self, entry: Entry, whose: str, read: Callable[[], str]) -> str:
        """Logs the end of some output, and returns all of it. Failing to get it hides no other fault."""
        try:
            output = read()
        except Exception as error:
            self.store.log(entry.id, f"The output of {whose} cannot be read: {describe(error)}", "WARNING")
            return ""
        if lines := [line for line in output.splitlines() if line.strip()][-_LAST_LINES:]:
            self.store.log(entry.id, "\n".join([f"The last output of {whose}:", *lines]), "WARNING")
        return output
