"""Prints the limits that the official vLLM's own configuration code makes of our arguments.

Usage: official_limits.py CASES, a JSON list of a GPU's name, its GiB and an `EngineConfig`. It is a program
of its own because a process can import only one vLLM. Only the GPU is a stand-in.
"""

import json
import sys

import torch
import vllm.platforms
from vllm.platforms.interface import DeviceCapability, Platform, PlatformEnum

GIB = 2**30


class StandInGpu(Platform):
    _enum, device_name, device_type, dispatch_key = PlatformEnum.OOT, "cuda", "cuda", "CUDA"
    supported_dtypes = (torch.bfloat16, torch.float16, torch.float32)
    name, gib = "", 0

    @classmethod
    def get_device_name(cls, device_id=0):
        return cls.name

    @classmethod
    def get_device_total_memory(cls, device_id=0):
        return cls.gib * GIB

    @classmethod
    def get_device_capability(cls, device_id=0):
        return DeviceCapability(9, 0)


def resolve(name, gib, fields):
    from tiltyard.engines.engine import EngineConfig
    from tiltyard.engines.vllm import GpuMemory, limits_of, vllm_config

    StandInGpu.name, StandInGpu.gib, config = name, gib, EngineConfig(**fields)
    resolved = vllm_config(config, GpuMemory(free=(gib - 2) * GIB, total=gib * GIB), str(config.folder))
    cache = resolved.cache_config
    return limits_of(resolved, config.candidates).model_dump() | {
        "share": cache.gpu_memory_utilization,
        "block_size": cache.block_size,
        "cache_dtype": cache.cache_dtype,
        "prefix_caching": cache.enable_prefix_caching,
    }


if __name__ == "__main__":
    vllm.platforms._current_platform = StandInGpu()
    print(json.dumps([vllm.__version__, *(resolve(*case) for case in json.loads(sys.argv[1]))]))
