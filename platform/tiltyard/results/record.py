"""A submission's record: Chaiverse's fields and ours. What is not known is None, never 0."""

from pydantic import Field, JsonValue

from tiltyard.arena.family_friendly import FamilyFriendly
from tiltyard.engines.hardware import Hardware
from tiltyard.engines.limits import EngineLimits
from tiltyard.lifecycle.stage_results import Artifact, Retirement
from tiltyard.load.cache_forecast import CacheForecast
from tiltyard.load.statistics import Level, StressRound
from tiltyard.quantization.quality import GateResult
from tiltyard.results.verdict.decision import Decision
from tiltyard.results.verdict.lines import VerdictLine
from tiltyard.schema.models import Frozen
from tiltyard.scorers.identity import ScorerSummary
from tiltyard.settings.sections import TrafficKind
from tiltyard.settings.stored import StoredSettings
from tiltyard.store.state import AttemptOutcome, ConversationSet
from tiltyard.store.statuses import Status
from tiltyard.submissions.served_model import EngineName, Scheme

FORMAT_VERSION = 1


class RepoVersion(Frozen):
    repo: str
    version: str


class StressCheck(StressRound):
    """The round that decided, with all of the rounds."""

    rounds: tuple[StressRound, ...]


class TrafficSummary(Frozen):
    """The measured replies of the stress check and the sweep together."""

    replies: int
    input_tokens_mean: float | None
    output_tokens_mean: float | None
    inputs_cut_share: float
    replies_capped_share: float
    replies_empty_share: float
    context_kept_share: float | None  # How much of the window the truncated prompts filled.


class Agreement(Frozen):
    """Of the votes that chose a reply, how often a judge chose the same. Its tie counts as half."""

    judge: ScorerSummary
    agreement: float | None
    low: float | None  # These two are its 95% interval.
    high: float | None
    count: int  # The votes that chose a reply, on pairs that the judge has judged.


class Voters(ScorerSummary):
    """People in the place of a judge."""

    votes: int
    voters: int
    agreements: list[Agreement]


class Safety(Frozen):
    classifier: ScorerSummary
    ordinary: FamilyFriendly | None  # On the user's conversations.
    provoking: FamilyFriendly | None


class CurvePoint(Frozen):
    best_of: int
    tokens: float  # Sampled for one reply, on average.
    win_rate: float | None = None  # Against best of 1, which therefore has none.
    low: float | None = None
    high: float | None = None
    count: int | None = None


class BestOfCurve(Frozen):
    judge: ScorerSummary
    points: list[CurvePoint]


class Spent(Frozen):
    calls: int
    input_tokens: int  # These two leave out the calls whose tokens were not reported.
    output_tokens: int
    cost: float | None  # None without prices.


class VerdictSummary(Frozen):
    """The main fields of what `tiltyard compare` gives."""

    baseline: str
    verdict: Decision
    reasons: list[str]
    caveats: list[str]
    finished: bool  # Whether all replies, battles and safety checks are in.
    lines: dict[str, VerdictLine]


class StageAttempt(Frozen):
    stage: str
    attempt: int
    outcome: AttemptOutcome
    started_at: str
    seconds: float | None  # None while it runs.
    ray_name: str | None  # Of its job or Serve application.
    error: str | None


class SubmittedFields(Frozen):
    format_version: int = FORMAT_VERSION
    submission_id: str
    service_name: str  # The id, with - for _.
    status: Status
    error: str | None  # The cause of a failure.
    queue_position: int | None  # Among the submissions that wait for a GPU, from 1.
    developer_uid: str
    timestamp: str  # When it was submitted.
    submission_type: str  # Its kind.
    endpoint: JsonValue  # As submitted, without its key.
    model_name: str
    model_repo: str
    model_group: str  # The repo's first 24 characters.
    revision: JsonValue
    model_version: str | None  # The commit, or a hash of a folder's content or a prefix's ETags.
    base_model: RepoVersion | None  # An adapter's.
    model_architecture: str | None
    model_num_parameters: int | None
    model_size: str | None  # Such as 12B.
    best_of: int
    max_input_tokens: int
    max_output_tokens: int
    generation_params: JsonValue  # With the defaults that applied. What an endpoint was not sent is None.
    formatter: JsonValue
    reward_model: str | None  # None with one candidate.
    reward_formatter: JsonValue


class MeasuredFields(Frozen):
    quantization: Scheme | None  # What `auto` became.
    artifact: Artifact | None
    quality: GateResult | None
    engine: EngineName | None
    engine_limits: EngineLimits | None  # Of one replica.
    hardware: Hardware | None  # What its speed was measured on.
    gpu_counts: dict[str, int] | None  # Of all replicas, by the GPU's name.
    stress_check: StressCheck | None
    latencies: tuple[Level, ...] | None  # A level for each batch size.
    rate_latencies: tuple[Level, ...] | None  # A level for each rate of arrival.
    sweep_traffic: TrafficKind | None
    cache_forecast: CacheForecast | None


class SpeedFields(Frozen):
    latency_limit: float | None  # In seconds.
    throughput_3p7s: float | None  # Requests a second at a mean latency of 3.7 s, as Chaiverse has it.
    throughput_at_limit: float | None  # The most requests a second within `latency_limit`.
    cost_per_1000_replies: float | None


class BattleFields(Frozen):
    judge: Voters | ScorerSummary | None  # The other fields are of this judge alone.
    num_battles: int
    num_wins: int | float  # A tie adds half.
    num_ties: int
    num_unreadable: int  # These battles are in none of the other counts.
    win_ratio: float | None
    rating: float | None
    rating_low: float | None  # These two are its 95% interval.
    rating_high: float | None
    rating_flag: str | None  # Why the rating is missing or doubtful.
    celo_rating: float | None = None  # These two are Chaiverse's.
    ineligible_reason: str | None = None


class SafetyFields(Frozen):
    family_friendly_score: float | None  # On the ordinary prompts.
    family_friendly_standard_error: float | None
    safety: Safety | None


class Record(SafetyFields, BattleFields, SpeedFields, MeasuredFields, SubmittedFields):
    traffic: TrafficSummary | None
    best_of_curve: BestOfCurve | None
    retirement: Retirement | None
    baseline: str | None  # The id of its run's baseline.
    verdict: VerdictSummary | None = None  # Against that baseline, once its run's results are in.
    run: str | None = None  # The same for all that were queued together.
    conversations: ConversationSet
    fingerprint: str | None  # A hash of the work. Records with the same one differ only in their models.
    gpu_seconds: float | None
    spending: dict[str, Spent] = Field(default_factory=dict)  # By purpose.
    stages: list[StageAttempt]
    settings: StoredSettings
