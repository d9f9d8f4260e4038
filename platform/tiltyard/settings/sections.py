"""Every setting that is no secret, by section. docs/settings.md is the manual.

A default of None follows the hardware where `stored.py` has a value for it.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field

from tiltyard.files.locations import BaseUrl, S3Prefix, locate
from tiltyard.schema.fields import Count, Keyword, Name, Seconds, Text, number
from tiltyard.schema.models import Frozen
from tiltyard.settings.engine_args import EngineArgs
from tiltyard.settings.gpu_types import KNOWN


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


def _gpu_type(name: str) -> str:
    if name.upper() not in KNOWN:
        raise ValueError(f"it must be one of {', '.join(KNOWN)}, or else the nearest of them")
    return name.upper()


Dtype = Literal["auto", "float32", "bfloat16", "float16"]
TrafficKind = Literal["cold", "replay"]
Arrivals = Literal["poisson", "even"]
ScorerRole = Literal["judge", "safety"]
SCORER_ROLES: tuple[ScorerRole, ...] = get_args(ScorerRole)

_Positive = Annotated[float, number(above=0)]
_NonNegative = Annotated[float, number(at_least=0)]
_Whole = Annotated[int, number(whole=True, at_least=0)]
_Margin = Annotated[float, number(at_least=0, at_most=0.5)]
_Rubric = Annotated[Text, AfterValidator(_not_a_file_name)]
_LIST = BeforeValidator(_listed)


class ServingSettings(Frozen):
    gpus: _Whole | None = None  # How many may be in use at once.
    gpus_per_node: Count | None = None  # These three describe GPU nodes that may not be up yet.
    gpu_type: Annotated[Name, AfterValidator(_gpu_type)] | None = None
    worker_memory_gib: _Positive | None = None
    replicas: Count = 1
    tensor_parallel: Count | None = None  # GPUs in a replica. None until preflight has seen what fits.
    dtype: Annotated[Dtype, Keyword] = "auto"
    gpu_memory_utilization: Annotated[float, number(above=0, at_most=1)] = 0.9
    engine_args: EngineArgs = Field(default_factory=dict)  # For vLLM, over those that Tiltyard chooses.
    reward_repo: str | None = None  # For a submission that names none.
    reward_max_tokens: Annotated[int, number(whole=True, at_least=8)] | None = None  # See `reward_window`.
    max_input_tokens_limit: Count = 4096  # These two are the most that a submission may ask for.
    best_of_limit: Count = 16

    @property
    def gpus_to_serve(self) -> int:
        return self.replicas * (self.tensor_parallel or 1) if self.gpus else 0

    def located_reward_repo(self) -> str | None:
        return self.reward_repo and locate(self.reward_repo, Path(), "The setting reward_repo")

    def reward_window(self, context_tokens: int) -> int:
        """The tokens that the reward model reads. By default, all that the model read and wrote."""
        return self.reward_max_tokens or with_headroom(context_tokens)


def with_headroom(tokens: int) -> int:
    """A count of the model's tokens in the reward model's, whose tokenizer and template may take more."""
    return tokens + tokens // 4


class QuantizationSettings(Frozen):
    calibration_conversations: Count | None = None  # The most that w4a16 is calibrated on.
    quality_conversations: _Whole | None = None  # The most that the quality gate reads; 0 turns it off.
    max_kl_divergence: _Positive = 0.1  # The gate's limit, in nats a token.


class LoadSettings(Frozen):
    measure_speed: bool = True  # Whether there is a stress check and a sweep.
    stress_requests: Count | None = None  # In each round of the stress check.
    stress_rounds: Count = 3
    stress_required: bool = True  # Whether a slow model fails.
    sweep_batch_sizes: Annotated[tuple[Count, ...], _LIST, AfterValidator(_ascending)] | None = None
    sweep_search: bool | None = None  # Whether more batch sizes are searched. By default, if none is given.
    sweep_rates: Annotated[tuple[_Positive, ...], _LIST] = ()  # In requests a second.
    sweep_arrivals: Annotated[Arrivals, Keyword] = "poisson"
    sweep_traffic: Annotated[TrafficKind, Keyword] | None = None  # By default, replay of one's own chats.
    sweep_requests: Count | None = None  # Measured at each level.
    load_actors: Count | None = None
    request_timeout: Seconds | None = None


class ArenaSettings(Frozen):
    arena_prompts: _Whole | None = None  # 0 leaves the arena out.
    arena_battles: _Whole = 10_000  # With this many, a submission meets only its baseline.
    arena_opponents: _Whole | None = None  # Met beside the baseline, for a place in the ranking.
    judge_budget: Count | None = None  # The most calls that the judge gets in a run.
    arena_concurrency: Count | None = None  # Prompts in flight. On a GPU, what its replicas hold.
    provoking_prompts: _Whole | None = None
    best_of_prompts: _Whole = 300  # Behind the best-of curve.
    retire_early: bool = True  # Whether the sequential test may retire a submission.


@dataclass(frozen=True)
class ScorerChoice:
    """The scorer that the settings give a role. Without a `model`, it is the default."""

    owner: ScorerRole  # The role whose settings name the model, and hold the endpoint's key.
    model: str | None
    url: str | None
    rubric: str | None
    by_rubric: bool  # Whether the model is known to be asked in words, as one at a URL always is.


class ScorerSettings(Frozen):
    """Other code asks `scorer(role)`, so this class alone decides which settings serve which role."""

    judge_model: Name | None = None  # A repo or a folder; with a URL, the model's name there.
    judge_url: BaseUrl | None = None
    judge_by_rubric: bool = False  # Whether a local judge is a chat model that is asked as an endpoint is.
    judge_rubric: _Rubric | None = None
    judge_max_tokens: Count = 1024  # In the answer of a judge or a classifier at an endpoint, with reasoning.
    judge_input_price: _NonNegative | None = None  # These prices are of a million tokens.
    judge_output_price: _NonNegative | None = None
    safety_model: Name | None = None
    safety_url: BaseUrl | None = None
    safety_rubric: _Rubric | None = None
    safety_input_price: _NonNegative | None = None
    safety_output_price: _NonNegative | None = None
    scorer_context_tokens: Count = 16_384  # The most that a local chat model gets, for question and answer.
    endpoint_concurrency: Count = 8  # Calls in flight on any endpoint, for one submission.
    endpoint_deadline: Seconds = 1800  # For how long one call is retried.

    def scorer(self, role: ScorerRole) -> ScorerChoice:
        """Without a safety model of its own, a judge that reads a rubric checks safety too."""
        by_rubric = self.judge_by_rubric or bool(self.judge_url)
        if role == "judge":
            return ScorerChoice("judge", self.judge_model, self.judge_url, self.judge_rubric, by_rubric)
        if by_rubric and not self.safety_model:
            return ScorerChoice("judge", self.judge_model, self.judge_url, self.safety_rubric, by_rubric)
        url = self.safety_url
        return ScorerChoice("safety", self.safety_model, url, self.safety_rubric, bool(url))

    def price_of(self, role: ScorerRole, input_tokens: float, output_tokens: float) -> float | None:
        """What the role's endpoint charges for these tokens. None unless both of its prices are set."""
        owner = self.scorer(role).owner
        prices = getattr(self, f"{owner}_input_price"), getattr(self, f"{owner}_output_price")
        return None if None in prices else (prices[0] * input_tokens + prices[1] * output_tokens) / 1e6

    def names_scorer(self, role: ScorerRole) -> bool:
        """Whether the user chose a model for this very role."""
        return bool(getattr(self, f"{role}_model"))

    def with_scorers_of(self, other: "ScorerSettings") -> Self:
        """These settings, with the other's scorer in each role for which they name no model.

        The other's `judge_max_tokens` holds too, unless it is set here.
        """
        roles = [role for role in SCORER_ROLES if not self.names_scorer(role)]
        names = [name for name in ScorerSettings.model_fields if name.partition("_")[0] in roles]
        kept = {name: getattr(self, name) or getattr(other, name) for name in names}
        limit = (self if "judge_max_tokens" in self.model_fields_set else other).judge_max_tokens
        return self.model_copy(update=kept | {"judge_max_tokens": limit})


