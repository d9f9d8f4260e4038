"""Joining the cluster at `RAY_ADDRESS`, or else one that is started for the purpose."""

import json
import logging
import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

from tiltyard.cluster.local import local_cluster
from tiltyard.cluster.names import NAMESPACE
from tiltyard.errors import Fault, describe

_JOB_CONFIG = "RAY_JOB_CONFIG_JSON_ENV_VAR"  # Ray internals: how a job's environment reaches `ray.init`.
_ON_THE_HEAD = (
    "Run on the cluster's head, with RAY_ADDRESS=auto, or send jobs/driver.py with `ray job submit`."
)


@dataclass(frozen=True)
class GpuSupply:
    up: int  # On the nodes that are alive.
    idle: int  # Those of them that Ray has given to nobody.


@dataclass(frozen=True)
class Cluster:
    address: str
    dashboard_url: str
    gpus: int  # How many it had when this process joined it.
    is_fixed: bool = False  # Known to have no autoscaler, so that waiting brings no more GPUs.

    def gpus_by_node(self) -> list[int]:
        return [int(node.get("GPU", 0)) for node in _resources_by_node()]

    def gpu_supply(self) -> GpuSupply:
        import ray

        up = sum(self.gpus_by_node())
        return GpuSupply(up, int(ray.available_resources().get("GPU", 0)) if up else 0)

    def least_memory(self, with_gpu: bool) -> int | None:
        """The memory of the smallest live node, in bytes."""
        nodes = [node for node in _resources_by_node() if node.get("GPU") or not with_gpu]
        # Ray divides the memory that was free at a node's start into these two resources.
        sizes = (int(node.get("memory", 0) + node.get("object_store_memory", 0)) for node in nodes)
        return min(sizes, default=None)

    def is_one_machine(self) -> bool:
        return self.is_fixed and len(self.gpus_by_node()) == 1

    def spans_nodes(self, wants_gpus: bool) -> bool:
        """Whether work may run on several nodes, counting GPU nodes that an autoscaler has yet to launch."""
        nodes = self.gpus_by_node()
        return len(nodes) > 1 or (wants_gpus and not self.is_fixed and nodes == [0])

    def most_gpus(self) -> int:
        """The number of GPUs now or at joining, whichever is more, as a lost node may come back."""
        return max(self.gpus, sum(self.gpus_by_node()))


def _resources_by_node() -> list[dict[str, float]]:
    import ray

    return [node["Resources"] for node in ray.nodes() if node["Alive"]] if ray.is_initialized() else []


@contextmanager
def connect(state: Path) -> Iterator[Cluster]:
    """Joins or starts a cluster. A process that has already joined one stays on it."""
    import ray

    with ExitStack() as stack:
        if not ray.is_initialized():
            if not os.environ.get("RAY_ADDRESS"):
                stack.enter_context(environment(stack.enter_context(local_cluster(state))))
            stack.callback(ray.shutdown)
            _join(os.environ["RAY_ADDRESS"])
        # Ray internals: nothing public gives the dashboard's address to a process that did not call init.
        dashboard = ray._private.worker.get_dashboard_url()
        if not dashboard:
            raise Fault("This Ray cluster has no dashboard, and Ray Jobs need one. Start it with one.")
        address, gpus = ray.get_runtime_context().gcs_address, int(ray.cluster_resources().get("GPU", 0))
        yield Cluster(address, f"http://{dashboard.removeprefix('http://')}", gpus, _is_fixed(address))


def _is_fixed(address: str) -> bool:
    """Whether the head has no autoscaler. Ray internals: its monitor then has no autoscaling config."""
    for process in psutil.process_iter(["cmdline"]):
        words = process.info["cmdline"] or []
        is_monitor = any("/autoscaler/" in word and word.endswith("/monitor.py") for word in words)
        if is_monitor and f"--gcs-address={address}" in words:
            return not any(word.startswith("--autoscaling-config") for word in words)
    return False


def _join(address: str) -> None:
    import ray

    # Ray internals: both of these are read once, which may have been before the environment was set.
    from ray._private import ray_constants
    from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

    AuthenticationTokenLoader.instance().reset_cache()
    if os.environ.get("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER") == "0":
        ray_constants.ENABLE_RAY_CLUSTER = False

    check_reachable(address)
    on_terminate = signal.getsignal(signal.SIGTERM)
    try:
        with environment(_job_config_without_working_dir()):
            ray.init(address, namespace=NAMESPACE, log_to_driver=False, logging_level=logging.ERROR)
    except Exception as error:
        raise Fault(f"The Ray cluster at {address} cannot be joined: {describe(error)}") from error
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_terminate)  # Ray's own handler exits without cleaning up.


def is_a_job() -> bool:
    return _JOB_CONFIG in os.environ


def _job_config_without_working_dir() -> dict[str, str]:
    """Ray deletes a job's `working_dir` as the job ends. An actor that inherited it could not restart."""
    if not is_a_job():
        return {}
    config = json.loads(os.environ[_JOB_CONFIG])
    config.get("runtime_env", {}).pop("working_dir", None)
    return {_JOB_CONFIG: json.dumps(config)}


def check_reachable(address: str) -> None:
    """Fails at once for an address that Ray would keep trying for many minutes."""
    if "://" in address or address == "local":
        raise Fault(f"RAY_ADDRESS is {address}, which is not a cluster to join directly. {_ON_THE_HEAD}")
    if address != "auto" and not is_listening(address):
        raise Fault(f"RAY_ADDRESS is {address}, but no cluster answers there. It must be HOST:PORT or auto.")


def is_listening(address: str) -> bool:
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
    except (OSError, ValueError, OverflowError):
        return False
    return True


@contextmanager
def environment(variables: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value
