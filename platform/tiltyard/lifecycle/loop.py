"""The loop of `run` and of `up`: the driver's ticks, and the waits between them."""

from tiltyard.cluster.connection import Cluster
from tiltyard.lifecycle.driver import Driver
from tiltyard.lifecycle.history import stage_of
from tiltyard.lifecycle.stages.context import StageContext
from tiltyard.lifecycle.stages.runner import load_runners
from tiltyard.progress import Log
from tiltyard.store.locks import Lock
from tiltyard.store.state import SubmissionState
from tiltyard.store.statuses import Status
from tiltyard.store.store import Store

_TICK_SECONDS = 0.25
_SLOW_TICK_SECONDS = 1.0


class Loop:
    def __init__(self, store: Store, lock: Lock, cluster: Cluster | None, log: Log) -> None:
        """`lock` is the driver's, and has been acquired. With no `cluster`, nothing imports Ray."""
        self._store, self._lock = store, lock
        self.context = StageContext.open(store, cluster)
        self._runners, self._upkeep = load_runners(self.context), None
        if cluster:
            from tiltyard.lifecycle.cluster_upkeep import ClusterUpkeep

            self._upkeep = ClusterUpkeep(self.context, log)
            # All are imported now, as later a preflight's thread may be importing the same libraries.
            self._runners = dict(self._runners)
        self.driver = Driver(store, self.context.artifacts if cluster else None, self._runners, cluster)
        self._positions: list[object] = []
        self.driver.take_over()

    def warm_up(self) -> None:
        if not self._store.active():
            for runner in self._runners.values():
                runner.warm_up()

    def run_once(self) -> None:
        if self._upkeep:
            self._upkeep.require_cluster()
        self._lock.ensure_held()
        self.driver.tick()
        active = self.driver.active()
        if self._upkeep:
            self._upkeep.after_tick(active)
        elif self._has_moved(active):
            return  # The next step has nothing to wait for.
        # Each tick takes processor time from a model that is at work on the same cores.
        is_busy = any(map(_is_working, active))
        self.context.tasks.wait(_SLOW_TICK_SECONDS if is_busy or not active else _TICK_SECONDS)

    def close(self) -> None:
        self.context.tasks.close()

    def clear_cluster(self) -> None:
        """Removes all that this store has on the cluster, the gateway and the API too."""
        if self._upkeep:
            self._upkeep.clear_cluster()

    def _has_moved(self, active: list[SubmissionState]) -> bool:
        """Whether a status has changed, or a stage has begun or ended, since the last call."""
        before = self._positions
        self._positions = [(one.id, one.status, len(one.attempts), one.running is None) for one in active]
        return self._positions != before


def _is_working(state: SubmissionState) -> bool:
    """Whether the submission is past starting up, and is being measured, asked or scored."""
    if not state.running or (stage := stage_of(state.running)).releases:
        return False
    return stage.alone or state.status is not Status.PENDING
