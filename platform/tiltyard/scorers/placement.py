"""How a local scorer is run. None of it is part of the scorer's fingerprint."""

from tiltyard.schema.models import Frozen
from tiltyard.submissions.served_model import EngineName


class ScorerPlacement(Frozen):
    gpus: int = 0  # All on one node. Only a chat model is split over several.
    max_tokens: int | None = None  # A chat model's context. Any other scorer has a default window.
    engine: EngineName = "transformers"  # These two are a chat model's.
    gpu_memory_utilization: float = 0.9
