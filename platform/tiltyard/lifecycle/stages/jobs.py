"""The stages that are Ray Jobs: quantization, the stress check and the sweep."""

import time
from dataclasses import dataclass, field
from typing import Any

from tiltyard.cluster.output import StageOutput
from tiltyard.errors import Fault
from tiltyard.lifecycle.plan import plan_of
from tiltyard.lifecycle.restrictions import may_use_hub_login
from tiltyard.lifecycle.stages.context import StageContext
from tiltyard.lifecycle.stages.endpoint import endpoint_target
from tiltyard.load.job import StressSpec, SweepSpec
from tiltyard.load.prompts import Traffic
from tiltyard.load.targets import Target
from tiltyard.quantization.job import QuantizeSpec, missing_steps
from tiltyard.quantization.quality import read_quality, refusal
from tiltyard.serving.keys import issue_key
from tiltyard.store.state import Attempt, SubmissionState

_RENEWAL_SECONDS = 30


@dataclass(frozen=True)
class Quantize:
    context: StageContext
    _waiting: set[int] = field(default_factory=set)

    def ray_name(self, state: SubmissionState, number: int) -> str:
        return self.context.names.job(state.id, "quantize", number)

    def poll(self, state: SubmissionState, attempt: Attempt) -> StageOutput | None:
        context, plan, name = self.context, plan_of(state), self.ray_name(state, attempt.number)
        if context.jobs.exists(name):
            report = _poll(context, state, name)
            return report if report is None or report.fault else self._made(state)
        if state.redeployed_at:  # Its preflight may be long past.
            context.require_gpus(state)
            context.store.use_artifacts(state.id, plan.keys)
        if not (steps := missing_steps(plan.recipes, plan.gate, context.artifacts)):
            self._waiting.discard(attempt.id)
            return self._made(state)
        if self._waits(state, attempt):
            return None
        spec = QuantizeSpec.of(
            steps,
            context.store.conversations(state.conversations.fingerprint),
            context.artifacts,
            context.names.application(state.id),
            bool(state.settings.gpus),
            context.store.hf_token(state.id) or (None if may_use_hub_login(context.store, state) else False),
            plan.operators_reward(state.settings) if state.origin == "api" else None,
        )
        _submit(context, state, name, "tiltyard.quantization", spec)
        context.start_gateway()  # So that Serve is up by the time that the weights are.
        return None

    def _waits(self, state: SubmissionState, attempt: Attempt) -> bool:
        """For one that began earlier on the same weights. If that fails, this one makes them."""
        store, key = self.context.store, plan_of(state).model.key
        for other in store.unsettled():
            theirs = other.running
            if (
                theirs
                and theirs.stage == "quantize"
                and theirs.id < attempt.id
                and plan_of(other).model.key == key
            ):
                if attempt.id not in self._waiting or time.time() > attempt.deadline - _RENEWAL_SECONDS:
                    store.renew(state, attempt, "Waiting for a job that is already making the same weights.")
                self._waiting.add(attempt.id)
                return True
        if attempt.id in self._waiting:
            self._waiting.remove(attempt.id)
            store.renew(state, attempt, "That job has ended.")
            return True  # The next poll has the new deadline.
        return False

    def _made(self, state: SubmissionState) -> StageOutput:
        context, plan = self.context, plan_of(state)
        manifest = context.artifacts.require(plan.model.key)
        reused = manifest.made_by != context.names.application(state.id)
        if reused:
            context.store.log(state.id, f"Reusing artifact {manifest.key}, made from the same weights.")
        result: dict[str, Any] = {"key": manifest.key, "size_bytes": manifest.size_bytes, "reused": reused}
        if not plan.gate:
            return StageOutput(result)
        quality, limit = (
            read_quality(context.artifacts, plan.gate.key(plan.model)),
            state.settings.max_kl_divergence,
        )
        context.store.log(state.id, f"{quality}.")
        fault = (
            None if quality.passes(limit) else Fault(refusal(quality.kl_divergence, plan.model.scheme, limit))
        )
        return StageOutput(result | {"quality": quality.judged(limit)}, fault=fault)


@dataclass(frozen=True)
class Measure:
    context: StageContext
    stage: str

    def ray_name(self, state: SubmissionState, number: int) -> str:
        return self.context.names.job(state.id, self.stage, number)

    def poll(self, state: SubmissionState, attempt: Attempt) -> StageOutput | None:
        context, name = self.context, self.ray_name(state, attempt.number)
        application = context.names.application(state.id)
        if context.jobs.exists(name):
            report = _poll(context, state, name)
            if report and any(timing["error"] for timing in report.requests):
                context.log_output(state, "the replica", lambda: context.applications.output(application))
            if state.submission.endpoint or (report and report.fault and report.fault.transient):
                return report
            return self._spoiled(state, attempt, report) or report
        if not state.submission.endpoint:
            context.require_serving(state)
            if not context.applications.has_proxy():
                return None
        _submit(context, state, name, "tiltyard.load", self._order(state, attempt))
        return None

    def _spoiled(
        self, state: SubmissionState, attempt: Attempt, report: StageOutput | None
    ) -> StageOutput | None:
        """Serve holds requests back while it replaces a replica, so its loss can look like mere slowness."""
        applications, names = self.context.applications, self.context.names
        application = names.application(state.id)
        if report is None:
            is_whole = (found := applications.state(application)) is not None and found.running
        else:
            is_whole = applications.is_unbroken((application, names.gateway), attempt.started_at)
        if is_whole:
            return None
        self.context.jobs.stop_all(application)
        cause = "The server was lost during the measurement: Ray Serve has had to replace a replica."
        return StageOutput(requests=report.requests if report else [], fault=Fault(cause, transient=True))

    def _order(self, state: SubmissionState, attempt: Attempt) -> StressSpec | SweepSpec:
        context, settings = self.context, state.settings
        target = self._target(state, attempt)
        conversations = context.store.conversations(state.conversations.fingerprint)
        if self.stage == "stress":
            return StressSpec.of(target, conversations, settings, state.submission.latency_limit)
        window = state.submission.generation_params.max_input_tokens
        traffic = Traffic.of(settings.sweep_traffic, conversations, window)
        if state.submission.endpoint:  # It may be paid for by the request, and have real users.
            settings = settings.model_copy(update={"sweep_search": False})
        return SweepSpec.of(target, traffic, settings, state.submission.latency_limit)

    def _target(self, state: SubmissionState, attempt: Attempt) -> Target:
        context, timeout = self.context, state.settings.request_timeout
        assert timeout
        if state.submission.endpoint:
            return endpoint_target(context, state, timeout)
        key = issue_key(context.store.gateway_secret, state.id, expires_at=attempt.deadline)
        return Target(url=context.chat_url(state), timeout=timeout, key=key)


def _submit(context: StageContext, state: SubmissionState, name: str, module: str, spec: Any) -> None:
    # An attempt that the driver lost sight of may still hold the GPU, or load the replica.
    if not context.jobs.stop_all(context.names.application(state.id)):
        context.jobs.submit(name, module, spec, state.id)
        context.store.log(state.id, f"Submitted the Ray Job {name}.")


def _poll(context: StageContext, state: SubmissionState, name: str) -> StageOutput | None:
    report = context.jobs.poll(name, context.log(state))
    if report and report.fault and not report.requests:
        context.log_output(state, f"the Ray Job {name}", lambda: context.jobs.output(name))
    return report
