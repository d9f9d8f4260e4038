"""What a stage is, and what it has to work with."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol

from pydantic import SecretStr

from tiltyard.artifacts.artifact_store import ArtifactStore
from tiltyard.cluster.applications import Applications
from tiltyard.cluster.connection import Cluster
from tiltyard.cluster.jobs import Jobs
from tiltyard.cluster.names import Names
from tiltyard.cluster.output import StageOutput
from tiltyard.errors import Fault, describe
from tiltyard.lifecycle.stages.tasks import Tasks
from tiltyard.progress import Log
from tiltyard.scorers.hosts import on_an_actor
from tiltyard.scorers.scorers import Scorers
from tiltyard.serving.gateway import gateway_application
from tiltyard.store.state import Attempt, SubmissionState
from tiltyard.store.store import Store

_LAST_LINES = 60


class StageRunner(Protocol):
    def ray_name(self, state: SubmissionState, number: int) -> str | None:
        """The job or application of attempt `number`. It is stored before anything is started."""

    def poll(self, state: SubmissionState, attempt: Attempt) -> StageOutput | None:
        """Starts the work if the cluster does not have it, and never waits for it. None while it runs."""


@dataclass(frozen=True)
class StageContext:
    store: Store
    artifacts: ArtifactStore
    cluster: Cluster
    names: Names
    jobs: Jobs
    applications: Applications
    tasks: Tasks = field(default_factory=Tasks)

    def log(self, state: SubmissionState) -> Log:
        return partial(self.store.log, state.id)

    def require_serving(self, state: SubmissionState) -> None:
        for needed in (self.names.application(state.id), self.names.gateway):
            application = self.applications.state(needed)
            if application is None or not application.running:
                raise Fault(f"The Serve application {needed} is no longer running.", transient=True)

    def start_gateway(self) -> None:
        if self.applications.state(self.names.gateway) is None:
            gateway = gateway_application(self.names, self.store.gateway_secret)
            self.applications.start(self.names.gateway, gateway, self.names.gateway_route)

    def chat_url(self, state: SubmissionState) -> str:
        return self.applications.root_url() + self.names.chat_path(state.id)

    def require_gpus(self, state: SubmissionState) -> None:
        """Where no autoscaler will bring them, Ray would wait for ever."""
        settings, nodes = state.settings, self.cluster.gpus_by_node()
        split = settings.tensor_parallel or 1
        if settings.gpus and split > (settings.gpus_per_node or split):
            raise Fault(f"tensor_parallel is {split}, but gpus_per_node is {settings.gpus_per_node}.")
        places = sum(gpus // split for gpus in nodes)
        if self.cluster.is_fixed and settings.gpus and places < settings.replicas:
            raise Fault(
                f"replicas is {settings.replicas} and tensor_parallel is {split}, but the "
                f"cluster has {sum(nodes)} GPUs, at most {max(nodes)} on one node, and no autoscaler."
            )

    def panel(self, state: SubmissionState, attempt: Attempt) -> Scorers:
        judge, safety = self.store.scorer_key(state, "judge"), self.store.scorer_key(state, "safety")
        keys = {"judge_key": judge and SecretStr(judge), "safety_key": safety and SecretStr(safety)}
        # Beside GPUs, half of the cores are left to the replicas that may be running.
        host = on_an_actor(
            self.names.job(state.id, attempt.stage, attempt.number), 2 if state.settings.gpus else 1
        )
        return Scorers(state.settings.model_copy(update=keys), host, self.store.calls, self.log(state))

    def log_output(self, state: SubmissionState, whose: str, read: Callable[[], str]) -> str:
        """Logs the end of some output, and returns all of it. Failing to get it hides no other fault."""
        try:
            output = read()
        except Exception as error:
            self.store.log(state.id, f"The output of {whose} cannot be read: {describe(error)}", "WARNING")
            return ""
        if lines := [line for line in output.splitlines() if line.strip()][-_LAST_LINES:]:
            self.store.log(state.id, "\n".join([f"The last output of {whose}:", *lines]), "WARNING")
        return output
