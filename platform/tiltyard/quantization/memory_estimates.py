"""Whether a model fits the GPUs, the memory and the disks. The estimates are optimistic."""

import shutil
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from tiltyard.engines.hardware import ENGINE_ACTIVATION_BYTES, ENGINE_CONTEXT_BYTES, GIB
from tiltyard.errors import Fault
from tiltyard.quantization.architecture import Architecture
from tiltyard.settings.gpu_types import Gpu
from tiltyard.submissions.served_model import Scheme

_BYTES_PER_PARAMETER = {"fp8": 1.0, "int8": 1.0, "w4a16": 0.5 + 2 / 128}
# The share of a device's free memory that the gate fills with weights. The rest go to the host, then to disk.
WEIGHTS_SHARE = 0.7


@dataclass(frozen=True)
class MemoryNeeds:
    """The bytes of memory that a replica needs."""

    weights: float
    cache: float  # The KV cache of one request.
    reward: float  # Its weights, and a full batch.

    def __str__(self) -> str:
        reward = f", {format_size(self.reward)} for the reward model" if self.reward else ""
        return f"{format_size(self.weights)} of weights, {format_size(self.cache)} of cache a request{reward}"


def format_size(count: float) -> str:
    return f"{count / GIB:,.1f} GiB" if count >= GIB else f"{count / 2**20:,.0f} MiB"


def weights_bytes(architecture: Architecture, scheme: Scheme, unrounded_bytes: int) -> float:
    rounded = architecture.rounded_parameters
    others = architecture.parameters - rounded
    return rounded * _BYTES_PER_PARAMETER.get(scheme, unrounded_bytes) + others * unrounded_bytes


def tensor_parallel_sizes(architecture: Architecture, max_gpus: int) -> list[int]:
    """The tensor-parallel sizes, up to `max_gpus`, over which vLLM can divide the attention heads."""
    heads, kv_heads = architecture.attention_heads, architecture.kv_heads
    divisors = [count for count in range(1, max_gpus + 1) if heads % count == 0]
    return [count for count in divisors if kv_heads % count == 0 or count % kv_heads == 0]


def fewest_gpus(
    needs: MemoryNeeds, gpu: Gpu, share: float, choices: list[int], kv_heads: int, requests: int
) -> int | None:
    """The first of `choices` that is enough GPUs. `share` is the share of a GPU that the engine may take."""
    memory = gpu.memory_gib * GIB
    usable = min(share * memory, memory - needs.reward - ENGINE_CONTEXT_BYTES) - ENGINE_ACTIVATION_BYTES
    for count in choices:
        if needs.weights / count + requests * needs.cache / min(count, kv_heads) <= usable:
            return count
    return None


def check_disks(needs: Counter[Path]) -> None:
    """Raises a Fault if a disk lacks the bytes that its folders need. A folder need not exist yet."""
    existing = {folder: next(path for path in (folder, *folder.parents) if path.exists()) for folder in needs}
    by_disk: Counter[int] = Counter()
    for folder, count in needs.items():
        by_disk[existing[folder].stat().st_dev] += count
    for folder in sorted(needs, key=lambda folder: -needs[folder]):
        wanted, free = by_disk[existing[folder].stat().st_dev], shutil.disk_usage(existing[folder]).free
        if wanted > free:
            raise Fault(
                f"The disk of {folder} has {format_size(free)} free, and this takes about "
                f"{format_size(wanted)}. "
                "Make room, or put HF_HOME, TILTYARD_HOME or the output on a larger one."
            )
