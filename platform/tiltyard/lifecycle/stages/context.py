"""What every stage has to work with: the store and, if the driver has joined one, the cluster."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Self

from pydantic import SecretStr

from tiltyard.artifacts.artifact_store import ArtifactStore
from tiltyard.cluster.connection import Cluster
from tiltyard.cluster.names import Names
from tiltyard.cluster.output import StageOutput
from tiltyard.errors import Fault, describe
from tiltyard.lifecycle.history import arena_plan_of, is_on_gpus, racing_judge_gpus, stage_of
from tiltyard.lifecycle.pipeline import RACE
from tiltyard.lifecycle.stages.tasks import Tasks
from tiltyard.progress import Log
from tiltyard.scorers.hosts import InProcessHost, ScorerHost
from tiltyard.scorers.scorers import Scorers
from tiltyard.settings.sections import SCORER_ROLES, ScorerRole
from tiltyard.settings.stored import ResolvedSettings
from tiltyard.store.state import Attempt, SubmissionState
from tiltyard.store.store import Store

if TYPE_CHECKING:  # These import Ray.
    from tiltyard.cluster.applications import Applications
    from tiltyard.cluster.jobs import Jobs
    from tiltyard.lifecycle.stages.joined_cluster import JoinedCluster

_LAST_LINES = 60


@dataclass(frozen=True)
class StageContext:
    store: Store
    _joined: "JoinedCluster | None"
    tasks: Tasks = field(default_factory=Tasks)

    @classmethod
    def open(cls, store: Store, cluster: Cluster | None) -> Self:
        if cluster is None:
            return cls(store, None)
        from tiltyard.lifecycle.stages.joined_cluster import JoinedCluster

        return cls(store, JoinedCluster.open(cluster, Names(store.id)))

    @cached_property
    def names(self) -> Names:
        return Names(self.store.id)

    @property
    def joined(self) -> "JoinedCluster":
        if self._joined is None:
            raise Fault("That takes a Ray cluster, and this run has joined none.")
        return self._joined

    @property
    def artifacts(self) -> ArtifactStore:
        return self.joined.artifacts

    @property
    def cluster(self) -> Cluster:
        return self.joined.cluster

    @property
    def jobs(self) -> "Jobs":
        return self.joined.jobs

    @property
    def applications(self) -> "Applications":
        return self.joined.applications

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
        self.joined.start_gateway(self.store.gateway_secret)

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
        host = self._scorer_host(state, attempt, role)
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

    def _scorer_host(self, state: SubmissionState, attempt: Attempt, role: ScorerRole) -> ScorerHost:
        plan = arena_plan_of(state)
        assert plan
        if self._joined is None:  # Every scorer is at a URL, so it hosts none.
            return InProcessHost({})
        placement = plan.placement(role)
        has_gpus = is_on_gpus(attempt) or (attempt.stage == RACE.name and racing_judge_gpus(state))
        planned = placement if has_gpus else placement.model_copy(update={"gpus": 0})
        return self._joined.scorer_host(state, attempt, planned, self.log(state))
