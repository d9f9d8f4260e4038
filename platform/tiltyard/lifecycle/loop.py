"""The loop of `run` and of `up`: the driver's ticks, and the chores between them."""

import time

from tiltyard.cluster.connection import Cluster, answers
from tiltyard.cluster.faults import as_fault
from tiltyard.errors import Fault
from tiltyard.lifecycle.driver import Driver, open_site, stages_on
from tiltyard.lifecycle.metrics import DriverMetrics
from tiltyard.lifecycle.orphans import remove_orphans
from tiltyard.lifecycle.stages.preflight import Preflight
from tiltyard.lifecycle.steps import MEASUREMENTS, holds_cluster, is_measuring
from tiltyard.progress import Log
from tiltyard.service.webhook import Webhook
from tiltyard.settings.operator import Settings
from tiltyard.store.locks import Lock
from tiltyard.store.state import SubmissionState
from tiltyard.store.store import Store

_TICK_SECONDS = 0.25
_SLOW_TICK_SECONDS = 1.0
_LONG_STAGES = (*MEASUREMENTS, "answer", "safety", "battles", "chat")
_STRAYS_SECONDS, _STRAYS_AGAIN_SECONDS = 300, 3
_LEAVING_SECONDS = 60
_SILENCE_SECONDS = 15


class Loop:
    def __init__(self, store: Store, lock: Lock, cluster: Cluster, settings: Settings, log: Log) -> None:
        """`lock` is the driver's, and has been acquired."""
        self._store, self._lock, self._log = store, lock, log
        self.context = open_site(store, cluster)
        self._metrics = DriverMetrics(store)
        self._stages = stages_on(self.context)
        self.driver = Driver(store, self.context.artifacts, self._stages, cluster)
        self._webhook = settings.webhook_url and Webhook(store, settings.webhook_url.get_secret_value())
        self._strays: list[str] = []
        self._strays_at = 0.0
        self._asks_nodes = True
        self.driver.take_over()

    def warm_up(self) -> None:
        if not self._store.unsettled() and isinstance(preflight := self._stages["preflight"], Preflight):
            preflight.warm_up()

    def turn(self) -> None:
        self._require_cluster()
        self._lock.keep()
        self.driver.tick()
        self._metrics.update()
        unsettled = self._store.unsettled()
        # Looking takes a moment of the processor, so only the first look may disturb a measurement.
        if time.time() >= self._strays_at and not (self._strays_at and any(map(is_measuring, unsettled))):
            self._remove_strays(unsettled)
        if self._webhook:
            self._webhook.poll()
        # Each tick takes processor time from a model that is at work on the same cores.
        is_busy = any(one.running and one.running.stage in _LONG_STAGES for one in unsettled)
        time.sleep(_SLOW_TICK_SECONDS if is_busy or not unsettled else _TICK_SECONDS)

    def close(self) -> None:
        self.context.tasks.close()
        if self._webhook:
            self._webhook.flush()

    def clear_cluster(self) -> None:
        """Removes everything of this store's, whoever it belongs to."""
        context, deadline = self.context, time.monotonic() + _LEAVING_SECONDS
        while time.monotonic() < deadline:
            shared = [
                context.applications.delete(name) for name in (context.names.api, context.names.gateway)
            ]
            if not remove_orphans(context, ()) and all(shared):
                break
            time.sleep(_TICK_SECONDS)
        else:
            self._log(f"Some of {context.names.store} may still be on the cluster, for the next driver.")
        context.jobs.close()

    def _require_cluster(self) -> None:
        """Without it, a tick would fail every submission."""
        address, deadline = self.context.cluster.address, time.monotonic() + _SILENCE_SECONDS
        while not answers(address):
            if time.monotonic() > deadline:
                raise Fault(f"The Ray cluster at {address} has gone.")
            time.sleep(_SLOW_TICK_SECONDS)

    def _remove_strays(self, unsettled: list[SubmissionState]) -> None:
        under_way = [state.id for state in unsettled if holds_cluster(state)]
        try:
            strays = remove_orphans(self.context, under_way, self._asks_nodes)
            # A task on a node restarts its idle time, and an autoscaler would never give it back.
            self._asks_nodes = bool(strays)
        except Exception as error:
            self._log(f"The cluster cannot be searched for strays just now: {as_fault(error)}")
            strays = []
        for owner in strays:
            if owner not in self._strays:
                self._log(f"Removing {owner} from the cluster, as no submission needs it.")
        self._strays = strays
        self._strays_at = time.time() + (_STRAYS_AGAIN_SECONDS if strays else _STRAYS_SECONDS)
