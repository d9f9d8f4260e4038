"""Counting this machine's GPUs, for a process that must import neither Ray nor torch."""

import subprocess
import sys
from pathlib import Path

_DRIVERS = tuple(map(Path, ("/dev/nvidiactl", "/dev/dxg", "/dev/kfd")))  # NVIDIA's, WSL's and AMD's.
_SCRIPT = "from tiltyard.cluster.gpus import local_gpus; print(len(local_gpus()))"
_TIMEOUT_SECONDS = 60


def local_gpu_count() -> int | None:
    """None if the driver does not say. A child process asks it, as NVIDIA's bindings come with Ray."""
    if not any(driver.exists() for driver in _DRIVERS):
        return 0
    try:
        command = [sys.executable, "-c", _SCRIPT]
        return int(subprocess.run(command, capture_output=True, check=True, timeout=_TIMEOUT_SECONDS).stdout)
    except (subprocess.SubprocessError, OSError, ValueError):
        return None
