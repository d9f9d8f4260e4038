"""Bringing up a model's Serve application and the gateway in front of it."""

from pathlib import Path
from typing import Any

from ray import serve
from ray.exceptions import RayActorError

from tiltyard.cluster.cleanup import kill_engine_processes
from tiltyard.cluster.faults import startup_fault
from tiltyard.cluster.launches import LaunchWatch
from tiltyard.cluster.output import StageOutput
from tiltyard.errors import Fault
from tiltyard.lifecycle.plan import require_plan
from tiltyard.lifecycle.stages.context import StageContext
from tiltyard.lifecycle.stages.runner import StageRunner
from tiltyard.serving.chat import chat_application
from tiltyard.serving.deployment import Deployment
from tiltyard.store.state import Attempt, SubmissionState

_CALL_SECONDS = 5


class Deploy(StageRunner):
    def __init__(self, context: StageContext) -> None:
        super().__init__(context)
        self._last_messages: dict[str, str] = {}
        self._launches: dict[str, LaunchWatch] = {}

    def ray_name(self, state: SubmissionState, number: int) -> str:
        return self.context.names.application(state.id)

    def poll(self, state: SubmissionState, attempt: Attempt) -> StageOutput | None:
        name = self.ray_name(state, attempt.number)
        model_is_up = self._ensure_model(state, name, is_retry=attempt.number > 1)
        if not model_is_up and state.settings.gpus and not self.context.cluster.is_fixed:
            self._watch_launches(state, attempt)
        if not (self._ensure_gateway() and model_is_up):
            return None
        if not self.context.applications.has_proxy():
            self._log_once(state, name, "Its proxy is not listening. Waiting for Serve to replace it.")
            return None
        # Serve's status lags a death. After an answer it has caught up, and must still say running.
        try:
            _call(self.context.names.gateway, "ping")
            replica: Deployment | None = _call(name, "deployment")
        except (RayActorError, TimeoutError):
            return None
        if replica is None or not (
            self._ensure_gateway() and self._ensure_model(state, name, is_retry=False)
        ):
            return None
        gpu_counts = {gpu: count * state.settings.replicas for gpu, count in replica.gpu_counts.items()}
        deployment, engine = replica.model_copy(update={"gpu_counts": gpu_counts}), require_plan(state).engine
        self.context.store.log(state.id, f"Serving with {engine} on {deployment.hardware}.")
        self.context.store.log(state.id, f"A replica takes {deployment.limits}.")
        return StageOutput(deployment)

    def _ensure_model(self, state: SubmissionState, name: str, is_retry: bool) -> bool:
        """Starts the model's application unless it exists. Returns whether it is running."""
        context = self.context
        application = context.applications.state(name)
        if application is None:
            if is_retry and kill_engine_processes(name):
                return False
            plan = require_plan(state)
            keys = [Path(context.artifacts.require(recipe.key).key) for recipe in plan.recipes]
            config = plan.serving_config(state.id, state.resolved, keys)
            config = config.model_copy(update={"artifacts": context.artifacts.location})
            context.applications.start(name, chat_application(config, name, state.id))
            context.store.log(state.id, f"Started the Serve application {name}.")
            return False
        if application.failure:
            output = context.log_output(state, "the replica", lambda: context.applications.output(name))
            message = f"Ray Serve gave up on the replica:\n{application.failure.strip()}"
            context.store.log(state.id, message, "WARNING")
            context.applications.delete(name)
            raise startup_fault(application.failure, output)
        self._log_once(state, name, application.message)
        return application.running

    def _watch_launches(self, state: SubmissionState, attempt: Attempt) -> None:
        watch = self._launches.get(state.id)
        if watch is None or watch.since != attempt.started_at:
            watch = LaunchWatch(self.context.cluster.address, self.context.log(state), attempt.started_at)
            self._launches[state.id] = watch
        watch.poll()

    def _log_once(self, state: SubmissionState, name: str, message: str) -> None:
        if message and message != self._last_messages.get(name):
            self.context.store.log(state.id, f"Ray Serve: {message}")
            self._last_messages[name] = message

    def _ensure_gateway(self) -> bool:
        context, name = self.context, self.context.names.gateway
        application = context.applications.state(name)
        if application is None:
            context.start_gateway()
            return False
        if application.failure:
            context.applications.delete(name)
            is_transient = startup_fault(application.failure, "").transient
            raise Fault(f"The gateway did not start: {application.failure}", is_transient)
        return application.running


def _call(application: str, method: str) -> Any:
    response = getattr(serve.get_app_handle(application), method).remote()
    try:
        return response.result(timeout_s=_CALL_SECONDS)
    except TimeoutError:
        response.cancel()
        raise
