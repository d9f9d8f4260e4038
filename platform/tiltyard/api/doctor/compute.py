"""What there is to compute on, and what `auto` makes of it."""

import os
from collections.abc import Iterator
from functools import partial

from tiltyard.api.doctor import packages
from tiltyard.api.doctor.findings import Finding, attempt, ok
from tiltyard.api.doctor.machine import Machine, this_machine
from tiltyard.engines.hardware import GIB
from tiltyard.engines.support import auto_engine
from tiltyard.quantization.memory_estimates import format_size
from tiltyard.quantization.schemes import best_scheme
from tiltyard.settings.gpu_types import KNOWN
from tiltyard.settings.operator import Settings

_FEWEST_CORES = 2
_LEAST_MEMORY = 4 * GIB


def compute(settings: Settings) -> Iterator[tuple[str, Finding]]:
    machine = this_machine()
    yield "Cores", _cores(machine)
    yield "Memory", _memory(machine)
    own = sum(machine.gpu_counts.values())
    has_cluster = bool(os.environ.get("RAY_ADDRESS"))
    yield "GPU", attempt(partial(_gpu, machine, settings, own, has_cluster), "Lower one of those settings.")
    on_gpu = bool(settings.for_hardware(own).gpus)
    yield "vLLM", packages.vllm(on_gpu)
    gpu = KNOWN[settings.gpu_type] if settings.gpu_type else machine.gpu
    choices = {
        "Engine": auto_engine(on_gpu),
        "Quantization": best_scheme(on_gpu, gpu),
    }
    for name, (choice, reason) in choices.items():
        yield (
            name,
            ok(f"auto is {choice}, as {reason}." + " The cluster's own GPUs may change that." * has_cluster),
        )


def _cores(machine: Machine) -> Finding:
    found = f"{machine.cores} of {machine.cpu}."
    if machine.cores < _FEWEST_CORES:
        advice = f"Give it {_FEWEST_CORES} or more, or Ray's own processes will slow every measurement."
        return Finding("warning", found, advice)
    return ok(found)


def _memory(machine: Machine) -> Finding:
    found = f"{format_size(machine.memory)}. Preflight checks whether each model fits."
    if machine.memory < _LEAST_MEMORY:
        advice = "The default scorers alone take over 3 GiB. Add memory, or set judge_url."
        return Finding("warning", found, advice)
    return ok(found)


def _gpu(machine: Machine, settings: Settings, own: int, has_cluster: bool) -> Finding:
    from tiltyard.lifecycle.preflight.planning import check_gpus

    names = ", ".join(f"{count} x {name}" for name, count in machine.gpu_counts.items())
    if machine.gpu_trouble and settings.gpus is None:
        return Finding(
            "missing", machine.gpu_trouble, "Install a torch that suits the driver, or set gpus to 0."
        )
    if has_cluster:
        return ok(f"This machine has {names or 'none'}. The cluster's are counted when it is joined.")
    if (settings.gpus or 0) > own:
        found = machine.gpu_trouble or f"The setting gpus is {settings.gpus}, but there is {names or 'none'}."
        return Finding("missing", found, "Leave that setting out, or set RAY_ADDRESS to a cluster with them.")
    check_gpus(resolved := settings.for_hardware(own))
    if not resolved.gpus:
        why = f"The setting gpus is 0, which leaves {names} unused" if own else "There is none"
        return ok(f"{why}, so models run on the CPU, with small samples.")
    return ok(f"{names}.")
