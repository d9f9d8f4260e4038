"""`tiltyard up`: be the driver, with the API beside it, until told to stop."""

import os
import socket
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from ray.exceptions import RayError

from tiltyard.artifacts.artifact_store import open_artifact_store
from tiltyard.chat.conversation_files import STARTER_NAME, read_conversations
from tiltyard.cluster.applications import LOOPBACK
from tiltyard.cluster.connection import connect
from tiltyard.cluster.faults import as_fault, startup_fault
from tiltyard.cluster.names import CONFIGURED_API
from tiltyard.errors import Fault, InputError
from tiltyard.lifecycle.loop import Loop
from tiltyard.lifecycle.outages import OutageGuard
from tiltyard.lifecycle.signals import Interruption
from tiltyard.lifecycle.stages.context import StageContext
from tiltyard.progress import Log
from tiltyard.service.uploads import Uploads
from tiltyard.service.webhook import delivering_events
from tiltyard.settings.operator import read_settings
from tiltyard.settings.storage import artifacts_location, database_url, home
from tiltyard.store.locks import Lock
from tiltyard.store.state import ServiceConfig
from tiltyard.store.store import Store

DEFAULT_PORT = 8000
_CHORES_SECONDS = 10
_START_SECONDS = 600
_LOOK_SECONDS = 0.25
_MOST_MISHAPS, _MISHAP_SECONDS = 30, 2
_SHUTDOWN_SECONDS = 15


