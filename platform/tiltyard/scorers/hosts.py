"""Where a local scorer's model runs: in this process, or on a Ray actor."""

import asyncio
import math
import uuid
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import cached_property
from typing import Any

from tiltyard.artifacts.sources import fetch
from tiltyard.chat.conversation import Conversation
from tiltyard.errors import Fault
from tiltyard.scorers.calls import ScoreFunction
from tiltyard.scorers.identity import Scorer

ScorerHost = Callable[[Scorer], AbstractAsyncContextManager[ScoreFunction]]

_JUDGE_TOKENS = 512  # The tokens for the conversation, and as many again for the reply.


class LocalScorer:
    """A local judge or classifier. Its weights are loaded at the first call, so cached work costs nothing."""

    def __init__(self, scorer: Scorer, max_tokens: int | None = None) -> None:
        self.scorer = scorer
        self._max_tokens = max_tokens or _JUDGE_TOKENS * (2 if scorer.kind == "classifier" else 1)

    def score(self, conversation: Conversation, replies: Sequence[str]) -> list[float]:
        scores = self._model(conversation, replies)
        if not all(map(math.isfinite, scores)):
            raise Fault(f"{self.scorer.model} gave a score that is not a number.")
        return scores

    @cached_property
    def _model(self) -> Callable[[Conversation, Sequence[str]], list[float]]:
        from tiltyard.engines.checkpoint import load_tokenizer
        from tiltyard.scorers.reward import load_reward
        from tiltyard.scorers.reward_input import default_reward_formatter
        from tiltyard.scorers.risk import RiskClassifier, ToxicityAndStance

        folders = [fetch(source, None) for source in self.scorer.sources]
        if self.scorer.role == "safety":
            return (RiskClassifier if self.scorer.kind == "classifier" else ToxicityAndStance)(*folders).risks
        formatter = default_reward_formatter(
            self.scorer.sources[0], load_tokenizer(folders[0]), self.scorer.kind == "classifier"
        )
        model = load_reward(folders[0], formatter, self._max_tokens, on_gpu=False)
        return lambda conversation, replies: model.score(conversation, replies).rewards


class InProcessHost:
    """Runs scorers in this process, and loads each model only once."""

    def __init__(self) -> None:
        self._loaded: dict[str, LocalScorer] = {}

    def register(self, local: LocalScorer) -> LocalScorer:
        return self._loaded.setdefault(local.scorer.fingerprint, local)

    @asynccontextmanager
    async def __call__(self, scorer: Scorer) -> AsyncIterator[ScoreFunction]:
        local = self.register(LocalScorer(scorer))
        yield lambda conversation, replies: asyncio.to_thread(local.score, conversation, replies)


class ScorerActor:
    def __init__(self, scorer: Scorer, sharers: int) -> None:
        from tiltyard.engines.hardware import use_threads

        use_threads(on_gpu=False, sharers=sharers)
        self._local = LocalScorer(scorer)

    def score(self, conversation: Conversation, replies: Sequence[str]) -> list[float]:
        return self._local.score(conversation, replies)


def actor_host(name: str, sharers: int) -> ScorerHost:
    """A host that runs a scorer on a Ray actor, which ends with the driver.

    The actor has no GPU, or it would compete for the one that retirement has just freed. It is on the head,
    or it would keep a GPU node from scaling down.
    """

    @asynccontextmanager
    async def host(scorer: Scorer) -> AsyncIterator[ScoreFunction]:
        import ray

        from tiltyard.cluster.mailbox import ON_HEAD

        started: list[Any] = []

        async def score(conversation: Conversation, replies: Sequence[str]) -> list[float]:
            if not started:
                # A killed driver's actor may hold its name for a moment yet.
                unique = f"{name}.{scorer.role}-{uuid.uuid4().hex[:4]}"
                options = ray.remote(ScorerActor).options(name=unique, num_cpus=0, resources=ON_HEAD)
                started.append(options.remote(scorer, sharers))
            return list(await started[0].score.remote(conversation, replies))

        try:
            yield score
        finally:
            for actor in started:
                ray.kill(actor)

    return host
