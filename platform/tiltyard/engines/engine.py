"""The interface of an engine, which takes token ids and returns candidates, and how one is started.

Both engines end their candidates through the same `StopWords`, and pass the same contract tests.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from pydantic import Field, JsonValue

from tiltyard.chat.stop_words import Candidate, StopWords
from tiltyard.engines.limits import EngineLimits
from tiltyard.schema.models import Frozen
from tiltyard.settings.sections import Dtype
from tiltyard.submissions.generation import GenerationParams
from tiltyard.submissions.served_model import EngineName


class EngineConfig(Frozen):
    name: EngineName
    folder: Path
    context_tokens: int
    dtype: Dtype = "auto"
    on_gpu: bool = False
    tensor_parallel: int = 1
    gpu_memory_utilization: float = 0.9
    candidates: int = 1  # Of a request.
    reply_tokens: int = 0  # The part of `context_tokens` that each candidate has to itself.
    headroom_bytes: int = 0  # GPU memory that is free now, and has to stay free.
    arguments: dict[str, JsonValue] = Field(default_factory=dict)  # The operator's own, for vLLM.


@dataclass(frozen=True)
class Generation:
    candidates: list[Candidate]
    cached_tokens: int  # The prompt's tokens that came from the prefix cache.


class Engine(Protocol):
    limits: EngineLimits

    async def generate(
        self, token_ids: list[int], params: GenerationParams, stops: StopWords, cache_salt: str | None = None
    ) -> Generation:
        """Samples `params.candidates` replies. Cancelling the call stops the work.

        Only requests with the same `cache_salt` may share cached work.
        """

    async def check_health(self) -> None:
        """Raises if the engine can no longer answer."""

    def shutdown(self) -> None:
        """Ends every thread and process of the engine."""


def start_engine(config: EngineConfig) -> Engine:
    if config.name == "vllm":
        from tiltyard.engines.vllm import VllmEngine

        return VllmEngine(config)
    from tiltyard.engines.transformers import TransformersEngine

    return TransformersEngine(config)
