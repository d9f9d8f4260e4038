"""The checks of cores, memory and GPUs, and the engine and scheme that `auto` picks for them."""

import os
from collections.abc import Iterator
from functools import partial

from tiltyard.api.doctor import packages
from tiltyard.api.doctor.findings import Finding, ok, run_check
from tiltyard.api.doctor.machine import Machine, this_machine
from tiltyard.engines.hardware import GIB
from tiltyard.engines.support import auto_engine
from tiltyard.quantization.memory_estimates import format_size
from tiltyard.quantization.schemes import best_scheme
from tiltyard.settings.gpu_types import KNOWN
from tiltyard.settings.operator import Settings

_MIN_CORES = 2
_MIN_MEMORY = 4 * GIB


def compute_findings(settings: Settings) -> Iterator[tuple[str, Finding]]:
    machine = this_machine()
    yield "Cores", _cores(machine)
    yield "Memory", _memory(machine)
    gpus = sum(machine.gpu_counts.values())
    has_cluster = bool(os.environ.get("RAY_ADDRESS"))
    check_gpu = partial(_gpu, machine, settings, gpus, has_cluster)
    yield "GPU", run_check(check_gpu, "Lower one of those settings.")
    on_gpu = bool(settings.for_hardware(gpus).gpus)
    yield "vLLM", packages.vllm(on_gpu)
    gpu = KNOWN[settings.gpu_type] if settings.gpu_type else machine.gpu
    caveat = " The cluster's own GPUs may change that." if has_cluster else ""
    choices = {"Engine": auto_engine(on_gpu), "Quantization": best_scheme(on_gpu, gpu)}
    for name, (choice, reason) in choices.items():
        yield name, ok(f"auto is {choice}, as {reason}.{caveat}")


def _cores(machine: Machine) -> Finding:
    found = f"{machine.cores} of {machine.cpu}."
    if machine.cores < _MIN_CORES:
        advice = f"Give it {_MIN_CORES} or more, or Ray's own processes will slow every measurement."
        return Finding("warning", found, advice)
    return ok(found)


def _memory(machine: Machine) -> Finding:
    found = f"{format_size(machine.memory)}. Preflight checks whether each model fits."
    if machine.memory < _MIN_MEMORY:
        advice = "The default scorers alone take over 3 GiB. Add memory, or set judge_url."
        return Finding("warning", found, advice)
    return ok(found)


def _gpu(machine: Machine, settings: Settings, gpus: int, has_cluster: bool) -> Finding:
    from tiltyard.lifecycle.preflight.planning import check_gpus

    names = ", ".join(f"{count} x {name}" for name, count in machine.gpu_counts.items())
    if machine.gpu_error and settings.gpus is None:
        advice = "Install a torch that suits the driver, or set gpus to 0."
        return Finding("missing", machine.gpu_error, advice)
    if has_cluster:
        return ok(f"This machine has {names or 'none'}. The cluster's are counted when it is joined.")
    if (settings.gpus or 0) > gpus:
        found = machine.gpu_error or f"The setting gpus is {settings.gpus}, but there is {names or 'none'}."
        return Finding("missing", found, "Leave that setting out, or set RAY_ADDRESS to a cluster with them.")
    check_gpus(resolved := settings.for_hardware(gpus))
    if not resolved.gpus:
        why = f"The setting gpus is 0, which leaves {names} unused" if gpus else "There is none"
        return ok(f"{why}, so models run on the CPU, with small samples.")
    return ok(f"{names}.")
