"""`tiltyard up`: the driver's loop, with the API beside it, until it is interrupted."""

import os
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from ray.exceptions import RayError
from ray.serve import Application

from tiltyard.artifacts.artifact_store import open_artifact_store
from tiltyard.chat.conversation_files import STARTER_NAME, read_conversations
from tiltyard.cluster.applications import LOOPBACK
from tiltyard.cluster.connection import connect
from tiltyard.cluster.faults import as_fault
from tiltyard.errors import Fault, InputError
from tiltyard.lifecycle.loop import Loop
from tiltyard.lifecycle.outages import OutageGuard
from tiltyard.lifecycle.signals import Interruption
from tiltyard.progress import Log
from tiltyard.service.api_supervisor import DEFAULT_PORT, ApiSupervisor, require_free_port
from tiltyard.service.uploads import Uploads
from tiltyard.service.webhook import delivering_events
from tiltyard.settings.operator import read_settings
from tiltyard.settings.storage import artifacts_location, database_url, home
from tiltyard.store.locks import Lock
from tiltyard.store.state import ServiceConfig
from tiltyard.store.store import Store

_UPKEEP_SECONDS = 10
_POLL_SECONDS = 0.25
_MAX_ERRORS_IN_A_ROW, _RETRY_SECONDS = 30, 2
_SHUTDOWN_SECONDS = 15  # For which the cluster of a service that was killed may still hold its port.


class Service:
    def __init__(
        self, host: str, port: int | None, conversations: Path | None, config: Path | None, log: Log
    ) -> None:
        """Checks the input. With no `port`, the API takes the default, or that of a Serve already in use."""
        settings, chats = read_settings(config), read_conversations(conversations)
        self._settings = settings.model_copy(update={"reward_repo": settings.located_reward_repo()})
        self._host, self._port, self._log = LOOPBACK if host == "localhost" else host, port, log
        self._interruption = Interruption()
        self.store = Store(home())
        open_artifact_store(artifacts_location()).check()
        self._lock = self.store.lock("service")
        self._last_url = last.url if (last := self.store.service_config()) and last.url else ""
        stored = self.store.add_conversations(conversations.name if conversations else STARTER_NAME, chats)
        self._config = ServiceConfig(url=None, settings=self._settings, conversations=stored)

    def serve(self, build_api: Callable[[Path], Application], on_tick: Callable[[], None]) -> None:
        """Runs until interrupted. `build_api` makes the API's Serve application for a home."""
        driver_lock = self.store.lock("driver")
        if not self._lock.acquire(2):
            where, variable = ("this database", "DATABASE") if database_url() else (home(), "HOME")
            raise InputError(f"A service is already running on {where}. Use it, or set TILTYARD_{variable}.")
        try:
            with self._interruption.listening():
                self.store.open_service(self._config)
                if not driver_lock.acquire(2):
                    self._log("A run is this store's driver. The service starts when that ends.")
                while not self._interruption.is_interrupted:
                    if driver_lock.acquire(_POLL_SECONDS):
                        return self._run(driver_lock, build_api(home()), on_tick)
        finally:
            driver_lock.release()
            self._lock.release()

    def _run(self, driver_lock: Lock, app: Application, on_tick: Callable[[], None]) -> None:
        if not os.environ.get("RAY_ADDRESS"):  # Otherwise it may be Serve that has the port.
            port = self._port or DEFAULT_PORT
            was_ours = self._last_url.endswith(f":{port}")
            require_free_port(self._host, port, _SHUTDOWN_SECONDS if was_ours else 0)
        self._log("Starting or joining Ray.")
        with connect(home() / "ray") as cluster:
            with (
                delivering_events(self.store, self._settings) as deliver,
                closing(Loop(self.store, driver_lock, cluster, self._log)) as loop,
            ):
                api = ApiSupervisor(loop.context, app, self._config, self._host, self._port, self._log)
                try:
                    api.start()
                except RayError as error:
                    raise Fault(f"Ray Serve did not start: {str(as_fault(error)).splitlines()[0]}") from error
                loop.warm_up()
                self._drive(loop, api, deliver, on_tick)
                self._log("Stopping, and giving everything back. Press Ctrl-C again to leave at once.")
            for state in self.store.active():
                loop.driver.record_lost_work(state, "the service stopped. The next one goes on.")
            self.store.close_service()
            loop.clear_cluster()
            on_tick()

    def _drive(
        self, loop: Loop, api: ApiSupervisor, deliver: Callable[[], None], on_tick: Callable[[], None]
    ) -> None:
        """Ticks until interrupted. An unexpected error is retried, as exiting would stop every replica."""
        upkeep_at, errors, guard = 0.0, 0, OutageGuard(self._log)
        while not self._interruption.is_interrupted:
            try:
                with guard.retry_on_outage():
                    self._lock.ensure_held()
                    loop.run_once()
                    deliver()
                    on_tick()
                    if api.start_deadline or time.monotonic() >= upkeep_at:
                        upkeep_at = time.monotonic() + _UPKEEP_SECONDS
                        loop.driver.expire(self._settings)
                        Uploads(self.store).expire()
                        api.check()
                errors = 0
            except (Fault, InputError):
                raise
            except Exception as error:
                errors += 1
                if errors == _MAX_ERRORS_IN_A_ROW:
                    raise
                self._log(f"The driver met an error, and tries again: {as_fault(error)}")
                time.sleep(_RETRY_SECONDS)