class Service:
    def __init__(
        self, host: str, port: int | None, conversations: Path | None, config: Path | None, log: Log
    ) -> None:
        """Checks the input. Without a port, it is the default, or that of a Serve which others are using."""
        settings, traffic = read_settings(config), read_conversations(conversations)
        self._settings = settings.model_copy(update={"reward_repo": settings.located_reward_repo()})
        self._host, self._port, self._log = LOOPBACK if host == "localhost" else host, port, log
        self._interruption = Interruption()
        self._api_deadline: float | None = None  # While it starts.
        self._waits_for_proxy = False
        self._is_configured = False  # Whether the API came by `serve deploy`.
        self.store = Store(home())
        open_artifact_store(artifacts_location()).check()
        self._lock = self.store.lock("service")
        self._last_url = (terms.url if (terms := self.store.service_config()) else None) or ""
        name = conversations.name if conversations else STARTER_NAME
        self._traffic = self.store.add_conversations(name, traffic)

    def serve(self, api: Callable[[Path], Any], watch: Callable[[], None]) -> None:
        """`api` makes the Serve application for a home. `watch` is called after every tick."""
        driver = self.store.lock("driver")
        if not self._lock.acquire(2):
            where, other = ("this database", "DATABASE") if database_url() else (home(), "HOME")
            raise InputError(f"A service is already running on {where}. Use it, or set TILTYARD_{other}.")
        try:
            with self._interruption.listening():
                self._publish(None)
                if not driver.acquire(2):
                    self._log("A run is this store's driver. The service starts when that ends.")
                while not self._interruption.is_interrupted:
                    if driver.acquire(_LOOK_SECONDS):
                        return self._lead(driver, api(home()), watch)
        finally:
            driver.release()
            self._lock.release()

    def _lead(self, lock: Lock, api: Any, watch: Callable[[], None]) -> None:
        if not os.environ.get("RAY_ADDRESS"):  # Otherwise it may be Serve that has the port.
            port = self._port or DEFAULT_PORT
            # The cluster of a service that was killed takes a moment to go.
            _check_free(self._host, port, _SHUTDOWN_SECONDS * self._last_url.endswith(f":{port}"))
        self._log("Starting or joining Ray.")
        with connect(home() / "ray") as cluster:
            with (
                delivering_events(self.store, self._settings) as deliver,
                closing(loop := Loop(self.store, lock, cluster, self._log)),
            ):
                try:
                    self._start_api(loop.context, api)
                except RayError as error:
                    raise Fault(f"Ray Serve did not start: {str(as_fault(error)).splitlines()[0]}") from error
                loop.warm_up()
                self._drive(loop, api, (deliver, watch))
                self._log("Stopping, and giving everything back. Press Ctrl-C again to leave at once.")
            for state in self.store.active():
                loop.driver.stop(state, "the service stopped. The next one goes on.")
            self.store.close_service()
            loop.clear_cluster()
            watch()

    def _drive(self, loop: Loop, api: Any, after_tick: Sequence[Callable[[], None]]) -> None:
        """A busy database or a hiccup of Ray is no reason to end, and take every replica along."""
        chores_at, mishaps, patience = 0.0, 0, OutageGuard(self._log)
        while not self._interruption.is_interrupted:
            try:
                with patience.retry_on_outage():
                    self._lock.keep()
                    loop.turn()
                    for call in after_tick:
                        call()
                    if self._api_deadline or time.monotonic() >= chores_at:
                        chores_at = time.monotonic() + _CHORES_SECONDS
                        loop.driver.expire(self._settings)
                        Uploads(self.store).expire()
                        self._keep_api(loop.context, api)
                mishaps = 0
            except (Fault, InputError):
                raise
            except Exception as error:
                mishaps += 1
                if mishaps == _MOST_MISHAPS:
                    raise
                self._log(f"The driver met an error, and tries again: {as_fault(error)}")
                time.sleep(_MISHAP_SECONDS)

    def _publish(self, url: str | None, dashboard: str | None = None) -> None:
        terms = ServiceConfig(
            url=url, settings=self._settings, conversations=self._traffic, dashboard_url=dashboard
        )
        self.store.open_service(terms)

    def _listen(self, context: StageContext) -> None:
        """Whoever starts Serve fixes its address. It is started again if that disturbs nobody else."""
        applications, wanted = context.applications, (self._host, self._port or DEFAULT_PORT)
        found = applications.address()
        others = {name: route for name, route in applications.routes().items() if not context.names.has(name)}
        if taken := [name for name, route in others.items() if route == "/"]:
            raise InputError(f"The Serve application {taken[0]} has the route /, which the service needs.")
        if found == wanted or (found and others and found[0] == self._host and not self._port):
            return
        if found and others:
            raise InputError(
                f"Ray Serve already listens on {found[0]}:{found[1]}, for {', '.join(others)}, "
                f"and cannot be moved. To join it there, give --host {found[0]} --port {found[1]}."
            )
        if not found or found[1] != wanted[1]:
            _check_free(*wanted)
        applications.listen(*wanted)

    def _start_api(self, context: StageContext, api: Any) -> None:
        self._is_configured = context.applications.state(CONFIGURED_API) is not None
        if self._is_configured:
            self._log(f"The API is the Serve application {CONFIGURED_API}, which `serve deploy` looks after.")
        else:
            self._listen(context)
            context.applications.start(context.names.api, api, "/")
        dashboard = self._settings.dashboard_url or context.cluster.dashboard_url
        self._publish(context.applications.root_url(), dashboard)
        self._api_deadline = time.monotonic() + _START_SECONDS

    def _keep_api(self, context: StageContext, api: Any) -> None:
        """Serve replaces its replica, but not the application if someone deletes that."""
        state = context.applications.state(CONFIGURED_API if self._is_configured else context.names.api)
        if state is None:
            self._log("The API has gone from the cluster, and is started again.")
            self._start_api(context, api)
        elif state.failure:
            raise Fault(f"The API did not start: {startup_fault(state.failure, '')}")
        elif self._api_deadline:
            self._await_api(context, state.running, is_late=time.monotonic() > self._api_deadline)

    def _await_api(self, context: StageContext, is_running: bool, is_late: bool) -> None:
        if is_running and context.applications.has_proxy():
            self._api_deadline, self._waits_for_proxy = None, False
            self._announce(context)
        elif is_late:
            cause = ": Ray Serve's proxy keeps dying, or cannot open its port" if is_running else ""
            raise Fault(f"The API did not start within {_START_SECONDS} s{cause}.")
        elif is_running and not self._waits_for_proxy:
            self._waits_for_proxy = True
            self._log("Ray Serve's proxy is not listening. Waiting for Serve to replace it.")

    def _announce(self, context: StageContext) -> None:
        url = context.applications.root_url()
        self._log(f"Ray dashboard: {context.cluster.dashboard_url}")
        host, _ = context.applications.address() or (self._host, 0)
        self._log(f"Tiltyard is up at {url}" + ("" if host in url else f", and on all of {host}"))
        if all(key.revoked_at for key in self.store.keys.all()):
            self._log("Nobody has a key yet. Make one with `tiltyard keys add NAME --admin`.")


def _check_free(host: str, port: int, patience: float = 0) -> None:
    """Serve would try again and again, and then not say why."""
    deadline, family = time.monotonic() + patience, socket.AF_INET6 if ":" in host else socket.AF_INET
    while True:
        try:
            return socket.create_server((host, port), family=family).close()
        except (OSError, TypeError, UnicodeError) as error:
            if time.monotonic() >= deadline:
                reason = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
                raise InputError(
                    f"The service cannot listen on {host}:{port}: {reason}. Change --host or --port."
                ) from None
        time.sleep(_LOOK_SECONDS)
