"""Removing all that a submission has on the cluster: at retirement, at teardown, and after a failure.

It is done only when a search finds no job, application or actor by the submission's name, and no process on
any node with its mark. vLLM's processes can outlive their replica, and are killed by that mark.
"""

from tiltyard.cluster.output import StageOutput
from tiltyard.errors import Fault
from tiltyard.lifecycle.cluster_need import needs_cluster
from tiltyard.lifecycle.stages.context import StageContext
from tiltyard.lifecycle.stages.runner import StageRunner
from tiltyard.progress import Log
from tiltyard.store.state import Attempt, SubmissionState


class Release(StageRunner):
    def poll(self, state: SubmissionState, attempt: Attempt) -> StageOutput | None:
        context, owner = self.context, self.context.names.application(state.id)
        has_stopped = context.tasks.stop(state.id)
        if not needs_cluster(state):
            return StageOutput() if has_stopped else None
        if not context.joined.remove(owner, has_thread=not has_stopped):
            return None
        delete_drafts(context, owner, context.log(state))
        return StageOutput()


def delete_drafts(context: StageContext, owner: str, log: Log) -> None:
    """Deletes unfinished artifacts. Those hold no GPU, so a bucket's refusal fails nothing."""
    try:
        context.artifacts.delete_drafts(owner)
    except Fault as fault:
        if fault.transient:
            raise
        log(f"Unfinished files of {owner} may be left: {fault}")
