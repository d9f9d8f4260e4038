"""Resolving every open choice, and refusing what cannot work, before any weights are downloaded."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tiltyard.artifacts.artifact_store import ArtifactStore
from tiltyard.artifacts.sources import (
    Token,
    describe_checkpoint,
    download_folder,
    token_for,
    weights_size,
)
from tiltyard.chat.checks import check_formatter
from tiltyard.chat.conversation import GREETING, Conversation, fingerprint_of
from tiltyard.chat.conversation_files import is_starter, read_conversations
from tiltyard.chat.formatter import FORMATTING_VERSION, make_formatter
from tiltyard.chat.templates import PAIR, RewardFormatterChoice
from tiltyard.chat.tokenizer import Tokenizer
from tiltyard.chat.truncation import truncate
from tiltyard.engines.checkpoint import load_tokenizer, read_config
from tiltyard.engines.hardware import lacks_avx512
from tiltyard.engines.support import (
    auto_engine,
    check_engine_args,
    has_vllm,
    vllm_needs_a_gpu,
    why_transformers_cannot,
    why_vllm_cannot,
)
from tiltyard.errors import Fault
from tiltyard.lifecycle.plan import ModelPlan
from tiltyard.lifecycle.preflight.model import (
    InspectedModel,
    check_disk_space,
    choose_scheme,
    inspect_model,
    recipe_and_gate,
)
from tiltyard.lifecycle.preflight.placement import (
    Placement,
    check_host_memory,
    check_worker_memory,
    choose_split,
    needs_of,
)
from tiltyard.lifecycle.stage_results import ArenaPlan, Plan
from tiltyard.load.cache_forecast import CacheForecast, forecast_cache
from tiltyard.progress import Log
from tiltyard.quantization.recipes import Recipe
from tiltyard.quantization.schemes import check_on_vllm, rounds_activations
from tiltyard.scorers.batches import batch_bytes
from tiltyard.scorers.choice import reward_kind
from tiltyard.scorers.reward_input import RewardInput, default_reward_formatter
from tiltyard.settings.sections import with_headroom
from tiltyard.settings.stored import ResolvedSettings
from tiltyard.submissions.served_model import EngineName, ServedModel


def preflight(
    submission: ServedModel,
    settings: ResolvedSettings,
    log: Log,
    placement: Placement | None = None,
    conversations: Sequence[Conversation] | None = None,
    variants: Sequence[ServedModel] = (),
) -> ModelPlan:
    placement = placement or Placement()
    check_gpus(settings)
    model = inspect_model(submission, log, not placement.over_api, placement.hub_login)
    submission, gpu = model.submission, placement.gpu if settings.gpus else None
    _check_context(model)
    engine = _choose_engine(model, settings, log)
    scheme = choose_scheme(model, bool(settings.gpus), gpu, log)
    if engine == "vllm" and (warning := check_on_vllm(scheme, gpu)):
        log(warning)
    if (
        (engine, scheme) == ("vllm", "w4a16")
        and not settings.gpus
        and placement.host_memory
        and lacks_avx512()
    ):
        raise Fault(
            "vLLM runs w4a16 on a CPU only with AVX-512. Set quantization to int8, or engine to transformers."
        )

    reward, reward_bytes, reward_download, batch = None, 0, 0, 0
    if submission.generation_params.candidates > 1:
        repo = submission.reward_repo or settings.reward_repo
        is_operators = placement.over_api and repo == settings.reward_repo
        token = None if is_operators else token_for(repo, submission.token, placement.hub_login)
        reward, reward_formatter, batch = _check_reward(submission, repo, token, settings, log)
        reward_bytes, reward_download = weights_size(reward.source, token)
        submission = submission.model_copy(update={"reward_repo": repo, "reward_formatter": reward_formatter})
    else:
        log("There is one candidate for each reply, so no reward model is loaded.")

    needs = needs_of(model, scheme, engine, settings, reward_bytes + batch)
    if not settings.gpus:
        check_host_memory(needs, settings, placement)
    split = choose_split(model, scheme, engine, needs, settings, replace(placement, gpu=gpu), log)
    recipe, gate = recipe_and_gate(
        model,
        scheme,
        settings.model_copy(update={"tensor_parallel": split}),
        conversations or read_conversations(),
        engine == "vllm" and rounds_activations(scheme, gpu),
        log,
    )
    plan = ModelPlan(
        submission=submission,
        engine=engine,
        model=recipe,
        reward=reward,
        architecture=model.architecture.name,
        parameters=model.architecture.parameters,
        gate=gate,
        tensor_parallel=split,
        hub_login=placement.hub_login,
        formatting=FORMATTING_VERSION,
        cache_forecast=None if variants else _forecast(model, conversations),
        variants=tuple(_resolved_variant(variant, submission, model.tokenizer) for variant in variants),
    )
    check_worker_memory(model, recipe, bool(settings.gpus), placement)
    if (artifacts := placement.artifacts) and placement.sees_disks:
        needed = _disk_for_reward(reward, artifacts, reward_bytes, reward_download)
        check_disk_space(model, recipe, gate, bool(settings.gpus), placement.host_memory, artifacts, needed)
    return plan


def check_gpus(settings: ResolvedSettings) -> None:
    if settings.gpus and settings.gpus_to_serve > settings.gpus:
        raise Fault(
            f"replicas is {settings.replicas} and tensor_parallel is {settings.tensor_parallel or 1}, "
            f"which takes {settings.gpus_to_serve} GPUs, but there are {settings.gpus}."
        )


def check_room_for_judge(arena: ArenaPlan, plan: Plan, settings: ResolvedSettings) -> None:
    """Raises if a tune's judge needs GPUs of its own, and they cannot be had beside the replicas'."""
    judge = arena.placement("judge").gpus if arena.judge and arena.judge.is_chat_model else 0
    model = settings.replicas * plan.tensor_parallel if isinstance(plan, ModelPlan) else 0
    if judge and judge + model > settings.gpus:
        raise Fault(
            f"A tune needs its model and its judge at once, which takes {judge + model} GPUs, and there are "
            f"{settings.gpus}. Set judge_url, or name a reward model as judge_model."
        )


def _resolved_variant(variant: ServedModel, widest: ServedModel, tokenizer: Tokenizer) -> ServedModel:
    reward = {"reward_repo": widest.reward_repo, "reward_formatter": widest.reward_formatter}
    resolved = variant.for_model(tokenizer.has_chat_template).model_copy(update=reward)
    assert resolved.formatter is not None
    formatter = make_formatter(resolved.formatter, tokenizer)
    check_formatter(formatter, resolved.formatter, "formatter")
    truncate(GREETING, formatter, tokenizer, resolved.generation_params.max_input_tokens)
    return resolved


def _forecast(model: InspectedModel, conversations: Sequence[Conversation] | None) -> CacheForecast | None:
    """None for the starter set, whose cache hits would say nothing about the user's traffic."""
    if not conversations or is_starter(fingerprint_of(conversations)):
        return None
    formatter, params = model.submission.formatter, model.submission.generation_params
    assert formatter is not None
    return forecast_cache(conversations, formatter, model.tokenizer, params.max_input_tokens)


