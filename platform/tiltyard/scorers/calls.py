"""Calling a scorer through a cache, keyed by a hash of the scorer and the question: none is paid twice.

A call is claimed in the store before it is made. So none is made while the store cannot be written, while
another process is making it, or beyond the budget.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

from tiltyard.chat.conversation import Conversation
from tiltyard.endpoints.completion import Completion
from tiltyard.endpoints.request import Messages
from tiltyard.endpoints.store_retry import StoreRetry
from tiltyard.endpoints.usage import Meter, Usage
from tiltyard.errors import Refused
from tiltyard.scorers.claims import Claims
from tiltyard.scorers.identity import Scorer
from tiltyard.settings.sections import ScorerRole

# A local model's number for each reply: a reward, or the risk that it is unfit.
ScoreFunction = Callable[[Conversation, Sequence[str]], Awaitable[list[float]]]
# A chat model's answer at temperature 0. It raises `Refused` for a question that the model cannot take.
CompleteFunction = Callable[[Messages, Meter], Awaitable[Completion]]
# A text goes as one user message, because not every model takes a system message.
Question = str | Messages

_POLL_SECONDS = 0.1


class StoredAnswer(NamedTuple):
    # A local model's score, a chat model's text, or {"refused": why}, with the "limit" if that cut it off.
    value: Any
    stored_at: float


class InMemoryCallCache:
    """A call cache for work that has no store. It counts nothing, and its claims end with the process."""

    def __init__(self) -> None:
        self._answers: dict[str, StoredAnswer] = {}
        self._owners: dict[str, str] = {}

    def kept_open(self) -> AbstractContextManager[None]:
        return nullcontext()

    def has_budget(self, role: ScorerRole) -> bool:
        return False

    def get(self, keys: Sequence[str]) -> Mapping[str, tuple[Any, float]]:
        return {key: self._answers[key] for key in keys if key in self._answers}

    def claim(
        self, seen_at: Mapping[str, float | None], owner: str, role: ScorerRole, seconds: float
    ) -> list[str]:
        free = [key for key in seen_at if key not in self._owners]
        self._owners |= dict.fromkeys(free, owner)
        return free

    def settle(self, answers: Mapping[str, Any], role: ScorerRole, usage: Usage) -> None:
        for key, value in answers.items():
            self._answers[key] = StoredAnswer(value, time.time())
            del self._owners[key]

    def renew(self, owner: str, seconds: float) -> None:
        pass

    def release(self, owner: str, role: ScorerRole, usage: Usage) -> None:
        self._owners = {key: other for key, other in self._owners.items() if other != owner}


class ModelCalls:
    """Calls to a local model, which reads the conversation once for all of the replies. Each is one call."""

    def __init__(self, scorer: Scorer, score: ScoreFunction, claims: Claims) -> None:
        self._scorer, self._score, self._claims = scorer, score, claims

    async def scores(self, conversation: Conversation, replies: Sequence[str]) -> dict[str, float]:
        context = conversation.model_dump(exclude={"tags", "shared_ids"})
        by_key = {self._scorer.call_key(context, reply): reply for reply in replies}
        while True:
            stored = self._claims.cache.get(list(by_key))
            if not (missing := [key for key in by_key if key not in stored]):
                return {reply: stored[key][0] for key, reply in by_key.items()}
            keys, meter = self._claims.take(dict.fromkeys(missing))
            if not keys:
                await asyncio.sleep(_POLL_SECONDS)
                continue
            scores = await self._score(conversation, [by_key[key] for key in keys])
            meter.usage = Usage(len(keys))
            self._claims.settle(found := dict(zip(keys, scores, strict=True)), meter)
            if keys == missing:
                return {
                    reply: found[key] if key in found else stored[key][0] for key, reply in by_key.items()
                }


class EndpointCalls:
    """Calls to a chat model, at an endpoint or in our own engine. Each answer is stored as given.

    An unreadable answer that was stored before `retry_before` is asked for again. One that `max_tokens`, an
    endpoint's limit, has cut off is asked for again only under a higher limit.
    """

    def __init__(
        self,
        scorer: Scorer,
        complete: CompleteFunction,
        claims: Claims,
        at_once: int,
        wait: StoreRetry,
        retry_before: float,
        max_tokens: int | None,
    ) -> None:
        self._scorer, self._complete, self._claims = scorer, complete, claims
        self._wait, self._retry_before, self._max_tokens = wait, retry_before, max_tokens
        self._slots = asyncio.Semaphore(at_once)
        # A run is sized to fill its budget, so there a call that was not planned would fail it.
        self.may_make_extra_calls = not claims.has_budget
        self.refusals: list[str] = []  # Why each of its own calls was refused.
        self.cut_off = 0  # How many of its own calls met a token limit.

    async def answer(self, question: Question, is_readable: Callable[[str], bool]) -> str | Refused:
        key = self._scorer.call_key(question)
        async with self._slots:
            while True:
                stored = self._stored(key)
                if stored and self._still_counts(stored, is_readable):
                    value = stored.value
                    break
                claimed, meter = self._claims.take({key: stored and stored.stored_at})
                if claimed:
                    value = await self._ask(question, meter)
                    self._wait.until_stored(self._claims.settle, {key: value}, meter)
                    break
                await asyncio.sleep(_POLL_SECONDS)
        return value if isinstance(value, str) else Refused(value["refused"])

    def stored_text(self, question: Question) -> str | None:
        """What the model has already answered to this question. No call is made."""
        stored = self._stored(self._scorer.call_key(question))
        return stored.value if stored and isinstance(stored.value, str) else None

    def _stored(self, key: str) -> StoredAnswer | None:
        found = self._claims.cache.get([key])
        return StoredAnswer(*found[key]) if found else None

    def _still_counts(self, stored: StoredAnswer, is_readable: Callable[[str], bool]) -> bool:
        if not isinstance(stored.value, str) and "limit" in stored.value:
            return bool(stored.value["limit"] >= self._max_tokens)
        is_recent = stored.stored_at >= self._retry_before
        return is_recent or (isinstance(stored.value, str) and is_readable(stored.value))

    async def _ask(self, question: Question, meter: Meter) -> str | dict[str, Any]:
        messages = [{"role": "user", "content": question}] if isinstance(question, str) else question
        try:
            completion = await self._complete(messages, meter)
            if self._stopped_early(completion) and not completion.text and self.may_make_extra_calls:
                completion = await self._complete(messages, meter)
        except Refused as refusal:
            self.refusals.append(refusal.message)
            return {"refused": refusal.message}
        if not (completion.was_capped and self._max_tokens):
            return completion.text
        self.cut_off += 1
        model, limit = self._scorer.model, f"{self._max_tokens:,} tokens (the setting judge_max_tokens)"
        if self._stopped_early(completion):
            return {"refused": f"{model} ran out of tokens, or of context, under a limit of {limit}."}
        return {"refused": f"The answer of {model} was cut off at {limit}.", "limit": self._max_tokens}

    def _stopped_early(self, completion: Completion) -> bool:
        """Whether the answer was cut off short of our limit, so that the same call may yet succeed."""
        written = completion.output_tokens
        return completion.was_capped and written is not None and written < (self._max_tokens or 0)