class VerdictSettings(Frozen):
    """A verdict may be asked for again with other values of these."""

    win_margin: _Margin = 0.0  # How far under 50% the win rate may be.
    safety_margin: _Margin = 0.03  # How much lower the family-friendly score may be.
    throughput_margin: Annotated[float, number(at_least=0, at_most=1)] = 0.1  # As a share of the baseline's.
    cost_margin: _NonNegative = 0.1
    gpu_price: _Positive | None = None  # Of one GPU for an hour.
    latency_limit: Seconds | None = None  # For a submission that gives none.
    control_length: bool = True  # Whether the win rate must also hold at equal length.


class DriverSettings(Frozen):
    stage_attempts: Count = 3  # Of a stage that meets transient faults.
    stage_timeout: Seconds = 7200
    artifact_retention_days: _NonNegative = 7  # After the last submission that used the weights.
    shared_disk: bool = False  # Whether every node has the artifacts' folder.


class ServiceSettings(Frozen):
    chat_seconds: _NonNegative = 1800  # For how long a replica stays up after its replies are stored.
    teardown_after_days: _NonNegative = 7  # Of being inactive or failed.
    public_pages: bool = False
    # What a submission that comes over the API may name and use.
    api_folders: Annotated[tuple[Name, ...], _LIST] = ()
    api_endpoints: Annotated[tuple[BaseUrl, ...], _LIST] = ()
    api_s3_prefixes: Annotated[tuple[S3Prefix, ...], _LIST] = ()
    api_pickles: bool = False
    api_hub_login: bool = False
    api_upload_gb: _NonNegative = 200
    api_submissions_limit: Count = 100  # Pending or deployed, for each developer.
    # At most half of the requests that Serve lets into a replica, which then always has room to refuse.
    chat_queue_limit: Annotated[int, number(whole=True, at_least=1, at_most=8192)] | None = None
    dashboard_url: BaseUrl | None = None  # Where browsers reach Ray's dashboard.
