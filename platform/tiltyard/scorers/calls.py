"""Calling a scorer through a cache, keyed by a hash of the scorer and the question: none is paid twice."""

import asyncio
import time
import uuid
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Protocol, Self

from tiltyard.chat.conversation import Conversation
from tiltyard.endpoints.completion import Completion
from tiltyard.endpoints.request import Messages
from tiltyard.endpoints.store_retry import StoreRetry
from tiltyard.errors import Outage, Refused
from tiltyard.scorers.identity import Scorer

# A local model's number for each reply: a reward, or the risk that it is unfit.
ScoreFunction = Callable[[Conversation, Sequence[str]], Awaitable[list[float]]]
# A chat model's answer at temperature 0. It raises `Refused` for a question that the model cannot take.
CompleteFunction = Callable[[Messages], Awaitable[Completion]]
# A text goes as one user message, because not every model takes a system message.
Question = str | Messages

CLAIM_SECONDS = 10  # How long a killed process keeps others from the calls that it was making.
_POLL_SECONDS = 0.1
_TRIES_FOR_SOME_TEXT = 3


class StoredAnswer(NamedTuple):
    value: Any  # A local model's score, a chat model's text, or {"refused": why}.
    stored_at: float


class CallCache(Protocol):
    """Scorers' answers by call key, and claims on the calls being made. store/calls.py has the details."""

    def get(self, keys: Sequence[str]) -> Mapping[str, tuple[Any, float]]: ...

    def put(self, answers: Mapping[str, Any]) -> None: ...

    def claim(self, key: str, owner: str, seen_at: float | None, seconds: float) -> bool: ...

    def renew(self, owner: str, seconds: float) -> None: ...


class InMemoryCallCache:
    """A call cache for work that has no store."""

    def __init__(self) -> None:
        self._answers: dict[str, StoredAnswer] = {}
        self._claimed: set[str] = set()

    def get(self, keys: Sequence[str]) -> Mapping[str, tuple[Any, float]]:
        return {key: self._answers[key] for key in keys if key in self._answers}

    def put(self, answers: Mapping[str, Any]) -> None:
        self._answers |= {key: StoredAnswer(value, time.time()) for key, value in answers.items()}
        self._claimed -= answers.keys()

    def claim(self, key: str, owner: str, seen_at: float | None, seconds: float) -> bool:
        is_free = key not in self._claimed
        self._claimed.add(key)
        return is_free

    def renew(self, owner: str, seconds: float) -> None:
        """Does nothing, as these claims end with the process."""


class ModelCalls:
    """Calls to a local model, which reads the conversation once for all of the replies."""

    def __init__(self, scorer: Scorer, score: ScoreFunction, cache: CallCache) -> None:
        self._scorer, self._score, self._cache = scorer, score, cache

    async def scores(self, conversation: Conversation, replies: Sequence[str]) -> dict[str, float]:
        context = conversation.model_dump(exclude={"tags", "shared_ids"})
        keys = {reply: self._scorer.call_key(context, reply) for reply in replies}
        known = {key: score for key, (score, _) in self._cache.get(list(keys.values())).items()}
        if new := [reply for reply, key in keys.items() if key not in known]:
            found = dict(
                zip((keys[reply] for reply in new), await self._score(conversation, new), strict=True)
            )
            self._cache.put(found)
            known |= found
        return {reply: known[key] for reply, key in keys.items()}


class EndpointCalls:
    """Calls to a chat model, at an endpoint or in our own engine. Each answer is stored as given.

    A call is claimed in the store before it is made. So none is made while the store cannot be written, or
    while another process is making it. An unreadable answer that was stored before `retry_before` is asked
    for again.
    """

    def __init__(
        self,
        scorer: Scorer,
        complete: CompleteFunction,
        cache: CallCache,
        at_once: int,
        wait: StoreRetry,
        retry_before: float,
    ) -> None:
        self._scorer, self._complete, self._cache = scorer, complete, cache
        self._wait, self._retry_before = wait, retry_before
        self._slots = asyncio.Semaphore(at_once)
        self._owner = uuid.uuid4().hex
        self.refusals: list[str] = []  # Why each of its own calls was refused.

    async def __aenter__(self) -> Self:
        self._renewing = asyncio.create_task(self._renew_claims())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._renewing.cancel()
        with suppress(Outage):
            self._cache.renew(self._owner, 0)

    async def answer(self, question: Question, is_readable: Callable[[str], bool]) -> str | Refused:
        key = self._scorer.call_key(question)
        async with self._slots:
            while True:
                stored = self._stored(key)
                if stored and self._still_counts(stored, is_readable):
                    value = stored.value
                    break
                if self._cache.claim(key, self._owner, stored and stored.stored_at, CLAIM_SECONDS):
                    value = await self._ask(question)
                    self._wait.until_stored(self._cache.put, {key: value})
                    break
                await asyncio.sleep(_POLL_SECONDS)
        return value if isinstance(value, str) else Refused(value["refused"])

    def stored_text(self, question: Question) -> str | None:
        """What the model has already answered to this question. No call is made."""
        stored = self._stored(self._scorer.call_key(question))
        return stored.value if stored and isinstance(stored.value, str) else None

    def _stored(self, key: str) -> StoredAnswer | None:
        found = self._cache.get([key])
        return StoredAnswer(*found[key]) if found else None

    def _still_counts(self, stored: StoredAnswer, is_readable: Callable[[str], bool]) -> bool:
        is_recent = stored.stored_at >= self._retry_before
        return is_recent or (isinstance(stored.value, str) and is_readable(stored.value))

    async def _ask(self, question: Question) -> str | dict[str, str]:
        messages = [{"role": "user", "content": question}] if isinstance(question, str) else question
        for _ in range(_TRIES_FOR_SOME_TEXT):
            try:
                completion = await self._complete(messages)
            except Refused as refusal:
                self.refusals.append(refusal.message)
                return {"refused": refusal.message}
            if completion.text or not completion.was_capped:
                return completion.text
        return {"refused": f"{self._scorer.model} ran out of tokens before it answered."}

    async def _renew_claims(self) -> None:
        while True:
            await asyncio.sleep(CLAIM_SECONDS / 3)
            with suppress(Outage):
                self._cache.renew(self._owner, CLAIM_SECONDS)
