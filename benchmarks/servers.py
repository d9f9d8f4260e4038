"""The servers that are compared. Each is started afresh for a run, and has the machine to itself."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.request import urlopen

from tiltyard.artifacts.sources import describe_checkpoint, fetch
from tiltyard.cluster.local import free_port
from tiltyard.engines import vllm
from tiltyard.engines.engine import EngineConfig

HERE = Path(__file__).parent
ON_GPU = bool(shutil.which("nvidia-smi"))
GPU_SHARE = 0.7  # For the engine on every side, which leaves room for the reward model.
# What anyone would set, or must set to run the CPU build at all.
_USUAL_FLAGS = {
    *("model", "dtype", "max_model_len", "enable_prefix_caching", "generation_config"),
    *("gpu_memory_utilization", "enforce_eager", "disable_log_stats"),
}
_START_SECONDS = 900


def downloaded(repo: str) -> Path:
    return fetch(describe_checkpoint(repo)[0], None)


@contextmanager
def process(arguments: Sequence[Any], health: str, variables: dict[str, str] | None = None) -> Iterator[None]:
    """Python with these arguments, from when `health` answers. It ends with all that it has started."""
    with tempfile.TemporaryFile("w+") as log:
        server = subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            env=os.environ | (variables or {}),
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            deadline = time.monotonic() + _START_SECONDS
            while not _answers(health):
                if server.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    sys.exit(f"{log.read()[-4000:]}\n{arguments[:3]} did not start.")
                time.sleep(0.2)
            yield
        finally:
            server.terminate()
            with suppress(subprocess.TimeoutExpired):
                server.wait(90)
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)
            server.wait()


def _answers(url: str) -> bool:
    try:
        urlopen(url, timeout=5).close()
    except OSError:
        return False
    return True


def tuning(our_flags: bool) -> dict[str, str]:
    return vllm.SHARED_CPU_ENV if our_flags and not ON_GPU else {}


@contextmanager
def vllm_serve(config: EngineConfig, our_flags: bool) -> Iterator[str]:
    """Yields its base URL. The model's name there is `model`."""
    port = free_port()
    flags = [
        f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
        for name, value in vllm.engine_arguments(config).items()
        if our_flags or name in _USUAL_FLAGS
    ]
    # The same server as `vllm serve`, which in the CPU build stops for want of a distribution named vllm.
    command = ["-m", "vllm.entrypoints.openai.api_server", "--served-model-name=model", *flags]
    command += ["--host=127.0.0.1", f"--port={port}", "--enable-prompt-tokens-details"]
    # The same cores and cache on every side.
    variables = vllm.DEFAULT_ENV | dict(os.environ) | vllm.FORCED_ENV | tuning(our_flags)
    with process(command, f"http://127.0.0.1:{port}/health", variables):
        yield f"http://127.0.0.1:{port}/v1"


@contextmanager
def script(name: str, *arguments: Any, variables: dict[str, str] | None = None) -> Iterator[str]:
    """One of this folder's, which takes a port first. Yields its URL."""
    url = f"http://127.0.0.1:{(port := free_port())}"
    with process([HERE / name, port, *arguments], f"{url}/health", variables):
        yield url
