"""Running a local scorer on a Ray actor, which ends with the driver."""

import asyncio
import time
import uuid
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import ray
from ray.exceptions import RayError

from tiltyard.artifacts.artifact_store import ArtifactStore
from tiltyard.artifacts.sources import Source, Token, fetch, token_for_worker
from tiltyard.chat.conversation import Conversation
from tiltyard.cluster.cleanup import kill_scorer_processes
from tiltyard.cluster.faults import as_fault
from tiltyard.cluster.gpus import idle_local_gpus, local_gpus
from tiltyard.cluster.launches import POLL_SECONDS, LaunchWatch
from tiltyard.cluster.mailbox import ON_HEAD
from tiltyard.cluster.processes import APPLICATION_MARK, SCORER_MARK, mark_variables
from tiltyard.endpoints.completion import Completion
from tiltyard.endpoints.request import Messages
from tiltyard.engines.hardware import use_threads
from tiltyard.engines.imports import gc_paused
from tiltyard.errors import Fault
from tiltyard.progress import Log
from tiltyard.scorers.hosts import HostedModel, LazyModel, start_worker
from tiltyard.scorers.identity import Scorer
from tiltyard.scorers.placement import ScorerPlacement

_SHUTDOWN_SECONDS = 10
_KILL_SECONDS = 0.5


class ScorerActor:
    async def node(self) -> str:
        return str(ray.get_runtime_context().get_node_id())

    async def start(
        self,
        scorer: Scorer,
        placement: ScorerPlacement,
        sharers: int,
        token: Token,
        copies: dict[Source, str | None],
    ) -> None:
        # Ray knows nothing of a server that was started by hand. vLLM takes only what it finds free.
        if placement.gpus and not scorer.is_chat_model and local_gpus() and not idle_local_gpus():
            raise Fault("Its GPU is in use by a program outside Ray.")
        with gc_paused():
            use_threads(bool(placement.gpus), sharers)
            self._worker = start_worker(scorer, placement, lambda one: fetch(one, token, copies.get(one)))

    async def score(self, conversation: Conversation, replies: Sequence[str]) -> list[float]:
        return await self._worker.score(conversation, replies)

    async def complete(self, messages: Messages) -> Completion:
        return await self._worker.complete(messages)

    async def close(self) -> None:
        await self._worker.close()


@dataclass(frozen=True)
class _RemoteModel:
    actor: Any

    async def score(self, conversation: Conversation, replies: Sequence[str]) -> list[float]:
        return list(await _result(self.actor.score.remote(conversation, replies)))

    async def complete(self, messages: Messages) -> Completion:
        completion: Completion = await _result(self.actor.complete.remote(messages))
        return completion

    async def close(self) -> None:
        with suppress(RayError, TimeoutError):  # It is killed next.
            await asyncio.wait_for(self.actor.close.remote(), _SHUTDOWN_SECONDS)


@dataclass(frozen=True)
class ActorHost:
    """Without GPUs the actor is on the head, or it would keep a GPU node from scaling down."""

    name: str
    owner: str
    planned: ScorerPlacement
    sharers: int  # Of its node's cores.
    artifacts: ArtifactStore
    log: Log

    def placement(self, scorer: Scorer) -> ScorerPlacement:
        return self.planned

    @asynccontextmanager
    async def open(self, scorer: Scorer) -> AsyncIterator[HostedModel]:
        with ExitStack() as actors:
            model = LazyModel(partial(self._start, scorer, actors))
            try:
                yield model
            finally:
                await model.close()

    async def _start(self, scorer: Scorer, actors: ExitStack) -> HostedModel:
        options: dict[str, Any] = {"resources": ON_HEAD}
        if gpus := self.planned.gpus:
            self.log(f"Starting {scorer} on {'a GPU' if gpus == 1 else f'{gpus} GPUs'}.")
            # The engine of a driver that was killed may still hold the GPU's memory.
            await asyncio.to_thread(_end_scorer_processes, self.owner)
            marks = mark_variables(APPLICATION_MARK, self.owner) | mark_variables(SCORER_MARK, self.owner)
            options = {"num_gpus": gpus, "runtime_env": {"env_vars": marks}}
        # A killed driver's actor may hold its name for a moment yet.
        unique = f"{self.name}.{scorer.role}-{uuid.uuid4().hex[:4]}"
        actor = ray.remote(ScorerActor).options(name=unique, num_cpus=0, **options).remote()
        actors.callback(ray.kill, actor)
        token, copies = None, {}
        if await self._node_of(actor) != ray.get_runtime_context().get_node_id():
            token = token_for_worker(None)
            for source in scorer.sources:
                copies[source] = await asyncio.to_thread(self.artifacts.share, source, self.owner)
        await _result(actor.start.remote(scorer, self.planned, self.sharers, token, copies))
        return _RemoteModel(actor)

    async def _node_of(self, actor: Any) -> str:
        """Waits until Ray has placed the actor, for which an autoscaler may have to launch a node."""
        launches, node = LaunchWatch(ray.get_runtime_context().gcs_address, self.log), actor.node.remote()
        while True:
            try:
                return str(await asyncio.wait_for(_result(node), POLL_SECONDS))
            except TimeoutError:
                if self.planned.gpus:
                    await asyncio.to_thread(launches.poll)


def _end_scorer_processes(owner: str) -> None:
    while kill_scorer_processes(owner):
        time.sleep(_KILL_SECONDS)


async def _result(call: Any) -> Any:
    """The call's result. An error is raised as the actor raised it, so a refusal stays one."""
    try:
        return await call
    except RayError as error:
        raise as_fault(error) from error
