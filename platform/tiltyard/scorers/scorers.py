"""Opening a scorer for use, as a judge or as a safety classifier."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass

from pydantic import SecretStr

from tiltyard.endpoints.client import EndpointAddress, EndpointClient
from tiltyard.endpoints.store_retry import StoreRetry
from tiltyard.progress import Log
from tiltyard.scorers.calls import CallCache, EndpointCalls, ModelCalls
from tiltyard.scorers.hosts import ScorerHost
from tiltyard.scorers.identity import Scorer
from tiltyard.scorers.judges import Judge, PairwiseJudge, ScoringJudge
from tiltyard.scorers.safety import EndpointSafety, LocalSafety, SafetyClassifier
from tiltyard.settings.sections import ScorerRole, ScorerSettings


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
        return bool(self.retry_before and scorer.url)

    def at_once(self, scorer: Scorer) -> int:
        return self.settings.endpoint_concurrency if scorer.url else 1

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
        if scorer.url is None:
            async with self.host(scorer) as score:
                yield ModelCalls(scorer, score, self.cache)
            return
        key, deadline = (
            self.keys.get(self.settings.scorer(scorer.role).owner),
            self.settings.endpoint_deadline,
        )
        address = EndpointAddress(
            url=scorer.url, model=scorer.model, key=key.get_secret_value() if key else None
        )
        async with (
            EndpointClient(address, deadline, self.log) as client,
            EndpointCalls(
                scorer, client, self.cache, self.at_once(scorer), StoreRetry(deadline), self.retry_before
            ) as calls,
        ):
            yield calls
