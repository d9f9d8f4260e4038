"""A Ray cluster of Tiltyard's own: on loopback, with a token, and with no call to the outside."""

import os
import secrets
import site
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from tiltyard.errors import Fault

_START_SECONDS = 180
_NO_TELEMETRY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",  # `ray start` reports even that reports are off.
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "DO_NOT_TRACK": "1",
}
_DEFAULTS = {
    # Serve's processes would each wake ten times a second, on cores that a model may be using.
    "RAY_SERVE_CONTROL_LOOP_INTERVAL_S": "0.25",
    "RAY_SERVE_METRICS_EXPORT_INTERVAL_MS": "2000",
    "RAY_LOG_MONITOR_MANY_FILES_THRESHOLD": "0",  # Below it, the log folder is listed ten times a second.
    "RAY_worker_niceness": "0",  # At Ray's 15, other work on the machine starves replicas and load actors.
}


def free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return int(listener.getsockname()[1])


@contextmanager
def local_cluster(state: Path, extra_arguments: Sequence[str] = ()) -> Iterator[dict[str, str]]:
    """Starts a cluster, and yields the environment variables with which a process joins it."""
    joining = {
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN_PATH": str(_token_file(state)),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Or Ray swaps 127.0.0.1 for the machine's address.
    }
    environment = _DEFAULTS | os.environ | _NO_TELEMETRY | _private_home(state / "home") | joining
    environment |= {name: str(free_port()) for name in ("AUTOSCALER_METRIC_PORT", "DASHBOARD_METRIC_PORT")}
    # Ray puts sockets in this folder, and a socket's path may be about 100 bytes long.
    parent = None if len(tempfile.gettempdir()) <= 12 else "/tmp"
    folder = Path(tempfile.mkdtemp(prefix="tiltyard", dir=parent))
    head, log = [*_head_command(folder), *extra_arguments], state / "head.log"
    # In a session of its own, so that Ctrl-C reaches the driver alone and the cluster is there to clean up.
    with (
        log.open("w") as output,
        subprocess.Popen(
            [sys.executable, "-m", "tiltyard.cluster.watchdog", folder, *head],
            env=environment,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            start_new_session=True,
        ) as watchdog,
    ):
        yield joining | {"RAY_ADDRESS": _wait_for_address(folder, watchdog, log)}


def _head_command(folder: Path) -> list[str]:
    """The command that starts a head. It takes free ports, as this machine may have another Ray."""
    return [
        *(sys.executable, "-m", "ray.scripts.scripts", "start", "--head", "--block", "--disable-usage-stats"),
        f"--temp-dir={folder}",
        "--node-ip-address=127.0.0.1",
        "--dashboard-host=127.0.0.1",
        "--include-dashboard=true",
        f"--port={free_port()}",
        f"--dashboard-port={free_port()}",
        f"--dashboard-agent-listen-port={free_port()}",
        f"--ray-client-server-port={free_port()}",
        "--min-worker-port=0",
        "--max-worker-port=0",
        f"--object-store-memory={2**28}",
    ]


def _wait_for_address(folder: Path, watchdog: subprocess.Popen[bytes], log: Path) -> str:
    file = folder / "ray_current_cluster"  # The last thing that `ray start` writes.
    deadline = time.monotonic() + _START_SECONDS
    while watchdog.poll() is None and time.monotonic() < deadline:
        if file.exists() and (address := file.read_text().strip()):
            return address
        time.sleep(0.1)
    last_line = (log.read_text(errors="replace").strip().splitlines() or ["no output"])[-1]
    raise Fault(f"Ray did not start: {last_line} (the rest is in {log}).")


def _token_file(state: Path) -> Path:
    state.mkdir(parents=True, exist_ok=True)
    path = state / "auth_token"
    path.touch(mode=0o600)
    if not path.read_text():
        path.write_text(secrets.token_hex(32))
    return path


def _private_home(folder: Path) -> dict[str, str]:
    """Variables for another HOME, with a file that keeps Ray's dashboard from calling cloud metadata."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "ray_bootstrap_config.yaml").write_text("{}\n")
    real = Path.home()
    users_paths = {
        "XDG_CACHE_HOME": str(real / ".cache"),  # The Hub's cache and token, and vLLM's compiled kernels.
        "AWS_CONFIG_FILE": str(real / ".aws/config"),
        "AWS_SHARED_CREDENTIALS_FILE": str(real / ".aws/credentials"),
        "PYTHONUSERBASE": site.getuserbase(),
    }
    variables = {name: os.environ.get(name, default) for name, default in users_paths.items()}
    # Workers have another ~ and another working folder than the one that these were written for.
    for name in ("XDG_CACHE_HOME", "HF_HOME", "HF_HUB_CACHE"):
        if os.environ.get(name):
            variables[name] = str(Path(os.environ[name]).expanduser().absolute())
    return variables | {"HOME": str(folder)}
