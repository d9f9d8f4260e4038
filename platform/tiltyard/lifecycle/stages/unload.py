"""Removing a scorer that had GPUs, or whose stage was stopped. The submission's replica may stay up."""

from tiltyard.cluster.output import StageOutput
from tiltyard.lifecycle.cluster_need import needs_cluster
from tiltyard.lifecycle.history import loaded_scorer
from tiltyard.lifecycle.stages.release import delete_drafts
from tiltyard.lifecycle.stages.runner import StageRunner
from tiltyard.store.state import Attempt, SubmissionState


class Unload(StageRunner):
    def poll(self, state: SubmissionState, attempt: Attempt) -> StageOutput | None:
        context, scoring = self.context, loaded_scorer(state.attempts)
        assert scoring
        if not context.tasks.stop(state.id):
            return None
        if needs_cluster(state):
            if not context.joined.remove_scorer(scoring):
                return None
            # The copy of its folder for another node.
            delete_drafts(context, context.names.application(state.id), context.log(state))
        return StageOutput()
