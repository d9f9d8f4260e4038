"""Whether a model fits the GPUs, the memory and the disks. These are estimates, on the hopeful side."""

import shutil
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from tiltyard.engines.hardware import GIB, GPU_HEADROOM
from tiltyard.errors import Fault
from tiltyard.quantization.architecture import Architecture
from tiltyard.settings.gpu_types import Gpu
from tiltyard.submissions.served_model import Scheme

_BYTES_EACH = {"fp8": 1.0, "int8": 1.0, "w4a16": 0.5 + 2 / 128}
_ACTIVATIONS = GIB
# Of free memory, in the gate. Layers past that stay on the next device down, and last on disk.
FOR_WEIGHTS = 0.7


@dataclass(frozen=True)
class Needs:
    """In bytes."""

    weights: float
    cache: float  # For one request.
    reward: float

    def __str__(self) -> str:
        reward = f", {size(self.reward)} for the reward model" if self.reward else ""
        return f"{size(self.weights)} of weights, {size(self.cache)} of cache a request{reward}"


def size(count: float) -> str:
    return f"{count / GIB:,.1f} GiB" if count >= GIB else f"{count / 2**20:,.0f} MiB"


def weights_bytes(architecture: Architecture, scheme: Scheme, bytes_each: int) -> float:
    others = architecture.parameters - architecture.rounded_parameters
    return architecture.rounded_parameters * _BYTES_EACH.get(scheme, bytes_each) + others * bytes_each


def splits(architecture: Architecture, most: int) -> list[int]:
    """The numbers of GPUs among which vLLM can share out the heads."""
    heads, cache_heads = architecture.attention_heads, architecture.cache_heads
    return [
        n for n in range(1, most + 1) if heads % n == 0 and (cache_heads % n == 0 or n % cache_heads == 0)
    ]


def fitting_split(
    needs: Needs, gpu: Gpu, share: float, choices: list[int], cache_heads: int, requests: int
) -> int | None:
    """The fewest of the `choices` of GPUs. `share` is the most of one that the engine may take."""
    memory = gpu.memory_gib * GIB
    room = min(share * memory, memory - needs.reward - GPU_HEADROOM) - _ACTIVATIONS
    for count in choices:
        if needs.weights / count + requests * needs.cache / min(count, cache_heads) <= room:
            return count
    return None


def check_disks(needs: Counter[Path]) -> None:
    """`needs` is by folder, which need not exist yet. Folders on one disk add up."""
    existing = {folder: next(one for one in (folder, *folder.parents) if one.exists()) for folder in needs}
    by_disk: Counter[int] = Counter()
    for folder, count in needs.items():
        by_disk[existing[folder].stat().st_dev] += count
    for folder in sorted(needs, key=lambda folder: -needs[folder]):
        wanted, free = by_disk[existing[folder].stat().st_dev], shutil.disk_usage(existing[folder]).free
        if wanted > free:
            raise Fault(
                f"The disk of {folder} has {size(free)} free, and this takes about {size(wanted)}. "
                "Make room, or put HF_HOME, TILTYARD_HOME or the output on a larger one."
            )
