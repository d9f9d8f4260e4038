"""A local scorer's model in the process that runs it, answering many callers at once."""

import asyncio
from collections.abc import Sequence

from tiltyard.chat.conversation import Conversation
from tiltyard.endpoints.completion import Completion
from tiltyard.endpoints.request import Messages
from tiltyard.scorers.chat_scorer import ChatScorer
from tiltyard.scorers.local import LocalScorer


class ScorerWorker:
    def __init__(self, model: ChatScorer | LocalScorer) -> None:
        self._model = model
        self._turn = asyncio.Lock()
        self._next_batch: asyncio.Task[list[list[float]]] | None = None
        self._waiting: list[tuple[Conversation, Sequence[str]]] = []

    async def score(self, conversation: Conversation, replies: Sequence[str]) -> list[float]:
        """Requests that arrive while the model is busy form its next batch."""
        place = len(self._waiting)
        self._waiting.append((conversation, replies))
        self._next_batch = self._next_batch or asyncio.create_task(self._score_batch())
        return (await asyncio.shield(self._next_batch))[place]

    async def complete(self, messages: Messages) -> Completion:
        assert isinstance(self._model, ChatScorer)
        return await self._model.complete(messages)

    async def close(self) -> None:
        if isinstance(self._model, ChatScorer):
            self._model.engine.shutdown()

    async def _score_batch(self) -> list[list[float]]:
        assert isinstance(self._model, LocalScorer)
        async with self._turn:
            requests, self._waiting, self._next_batch = self._waiting, [], None
            return await asyncio.to_thread(self._model.score_all, requests)
