"""All that a replica needs to know. It holds no secret: the weights are on disk, or in S3."""

import hashlib
from pathlib import Path
from typing import Self

from tiltyard.artifacts.artifact_store import open_artifact_store
from tiltyard.chat.templates import FormatterChoice, RewardFormatterChoice
from tiltyard.engines.engine import EngineConfig
from tiltyard.schema.models import Frozen
from tiltyard.submissions.generation import GenerationParams


class RewardConfig(Frozen):
    folder: Path
    formatter: RewardFormatterChoice
    max_tokens: int


class Variant(Frozen):
    """What can change from request to request on one replica."""

    params: GenerationParams
    formatter: FormatterChoice

    @property
    def key(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:16]


class ServingConfig(Frozen):
    model_name: str
    params: GenerationParams
    formatter: FormatterChoice
    engine: EngineConfig
    reward: RewardConfig | None = None
    variants: tuple[Variant, ...] = ()  # Others that a request may name. None asks more than `params`.
    replicas: int = 1
    queue_limit: int | None = None  # For a replica that has a route of its own.
    artifacts: str | None = None  # If given, each folder is the key of an artifact there.

    def on_this_node(self) -> Self:
        if self.artifacts is None:
            return self
        artifacts = open_artifact_store(self.artifacts)
        parts = {
            name: part.model_copy(update={"folder": artifacts.folder(part.folder.name)})
            for name, part in (("engine", self.engine), ("reward", self.reward))
            if part
        }
        return self.model_copy(update={**parts, "artifacts": None})
