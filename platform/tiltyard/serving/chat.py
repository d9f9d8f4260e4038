"""The Serve application of one model. Each replica holds an engine and its reward model."""

import time
from typing import Any

from ray import serve
from ray.serve.config import RequestRouterConfig
from starlette.requests import Request
from starlette.responses import JSONResponse

from tiltyard.chat.conversation import Conversation
from tiltyard.chat.reply import Reply
from tiltyard.cluster.applications import listen_on_node_address
from tiltyard.cluster.processes import APPLICATION_MARK, mark_variables
from tiltyard.engines.hardware import has_real_gpu, this_hardware, use_threads
from tiltyard.engines.imports import gc_paused
from tiltyard.engines.vllm import SHARED_CPU_ENV
from tiltyard.errors import Fault
from tiltyard.serving.config import ServingConfig
from tiltyard.serving.deployment import Deployment
from tiltyard.serving.http import answer_chat
from tiltyard.serving.metrics import ReplicaMetrics
from tiltyard.serving.options import DEPLOYMENT_OPTIONS
from tiltyard.serving.pending import PendingRequests
from tiltyard.submissions.generation import GenerationParams


class ChatModel:
    async def __init__(self, config: ServingConfig, label: str) -> None:  # type: ignore[misc]
        listen_on_node_address()
        config, self._metrics = config.on_this_node(), ReplicaMetrics(label)
        self._pending, self._queue_limit = PendingRequests(), config.queue_limit
        if not config.engine.folder.is_dir():
            raise Fault(f"This node has no folder {config.engine.folder}. Every node must share it.")
        with gc_paused():
            on_gpu = config.engine.on_gpu and has_real_gpu()
            use_threads(on_gpu, sharers=config.replicas)
            # It imports torch, which the driver need not wait for.
            from tiltyard.serving.responder import Responder

            self._hardware = this_hardware(on_gpu)
            engine = config.engine.model_copy(update={"on_gpu": on_gpu})
            self._responder = Responder(config.model_copy(update={"engine": engine}), self._metrics.scored)
        await self._responder.warm_up()

    async def reply(
        self,
        conversation: Conversation,
        cache_salt: str | None = None,
        overrides: GenerationParams | None = None,
        variant: str | None = None,
    ) -> Reply:
        started = time.perf_counter()
        reply = await self._responder.reply(conversation, cache_salt, overrides, variant)
        self._metrics.replied(reply, time.perf_counter() - started)
        return reply

    async def deployment(self) -> Deployment | None:
        """None if the engine has died, and Serve has yet to replace the replica."""
        try:
            await self.check_health()
        except Exception:
            return None
        return Deployment(**dict(self._hardware), limits=self._responder.engine.limits)

    async def __call__(self, request: Request) -> JSONResponse:
        """Only `serve run` gives a model a route. The driver's models are reached through the gateway."""
        return await answer_chat(request, self.reply, self._pending, self._queue_limit)

    async def check_health(self) -> None:
        await self._responder.engine.check_health()

    def __del__(self) -> None:
        if hasattr(self, "_responder"):
            self._responder.engine.shutdown()


def router_for(replicas: int) -> RequestRouterConfig:
    if replicas == 1:
        return RequestRouterConfig()
    return RequestRouterConfig(
        request_router_class="tiltyard.serving.router.StickyRouter",
        request_router_kwargs={"num_fallback_replicas": replicas - 1},
    )


def chat_application(config: ServingConfig, name: str, submission_id: str | None = None) -> Any:
    gpus = config.engine.tensor_parallel if config.engine.on_gpu else 0
    sharing = SHARED_CPU_ENV if config.engine.name == "vllm" and not gpus else {}
    deployment = serve.deployment(
        ChatModel,
        name=name.partition(".")[0],
        num_replicas=config.replicas,
        ray_actor_options={
            "num_cpus": 0,
            "num_gpus": gpus,
            "runtime_env": {"env_vars": mark_variables(APPLICATION_MARK, name) | sharing},
        },
        request_router_config=router_for(config.replicas),
        max_constructor_retry_count=1,  # A bad checkpoint fails once. The driver retries transient faults.
        health_check_timeout_s=120,
        **DEPLOYMENT_OPTIONS,
    )
    return deployment.bind(config, submission_id or name)
