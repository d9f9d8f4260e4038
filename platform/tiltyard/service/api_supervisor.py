"""Starting the service's API on Ray Serve, and keeping it up."""

import socket
import time
from dataclasses import dataclass

from ray.serve import Application

from tiltyard.cluster.faults import startup_fault
from tiltyard.cluster.names import CONFIGURED_API
from tiltyard.errors import Fault, InputError
from tiltyard.lifecycle.stages.context import StageContext
from tiltyard.progress import Log
from tiltyard.store.state import ServiceConfig

DEFAULT_PORT = 8000
_START_SECONDS = 600
_POLL_SECONDS = 0.25


@dataclass
class ApiSupervisor:
    context: StageContext
    application: Application
    config: ServiceConfig
    host: str
    port: int | None
    log: Log
    start_deadline: float | None = None  # Set only while the API starts.
    _name: str = CONFIGURED_API  # Of the Serve application.
    _waits_for_proxy: bool = False

    def start(self) -> None:
        """Starts the API, unless `serve deploy` has, and stores its URL. It does not wait for a replica."""
        applications = self.context.applications
        self._name = CONFIGURED_API if applications.state(CONFIGURED_API) else self.context.names.api
        if self._name == CONFIGURED_API:
            self.log(f"The API is the Serve application {CONFIGURED_API}, which `serve deploy` looks after.")
        else:
            self._listen()
            applications.start(self._name, self.application, "/")
        dashboard = self.config.settings.dashboard_url or self.context.cluster.dashboard_url
        urls = {"url": applications.root_url(), "dashboard_url": dashboard}
        self.context.store.open_service(self.config.model_copy(update=urls))
        self.start_deadline = time.monotonic() + _START_SECONDS

    def check(self) -> None:
        """Follows the API's start, and starts it again if it was deleted, which Serve would not undo."""
        state = self.context.applications.state(self._name)
        if state is None:
            self.log("The API has gone from the cluster, and is started again.")
            self.start()
        elif state.failure:
            raise Fault(f"The API did not start: {startup_fault(state.failure, '')}")
        elif not self.start_deadline:
            return
        elif state.running and self.context.applications.has_proxy():
            self.start_deadline, self._waits_for_proxy = None, False
            self._announce()
        elif time.monotonic() > self.start_deadline:
            cause = ": Ray Serve's proxy keeps dying, or cannot open its port" if state.running else ""
            raise Fault(f"The API did not start within {_START_SECONDS} s{cause}.")
        elif state.running and not self._waits_for_proxy:
            self._waits_for_proxy = True
            self.log("Ray Serve's proxy is not listening. Waiting for Serve to replace it.")

    def _listen(self) -> None:
        """Makes Serve listen on the host and port. That takes a restart, so nobody else may be using it."""
        applications, names = self.context.applications, self.context.names
        current, wanted = applications.address(), (self.host, self.port or DEFAULT_PORT)
        others = {name: route for name, route in applications.routes().items() if not names.has(name)}
        if taken := [name for name, route in others.items() if route == "/"]:
            raise InputError(f"The Serve application {taken[0]} has the route /, which the service needs.")
        if current == wanted or (current and others and current[0] == self.host and not self.port):
            return
        if current and others:
            raise InputError(
                f"Ray Serve already listens on {current[0]}:{current[1]}, for {', '.join(others)}, "
                f"and cannot be moved. To join it there, give --host {current[0]} --port {current[1]}."
            )
        if not current or current[1] != wanted[1]:
            require_free_port(*wanted)
        applications.listen(*wanted)

    def _announce(self) -> None:
        url = self.context.applications.root_url()
        self.log(f"Ray dashboard: {self.context.cluster.dashboard_url}")
        host, _ = self.context.applications.address() or (self.host, 0)
        self.log(f"Tiltyard is up at {url}" + ("" if host in url else f", and on all of {host}"))
        if all(key.revoked_at for key in self.context.store.keys.all()):
            self.log("Nobody has a key yet. Make one with `tiltyard keys add NAME --admin`.")


def require_free_port(host: str, port: int, wait_seconds: float = 0) -> None:
    """Raises if the port cannot be opened. Serve would retry for long, and then not give the cause."""
    deadline, family = time.monotonic() + wait_seconds, socket.AF_INET6 if ":" in host else socket.AF_INET
    while True:
        try:
            return socket.create_server((host, port), family=family).close()
        except (OSError, TypeError, UnicodeError) as error:
            if time.monotonic() >= deadline:
                reason = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
                raise InputError(
                    f"The service cannot listen on {host}:{port}: {reason}. Change --host or --port."
                ) from None
        time.sleep(_POLL_SECONDS)
