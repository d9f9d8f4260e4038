"""The machine that this process runs on."""

import os
import platform
import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import psutil

from tiltyard.errors import Fault, describe
from tiltyard.schema.models import Frozen
from tiltyard.settings.sections import Dtype

GIB = 2**30
ENGINE_CONTEXT_BYTES = 3 * GIB // 2  # vLLM's CUDA context and NCCL, which its memory budget leaves out.
ENGINE_ACTIVATION_BYTES = GIB  # About what a step takes of that budget.
_THREADS_BESIDE_A_GPU = 4


class Hardware(Frozen):
    cpu: str
    cpu_threads: int
    gpu_counts: dict[str, int]

    def __str__(self) -> str:
        gpus = ", ".join(f"{count} x {name}" for name, count in self.gpu_counts.items())
        return gpus or f"{self.cpu}, {self.cpu_threads} threads"


def this_hardware(on_gpu: bool) -> Hardware:
    import torch

    names = [torch.cuda.get_device_name(i) for i in range(torch.cuda.device_count())] if on_gpu else []
    cpu = _cpu_info("model name") or platform.processor() or platform.machine()
    return Hardware(cpu=cpu, cpu_threads=torch.get_num_threads(), gpu_counts=dict(Counter(names)))


def has_real_gpu() -> bool:
    """Whether torch can use a GPU; Ray's may be only logical. Raises a Fault if a real one is unusable."""
    import torch

    if torch.cuda.is_available():
        return True
    if Path("/dev/nvidiactl").exists() and (torch.version.cuda is None or torch.cuda.device_count()):
        try:
            torch.cuda.init()
        except Exception as error:
            raise Fault(f"This node has a GPU, but torch cannot use it: {describe(error)}") from error
    return False


def usable_cores() -> int:
    from ray._private.utils import get_num_cpus  # Ray internals: the count that respects a container's limit.

    cores = int(get_num_cpus())
    return min(cores, len(os.sched_getaffinity(0))) if hasattr(os, "sched_getaffinity") else cores


def use_threads(on_gpu: bool, sharers: int = 1) -> None:
    """Sets torch's threads to this process's share of the cores. Ray gives an actor without CPUs only one."""
    threads = max(1, usable_cores() // sharers)
    if on_gpu:
        threads = min(threads, _THREADS_BESIDE_A_GPU)  # The node's other GPUs have their own work.
    if limit := os.environ.get("OMP_THREAD_LIMIT"):
        # Given fewer threads than it planned for, torch leaves part of a bfloat16 product uncomputed.
        threads = min(threads, int(limit))
    os.environ["OMP_NUM_THREADS"] = str(threads)  # For the processes that vLLM starts.
    import torch

    torch.set_num_threads(threads)


def host_memory() -> int:
    from ray._common.utils import get_system_memory  # Ray internals: it respects a container's limit.

    return int(get_system_memory())


def free_memory(on_gpu: bool) -> dict[int | str, int]:
    """The free bytes of each device: "cpu", and 0 for the first GPU."""
    import torch

    host = min(psutil.virtual_memory().available, host_memory())
    return {0: torch.cuda.mem_get_info(0)[0], "cpu": host} if on_gpu else {"cpu": host}


def peak_gpu_bytes(work: Callable[[], None]) -> int:
    """Does the work, and returns the most GPU memory that it added. That is 0 on a CPU."""
    import torch

    if not torch.cuda.is_initialized():
        work()
        return 0
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    work()
    return torch.cuda.max_memory_allocated() - before


def choose_dtype(dtype: Dtype, on_gpu: bool) -> Dtype:
    """Resolves "auto" on a CPU, where float32 is fastest unless there are bfloat16 instructions."""
    if dtype != "auto" or on_gpu:
        return dtype
    return "bfloat16" if {"avx512_bf16", "amx_bf16"} & set(_cpu_info("flags").split()) else "float32"


def lacks_avx512() -> bool:
    """Whether the CPU is an x86 without AVX-512."""
    flags = _cpu_info("flags").split()
    return bool(flags) and "avx512f" not in flags


def is_amd_with_avx512() -> bool:
    return _cpu_info("vendor_id") == "AuthenticAMD" and "avx512f" in _cpu_info("flags").split()


def _cpu_info(field: str) -> str:
    try:
        found = re.search(rf"^{field}\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    except OSError:
        return ""
    return found[1].strip() if found else ""
