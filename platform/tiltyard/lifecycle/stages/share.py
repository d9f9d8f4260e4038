"""A tune's baseline has the weights of its variants, so it answers on their replica."""

from tiltyard.cluster.output import StageOutput
from tiltyard.errors import Fault
from tiltyard.lifecycle.history import has_replica, result_of
from tiltyard.lifecycle.pipeline import DEPLOY
from tiltyard.lifecycle.stages.runner import StageRunner
from tiltyard.store.state import Attempt, SubmissionState


class ShareReplica(StageRunner):
    def poll(self, state: SubmissionState, attempt: Attempt) -> StageOutput:
        host = self.context.store.get(state.host or "")
        if not has_replica(host):
            raise Fault(
                f"It was to share the replica of {host.id}, which has none. {host.error or ''}".strip()
            )
        self.context.store.log(state.id, f"Sharing the replica of {host.id}.")
        return StageOutput(result_of(host, DEPLOY))
