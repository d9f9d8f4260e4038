"""The stress check and the sweep. As Ray Jobs, they are adopted, stopped and named as quantization is."""

from abc import abstractmethod
from typing import ClassVar

from tiltyard.chat.conversation import Conversation
from tiltyard.cluster.output import StageOutput
from tiltyard.errors import Fault
from tiltyard.lifecycle.pipeline import STRESS, SWEEP
from tiltyard.lifecycle.plan import requests_held
from tiltyard.lifecycle.stage import Stage
from tiltyard.lifecycle.stages.clients import DriverClients
from tiltyard.lifecycle.stages.runner import StageRunner
from tiltyard.load.job import StressSpec, SweepSpec
from tiltyard.load.prompts import Traffic
from tiltyard.load.targets import Target
from tiltyard.load.timing import Timing
from tiltyard.store.state import Attempt, SubmissionState


class _Measure(StageRunner):
    stage: ClassVar[Stage]

    @abstractmethod
    def spec(self, state: SubmissionState, target: Target, chats: list[Conversation]) -> object:
        """What the job is to do."""

    def ray_name(self, state: SubmissionState, number: int) -> str:
        return self.context.names.job(state.id, self.stage.name, number)

    def poll(self, state: SubmissionState, attempt: Attempt) -> StageOutput | None:
        context, name = self.context, self.ray_name(state, attempt.number)
        if context.jobs.exists(name):
            return self._collect(state, attempt, context.poll_job(state, name))
        if state.submission.has_weights:
            context.require_serving(state)
            if not context.applications.has_proxy():
                return None
        target = DriverClients(context, state).load_target(attempt.deadline)
        chats = context.store.conversations(state.conversations.fingerprint)
        context.submit_job(state, name, "tiltyard.load", self.spec(state, target, chats))
        return None

    def _collect(
        self, state: SubmissionState, attempt: Attempt, output: StageOutput | None
    ) -> StageOutput | None:
        """The job's output, or a transient fault if the replica was replaced meanwhile."""
        context, applications = self.context, self.context.applications
        application, requests = context.replica_name(state), output.requests if output else ()
        if any(isinstance(timing, Timing) and timing.error for timing in requests):
            context.log_output(state, "the replica", lambda: applications.output(application))
        if not state.submission.has_weights or (output and output.fault and output.fault.transient):
            return output
        # Serve holds requests back while it replaces a replica, so its loss can look like mere slowness.
        if output is None:
            is_whole = (found := applications.state(application)) is not None and found.running
        else:
            is_whole = applications.has_run_since((application, context.names.gateway), attempt.started_at)
        if is_whole:
            return output
        context.jobs.stop_all(context.names.application(state.id))
        cause = "The server was lost during the measurement: Ray Serve has had to replace a replica."
        return StageOutput(requests=requests, fault=Fault(cause, transient=True))


class MeasureStress(_Measure):
    stage = STRESS

    def spec(self, state: SubmissionState, target: Target, chats: list[Conversation]) -> StressSpec:
        return StressSpec.of(target, chats, state.resolved, state.submission.latency_limit)


class MeasureSweep(_Measure):
    stage = SWEEP

    def spec(self, state: SubmissionState, target: Target, chats: list[Conversation]) -> SweepSpec:
        settings, submission = state.resolved, state.submission
        traffic = Traffic.of(settings.sweep_traffic, chats, submission.generation_params.max_input_tokens)
        if not submission.has_weights:  # Another's server may be paid by the request, and have real users.
            settings = settings.model_copy(update={"sweep_search": False})
        return SweepSpec.of(target, traffic, settings, submission.latency_limit, requests_held(state))
