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
_QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",  # `ray start` reports even that reports are off.
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "DO_NOT_TRACK": "1",
}
# By default Serve's processes each wake ten times a second, on cores that a model may be using.
_CALM = {"RAY_SERVE_CONTROL_LOOP_INTERVAL_S": "0.25", "RAY_SERVE_METRICS_EXPORT_INTERVAL_MS": "2000"}
# At Ray's own 15, any other work on the machine starves the replicas and the load actors.
_FAIR_SHARE = {"RAY_worker_niceness": "0"}


def free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return int(listener.getsockname()[1])


@contextmanager
def local_cluster(state: Path, extra_arguments: Sequence[str] = ()) -> Iterator[dict[str, str]]:
    """Yields the environment variables with which a process joins it."""
    joining = {
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN_PATH": str(_token_file(state)),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Or Ray swaps 127.0.0.1 for the machine's address.
    }
    environment = _CALM | _FAIR_SHARE | os.environ | _QUIET | _other_home(state / "home") | joining
    environment |= {name: str(free_port()) for name in ("AUTOSCALER_METRIC_PORT", "DASHBOARD_METRIC_PORT")}
    # Ray puts sockets in this folder, and a socket's path may be about 100 bytes long.
    short = None if len(tempfile.gettempdir()) <= 12 else "/tmp"
    folder = Path(tempfile.mkdtemp(prefix="tiltyard", dir=short))
    command = [sys.executable, "-m", "tiltyard.cluster.keeper", str(folder), *_head(folder), *extra_arguments]
    log = state / "head.log"
    # In a session of its own, so that Ctrl-C reaches the driver alone and the cluster is there to clean up.
    with (
        log.open("w") as output,
        subprocess.Popen(
            command,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            start_new_session=True,
        ) as keeper,
    ):
        yield joining | {"RAY_ADDRESS": _address(folder, keeper, log)}


def _head(folder: Path) -> list[str]:
    """Every port is a free one, so that another Ray on this machine is no obstacle."""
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


def _address(folder: Path, keeper: subprocess.Popen[bytes], log: Path) -> str:
    file = folder / "ray_current_cluster"  # The last thing that `ray start` writes.
    deadline = time.monotonic() + _START_SECONDS
    while keeper.poll() is None and time.monotonic() < deadline:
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


def _other_home(folder: Path) -> dict[str, str]:
    """Ray's dashboard asks three cloud metadata addresses who it is, unless ~ holds this file."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "ray_bootstrap_config.yaml").write_text("{}\n")
    real = Path.home()
    still_the_users = {
        "XDG_CACHE_HOME": str(real / ".cache"),  # The Hub's cache and token, and vLLM's compiled kernels.
        "AWS_CONFIG_FILE": str(real / ".aws/config"),
        "AWS_SHARED_CREDENTIALS_FILE": str(real / ".aws/credentials"),
        "PYTHONUSERBASE": site.getuserbase(),
    }
    kept = {name: os.environ.get(name, default) for name, default in still_the_users.items()}
    # Workers have another ~ and another working folder than the one that these were written for.
    for name in ("XDG_CACHE_HOME", "HF_HOME", "HF_HUB_CACHE"):
        if os.environ.get(name):
            kept[name] = str(Path(os.environ[name]).expanduser().absolute())
    return kept | {"HOME": str(folder)}
