"""Removing all that a submission has on the cluster: at retirement, at teardown, and after a failure.

It is done only when a search finds no job, application or actor by the submission's name, and no process on
any node with its mark. vLLM's processes can outlive their replica, and are killed by that mark.
"""

from tiltyard.cluster.cleanup import kill_engine_processes, live_actors
from tiltyard.cluster.output import StageOutput
from tiltyard.errors import Fault
from tiltyard.lifecycle.stages.context import StageContext
from tiltyard.lifecycle.stages.runner import StageRunner
from tiltyard.progress import Log
from tiltyard.store.state import Attempt, SubmissionState


class Release(StageRunner):
    def poll(self, state: SubmissionState, attempt: Attempt) -> StageOutput | None:
        context, owner = self.context, self.context.names.application(state.id)
        jobs, application_is_gone = context.jobs.stop_all(owner), context.applications.delete(owner)
        if (
            not context.tasks.stop(state.id)
            or jobs
            or not application_is_gone
            or kill_engine_processes(owner)
            or live_actors(owner, context.cluster)
        ):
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
