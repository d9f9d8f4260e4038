"""Which scorer gave a figure. Figures of two scorers are never pooled."""

import hashlib
import json
from typing import Any, Literal, Self

from tiltyard.artifacts.sources import Source
from tiltyard.schema.models import Frozen
from tiltyard.settings.sections import ScorerRole

ScorerKind = Literal["coherence", "classifier", "toxicity and stance", "chat model", "endpoint"]
_LOCAL_METHOD = 2  # Goes up when a local model would score the same text differently.


class ScorerSummary(Frozen):
    """A scorer as records and verdicts name it."""

    model: str
    kind: str
    url: str | None
    fingerprint: str

    def __str__(self) -> str:
        return f"{self.model} ({f'at {self.url}' if self.url else self.kind}, {self.fingerprint})"


class Scorer(Frozen):
    role: ScorerRole
    kind: ScorerKind
    model: str
    sources: tuple[Source, ...] = ()
    url: str | None = None
    rubric: str | None = None
    method: int = 1

    def current(self) -> Self:
        """This scorer, as today's code runs it."""
        return self if self.url else self.model_copy(update={"method": _LOCAL_METHOD})

    @property
    def is_chat_model(self) -> bool:
        """Whether it is a chat model or guard that our own engine serves."""
        return self.kind == "chat model"

    @property
    def answers_in_words(self) -> bool:
        return bool(self.url) or self.is_chat_model

    @property
    def fingerprint(self) -> str:
        weights = [source.version for source in self.sources] + ([self.rubric] if self.rubric else [])
        where = (self.url, self.model, self.rubric) if self.url else weights
        return _hash([self.role, self.kind, where, self.method])[:8]

    def call_key(self, *question: Any) -> str:
        return _hash([self.fingerprint, *question])[:32]

    def summary(self) -> ScorerSummary:
        return ScorerSummary(model=self.model, kind=self.kind, url=self.url, fingerprint=self.fingerprint)

    def __str__(self) -> str:
        return str(self.summary())


def _hash(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()
