"""This machine's hardware. A child process inspects it, as a bad GPU driver may crash that process."""

import subprocess
import sys

from tiltyard.errors import Fault, describe
from tiltyard.schema.models import Frozen
from tiltyard.settings.gpu_types import Gpu

_TIMEOUT = 120  # In seconds: enough to import torch from a cold disk.


class Machine(Frozen):
    cpu: str
    cores: int
    memory: int  # In bytes.
    gpu_counts: dict[str, int]
    gpu: Gpu | None  # The weakest.
    gpu_error: str | None  # Why torch cannot use the GPUs.


def this_machine() -> Machine:
    command = [sys.executable, "-P", "-m", __name__]
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=_TIMEOUT)
    except subprocess.TimeoutExpired:
        raise Fault(f"Loading torch and Ray, and asking for the GPUs, took over {_TIMEOUT} s.") from None
    if done.returncode:
        cause = (done.stderr.strip().splitlines() or [f"its exit status was {done.returncode}"])[-1]
        raise Fault(f"A process that loads torch and Ray failed: {cause}")
    return Machine.model_validate_json(done.stdout.splitlines()[-1])


def _inspect() -> Machine:
    from tiltyard.cluster.gpus import local_gpus, weakest
    from tiltyard.engines.hardware import has_real_gpu, host_memory, this_hardware, usable_cores

    try:
        hardware, gpu_error = this_hardware(has_real_gpu()), None
    except Fault as fault:
        hardware, gpu_error = this_hardware(False), describe(fault)
    return Machine(
        cpu=hardware.cpu,
        cores=usable_cores(),
        memory=host_memory(),
        gpu_counts=hardware.gpu_counts,
        gpu=weakest(local_gpus()),
        gpu_error=gpu_error,
    )


if __name__ == "__main__":
    print(_inspect().model_dump_json())
