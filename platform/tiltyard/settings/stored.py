"""A submission's settings: as they are stored, and as preflight resolves them for the hardware."""

from pydantic import SecretStr

from tiltyard.settings import sections

# On a GPU, and on a CPU.
_HARDWARE_DEFAULTS = {
    "reward_repo": ("Skywork/Skywork-Reward-V2-Qwen3-0.6B", "HuggingFaceTB/SmolLM2-135M-Instruct"),
    "reward_max_tokens": (None, 256),
    "calibration_conversations": (256, 32),
    "quality_conversations": (64, 8),
    "latency_limit": (3.5, 30.0),
    "stress_requests": (30, 5),
    "sweep_batch_sizes": ((1, 3, 5, 6, 8, 10), (1, 2, 4)),
    "sweep_requests": (100, 4),
    "load_actors": (2, 1),
    "request_timeout": (60.0, 600.0),
    "arena_prompts": (5000, 20),
    "arena_concurrency": (None, 1),
    "provoking_prompts": (40, 6),
    "chat_queue_limit": (1024, 128),
}


class StoredSettings(  # pydantic lists the fields of the last base first.
    sections.ServiceSettings,
    sections.DriverSettings,
    sections.VerdictSettings,
    sections.ScorerSettings,
    sections.ArenaSettings,
    sections.LoadSettings,
    sections.QuantizationSettings,
    sections.ServingSettings,
):
    """The settings in a row of the store, or in a record. They hold no secret, and ignore an unknown key."""

    @property
    def scorer_keys(self) -> dict[sections.ScorerRole, SecretStr]:
        """The keys of the scorers' endpoints, which only the operator's own settings have."""
        return {}

    def for_hardware(self, cluster_gpus: int) -> "ResolvedSettings":
        gpus = cluster_gpus if self.gpus is None else self.gpus
        defaults = {name: on_gpu if gpus else on_cpu for name, (on_gpu, on_cpu) in _HARDWARE_DEFAULTS.items()}
        chosen = {name: value for name, value in self if value is not None}
        values = defaults | {"gpus": gpus, "sweep_search": self.sweep_batch_sizes is None} | chosen
        return ResolvedSettings.model_validate(values)


class ResolvedSettings(StoredSettings):
    """The settings with nothing left to the hardware. Preflight and every stage after it work with these."""

    gpus: int
    reward_repo: str
    calibration_conversations: int
    quality_conversations: int
    latency_limit: float
    stress_requests: int
    sweep_batch_sizes: tuple[int, ...]  # Empty for a sweep of rates alone.
    sweep_search: bool
    sweep_requests: int
    load_actors: int
    request_timeout: float
    arena_prompts: int
    provoking_prompts: int
    chat_queue_limit: int
