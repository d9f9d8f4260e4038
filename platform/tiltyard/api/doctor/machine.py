"""This machine as a replica would see it. Another process looks, as a bad GPU driver may crash it."""

import subprocess
import sys

from tiltyard.errors import Fault, describe
from tiltyard.schema.models import Frozen
from tiltyard.settings.gpu_types import Gpu

_SECONDS = 120  # Importing torch from a cold disk.


class Machine(Frozen):
    cpu: str
    cores: int
    memory: int
    gpu_counts: dict[str, int]
    gpu: Gpu | None  # The weakest.
    gpu_trouble: str | None


def this_machine() -> Machine:
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-m", __name__],
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise Fault(f"Loading torch and Ray, and asking for the GPUs, took over {_SECONDS} s.") from None
    if done.returncode:
        cause = (done.stderr.strip().splitlines() or [f"its exit status was {done.returncode}"])[-1]
        raise Fault(f"A process that loads torch and Ray failed: {cause}")
    return Machine.model_validate_json(done.stdout.splitlines()[-1])


def _look() -> Machine:
    from tiltyard.cluster.gpus import local_gpus, weakest
    from tiltyard.engines.hardware import has_real_gpu, host_memory, this_hardware, usable_cores

    try:
        hardware, trouble = this_hardware(has_real_gpu()), None
    except Fault as fault:
        hardware, trouble = this_hardware(False), describe(fault)
    return Machine(
        cpu=hardware.cpu,
        cores=usable_cores(),
        memory=host_memory(),
        gpu_counts=hardware.gpu_counts,
        gpu=weakest(local_gpus()),
        gpu_trouble=trouble,
    )


if __name__ == "__main__":
    print(_look().model_dump_json())
