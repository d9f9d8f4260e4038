"""Opening a scorer for use, as a judge or as a safety classifier."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass

from pydantic import SecretStr

from tiltyard.endpoints.client import EndpointAddress, EndpointClient
from tiltyard.endpoints.completion import Completion
from tiltyard.endpoints.request import Messages
from tiltyard.endpoints.store_retry import StoreRetry
from tiltyard.endpoints.usage import Meter
from tiltyard.progress import Log
from tiltyard.scorers.calls import CompleteFunction, EndpointCalls, ModelCalls
from tiltyard.scorers.claims import CallCache, Claims
from tiltyard.scorers.hosts import ScorerHost
from tiltyard.scorers.identity import Scorer
from tiltyard.scorers.judges import Judge, PairwiseJudge, ScoringJudge
from tiltyard.scorers.safety import EndpointSafety, LocalSafety, SafetyClassifier
from tiltyard.settings.sections import ScorerRole, ScorerSettings

_AT_ONCE_ON_A_GPU = 128  # A GPU is fast only in batches. On a CPU they gain nothing.


@dataclass(frozen=True)
class Scorers:
    """Opens judges and safety classifiers, local or at an endpoint, behind the call cache."""

    settings: ScorerSettings
    keys: Mapping[ScorerRole, SecretStr]
    host: ScorerHost
    cache: CallCache
    log: Log
    retry_before: float = 0  # An unreadable answer that was stored before this time is asked for again.

    def rereads(self, scorer: Scorer) -> bool:
        """Whether stored battles and checks are worked out again from this scorer's answers."""
        return bool(self.retry_before and scorer.answers_in_words)

    def at_once(self, scorer: Scorer) -> int:
        if scorer.url:
            return self.settings.endpoint_concurrency
        return _AT_ONCE_ON_A_GPU if self.host.placement(scorer).gpus else 1

    @asynccontextmanager
    async def judge(self, scorer: Scorer) -> AsyncIterator[Judge]:
        async with self._calls(scorer) as calls:
            yield (
                ScoringJudge(scorer, calls) if isinstance(calls, ModelCalls) else PairwiseJudge(scorer, calls)
            )

    @asynccontextmanager
    async def safety(self, scorer: Scorer) -> AsyncIterator[SafetyClassifier]:
        async with self._calls(scorer) as calls:
            yield (
                LocalSafety(scorer, calls) if isinstance(calls, ModelCalls) else EndpointSafety(scorer, calls)
            )

    @asynccontextmanager
    async def _calls(self, scorer: Scorer) -> AsyncIterator[ModelCalls | EndpointCalls]:
        with self.cache.kept_open():
            async with Claims(self.cache, scorer.role) as claims:
                opened = self._at_endpoint if scorer.url else self._local
                async with opened(scorer, claims) as calls:
                    yield calls

    @asynccontextmanager
    async def _at_endpoint(self, scorer: Scorer, claims: Claims) -> AsyncIterator[ModelCalls | EndpointCalls]:
        limit = self.settings.judge_max_tokens

        async def complete(messages: Messages, meter: Meter) -> Completion:
            return await client.complete({"messages": messages, "temperature": 0, "max_tokens": limit}, meter)

        async with self._client(scorer) as client:
            yield (calls := self._chat_calls(scorer, complete, claims, limit))
        if calls.cut_off:
            self.log(
                f"{calls.cut_off:,} answers of {scorer.model} were cut off, and count as unreadable. Raise "
                f"the setting judge_max_tokens, which is {limit:,}, and `tiltyard judge` asks for them again."
            )

    @asynccontextmanager
    async def _local(self, scorer: Scorer, claims: Claims) -> AsyncIterator[ModelCalls | EndpointCalls]:
        async def complete(messages: Messages, meter: Meter) -> Completion:
            completion = await model.complete(messages)
            meter.count(completion.input_tokens, completion.output_tokens)
            return completion

        async with self.host.open(scorer) as model:
            if not scorer.is_chat_model:
                yield ModelCalls(scorer, model.score, claims)
                return
            yield (calls := self._chat_calls(scorer, complete, claims, None))
        if calls.refusals:
            self.log(
                f"{scorer.model} could not answer {len(calls.refusals):,} of its questions, which count "
                f"as unreadable. The first: {calls.refusals[0]}"
            )

    def _client(self, scorer: Scorer) -> EndpointClient:
        assert scorer.url
        key = self.keys.get(self.settings.scorer(scorer.role).owner)
        address = EndpointAddress(
            url=scorer.url, model=scorer.model, key=key.get_secret_value() if key else None
        )
        return EndpointClient(address, self.settings.endpoint_deadline, self.log)

    def _chat_calls(
        self, scorer: Scorer, complete: CompleteFunction, claims: Claims, max_tokens: int | None
    ) -> EndpointCalls:
        at_once, wait = self.at_once(scorer), StoreRetry(self.settings.endpoint_deadline)
        return EndpointCalls(scorer, complete, claims, at_once, wait, self.retry_before, max_tokens)
