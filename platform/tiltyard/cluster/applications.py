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

# Ray internals: Serve's client, which has the proxy's address and can be asked for without starting Serve.
from ray.serve.context import _check_cached_client_alive, _get_global_client

from tiltyard.cluster.cleanup import COLOUR, actors_of, last_output
from tiltyard.cluster.connection import Cluster, is_listening
from tiltyard.cluster.local import free_port
from tiltyard.errors import Fault

LOOPBACK = "127.0.0.1"
_ANY_HOST = re.compile(r"//(0\.0\.0\.0|\[::\])")
# Serve's calls raise these when its proxy dies or is slow. Its controller replaces the proxy all the same.
_PROXY_LOST = (RayActorError, TimeoutError)


@dataclass(frozen=True)
class ApplicationState:
    running: bool
    failure: str | None  # Why Serve gave up on the application, if it has.
    message: str  # Serve's status message, such as why a replica cannot be placed.


class Applications:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        logging.getLogger("ray.serve").disabled = True  # It would write over the progress display.

    def state(self, name: str) -> ApplicationState | None:
        if (client := self._client()) is None:
            return None
        # Ray internals: `serve.status` pickles a class for every deployment, which took half of each tick.
        overview = client.get_serve_status(name)
        if (application := overview.app_status).status == "NOT_STARTED":
            return None
        message = COLOUR.sub("", "\n".join(part.message for part in overview.deployment_statuses)).strip()
        has_failed = application.status == "DEPLOY_FAILED"
        failure = (message or application.message or "no reason") if has_failed else None
        return ApplicationState(application.status == "RUNNING", failure, message)

    def routes(self) -> dict[str, str | None]:
        """The route of every application on the cluster, Tiltyard's or not, by its name."""
        return {name: details["route_prefix"] for name, details in self._details().items()}

    def has_run_since(self, names: Collection[str], since: float) -> bool:
        """Whether each application has had the same replicas, all running, since that Unix time."""
        details = self._details()
        return all(name in details and details[name]["status"] == "RUNNING" for name in names) and all(
            replica["state"] == "RUNNING" and replica["start_time_s"] < since
            for name in names
            for deployment in details[name]["deployments"].values()
            for replica in deployment["replicas"]
        )

    def address(self) -> tuple[str, int] | None:
        """The host and port of Serve's proxy. None if Serve is not running."""
        client = self._client()
        return None if client is None else (client.http_config.host, client.http_config.port)

    def has_proxy(self) -> bool:
        """Whether the proxy takes requests. Serve calls a dead one healthy for 30 s, so its port is tried."""
        if (address := self.address()) is None:
            return False
        proxies = self._client().get_serve_details()["proxies"].values()
        is_healthy = any(proxy["status"] == "HEALTHY" for proxy in proxies)
        return is_healthy and is_listening(f"{address[0]}:{address[1]}")

    def listen(self, host: str, port: int) -> None:
        """Starts Serve. A proxy cannot be moved, so a running Serve is shut down, applications and all."""
        if self._client() is not None:
            serve.shutdown()
        with suppress(*_PROXY_LOST):
            serve.start(proxy_location="HeadOnly", http_options={"host": host, "port": port})
        if self._client() is None:
            raise Fault("Ray Serve did not start: its controller was lost.", transient=True)

    def start(self, name: str, application: Any, route: str | None = None) -> None:
        """Deploys an application, which takes requests once its `state` is running and Serve `has_proxy`."""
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
        """Asks Serve to delete an application, and returns whether it is gone."""
        if self.state(name) is None:
            return True
        serve.delete(name, _blocking=False)  # Ray internals: the public call waits.
        return False

    def root_url(self) -> str:
        """The proxy's URL, for a caller on the head. Other nodes can use it too, unless it is on loopback."""
        return _ANY_HOST.sub(f"//{ray.util.get_node_ip_address()}", self._client().root_url)

    def output(self, name: str) -> str:
        """What the application's last replica, and its engine's processes, wrote."""
        actors = actors_of(name, self._cluster)
        replicas = [actor for actor in actors if actor.class_name.startswith("ServeReplica")]
        return last_output(replicas, self._cluster)

    def _details(self) -> dict[str, Any]:
        return client.get_serve_details()["applications"] if (client := self._client()) else {}

    def _client(self) -> Any:
        _check_cached_client_alive()  # It forgets a Serve that another process has ended.
        return _get_global_client(raise_if_no_controller_running=False)


def listen_on_node_address() -> None:
    """Keeps a replica's gRPC port off the other interfaces. Call it in the replica's constructor."""
    from ray._common.network_utils import build_address  # Ray internals, as is the function that is replaced.
    from ray._common.tls_utils import add_port_to_grpc_server
    from ray.serve._private import replica

    address = build_address(ray.util.get_node_ip_address(), 0)
    replica.add_port_to_grpc_server = lambda server, _: add_port_to_grpc_server(server, address)
