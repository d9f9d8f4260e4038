"""Where a local scorer can run. What cannot work is refused before its weights are downloaded."""

from contextlib import suppress
from pathlib import Path

from tiltyard.artifacts.sources import fetch_description, weights_size
from tiltyard.cluster.gpus import idle_local_gpus, weakest
from tiltyard.engines.checkpoint import quantization_config
from tiltyard.engines.hardware import choose_dtype, has_real_gpu, host_memory
from tiltyard.engines.support import auto_engine, why_transformers_cannot, why_vllm_cannot
from tiltyard.errors import Fault
from tiltyard.lifecycle.preflight.placement import Placement
from tiltyard.progress import log_info
from tiltyard.quantization.architecture import Architecture, read_architecture
from tiltyard.quantization.memory_estimates import (
    MemoryNeeds,
    fewest_gpus,
    format_size,
    tensor_parallel_sizes,
)
from tiltyard.scorers.chat_scorer import ChatPrompt
from tiltyard.scorers.identity import Scorer
from tiltyard.scorers.placement import ScorerPlacement
from tiltyard.settings.stored import ResolvedSettings, StoredSettings
from tiltyard.submissions.served_model import EngineName


def place_scorer(scorer: Scorer, settings: ResolvedSettings, placement: Placement) -> ScorerPlacement:
    """A chat model has to fit the GPUs, if any are to be used. Another scorer that does not gets the CPU."""
    if scorer.is_chat_model:
        return place_chat_model(scorer, fetch_description(scorer.sources[0], None), settings, placement)
    if scorer.url or not settings.gpus:
        return ScorerPlacement()
    if placement.gpu is None:
        return ScorerPlacement(gpus=1)
    needs = MemoryNeeds(sum(weights_size(source, None)[0] for source in scorer.sources), 0, 0)
    return ScorerPlacement(gpus=fewest_gpus(needs, placement.gpu, 1.0, [1], 1, 1) or 0)


def place_on_this_machine(scorer: Scorer, settings: StoredSettings) -> ScorerPlacement:
    """For a command that has no cluster. It leaves the GPUs alone if anything else is using one."""
    gpus = []
    if not scorer.url and settings.gpus != 0 and (idle := idle_local_gpus()):
        with suppress(Fault):  # Then torch cannot use them.
            gpus = idle[: settings.gpus] if has_real_gpu() else []
    resolved = settings.model_copy(update={"gpus": len(gpus)}).for_hardware(0)
    placement = Placement(gpu=weakest(gpus), gpus_on_a_node=len(gpus))
    chosen = place_scorer(scorer, resolved, placement)
    if scorer.is_chat_model:
        log_info(f"The {scorer.role} model is {describe_place(chosen, placement)}.")
    return chosen


def place_chat_model(
    scorer: Scorer, folder: Path, settings: ResolvedSettings, placement: Placement
) -> ScorerPlacement:
    """`folder` holds the model's config and tokenizer."""
    architecture, quantization = read_architecture(folder, scorer.model), quantization_config(folder)
    context = min(
        settings.scorer_context_tokens, architecture.context_tokens or settings.scorer_context_tokens
    )
    ChatPrompt(folder, scorer.model).check(scorer, context)
    obstacle = why_vllm_cannot(architecture.name, architecture.has_pluggable_attention)
    engine, _ = auto_engine(bool(settings.gpus), obstacle)
    if engine == "transformers" and (obstacle := why_transformers_cannot(quantization)):
        raise Fault(f"{scorer.model} cannot be served: {obstacle}. Use vLLM on a GPU, or the original model.")

    each = _bytes_per_number(architecture, engine, bool(settings.gpus))
    weights = architecture.parameters * each
    if quantization and engine == "vllm":
        weights, _ = weights_size(scorer.sources[0], None)
    needs = MemoryNeeds(weights, context * architecture.kv_per_token * each, 0)
    if not settings.gpus and (wanted := needs.weights + needs.cache) > host_memory():
        raise Fault(
            f"{scorer.model} takes {format_size(wanted)} on the CPU ({needs}), but this machine has "
            f"{format_size(host_memory())}. Give it a free GPU, or name a smaller model."
        )
    return ScorerPlacement(
        gpus=_split(scorer, architecture, engine, needs, settings, placement) if settings.gpus else 0,
        max_tokens=context,
        engine=engine,
        gpu_memory_utilization=settings.gpu_memory_utilization,
    )


def describe_place(chosen: ScorerPlacement, placement: Placement) -> str:
    """Where a chat model is served, as the end of a sentence."""
    where = "the CPU"
    if chosen.gpus and placement.gpu:
        where = f"{chosen.gpus} x {placement.gpu.name}"
    elif chosen.gpus:
        where = "a GPU, whose memory is not checked as its kind is not known (the setting gpu_type)"
    return f"served by {chosen.engine} with a context of {chosen.max_tokens:,} tokens on {where}"


def _bytes_per_number(architecture: Architecture, engine: EngineName, on_gpu: bool) -> int:
    if not on_gpu:
        return 4 if choose_dtype("auto", on_gpu) == "float32" else 2
    return 2 if engine == "vllm" else architecture.bytes_per_parameter  # vLLM takes float32 down to 16 bits.


def _split(
    scorer: Scorer,
    architecture: Architecture,
    engine: EngineName,
    needs: MemoryNeeds,
    settings: ResolvedSettings,
    placement: Placement,
) -> int:
    """The fewest GPUs that hold the model and one full context, which is room for many usual questions."""
    if (gpu := placement.gpu) is None:
        return 1
    is_vllm, most = engine == "vllm", min(settings.gpus, placement.gpus_on_a_node or settings.gpus)
    choices = tensor_parallel_sizes(architecture, most if is_vllm else 1)
    share = settings.gpu_memory_utilization if is_vllm else 1.0
    if split := fewest_gpus(needs, gpu, share, choices, architecture.kv_heads, 1):
        return split
    raise Fault(
        f"{scorer.model} does not fit {choices[-1]} x {gpu.name} of {gpu.memory_gib:.0f} GiB: it takes "
        f"{needs}. Name a smaller or a quantized model, lower scorer_context_tokens, or give vLLM more GPUs "
        "on one node."
    )
