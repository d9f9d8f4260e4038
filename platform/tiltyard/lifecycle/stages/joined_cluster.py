"""The half of a stage's context that needs Ray."""

from dataclasses import dataclass
from typing import Self

from tiltyard.artifacts.artifact_store import ArtifactStore
from tiltyard.cluster.applications import Applications
from tiltyard.cluster.cleanup import (
    actors_of,
    kill_engine_processes,
    kill_scorer_processes,
    last_output,
    live_actors,
)
from tiltyard.cluster.connection import Cluster
from tiltyard.cluster.jobs import Jobs
from tiltyard.cluster.names import Names
from tiltyard.lifecycle.artifact_access import artifacts_on_cluster
from tiltyard.progress import Log
from tiltyard.scorers.actors import ActorHost
from tiltyard.scorers.placement import ScorerPlacement
from tiltyard.serving.gateway import gateway_application
from tiltyard.settings.storage import artifacts_location
from tiltyard.store.state import Attempt, SubmissionState


@dataclass(frozen=True)
class JoinedCluster:
    artifacts: ArtifactStore
    cluster: Cluster
    names: Names
    jobs: Jobs
    applications: Applications

    @classmethod
    def open(cls, cluster: Cluster, names: Names) -> Self:
        artifacts = artifacts_on_cluster(artifacts_location(), f"{names.store}.caches")
        return cls(artifacts, cluster, names, Jobs(cluster, names), Applications(cluster))

    def start_gateway(self, secret: str) -> None:
        if self.applications.state(self.names.gateway) is None:
            gateway = gateway_application(self.names, secret)
            self.applications.start(self.names.gateway, gateway, self.names.gateway_route)

    def scorer_host(
        self, state: SubmissionState, attempt: Attempt, placement: ScorerPlacement, log: Log
    ) -> ActorHost:
        return ActorHost(
            name=self._name_of(attempt),
            owner=self.names.application(state.id),
            planned=placement,
            sharers=2 if state.settings.gpus else 1,  # Half of the cores are left to any replicas.
            artifacts=self.artifacts,
            log=log,
        )

    def scorer_output(self, attempt: Attempt) -> str:
        actors = actors_of(self.names.application(attempt.submission_id), self.cluster)
        prefix = f"{self._name_of(attempt)}."
        return last_output([actor for actor in actors if actor.name.startswith(prefix)], self.cluster)

    def remove_scorer(self, attempt: Attempt) -> bool:
        """Kills the processes of the attempt's scorer. Returns whether they and its actor are gone."""
        owner, prefix = self.names.application(attempt.submission_id), f"{self._name_of(attempt)}."
        if kill_scorer_processes(owner):
            return False
        return not any(name.startswith(prefix) for name in live_actors(owner, self.cluster))

    def remove(self, owner: str, has_thread: bool) -> bool:
        """Starts to remove all that the owner has. Returns whether it is gone, and no thread can add more."""
        jobs, application_is_gone = self.jobs.stop_all(owner), self.applications.delete(owner)
        if has_thread or jobs or not application_is_gone:
            return False
        return not (kill_engine_processes(owner) or live_actors(owner, self.cluster))

    def _name_of(self, attempt: Attempt) -> str:
        return self.names.job(attempt.submission_id, attempt.stage, attempt.number)
