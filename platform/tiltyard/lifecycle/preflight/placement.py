"""Whether a model fits the memory of its hardware, and over how many GPUs it is split."""

from dataclasses import dataclass

from tiltyard.artifacts.artifact_store import ArtifactStore
from tiltyard.engines.hardware import choose_dtype
from tiltyard.errors import Fault
from tiltyard.lifecycle.preflight.model import InspectedModel
from tiltyard.progress import Log
from tiltyard.quantization.memory_estimates import (
    MemoryNeeds,
    fewest_gpus,
    format_size,
    tensor_parallel_sizes,
    weights_bytes,
)
from tiltyard.quantization.recipes import Recipe
from tiltyard.quantization.schemes import group_size
from tiltyard.settings.gpu_types import Gpu
from tiltyard.settings.stored import ResolvedSettings
from tiltyard.submissions.served_model import EngineName, Scheme

_MAX_GPUS_PER_NODE = 8
_ENOUGH_REQUESTS = 8  # A split with cache for so many beats a smaller one that barely starts.
# Of a worker's memory. Ray kills the actor at 95%, and the calibration's activations are held there too.
_GPTQ_SHARE = 0.9


@dataclass(frozen=True)
class Placement:
    """What is known of where a submission will run. What is None is not checked."""

    gpu: Gpu | None = None
    gpus_on_a_node: int | None = None
    host_memory: int | None = None
    worker_memory: int | None = None  # Of the node that quantizes.
    artifacts: ArtifactStore | None = None
    sees_disks: bool = True  # Whether this machine's disks are those that the work will fill.
    over_api: bool = False  # Then it is a developer's, and the server's folders are not theirs to name.
    hub_login: bool = True  # Whether the repos that it names may be read with this machine's login.


def needs_of(
    model: InspectedModel, scheme: Scheme, engine: EngineName, settings: ResolvedSettings, reward_bytes: int
) -> MemoryNeeds:
    architecture, params = model.architecture, model.submission.generation_params
    dtype = choose_dtype(settings.dtype, bool(settings.gpus))
    own = 2 if engine == "vllm" else architecture.bytes_per_parameter  # vLLM takes float32 down to 16 bits.
    each = own if dtype == "auto" else 4 if dtype == "float32" else 2
    weights = weights_bytes(architecture, scheme if engine == "vllm" else "none", each)
    if model.quantization and engine == "vllm":
        weights = model.stored_bytes
    tokens = params.max_input_tokens + params.candidates * params.max_output_tokens
    return MemoryNeeds(weights, tokens * architecture.kv_per_token * each, reward_bytes)


def check_host_memory(needs: MemoryNeeds, settings: ResolvedSettings, placement: Placement) -> None:
    wanted = settings.replicas * (needs.weights + needs.cache + needs.reward)
    if placement.host_memory and wanted > placement.host_memory:
        raise Fault(
            f"Serving it on the CPU takes {format_size(wanted)} ({needs}), but this machine has "
            f"{format_size(placement.host_memory)}. Use a GPU or a smaller model, or set dtype to bfloat16."
        )


def check_worker_memory(model: InspectedModel, recipe: Recipe, on_gpu: bool, placement: Placement) -> None:
    needed, memory = _gptq_memory(model, on_gpu), placement.worker_memory
    if not (recipe.calibration and memory and needed > memory):
        return
    if not (placement.artifacts and placement.artifacts.find(recipe.key)):
        raise Fault(
            f"w4a16 holds the whole model in memory, {format_size(model.loaded_bytes(on_gpu))}, and takes "
            f"{format_size(needed)} in all, but the machine that would make it has {format_size(memory)}. "
            "Use a larger one, or set quantization to fp8 or int8."
        )


def _gptq_memory(model: InspectedModel, on_gpu: bool) -> int:
    return int(model.loaded_bytes(on_gpu) / _GPTQ_SHARE)


def choose_split(
    model: InspectedModel,
    scheme: Scheme,
    engine: EngineName,
    needs: MemoryNeeds,
    settings: ResolvedSettings,
    placement: Placement,
    log: Log,
) -> int:
    architecture, wanted, gpu = model.architecture, settings.tensor_parallel, placement.gpu
    if wanted and wanted not in (
        possible := tensor_parallel_sizes(architecture, max(wanted, _MAX_GPUS_PER_NODE))
    ):
        raise Fault(
            f"tensor_parallel is {wanted}, which does not divide the attention heads "
            f"({architecture.attention_heads}) of {model.source.repo}. "
            f"It can be {', '.join(map(str, possible))}."
        )
    if gpu is None:
        if settings.gpus:
            log("Whether it fits the GPUs is not checked, as their kind is not known (the setting gpu_type).")
        return wanted or 1
    most = min((settings.gpus or 1) // settings.replicas, placement.gpus_on_a_node or _MAX_GPUS_PER_NODE)
    choices = [wanted] if wanted else tensor_parallel_sizes(architecture, most if engine == "vllm" else 1)
    if scheme == "w4a16":
        choices = [count for count in choices if group_size(architecture.common_width, count)] or choices[:1]
    share = settings.gpu_memory_utilization if engine == "vllm" else 1.0
    # If the size of a node is unknown, use the fewest GPUs that fit one request.
    for requests in (_ENOUGH_REQUESTS, 1) if placement.gpus_on_a_node else (1,):
        if split := fewest_gpus(needs, gpu, share, choices, architecture.kv_heads, requests):
            log(f"It fits {split} x {gpu.name} a replica: {needs}.")
            return split
    raise Fault(
        f"{model.source.repo} does not fit {choices[-1]} x {gpu.name} of {gpu.memory_gib:.0f} GiB: it takes "
        f"{needs}. {_advice(model, scheme, engine, settings, placement)} "
        "If it is to run on other GPUs, set gpu_type."
    )


def _advice(
    model: InspectedModel,
    scheme: Scheme,
    engine: EngineName,
    settings: ResolvedSettings,
    placement: Placement,
) -> str:
    needed, memory = _gptq_memory(model, on_gpu=True), placement.worker_memory
    smaller = ["fp8"] if scheme == "none" else []
    if scheme != "w4a16" and (not memory or needed <= memory):
        smaller.append("w4a16")
    ways, condition = [], ""
    if engine != "vllm" and not model.quantization:
        ways.append("use vllm")
    elif smaller and not model.quantization:
        ways.append(f"set quantization to {' or '.join(smaller)}")
        if not memory and "w4a16" in smaller:
            condition = f" Only a worker with {format_size(needed)} of memory can make w4a16."
    is_wanted = settings.tensor_parallel
    ways.append("raise tensor_parallel or leave it out" if is_wanted else "give it more GPUs on one node")
    return f"To make it fit, {', or '.join(ways)}.{condition}"
