"""Removing a scorer that had GPUs, or whose stage was stopped. The submission's replica may stay up."""

from tiltyard.cluster.cleanup import kill_scorer_processes, live_actors
from tiltyard.cluster.output import StageOutput
from tiltyard.lifecycle.history import loaded_scorer
from tiltyard.lifecycle.stages.release import delete_drafts
from tiltyard.lifecycle.stages.runner import StageRunner
from tiltyard.store.state import Attempt, SubmissionState


class Unload(StageRunner):
    def poll(self, state: SubmissionState, attempt: Attempt) -> StageOutput | None:
        context, scoring = self.context, loaded_scorer(state.attempts)
        assert scoring
        owner = context.names.application(state.id)
        prefix = f"{context.names.job(state.id, scoring.stage, scoring.number)}."
        if (
            not context.tasks.stop(state.id)
            or kill_scorer_processes(owner)
            or any(name.startswith(prefix) for name in live_actors(owner, context.cluster))
        ):
            return None
        delete_drafts(context, owner, context.log(state))  # The copy of its folder for another node.
        return StageOutput()
