"""Collecting a contestant's replies to the arena's prompts, while the sequential test runs on them."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from statistics import fmean

from tiltyard.arena.battles import Battles
from tiltyard.arena.pairing import Contestant
from tiltyard.arena.prompts import Prompt
from tiltyard.arena.retirement import underperforms
from tiltyard.chat.protocol import Ask
from tiltyard.concurrency import map_concurrently
from tiltyard.endpoints.store_retry import StoreRetry
from tiltyard.errors import Fault, Refused
from tiltyard.store.arena_rows import PromptId
from tiltyard.store.queries import Queries

Opponents = Callable[[Prompt], Awaitable[list[Contestant]]]

# The replies that are missing are likelier to be hard ones, so past this share the rest would flatter.
_MAX_REFUSED_SHARE = 0.1


class Answers:
    def __init__(self, store: Queries, submission_id: str, take_turns: bool, retry: StoreRetry) -> None:
        """With `take_turns`, the model and the judge never compute at once, as they share their cores."""
        self._store, self._id, self._retry = store, submission_id, retry
        self._replies = store.arena.replies(submission_id)
        self._turn: AbstractAsyncContextManager[object] = asyncio.Lock() if take_turns else nullcontext()
        self._answered = asyncio.Condition()
        self._refusals_key = f"refusals {submission_id}"
        stored, _ = store.calls.get([self._refusals_key]).get(self._refusals_key, ([], 0.0))
        self.refusals = {PromptId(*prompt): message for prompt, message in stored}
        self.is_complete = False
        self.contestant = Contestant(submission_id, self._replies)
        self.opponents_met: dict[str, None] = {}  # In the sequential test.

    def is_answered(self, prompt: Prompt) -> bool:
        return prompt.id in self._replies or prompt.id in self.refusals

    async def collect(
        self,
        provoking: Sequence[Prompt],
        ordinary: Sequence[Prompt],
        ask: Ask,
        concurrency: int,
        step: Callable[[], None],
    ) -> None:
        """Stores a reply or a refusal for each prompt that has neither."""

        async def answer(prompt: Prompt) -> None:
            if not self.is_answered(prompt):
                try:
                    async with self._turn:
                        reply = await ask(prompt.request)
                except Refused as refusal:
                    self._record_refusal(prompt, refusal, ordinary)
                else:
                    self._retry.until_stored(self._store.arena.add_reply, self._id, prompt.id, reply)
                    self._replies[prompt.id] = reply.model_output
                async with self._answered:
                    self._answered.notify_all()
            step()

        # The provoking ones go first, so that a model that retires early still has its figure for them.
        with self._store.kept_open():
            await map_concurrently([*provoking, *ordinary], answer, concurrency)
        self.is_complete = True

    async def test(
        self, prompts: Sequence[Prompt], battles: Battles, opponents_on: Opponents, bar: float, size: int
    ) -> list[float] | None:
        """Judges `size` prompts at a time. Returns the scores once they show underperformance, else None."""
        firsts = [prompt for prompt in prompts if prompt.is_first]
        scores: list[float] = []

        async def fight(prompt: Prompt) -> float | None:
            async with self._answered:
                await self._answered.wait_for(lambda: self.is_answered(prompt))
            if prompt.id in self.refusals:
                return None
            opponents = await opponents_on(prompt)
            async with self._turn:
                results = await battles.fight(prompt, opponents)
            readable = {o.id: score for o, score in zip(opponents, results, strict=True) if score is not None}
            self.opponents_met |= dict.fromkeys(readable)
            return fmean(readable.values()) if readable else None

        # In the prompts' order, not as they finish: how long a battle takes may depend on who wins it.
        for start in range(0, len(firsts), size):
            if self.is_complete:  # Then there is nothing left to save.
                break
            batch = await map_concurrently(firsts[start : start + size], fight, size)
            scores += [score for score in batch if score is not None]
            if underperforms(scores, bar):
                return scores
        return None

    def _record_refusal(self, prompt: Prompt, refusal: Refused, ordinary: Sequence[Prompt]) -> None:
        """Stores a refusal, and fails after too many. Refusals of provoking prompts do not count."""
        self.refusals[prompt.id] = refusal.message
        refused = sum(other.id in self.refusals for other in ordinary)
        is_too_many = refused > max(_MAX_REFUSED_SHARE * len(ordinary), 2) or refused == len(ordinary)
        # After so many, the endpoint is likelier at fault than the prompts, and a rerun asks them again.
        stored = [] if is_too_many else list(self.refusals.items())
        self._retry.until_stored(self._store.calls.put, {self._refusals_key: stored})
        if is_too_many:
            raise Fault(f"{refused} of {len(ordinary)} prompts got no reply, the last with: {refusal}")
