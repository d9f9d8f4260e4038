"""Asking a scorer, without ever asking the same thing twice."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Protocol

from tiltyard.chat.conversation import Conversation
from tiltyard.endpoints.client import Client
from tiltyard.errors import Refused
from tiltyard.scorers.identity import Scorer

# A local model's number for each reply: a reward, or the risk that it is unfit.
Score = Callable[[Conversation, Sequence[str]], Awaitable[list[float]]]
# A text goes as one user message, because not every model takes a system message.
Question = str | list[dict[str, str]]


class Memory(Protocol):
    def recall(self, keys: Sequence[str]) -> dict[str, Any]: ...

    def remember(self, answers: Mapping[str, Any]) -> None: ...


class ShortMemory:
    """For work that has no store."""

    def __init__(self) -> None:
        self._answers: dict[str, Any] = {}

    def recall(self, keys: Sequence[str]) -> dict[str, Any]:
        return {key: self._answers[key] for key in keys if key in self._answers}

    def remember(self, answers: Mapping[str, Any]) -> None:
        self._answers.update(answers)


class ModelCalls:
    """A local model reads the conversation once for all of the replies."""

    def __init__(self, scorer: Scorer, score: Score, memory: Memory) -> None:
        self._scorer, self._score, self._memory = scorer, score, memory

    async def scores(self, conversation: Conversation, replies: Sequence[str]) -> dict[str, float]:
        context = conversation.model_dump(exclude={"tags"})
        keys = {reply: self._scorer.call_key(context, reply) for reply in replies}
        known = self._memory.recall(list(keys.values()))
        if new := [reply for reply, key in keys.items() if key not in known]:
            found = dict(
                zip((keys[reply] for reply in new), await self._score(conversation, new), strict=True)
            )
            self._memory.remember(found)
            known |= found
        return {reply: known[key] for reply, key in keys.items()}


class EndpointCalls:
    """Each answer is stored as it comes, and as it was given."""

    def __init__(self, scorer: Scorer, client: Client, memory: Memory, at_once: int) -> None:
        self._scorer, self._client, self._memory = scorer, client, memory
        self._places = asyncio.Semaphore(at_once)

    async def answer(self, question: Question, is_readable: Callable[[str], bool]) -> str | Refused:
        key = self._scorer.call_key(question)
        async with self._places:
            if known := self._memory.recall([key]):
                return str(known[key])
            messages = [{"role": "user", "content": question}] if isinstance(question, str) else question
            body = {"messages": messages, "temperature": 0}
            try:
                completion = await self._client.complete(body)
            except Refused as refusal:
                return refusal
            self._memory.remember({key: completion.text})
        return completion.text
