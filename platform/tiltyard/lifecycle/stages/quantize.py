"""Making a submission's weights in a Ray Job, and holding them to the quality gate."""

import time

from tiltyard.cluster.output import StageOutput
from tiltyard.errors import Fault
from tiltyard.lifecycle.api_restrictions import may_use_hub_login
from tiltyard.lifecycle.pipeline import QUANTIZE
from tiltyard.lifecycle.plan import ModelPlan, require_plan
from tiltyard.lifecycle.stage_results import QuantizeResult
from tiltyard.lifecycle.stages.context import StageContext
from tiltyard.lifecycle.stages.runner import StageRunner
from tiltyard.quantization.job import QuantizeSpec, missing_steps
from tiltyard.quantization.quality import read_quality, refusal
from tiltyard.store.state import Attempt, SubmissionState

_RENEWAL_SECONDS = 30


class Quantize(StageRunner):
    def __init__(self, context: StageContext) -> None:
        super().__init__(context)
        self._waiting: set[int] = set()  # Attempts that wait for another submission's job.

    def ray_name(self, state: SubmissionState, number: int) -> str:
        return self.context.names.job(state.id, QUANTIZE.name, number)

    def poll(self, state: SubmissionState, attempt: Attempt) -> StageOutput | None:
        context, plan, name = self.context, require_plan(state), self.ray_name(state, attempt.number)
        if context.jobs.exists(name):
            output = context.poll_job(state, name)
            return output if output is None or output.fault else self._check_artifact(state, plan)
        if state.redeployed_at:  # Its preflight may be long past.
            context.require_gpus(state.resolved)
            context.store.use_artifacts(state.id, plan.keys)
        if not (steps := missing_steps(plan.recipes, plan.gate, context.artifacts)):
            self._waiting.discard(attempt.id)
            return self._check_artifact(state, plan)
        if self._waits_for_another_job(state, attempt, plan):
            return None
        spec = QuantizeSpec.of(
            steps,
            context.store.conversations(state.conversations.fingerprint),
            context.artifacts,
            context.names.application(state.id),
            bool(state.settings.gpus),
            context.store.hf_token(state.id) or (None if may_use_hub_login(context.store, state) else False),
            None if state.policy.is_trusted else plan.operators_reward(state.settings),
        )
        context.submit_job(state, name, "tiltyard.quantization", spec)
        context.start_gateway()  # So that Serve is up by the time that the weights are.
        return None

    def _waits_for_another_job(self, state: SubmissionState, attempt: Attempt, plan: ModelPlan) -> bool:
        """Whether an earlier attempt is making the same weights. If that fails, this one makes them."""
        progress = self.context.progress(state, attempt)
        for other in filter(QUANTIZE.is_running, self.context.store.active()):
            if other.attempts[-1].id < attempt.id and require_plan(other).model.key == plan.model.key:
                if attempt.id not in self._waiting or time.time() > attempt.deadline - _RENEWAL_SECONDS:
                    progress("Waiting for a job that is already making the same weights.")
                self._waiting.add(attempt.id)
                return True
        if attempt.id in self._waiting:
            self._waiting.remove(attempt.id)
            progress("That job has ended.")
            return True  # The next poll has the new deadline.
        return False

    def _check_artifact(self, state: SubmissionState, plan: ModelPlan) -> StageOutput:
        """The gate's limit is applied here, so that submissions with different limits share the figures."""
        context, quality, fault = self.context, None, None
        manifest = context.artifacts.require(plan.model.key)
        if reused := manifest.made_by != context.names.application(state.id):
            context.store.log(state.id, f"Reusing artifact {manifest.key}, made from the same weights.")
        if plan.gate:
            figures = read_quality(context.artifacts, plan.gate.key(plan.model))
            quality = figures.judged(state.settings.max_kl_divergence)
            context.store.log(state.id, f"{figures}.")
            if not quality.passed:
                fault = Fault(refusal(quality.kl_divergence, plan.model.scheme, quality.max_kl_divergence))
        result = QuantizeResult(
            key=manifest.key, size_bytes=manifest.size_bytes, reused=reused, quality=quality
        )
        return StageOutput(result, fault=fault)
