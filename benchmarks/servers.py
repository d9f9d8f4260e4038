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
from tiltyard.engines.hardware import choose_dtype
from tiltyard.engines.support import vllm_needs_a_gpu
from tiltyard.engines.vllm import DEFAULT_ENV, FORCED_ENV
from tiltyard.serving.config import ServingConfig

HERE = Path(__file__).parent
ON_GPU = bool(shutil.which("nvidia-smi")) and vllm_needs_a_gpu()  # The CPU build leaves a GPU idle.
GPU_SHARE = 0.7  # For the engine on every side, which leaves room for the reward model.
_START_SECONDS, _STOP_SECONDS = 900, 25


def downloaded(repo: str) -> Path:
    return fetch(describe_checkpoint(repo)[0], None)


@contextmanager
def process(
    arguments: Sequence[Any], health: str, variables: dict[str, str] | None = None, log: Path | None = None
) -> Iterator[None]:
    """Python with these arguments, from when `health` answers. It ends with all that it has started."""
    with log.open("w+") if log else tempfile.TemporaryFile("w+") as output:
        server = subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            env=os.environ | (variables or {}),
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            deadline = time.monotonic() + _START_SECONDS
            while not _answers(health):
                if server.poll() is not None or time.monotonic() > deadline:
                    output.seek(0)
                    sys.exit(f"{output.read()[-4000:]}\n{arguments[:3]} did not start.")
                time.sleep(0.2)
            yield
        finally:
            server.terminate()
            with suppress(subprocess.TimeoutExpired):
                server.wait(_STOP_SECONDS)
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)
            server.wait()


def _answers(url: str) -> bool:
    try:
        urlopen(url, timeout=5).close()
    except OSError:
        return False
    return True


@contextmanager
def vllm_serve(
    folder: Path,
    gpu_share: float,
    *flags: str,
    variables: dict[str, str] | None = None,
    log: Path | None = None,
) -> Iterator[str]:
    """vLLM's server, with its defaults but for `flags`. Yields its base URL. The model's name is `model`."""
    port = free_port()
    # The same server as `vllm serve`, which in the CPU build stops for want of a distribution named vllm.
    command = ["-m", "vllm.entrypoints.launchers.api_server.entry", f"--model={folder}"]
    command += ["--served-model-name=model", "--host=127.0.0.1", f"--port={port}", *flags]
    if ON_GPU:
        command += [f"--gpu-memory-utilization={gpu_share}"]
    else:
        command += ["--enforce-eager", f"--dtype={choose_dtype('auto', on_gpu=False)}"]
    # On loopback, with no usage statistics, and on a CPU with the same cores and cache as a replica.
    variables = DEFAULT_ENV | dict(os.environ) | FORCED_ENV | (variables or {})
    with process(command, f"http://127.0.0.1:{port}/health", variables, log):
        yield f"http://127.0.0.1:{port}/v1"


@contextmanager
def script(
    name: str, *arguments: Any, variables: dict[str, str] | None = None, log: Path | None = None
) -> Iterator[str]:
    """One of this folder's, which takes a port first. Yields its URL."""
    url = f"http://127.0.0.1:{(port := free_port())}"
    with process([HERE / name, port, *arguments], f"{url}/health", variables, log):
        yield url


@contextmanager
def replica(
    config: ServingConfig,
    log: Path | None = None,
    program: str = "served.py",
    variables: dict[str, str] | None = None,
) -> Iterator[tuple[str, str]]:
    """Our side. Yields the gateway's URL for chat requests, and its key."""
    with script(program, config.model_dump_json(), variables=variables, log=log) as url:
        with urlopen(url) as answer:
            chat_url, key = answer.read().decode().split()
        yield chat_url, key
