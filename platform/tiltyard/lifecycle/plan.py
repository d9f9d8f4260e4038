"""What preflight resolves for a served model, as the later stages and the results read it."""

from pathlib import Path
from typing import Self

from tiltyard.artifacts.sources import Source
from tiltyard.engines.engine import EngineConfig
from tiltyard.lifecycle.history import deciding_attempt, result_of
from tiltyard.lifecycle.pipeline import DEPLOY, PREFLIGHT, RACE, SHARE
from tiltyard.lifecycle.stage_results import Plan
from tiltyard.load.cache_forecast import CacheForecast
from tiltyard.quantization.quality import Gate
from tiltyard.quantization.recipes import Recipe
from tiltyard.schema.models import from_store
from tiltyard.serving.config import RewardConfig, ServingConfig, Variant
from tiltyard.settings.stored import ResolvedSettings, StoredSettings
from tiltyard.store.state import SubmissionState
from tiltyard.submissions.kinds import Submission
from tiltyard.submissions.served_model import EngineName, ServedModel


class ModelPlan(Plan):
    submission: ServedModel  # With its formatters and stop words resolved.
    engine: EngineName
    model: Recipe
    reward: Recipe | None  # None when there is one candidate, and so nothing to choose.
    architecture: str
    parameters: int
    gate: Gate | None = None  # None if nothing is rounded, or the gate is off.
    tensor_parallel: int = 1
    hub_login: bool = True  # Whether this machine's login may have been what opened its repos.
    formatting: int = 1  # The version of how prompts are laid out.
    cache_forecast: CacheForecast | None = None  # On the user's own conversations.
    # Of a tune, resolved: those that race, then any baseline. `submission` asks as much as any of them.
    variants: tuple[ServedModel, ...] = ()

    @property
    def recipes(self) -> list[Recipe]:
        return [self.model, self.reward] if self.reward else [self.model]

    @property
    def keys(self) -> list[str]:
        """The key of every artifact that the submission needs."""
        return [recipe.key for recipe in self.recipes] + ([self.gate.key(self.model)] if self.gate else [])

    def for_winner(self, index: int) -> Self:
        winner = self.variants[index]
        reward = self.reward if winner.generation_params.candidates > 1 else None
        return self.model_copy(update={"submission": winner, "variants": (), "reward": reward})

    def operators_reward(self, settings: StoredSettings) -> Source | None:
        """The reward model, unless the submission names one of its own."""
        return self.reward.source if self.reward and self.reward.source.repo == settings.reward_repo else None

    def named_sources(self, settings: StoredSettings) -> list[Source]:
        """The sources that the submission chose: its model, that one's base, and its own reward model."""
        recipes = [self.model] if self.operators_reward(settings) else self.recipes
        return [layer for recipe in recipes for layer in recipe.source.layers]

    def serving_config(self, name: str, settings: ResolvedSettings, folders: list[Path]) -> ServingConfig:
        """What a replica needs. `folders` holds the checkpoint of each of `recipes`."""
        submission, params, reward = self.submission, self.submission.generation_params, None
        assert submission.formatter is not None
        if self.reward:
            assert submission.reward_formatter is not None
            window = settings.reward_window(params.context_tokens)
            reward = RewardConfig(folder=folders[1], formatter=submission.reward_formatter, max_tokens=window)
        engine = EngineConfig(
            name=self.engine,
            folder=folders[0],
            context_tokens=params.context_tokens,
            dtype=settings.dtype,
            on_gpu=bool(settings.gpus),
            tensor_parallel=self.tensor_parallel,
            gpu_memory_utilization=settings.gpu_memory_utilization,
            candidates=params.candidates,
            reply_tokens=params.max_output_tokens,
            arguments=settings.engine_args,
        )
        return ServingConfig(
            model_name=submission.model_name or name,
            params=params,
            formatter=submission.formatter,
            engine=engine,
            reward=reward,
            replicas=settings.replicas,
            queue_limit=settings.chat_queue_limit,
            variants=tuple(map(variant_of, self.variants)),
        )


def variant_of(submission: ServedModel) -> Variant:
    assert submission.formatter is not None
    return Variant(params=submission.generation_params, formatter=submission.formatter)


def plan_of(state: SubmissionState) -> ModelPlan | None:
    """None before preflight, and for a kind of submission without weights."""
    attempt = deciding_attempt(state, PREFLIGHT) if state.submission.has_weights else None
    plan, race = from_store(ModelPlan, attempt.result) if attempt else None, result_of(state, RACE)
    return plan.for_winner(race.winner) if plan and race else plan


def require_plan(state: SubmissionState) -> ModelPlan:
    plan = plan_of(state)
    assert plan, "Only a stage that follows a served model's preflight may ask for this."
    return plan


def requests_held(state: SubmissionState) -> int:
    """How many requests the submission's replicas work on at once. 0 if it has none."""
    deployment = result_of(state, SHARE if state.host else DEPLOY)
    return deployment.limits.requests * state.settings.replicas if deployment and deployment.limits else 0


def answering_concurrency(state: SubmissionState) -> int:
    """The prompts in flight on the submission's replicas, or at its endpoint."""
    if not state.submission.has_weights:
        return state.settings.endpoint_concurrency
    return state.resolved.arena_concurrency or max(1, requests_held(state))


def resolved_submission(state: SubmissionState) -> Submission:
    """The submission with the defaults that preflight chose, if it has chosen any."""
    plan = plan_of(state)
    return plan.submission if plan else state.submission
