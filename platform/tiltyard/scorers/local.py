"""A local model that gives each reply a number: a reward, or the risk that it is unfit."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path

from tiltyard.artifacts.sources import Source, fetch
from tiltyard.chat.conversation import Conversation
from tiltyard.errors import Fault
from tiltyard.scorers.identity import Scorer

Fetch = Callable[[Source], Path]
ScoreRequests = Sequence[tuple[Conversation, Sequence[str]]]

_JUDGE_TOKENS = 512  # The tokens for the conversation, and as many again for the reply.
fetch_with_login: Fetch = partial(fetch, token=None)


class LocalScorer:
    """Its weights are loaded at the first call."""

    def __init__(
        self,
        scorer: Scorer,
        max_tokens: int | None = None,
        on_gpu: bool = False,
        fetch: Fetch = fetch_with_login,
    ) -> None:
        self.scorer, self._on_gpu, self._fetch = scorer, on_gpu, fetch
        self._max_tokens = max_tokens or _JUDGE_TOKENS * (2 if scorer.kind == "classifier" else 1)

    def score(self, conversation: Conversation, replies: Sequence[str]) -> list[float]:
        return self.score_all([(conversation, replies)])[0]

    def score_all(self, requests: ScoreRequests) -> list[list[float]]:
        scores = self._model(requests)
        if not all(math.isfinite(score) for row in scores for score in row):
            raise Fault(f"{self.scorer.model} gave a score that is not a number.")
        return scores

    @cached_property
    def _model(self) -> Callable[[ScoreRequests], list[list[float]]]:
        from tiltyard.engines.checkpoint import load_tokenizer
        from tiltyard.scorers.reward import load_reward
        from tiltyard.scorers.reward_input import default_reward_formatter
        from tiltyard.scorers.risk import RiskClassifier, ToxicityAndStance

        scorer, folders = self.scorer, list(map(self._fetch, self.scorer.sources))
        if scorer.kind == "toxicity and stance":
            return ToxicityAndStance(folders[0], folders[1], self._on_gpu).risks
        if scorer.role == "safety":
            return RiskClassifier(folders[0], self._on_gpu).risks
        formatter = default_reward_formatter(
            scorer.sources[0], load_tokenizer(folders[0]), scorer.kind == "classifier"
        )
        model = load_reward(folders[0], formatter, self._max_tokens, self._on_gpu)
        return lambda requests: [scores.rewards for scores in model.score_all(requests)]
