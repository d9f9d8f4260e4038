"""Asking NVIDIA's and AMD's drivers which GPUs a cluster has, without claiming any."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from tiltyard.cluster.cleanup import on_every_node
from tiltyard.settings.gpu_types import Gpu

T = TypeVar("T")

_GIB = 2**30
_IDLE_SHARE = 0.1  # Of a GPU's memory. The driver and a desktop take less.
_AMD_NODES = Path("/sys/class/kfd/kfd/topology/nodes")


def cluster_gpu(task_name: str) -> Gpu | None:
    """The cluster's weakest GPU. None while no node has a real one."""
    return weakest(gpu for node in on_every_node(task_name, local_gpus, having="GPU") for gpu in node)


def weakest(gpus: Iterable[Gpu]) -> Gpu | None:
    """The oldest kind of GPU, with the least memory of any, as Ray may put a replica on any of them."""
    if not (found := list(gpus)):
        return None
    oldest = min(found, key=lambda gpu: (gpu.has_fp8, gpu.generation))
    return oldest.model_copy(update={"memory_gib": min(gpu.memory_gib for gpu in found)})


def local_gpus() -> list[Gpu]:
    """This node's GPUs that Ray may hand out. The drivers also list those that a variable hides."""
    return _visible(_nvidia(_describe), "CUDA_VISIBLE_DEVICES") or _visible(_amd(), "HIP_VISIBLE_DEVICES")


def idle_local_gpus() -> list[Gpu]:
    """This node's GPUs, or none if one of them is in use. That is known only of NVIDIA's."""
    return [] if any(_visible(_nvidia(_is_in_use), "CUDA_VISIBLE_DEVICES")) else local_gpus()


def _visible(gpus: dict[str, T], variable: str) -> list[T]:
    """The GPUs that the variable lists, by index or by the start of an id. A MIG slice's id is neither."""
    if (listed := os.environ.get(variable)) is None or "MIG-" in listed:
        return list(gpus.values())
    names = [name for name in map(str.strip, listed.split(",")) if name]
    return [
        gpu
        for index, (gpu_id, gpu) in enumerate(gpus.items())
        if any(name == str(index) if name.isdigit() else gpu_id.startswith(name) for name in names)
    ]


def _nvidia(read: Callable[[Any, Any], T]) -> dict[str, T]:
    """What `read` finds of each of NVIDIA's GPUs, by UUID, in the order of nvidia-smi."""
    from ray._private.thirdparty import pynvml as nvml  # Ray internals: its copy of NVIDIA's bindings.

    found = {}
    with suppress(nvml.NVMLError):
        nvml.nvmlInit()
        try:
            for handle in map(nvml.nvmlDeviceGetHandleByIndex, range(nvml.nvmlDeviceGetCount())):
                found[nvml.nvmlDeviceGetUUID(handle)] = read(nvml, handle)
        finally:
            nvml.nvmlShutdown()
    return found


def _describe(nvml: Any, handle: Any) -> Gpu:
    major, minor = nvml.nvmlDeviceGetCudaComputeCapability(handle)
    name, memory = nvml.nvmlDeviceGetName(handle), nvml.nvmlDeviceGetMemoryInfo(handle).total
    return Gpu(name=name, vendor="nvidia", generation=10 * major + minor, memory_gib=memory / _GIB)


def _is_in_use(nvml: Any, handle: Any) -> bool:
    memory = nvml.nvmlDeviceGetMemoryInfo(handle)
    return bool(memory.used > _IDLE_SHARE * memory.total)


def _amd() -> dict[str, Gpu]:
    """AMD's GPUs by the kernel's node number. The kernel lists CPUs there too, without a gfx version."""
    found = {}
    for node in sorted(_AMD_NODES.glob("[0-9]*"), key=lambda node: int(node.name)):
        version = _property(node / "properties", "gfx_target_version")
        memory = sum(_property(bank, "size_in_bytes") for bank in node.glob("mem_banks/*/properties"))
        if version and memory:
            name = f"AMD gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}"
            found[node.name] = Gpu(name=name, vendor="amd", generation=version, memory_gib=memory / _GIB)
    return found


def _property(file: Path, name: str) -> int:
    try:
        words = file.read_text().split()
        return int(words[words.index(name) + 1])
    except (OSError, ValueError):  # A container may not read the files of another container's GPUs.
        return 0
