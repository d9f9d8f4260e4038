"""Where a local scorer's model runs: in this process, or on a Ray actor (`actors.py`)."""

import asyncio
import gc
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any, Protocol, Self

from tiltyard.chat.conversation import Conversation
from tiltyard.endpoints.completion import Completion
from tiltyard.endpoints.request import Messages
from tiltyard.engines.hardware import has_real_gpu
from tiltyard.scorers.chat_scorer import ChatScorer
from tiltyard.scorers.identity import Scorer
from tiltyard.scorers.local import Fetch, LocalScorer, fetch_with_login
from tiltyard.scorers.placement import ScorerPlacement
from tiltyard.scorers.worker import ScorerWorker
from tiltyard.settings.sections import ScorerRole


class HostedModel(Protocol):
    """A chat model completes, and any other scores."""

    async def score(self, conversation: Conversation, replies: Sequence[str]) -> list[float]: ...

    async def complete(self, messages: Messages) -> Completion: ...

    async def close(self) -> None: ...


class ScorerHost(Protocol):
    def placement(self, scorer: Scorer) -> ScorerPlacement: ...

    def open(self, scorer: Scorer) -> AbstractAsyncContextManager[HostedModel]: ...


def start_worker(scorer: Scorer, placement: ScorerPlacement, fetch: Fetch = fetch_with_login) -> ScorerWorker:
    """Blocks while an engine starts."""
    on_gpu = bool(placement.gpus) and has_real_gpu()
    if scorer.is_chat_model:
        return ScorerWorker(ChatScorer(fetch(scorer.sources[0]), scorer.model, placement, on_gpu))
    return ScorerWorker(LocalScorer(scorer, placement.max_tokens, on_gpu, fetch))


class LazyModel:
    """A model that is started by its first call, so that cached work costs nothing."""

    def __init__(self, start: Callable[[], Coroutine[Any, Any, HostedModel]]) -> None:
        self._start = start
        self._starting: asyncio.Task[HostedModel] | None = None

    async def score(self, conversation: Conversation, replies: Sequence[str]) -> list[float]:
        return await (await self._started()).score(conversation, replies)

    async def complete(self, messages: Messages) -> Completion:
        return await (await self._started()).complete(messages)

    async def close(self) -> None:
        starting, self._starting = self._starting, None
        if starting:
            starting.cancel()
            (model,) = await asyncio.gather(starting, return_exceptions=True)
            if not isinstance(model, BaseException):
                await model.close()

    async def _started(self) -> HostedModel:
        self._starting = self._starting or asyncio.create_task(self._start())
        return await asyncio.shield(self._starting)


class InProcessHost:
    """Runs scorers in this process. It keeps the last model loaded, and no other, as each may fill a GPU."""

    def __init__(self, placements: Mapping[ScorerRole, ScorerPlacement]) -> None:
        self._placements = placements
        self._last: tuple[Scorer, LazyModel] | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._unload()

    def placement(self, scorer: Scorer) -> ScorerPlacement:
        return self._placements[scorer.role]

    @asynccontextmanager
    async def open(self, scorer: Scorer) -> AsyncIterator[HostedModel]:
        if self._last is None or not _is_same_model(self._last[0], scorer):
            await self._unload()
            placement = self.placement(scorer)
            self._last = scorer, LazyModel(lambda: asyncio.to_thread(start_worker, scorer, placement))
        yield self._last[1]

    async def _unload(self) -> None:
        if self._last is None:
            return
        (scorer, model), self._last = self._last, None
        await model.close()
        if self.placement(scorer).gpus:
            import torch

            await asyncio.sleep(0)  # Until its next pass, the event loop refers to the model.
            gc.collect()
            torch.cuda.empty_cache()


def _is_same_model(one: Scorer, other: Scorer) -> bool:
    return one == other or (one.is_chat_model and other.is_chat_model and one.sources == other.sources)
