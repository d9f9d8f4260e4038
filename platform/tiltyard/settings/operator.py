"""The operator's settings: one YAML file, overridden by `TILTYARD_*` variables."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr

from tiltyard.errors import InputError
from tiltyard.files.documents import read_document
from tiltyard.files.locations import BaseUrl, S3Prefix, find_folder, hub_repo_of, locate, split_url
from tiltyard.schema.fields import Count, Keyword, Name, Seconds, Secret, Text, number
from tiltyard.schema.hints import suggest
from tiltyard.schema.models import Form, parse
from tiltyard.settings.gpu_types import KNOWN
from tiltyard.settings.storage import VARIABLES

_PREFIX = "TILTYARD_"
# These say where Tiltyard's state or service is, not how it behaves.
_NOT_SETTINGS = (*VARIABLES, "TILTYARD_URL", "TILTYARD_KEY")

# Those that a verdict may be asked for with.
VERDICT_SETTINGS = (
    *("win_margin", "safety_margin", "throughput_margin", "cost_margin"),
    *("gpu_price", "latency_limit", "control_length"),
)

Dtype = Literal["auto", "float32", "bfloat16", "float16"]
TrafficKind = Literal["cold", "replay"]
Arrivals = Literal["poisson", "even"]


def _listed(value: Any) -> Any:
    if isinstance(value, str):
        return [item.strip() for item in value.strip("[] ").split(",")]
    return [value] if isinstance(value, int | float) else value


def _ascending(sizes: tuple[int, ...]) -> tuple[int, ...]:
    if not sizes:
        raise ValueError("it must hold at least one batch size")
    return tuple(sorted(set(sizes)))


def _not_a_file_name(rubric: str) -> str:
    if len(rubric.split()) < 2:
        raise ValueError("it must be the rubric's text itself, not a file's name")
    return rubric.strip()


def _webhook(url: SecretStr | None) -> SecretStr | None:
    """It is a secret, because Slack's and others' hold one in their path."""
    if url:
        split_url(url.get_secret_value(), "https://hooks.example.com/tiltyard")
    return url


def _gpu_type(name: str) -> str:
    if name.upper() not in KNOWN:
        raise ValueError(f"it must be one of {', '.join(KNOWN)}, or else the nearest of them")
    return name.upper()


Span = Annotated[float, number(at_least=0)]
Rubric = Annotated[Text, AfterValidator(_not_a_file_name)]
Amount = Annotated[int, number(whole=True, at_least=0)]
Margin = Annotated[float, number(at_least=0, at_most=0.5)]
BatchSizes = Annotated[tuple[Count, ...], BeforeValidator(_listed), AfterValidator(_ascending)]
Rates = Annotated[tuple[Annotated[float, number(above=0)], ...], BeforeValidator(_listed)]


class Settings(Form):
    """docs/settings.md describes each one. `None` follows the hardware: see `for_hardware`."""

    gpus: Amount | None = None
    gpus_per_node: Count | None = None
    gpu_type: Annotated[Name, AfterValidator(_gpu_type)] | None = None
    worker_memory_gib: Annotated[float, number(above=0)] | None = None
    replicas: Count = 1
    tensor_parallel: Count | None = None  # Until preflight has seen what fits.
    dtype: Annotated[Dtype, Keyword] = "auto"
    gpu_memory_utilization: Annotated[float, number(above=0, at_most=1)] = 0.9

    reward_repo: str | None = None
    reward_max_tokens: Annotated[int, number(whole=True, at_least=8)] | None = None  # See `reward_window`.
    max_input_tokens_limit: Count = 4096
    best_of_limit: Count = 16

    calibration_conversations: Count | None = None
    quality_conversations: Amount | None = None
    max_kl_divergence: Annotated[float, number(above=0)] = 0.1

    latency_limit: Seconds | None = None
    stress_requests: Count | None = None
    stress_rounds: Count = 3
    stress_required: bool = True
    sweep_batch_sizes: BatchSizes | None = None
    sweep_search: bool | None = None
    sweep_rates: Rates = ()
    sweep_arrivals: Annotated[Arrivals, Keyword] = "poisson"
    sweep_traffic: Annotated[TrafficKind, Keyword] | None = None
    sweep_requests: Count | None = None
    load_actors: Count | None = None
    request_timeout: Seconds | None = None

    arena_prompts: Amount | None = None
    arena_battles: Amount = 10_000
    arena_concurrency: Count | None = None
    provoking_prompts: Amount | None = None
    best_of_prompts: Amount = 300
    retire_early: bool = True

    judge_model: Name | None = None
    judge_url: BaseUrl | None = None
    judge_key: Secret | None = Field(default=None, exclude=True)
    judge_rubric: Rubric | None = None
    safety_model: Name | None = None
    safety_url: BaseUrl | None = None
    safety_key: Secret | None = Field(default=None, exclude=True)
    safety_rubric: Rubric | None = None
    endpoint_concurrency: Count = 8
    endpoint_deadline: Seconds = 1800

    gpu_price: Annotated[float, number(above=0)] | None = None
    control_length: bool = True
    win_margin: Margin = 0.0
    safety_margin: Margin = 0.03
    throughput_margin: Annotated[float, number(at_least=0, at_most=1)] = 0.1
    cost_margin: Annotated[float, number(at_least=0)] = 0.1

    stage_attempts: Count = 3
    stage_timeout: Seconds = 7200
    artifact_retention_days: Span = 7
    shared_disk: bool = False
    webhook_url: Annotated[Secret, AfterValidator(_webhook)] | None = Field(default=None, exclude=True)

    chat_seconds: Span = 1800
    teardown_after_days: Span = 7
    public_pages: bool = False
    api_folders: Annotated[tuple[Name, ...], BeforeValidator(_listed)] = ()
    api_endpoints: Annotated[tuple[BaseUrl, ...], BeforeValidator(_listed)] = ()
    api_s3_prefixes: Annotated[tuple[S3Prefix, ...], BeforeValidator(_listed)] = ()
    api_pickles: bool = False
    api_hub_login: bool = False
    api_upload_gb: Span = 200
    api_submissions_limit: Count = 100
    # At most half of what Serve lets into a door, which then always has room to refuse.
    chat_queue_limit: Annotated[int, number(whole=True, at_least=1, at_most=8192)] | None = None
    dashboard_url: BaseUrl | None = None

    def for_hardware(self, cluster_gpus: int) -> Self:
        """These settings with nothing left to the hardware."""
        gpus = cluster_gpus if self.gpus is None else self.gpus
        defaults = (_ON_GPU if gpus else _ON_CPU) | {"sweep_search": self.sweep_batch_sizes is None}
        open_ones = {name: value for name, value in defaults.items() if getattr(self, name) is None}
        return self.model_copy(update={"gpus": gpus, **open_ones})

    def located_reward_repo(self) -> str | None:
        return self.reward_repo and locate(self.reward_repo, Path(), "The setting reward_repo")

    def reward_window(self, context_tokens: int) -> int:
        """On a GPU, the default holds all that the model read and wrote."""
        return self.reward_max_tokens or with_headroom(context_tokens)

    @property
    def gpus_to_serve(self) -> int:
        return self.replicas * (self.tensor_parallel or 1) if self.gpus else 0

    @property
    def judge_scores_safety(self) -> bool:
        """Whether the judge's endpoint is the safety classifier too, for want of another."""
        return bool(self.judge_url and not self.safety_model)

    def scorer_key(self, role: Literal["judge", "safety"]) -> SecretStr | None:
        """The key of the endpoint that these settings give the role."""
        return self.judge_key if role == "judge" or self.judge_scores_safety else self.safety_key


