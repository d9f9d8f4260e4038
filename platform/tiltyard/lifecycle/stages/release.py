"""Giving everything back: at retirement, at the teardown after a success, and after a failure."""

from tiltyard.cluster.cleanup import kill_engine_processes, live_actors
from tiltyard.cluster.output import StageOutput
from tiltyard.errors import Fault
from tiltyard.lifecycle.stages.context import StageContext
from tiltyard.lifecycle.stages.runner import StageRunner
from tiltyard.progress import Log
from tiltyard.store.state import Attempt, SubmissionState


class Release(StageRunner):
    def poll(self, state: SubmissionState, attempt: Attempt) -> StageOutput | None:
        """Done only once each kind of thing has been looked for and not found."""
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
    """They hold no GPU, so a bucket's refusal fails nothing."""
    try:
        context.artifacts.delete_drafts(owner)
    except Fault as fault:
        if fault.transient:
            raise
        log(f"Unfinished files of {owner} may be left: {fault}")
