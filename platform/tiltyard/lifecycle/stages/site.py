"""What a stage is, and what it has to work with."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol

from pydantic import SecretStr

from tiltyard.artifacts.kept import Artifacts
from tiltyard.cluster.applications import Applications
from tiltyard.cluster.connection import Cluster
from tiltyard.cluster.jobs import Jobs
from tiltyard.cluster.mailbox import Report
from tiltyard.cluster.names import Names
from tiltyard.errors import Fault, describe
from tiltyard.lifecycle.stages.tasks import Tasks
from tiltyard.narration import Say
from tiltyard.scorers.hosts import on_an_actor
from tiltyard.scorers.panel import Panel
from tiltyard.serving.gateway import gateway_application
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
    artifacts: Artifacts
    cluster: Cluster
    names: Names
    jobs: Jobs
    applications: Applications
    tasks: Tasks = field(default_factory=Tasks)

    def say(self, entry: Entry) -> Say:
        return partial(self.store.log, entry.id)

    def require_serving(self, entry: Entry) -> None:
        for needed in (self.names.application(entry.id), self.names.gateway):
            state = self.applications.state(needed)
            if state is None or not state.running:
                raise Fault(f"The Serve application {needed} is no longer running.", passing=True)

    def start_gateway(self) -> None:
        if self.applications.state(self.names.gateway) is None:
            gateway = gateway_application(self.names, self.store.gateway_secret)
            self.applications.start(self.names.gateway, gateway, self.names.gateway_route)

    def chat_url(self, entry: Entry) -> str:
        return self.applications.root_url() + self.names.chat_path(entry.id)

    def require_gpus(self, entry: Entry) -> None:
        """Where no autoscaler will bring them, Ray would wait for ever."""
        settings, nodes = entry.settings, self.cluster.gpus_by_node()
        split = settings.tensor_parallel or 1
        if settings.gpus and split > (settings.gpus_per_node or split):
            raise Fault(f"tensor_parallel is {split}, but gpus_per_node is {settings.gpus_per_node}.")
        places = sum(gpus // split for gpus in nodes)
        if self.cluster.is_fixed and settings.gpus and places < settings.replicas:
            raise Fault(
                f"replicas is {settings.replicas} and tensor_parallel is {split}, but the "
                f"cluster has {sum(nodes)} GPUs, at most {max(nodes)} on one node, and no autoscaler."
            )

    def panel(self, entry: Entry, attempt: Attempt) -> Panel:
        judge, safety = self.store.scorer_key(entry, "judge"), self.store.scorer_key(entry, "safety")
        keys = {"judge_key": judge and SecretStr(judge), "safety_key": safety and SecretStr(safety)}
        # Beside GPUs, half of the cores are left to the replicas that may be running.
        host = on_an_actor(
            self.names.job(entry.id, attempt.stage, attempt.number), 2 if entry.settings.gpus else 1
        )
        return Panel(entry.settings.model_copy(update=keys), host, self.store.calls, self.say(entry))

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
