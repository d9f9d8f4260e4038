"""All that a replica needs to know. It holds no secret: the weights are on disk, or in S3."""

from pathlib import Path
from typing import Self

from tiltyard.artifacts.artifact_store import open_artifact_store
from tiltyard.chat.templates import FormatterChoice, RewardFormatterChoice
from tiltyard.engines.engine import EngineConfig
from tiltyard.lifecycle.preflight.planning import ModelPlan
from tiltyard.schema.models import Frozen
from tiltyard.settings.operator import Settings
from tiltyard.submissions.generation import GenerationParams


class RewardConfig(Frozen):
    folder: Path
    formatter: RewardFormatterChoice
    max_tokens: int


class ServingConfig(Frozen):
    model_name: str
    params: GenerationParams
    formatter: FormatterChoice
    engine: EngineConfig
    reward: RewardConfig | None = None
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

    @classmethod
    def of(cls, model_name: str, plan: ModelPlan, settings: Settings, folders: list[Path]) -> Self:
        """`folders` holds the checkpoint of each of `plan.recipes`."""
        submission, reward = plan.submission, None
        assert submission.formatter is not None
        if plan.reward:
            assert submission.reward_formatter is not None
            reward = RewardConfig(
                folder=folders[1],
                formatter=submission.reward_formatter,
                max_tokens=settings.reward_window(submission.generation_params.context_tokens),
            )
        engine = EngineConfig(
            name=plan.engine,
            folder=folders[0],
            context_tokens=submission.generation_params.context_tokens,
            dtype=settings.dtype,
            on_gpu=bool(settings.gpus),
            tensor_parallel=plan.tensor_parallel or settings.tensor_parallel or 1,
            gpu_memory_utilization=settings.gpu_memory_utilization,
        )
        return cls(
            model_name=submission.model_name or model_name,
            params=submission.generation_params,
            formatter=submission.formatter,
            engine=engine,
            reward=reward,
            replicas=settings.replicas,
            queue_limit=settings.chat_queue_limit,
        )