def _check_context(model: InspectedModel) -> None:
    needed, context = model.submission.generation_params.context_tokens, model.architecture.context_tokens
    if context and needed > context:
        raise Fault(
            f"max_input_tokens and max_output_tokens come to {needed}, "
            f"but the context of {model.source.repo} is {context} tokens. Lower them."
        )


def _choose_engine(model: InspectedModel, settings: ResolvedSettings, log: Log) -> EngineName:
    architecture, engine = model.architecture, model.submission.engine
    obstacle = why_vllm_cannot(architecture.name, architecture.has_pluggable_attention)
    if engine == "auto":
        engine, reason = auto_engine(bool(settings.gpus), obstacle)
        log(f"Engine: {engine}, as {reason}.")
    if engine == "vllm":
        if not has_vllm():
            raise Fault("engine is vllm, which is not installed. Install Tiltyard with its extra [vllm].")
        if obstacle:
            raise Fault(f"{obstacle}. Set engine to transformers.")
        if not settings.gpus and vllm_needs_a_gpu():
            raise Fault(
                "engine is vllm, whose official package needs a GPU, and none is to be used. "
                "Use transformers."
            )
        check_engine_args(settings.engine_args)
    elif (settings.tensor_parallel or 1) > 1:
        raise Fault(
            f"tensor_parallel is {settings.tensor_parallel}, but only the engine vllm splits a model."
        )
    elif obstacle := why_transformers_cannot(model.quantization):
        raise Fault(
            f"{model.source.repo} cannot be served: {obstacle}. Use vllm, or give the original model."
        )
    elif settings.engine_args:
        log("The setting engine_args is for vLLM, so it does not apply.")
    return engine


def _check_reward(
    submission: ServedModel, repo: str, token: Token, settings: ResolvedSettings, log: Log
) -> tuple[Recipe, RewardFormatterChoice, int]:
    """The reward model's recipe, its formatter, and the bytes that a full batch takes."""
    source, folder = describe_checkpoint(repo, None, token)
    is_classifier, pretrained = reward_kind(folder, source.repo) == "classifier", load_tokenizer(folder)
    choice = submission.reward_formatter or default_reward_formatter(source, pretrained, is_classifier)
    if choice == PAIR and not is_classifier:
        raise Fault(f"reward_formatter is pair, which is for a sequence classifier, and {repo} is not one.")
    reader, params = RewardInput(choice, Tokenizer(pretrained)), submission.generation_params
    if warning := check_formatter(
        reader.formatter, choice, "reward_formatter", None if choice == PAIR else "Ripe"
    ):
        log(warning)
    window = settings.reward_window(params.context_tokens)
    for_reply = min(with_headroom(params.max_output_tokens), window // 2) if is_classifier else 0
    if not reader.context(GREETING, window - for_reply).parts.turns:
        raise Fault(
            f"The reward model's window of {window} tokens has no room for a message beside its formatter's "
            "own text and the reply. Raise the setting reward_max_tokens."
        )
    batch = batch_bytes(read_config(folder, repo), window, bool(settings.gpus), has_logits=not is_classifier)
    return Recipe.of(source, "none"), choice, batch


def _disk_for_reward(
    reward: Recipe | None, artifacts: ArtifactStore, stored: int, to_download: int
) -> Counter[Path]:
    """The bytes that the reward model adds, by folder. From the Hub's cache it is linked, not copied."""
    if not reward or artifacts.find(reward.key):
        return Counter()
    return Counter(
        {artifacts.root: stored} if reward.source.is_folder else {download_folder(reward.source): to_download}
    )
