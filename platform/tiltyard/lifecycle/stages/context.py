"""What every stage has to work with: the store, the artifacts and the cluster."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Self

from pydantic import SecretStr

from tiltyard.artifacts.artifact_store import ArtifactStore
from tiltyard.cluster.applications import Applications
from tiltyard.cluster.connection import Cluster
from tiltyard.cluster.jobs import Jobs
from tiltyard.cluster.names import Names
from tiltyard.cluster.output import StageOutput
from tiltyard.errors import Fault, describe
from tiltyard.lifecycle.artifact_access import artifacts_on_cluster
from tiltyard.lifecycle.history import arena_plan_of, is_on_gpus, racing_judge_gpus, stage_of
from tiltyard.lifecycle.pipeline import RACE
from tiltyard.lifecycle.stages.tasks import Tasks
from tiltyard.progress import Log
from tiltyard.scorers.actors import ActorHost
from tiltyard.scorers.scorers import Scorers
from tiltyard.serving.gateway import gateway_application
from tiltyard.settings.sections import SCORER_ROLES, ScorerRole
from tiltyard.settings.storage import artifacts_location
from tiltyard.settings.stored import ResolvedSettings
from tiltyard.store.state import Attempt, SubmissionState
from tiltyard.store.store import Store

_LAST_LINES = 60


@dataclass(frozen=True)
class StageContext:
    store: Store
    artifacts: ArtifactStore
    cluster: Cluster
    names: Names
    jobs: Jobs
    applications: Applications
    tasks: Tasks = field(default_factory=Tasks)

    @classmethod
    def open(cls, store: Store, cluster: Cluster) -> Self:
        names = Names(store.id)
        artifacts = artifacts_on_cluster(artifacts_location(), f"{names.store}.caches")
        return cls(store, artifacts, cluster, names, Jobs(cluster, names), Applications(cluster))

    def progress(self, state: SubmissionState, attempt: Attempt) -> Log:
        """A log function that also resets the attempt's deadline."""
        return partial(self.store.renew, attempt, stage_of(attempt).timeout(state))

    def submit_job(self, state: SubmissionState, name: str, module: str, spec: object) -> None:
        """Starts a Ray Job, unless one that the driver lost sight of still has to stop."""
        if not self.jobs.stop_all(self.names.application(state.id)):
            self.jobs.submit(name, module, spec, state.id)
            self.store.log(state.id, f"Submitted the Ray Job {name}.")

    def poll_job(self, state: SubmissionState, name: str) -> StageOutput | None:
        output = self.jobs.poll(name, self.log(state))
        if output and output.fault and not output.requests:
            self.log_output(state, f"the Ray Job {name}", lambda: self.jobs.output(name))
        return output

    def log(self, state: SubmissionState) -> Log:
        return partial(self.store.log, state.id)

    def require_serving(self, state: SubmissionState) -> None:
        for needed in (self.replica_name(state), self.names.gateway):
            application = self.applications.state(needed)
            if application is None or not application.running:
                raise Fault(f"The Serve application {needed} is no longer running.", transient=True)

    def start_gateway(self) -> None:
        if self.applications.state(self.names.gateway) is None:
            gateway = gateway_application(self.names, self.store.gateway_secret)
            self.applications.start(self.names.gateway, gateway, self.names.gateway_route)

    def replica_name(self, state: SubmissionState) -> str:
        """The Serve application that answers for the submission."""
        return self.names.application(state.host or state.id)

    def chat_url(self, state: SubmissionState) -> str:
        return self.applications.root_url() + self.names.chat_path(state.host or state.id)

    def require_gpus(self, settings: ResolvedSettings) -> None:
        """Raises if the cluster can never have the replicas' GPUs, for which Ray would wait for ever."""
        nodes, split = self.cluster.gpus_by_node(), settings.tensor_parallel or 1
        if settings.gpus and split > (settings.gpus_per_node or split):
            raise Fault(f"tensor_parallel is {split}, but gpus_per_node is {settings.gpus_per_node}.")
        places = sum(gpus // split for gpus in nodes)
        if self.cluster.is_fixed and settings.gpus and places < settings.replicas:
            raise Fault(
                f"replicas is {settings.replicas} and tensor_parallel is {split}, but the "
                f"cluster has {sum(nodes)} GPUs, at most {max(nodes)} on one node, and no autoscaler."
            )

    def require_scorer_gpus(self, gpus: int) -> None:
        """The same for a scorer's GPUs."""
        if self.cluster.is_fixed and gpus > (most := self.cluster.most_gpus()):
            raise Fault(
                f"The cluster has {most} GPUs and no autoscaler, and the scorer takes {gpus}. "
                "Set gpus to no more than the cluster has."
            )

    def scorers(self, state: SubmissionState, attempt: Attempt, role: ScorerRole) -> Scorers:
        """Opens the role's scorer. A local one is on the head's CPU, unless the attempt was given GPUs."""
        keys = {each: SecretStr(key) for each in SCORER_ROLES if (key := self.store.scorer_key(state, each))}
        plan = arena_plan_of(state)
        assert plan
        placement = plan.placement(role)
        has_gpus = is_on_gpus(attempt) or (attempt.stage == RACE.name and racing_judge_gpus(state))
        host = ActorHost(
            name=self.names.job(state.id, attempt.stage, attempt.number),
            owner=self.names.application(state.id),
            planned=placement if has_gpus else placement.model_copy(update={"gpus": 0}),
            sharers=2 if state.settings.gpus else 1,  # Half of the cores are left to any replicas.
            artifacts=self.artifacts,
            log=self.log(state),
        )
        return Scorers(state.settings, keys, host, self.store.calls.charged_to(state), self.log(state))

    def log_output(self, state: SubmissionState, whose: str, read: Callable[[], str]) -> str:
        """Logs the end of a job's or replica's output, and returns all of it. It never raises."""
        try:
            output = read()
        except Exception as error:
            self.store.log(state.id, f"The output of {whose} cannot be read: {describe(error)}", "WARNING")
            return ""
        if lines := [line for line in output.splitlines() if line.strip()][-_LAST_LINES:]:
            self.store.log(state.id, "\n".join([f"The last output of {whose}:", *lines]), "WARNING")
        return output
