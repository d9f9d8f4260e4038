"""Ray Serve applications, started and deleted without waiting for them."""

import logging
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import ray
from ray import serve
from ray.exceptions import RayActorError

# Ray internals: the proxy's address, and a quiet look.
from ray.serve.context import _check_cached_client_alive, _get_global_client
from ray.util.state import get_log

from tiltyard.cluster.cleanup import actors_of
from tiltyard.cluster.connection import Cluster, answers
from tiltyard.cluster.local import free_port
from tiltyard.errors import Fault

LOOPBACK = "127.0.0.1"
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
# Serve's calls raise these when its proxy dies or is slow. Its controller replaces the proxy all the same.
_PROXY_LOST = (RayActorError, TimeoutError)


@dataclass(frozen=True)
class State:
    running: bool
    failure: str | None
    remark: str  # Such as why a replica cannot be placed.


class Applications:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        logging.getLogger("ray.serve").disabled = True  # It would write over the progress display.

    def state(self, name: str) -> State | None:
        if (client := self._client()) is None:
            return None
        # Ray internals: `serve.status` pickles a class for every deployment, which took half of each tick.
        overview = client.get_serve_status(name)
        if (application := overview.app_status).status == "NOT_STARTED":
            return None
        remark = _COLOUR.sub("", "\n".join(each.message for each in overview.deployment_statuses)).strip()
        failure = (
            (remark or application.message or "no reason") if application.status == "DEPLOY_FAILED" else None
        )
        return State(application.status == "RUNNING", failure, remark)

    def routes(self) -> dict[str, str | None]:
        """Of every application, whoever's it is."""
        if (client := self._client()) is None:
            return {}
        return {name: one["route_prefix"] for name, one in client.get_serve_details()["applications"].items()}

    def is_unbroken(self, names: Collection[str], since: float) -> bool:
        """Whether each has had the same replicas, all running, since then."""
        found = self._client().get_serve_details()["applications"] if self._client() else {}
        return all(name in found and found[name]["status"] == "RUNNING" for name in names) and all(
            replica["state"] == "RUNNING" and replica["start_time_s"] < since
            for name in names
            for deployment in found[name]["deployments"].values()
            for replica in deployment["replicas"]
        )

    def address(self) -> tuple[str, int] | None:
        client = self._client()
        return None if client is None else (client.http_config.host, client.http_config.port)

    def has_proxy(self) -> bool:
        """Whether requests get in. Serve calls a dead proxy healthy for 30 s, so its port is tried too."""
        if (address := self.address()) is None:
            return False
        proxies = self._client().get_serve_details()["proxies"].values()
        return any(proxy["status"] == "HEALTHY" for proxy in proxies) and answers(
            f"{address[0]}:{address[1]}"
        )

    def listen(self, host: str, port: int) -> None:
        """Starts Serve. Its proxy cannot be moved, so one that is running is ended, applications and all."""
        if self._client() is not None:
            serve.shutdown()
        with suppress(*_PROXY_LOST):
            serve.start(proxy_location="HeadOnly", http_options={"host": host, "port": port})
        if self._client() is None:
            raise Fault("Ray Serve did not start: its controller was lost.", transient=True)

    def start(self, name: str, application: Any, route: str | None = None) -> None:
        """It can be called once its `state` is running and Serve `has_proxy`."""
        if self._client() is None:
            # The proxy has no authentication of its own, so it is no wider open than load actors need.
            host = LOOPBACK if self._cluster.is_one_machine() else ray.util.get_node_ip_address()
            self.listen(host, free_port())
        target = serve.RunTarget(application, name=name, route_prefix=route)
        try:
            serve.run_many(
                [target], wait_for_ingress_deployment_creation=False, wait_for_applications_running=False
            )
        except _PROXY_LOST:
            if self.state(name) is None:  # Otherwise only the wait for the proxy, which comes last, failed.
                raise

    def delete(self, name: str) -> bool:
        """True once it is gone."""
        if self.state(name) is None:
            return True
        serve.delete(name, _blocking=False)  # Ray internals: the public call waits.
        return False

    def root_url(self) -> str:
        """Called on the head. Other nodes can reach it too, unless Serve listens on loopback."""
        return re.sub(
            r"//(0\.0\.0\.0|\[::\])", f"//{ray.util.get_node_ip_address()}", self._client().root_url
        )

    def output(self, name: str) -> str:
        """What the application's last replica, and its engine's processes, wrote."""
        replicas = [a for a in actors_of(name, self._cluster, []) if a.class_name.startswith("ServeReplica")]
        if not replicas:
            return ""
        newest = max(replicas, key=lambda actor: actor.pid or 0).actor_id
        address = self._cluster.address
        streams = (get_log(address, actor_id=newest, suffix=suffix, tail=200) for suffix in ("err", "out"))
        return _COLOUR.sub("", "".join(chunk for stream in streams for chunk in stream))

    def _client(self) -> Any:
        _check_cached_client_alive()  # It forgets a Serve that another process has ended.
        return _get_global_client(raise_if_no_controller_running=False)


def listen_on_node_address() -> None:
    """Call in a replica's constructor. Serve then opens a gRPC port, on every interface if left to itself."""
    from ray._common.network_utils import build_address  # Ray internals, as is the function that is replaced.
    from ray._common.tls_utils import add_port_to_grpc_server
    from ray.serve._private import replica

    address = build_address(ray.util.get_node_ip_address(), 0)
    replica.add_port_to_grpc_server = lambda server, _: add_port_to_grpc_server(server, address)
