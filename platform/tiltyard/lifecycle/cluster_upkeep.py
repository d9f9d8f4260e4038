"""What a driver that has joined a cluster does between its ticks, and when it leaves."""

import time

from tiltyard.cluster.connection import is_listening
from tiltyard.cluster.faults import as_fault
from tiltyard.errors import Fault
from tiltyard.lifecycle.history import holds_cluster, is_measuring
from tiltyard.lifecycle.metrics import DriverMetrics
from tiltyard.lifecycle.orphans import remove_orphans
from tiltyard.lifecycle.stages.context import StageContext
from tiltyard.progress import Log
from tiltyard.store.state import SubmissionState

_ORPHANS_SECONDS, _ORPHANS_AGAIN_SECONDS = 300, 3
_LEAVING_SECONDS, _LEAVING_POLL_SECONDS = 60, 0.25
_SILENCE_SECONDS, _SILENCE_POLL_SECONDS = 15, 1.0


class ClusterUpkeep:
    def __init__(self, context: StageContext, log: Log) -> None:
        self._context, self._log = context, log
        self._metrics = DriverMetrics(context.store)
        self._orphans: list[str] = []
        self._orphans_at = 0.0
        self._asks_nodes = True

    def require_cluster(self) -> None:
        """Raises if the cluster has gone, as a tick would then fail every submission."""
        address, deadline = self._context.cluster.address, time.monotonic() + _SILENCE_SECONDS
        while not is_listening(address):
            if time.monotonic() > deadline:
                raise Fault(f"The Ray cluster at {address} has gone.")
            time.sleep(_SILENCE_POLL_SECONDS)

    def after_tick(self, active: list[SubmissionState]) -> None:
        self._metrics.update()
        # The search takes processor time, so only the first one may disturb a measurement.
        if time.time() >= self._orphans_at and not (self._orphans_at and any(map(is_measuring, active))):
            self._remove_orphans(active)

    def clear_cluster(self) -> None:
        context, deadline = self._context, time.monotonic() + _LEAVING_SECONDS
        while time.monotonic() < deadline:
            are_gone = list(map(context.applications.delete, (context.names.api, context.names.gateway)))
            if not remove_orphans(context, ()) and all(are_gone):
                break
            time.sleep(_LEAVING_POLL_SECONDS)
        else:
            self._log(f"Some of {context.names.store} may still be on the cluster, for the next driver.")
        context.jobs.close()

    def _remove_orphans(self, active: list[SubmissionState]) -> None:
        under_way = [state.id for state in active if holds_cluster(state)]
        try:
            orphans = remove_orphans(self._context, under_way, self._asks_nodes)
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
