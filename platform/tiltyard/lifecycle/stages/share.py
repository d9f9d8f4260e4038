"""A tune's baseline has the weights of its variants, so it answers on their replica."""

from tiltyard.cluster.output import StageOutput
from tiltyard.errors import Fault
from tiltyard.lifecycle.conditions import lost_replica
from tiltyard.lifecycle.history import has_replica, result_of
from tiltyard.lifecycle.pipeline import DEPLOY
from tiltyard.lifecycle.stages.runner import StageRunner
from tiltyard.store.state import Attempt, SubmissionState
from tiltyard.store.statuses import Status


class ShareReplica(StageRunner):
    def poll(self, state: SubmissionState, attempt: Attempt) -> StageOutput | None:
        store = self.context.store
        host = store.get(state.host or "")
        if host.status is not Status.PENDING:
            raise Fault(
                f"It was to share the replica of {host.id}, which is {host.status}. {host.error or ''}"
            )
        if not (has_replica(host) and (deploy := DEPLOY.latest(host))):
            return None
        # The host is idle meanwhile, so it would never notice that its replica was lost.
        if any(lost_replica(own) and (own.finished_at or 0) > deploy.started_at for own in state.attempts):
            store.begin_attempt(host, DEPLOY.name, deploy.ray_name, DEPLOY.timeout(host))
            return None
        store.log(state.id, f"Sharing the replica of {host.id}.")
        return StageOutput(result_of(host, DEPLOY))