def with_headroom(tokens: int) -> int:
    """The model's tokens as the reward model's, whose tokenizer and template may take more."""
    return tokens + tokens // 4


_ON_GPU: dict[str, Any] = {
    "reward_repo": "Skywork/Skywork-Reward-V2-Qwen3-0.6B",
    "calibration_conversations": 256,
    "quality_conversations": 64,
    "latency_limit": 3.5,
    "stress_requests": 30,
    "sweep_batch_sizes": (1, 3, 5, 6, 8, 10),
    "sweep_requests": 100,
    "load_actors": 2,
    "request_timeout": 60.0,
    "arena_prompts": 5000,
    "arena_concurrency": 16,
    "provoking_prompts": 40,
    "chat_queue_limit": 1024,
}
_ON_CPU: dict[str, Any] = {
    "reward_repo": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "reward_max_tokens": 256,
    "calibration_conversations": 32,
    "quality_conversations": 8,
    "latency_limit": 30.0,
    "stress_requests": 5,
    "sweep_batch_sizes": (1, 2, 4),
    "sweep_requests": 4,
    "load_actors": 1,
    "request_timeout": 600.0,
    "arena_prompts": 20,
    "arena_concurrency": 1,
    "provoking_prompts": 6,
    "chat_queue_limit": 128,
}


def read_settings(path: Path | None = None) -> Settings:
    given: dict[str, Any] = {}
    if path is not None:
        document = read_document(path)
        in_file = parse(Settings, {} if document is None else document, str(path))
        given = {name: getattr(in_file, name) for name in in_file.model_fields_set}
    variables = {_PREFIX + name.upper(): name for name in Settings.model_fields}
    for variable, value in os.environ.items():
        if not variable.startswith(_PREFIX) or variable in _NOT_SETTINGS or not value:
            continue
        if variable not in variables:
            hint = suggest(variable, [*variables, *_NOT_SETTINGS])
            raise InputError(f"The environment variable {variable} is not a setting. {hint}")
        name = variables[variable]
        given[name] = getattr(parse(Settings, {name: value}, variable), name)
    base = path.parent if path else Path()
    for role in ("judge", "safety"):
        _settle_scorer(given, role, base)
    if repo := given.get("reward_repo"):
        given["reward_repo"] = hub_repo_of(repo, "The setting reward_repo")
    if folders := given.get("api_folders"):
        given["api_folders"] = [_folder(folder, base) for folder in folders]
    return Settings.model_validate(given)


def _folder(given: str, base: Path) -> str:
    if not (folder := find_folder(given, base)):
        raise InputError(f"The setting api_folders holds {given}, which is not a folder that exists.")
    return folder


def _settle_scorer(given: dict[str, Any], role: str, base: Path) -> None:
    model, url = f"{role}_model", f"{role}_url"
    if given.get(url):
        if not given.get(model):
            raise InputError(f"The setting {url} needs {model}: the model's name at that endpoint.")
    elif given.get(f"{role}_rubric") and (given.get(model) or not given.get("judge_url")):
        needed = url if role == "judge" else "safety_url, or judge_url and no safety_model"
        raise InputError(f"The setting {role}_rubric needs {needed}: only an endpoint reads a rubric.")
    elif given.get(model):
        given[model] = locate(given[model], base, f"With no {url}, the setting {model}")
