"""Keeping a replica up for people to try. `next_step` decides for how long."""

from tiltyard.lifecycle.stages.runner import StageRunner
from tiltyard.store.state import Attempt, SubmissionState


class Chat(StageRunner):
    def ray_name(self, state: SubmissionState, number: int) -> str:
        return self.context.names.application(state.id)

    def poll(self, state: SubmissionState, attempt: Attempt) -> None:
        self.context.require_serving(state)
