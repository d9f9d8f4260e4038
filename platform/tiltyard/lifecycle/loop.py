"""The loop of `run` and of `up`: the driver's ticks, and the chores between them."""

import time

from tiltyard.cluster.connection import Cluster, is_listening
from tiltyard.cluster.faults import as_fault
from tiltyard.errors import Fault
from tiltyard.lifecycle.driver import Driver
from tiltyard.lifecycle.history import holds_cluster, is_measuring, stage_of
from tiltyard.lifecycle.metrics import DriverMetrics
from tiltyard.lifecycle.orphans import remove_orphans
from tiltyard.lifecycle.stages.context import StageContext
from tiltyard.lifecycle.stages.runner import load_runners
from tiltyard.progress import Log
from tiltyard.store.locks import Lock
from tiltyard.store.state import SubmissionState
from tiltyard.store.statuses import Status
from tiltyard.store.store import Store

_TICK_SECONDS = 0.25
_SLOW_TICK_SECONDS = 1.0
_ORPHANS_SECONDS, _ORPHANS_AGAIN_SECONDS = 300, 3
_LEAVING_SECONDS = 60
_SILENCE_SECONDS = 15


class Loop:
    def __init__(self, store: Store, lock: Lock, cluster: Cluster, log: Log) -> None:
        """`lock` is the driver's, and has been acquired."""
        self._store, self._lock, self._log = store, lock, log
        self.context = StageContext.open(store, cluster)
        self._metrics = DriverMetrics(store)
        self._runners = load_runners(self.context)
        self.driver = Driver(store, self.context.artifacts, self._runners, cluster)
        self._orphans: list[str] = []
        self._orphans_at = 0.0
        self._asks_nodes = True
        self.driver.take_over()

    def warm_up(self) -> None:
        if not self._store.active():
            for runner in self._runners.values():
                runner.warm_up()

    def run_once(self) -> None:
        self._require_cluster()
        self._lock.ensure_held()
        self.driver.tick()
        self._metrics.update()
        active = self._store.active()
        # The search takes processor time, so only the first one may disturb a measurement.
        if time.time() >= self._orphans_at and not (self._orphans_at and any(map(is_measuring, active))):
            self._remove_orphans(active)
        # Each tick takes processor time from a model that is at work on the same cores.
        is_busy = any(map(_is_working, active))
        time.sleep(_SLOW_TICK_SECONDS if is_busy or not active else _TICK_SECONDS)

    def close(self) -> None:
        self.context.tasks.close()

    def clear_cluster(self) -> None:
        """Removes all that this store has on the cluster, the gateway and the API too."""
        context, deadline = self.context, time.monotonic() + _LEAVING_SECONDS
        while time.monotonic() < deadline:
            are_gone = list(map(context.applications.delete, (context.names.api, context.names.gateway)))
            if not remove_orphans(context, ()) and all(are_gone):
                break
            time.sleep(_TICK_SECONDS)
        else:
            self._log(f"Some of {context.names.store} may still be on the cluster, for the next driver.")
        context.jobs.close()

    def _require_cluster(self) -> None:
        """Raises if the cluster has gone, as a tick would then fail every submission."""
        address, deadline = self.context.cluster.address, time.monotonic() + _SILENCE_SECONDS
        while not is_listening(address):
            if time.monotonic() > deadline:
                raise Fault(f"The Ray cluster at {address} has gone.")
            time.sleep(_SLOW_TICK_SECONDS)

    def _remove_orphans(self, active: list[SubmissionState]) -> None:
        under_way = [state.id for state in active if holds_cluster(state)]
        try:
            orphans = remove_orphans(self.context, under_way, self._asks_nodes)
            # A task on a node restarts its idle time, and an autoscaler would never give it back.
            self._asks_nodes = bool(orphans)
        except Exception as error:
            self._log(f"The cluster cannot be searched for orphans just now: {as_fault(error)}")
            orphans = []
        for owner in orphans:
            if owner not in self._orphans:
                self._log(f"Removing {owner} from the cluster, as no submission needs it.")
        self._orphans = orphans
        self._orphans_at = time.time() + (_ORPHANS_AGAIN_SECONDS if orphans else _ORPHANS_SECONDS)


def _is_working(state: SubmissionState) -> bool:
    """Whether the submission is past starting up, and is being measured, asked or scored."""
    if not state.running or (stage := stage_of(state.running)).releases:
        return False
    return stage.alone or state.status is not Status.PENDING
