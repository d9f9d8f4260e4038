"""A run in progress: queue its submissions, then drive them to their end, or follow the driver that does."""

from collections.abc import Callable
from contextlib import closing, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from tiltyard.api.run_request import RunRequest
from tiltyard.artifacts.artifact_store import open_artifact_store
from tiltyard.cluster.connection import Cluster, connect
from tiltyard.errors import Fault
from tiltyard.lifecycle.cluster_need import is_on_cluster, needs_cluster, will_need_cluster
from tiltyard.lifecycle.history import has_results
from tiltyard.lifecycle.loop import Loop
from tiltyard.lifecycle.outages import OutageGuard
from tiltyard.lifecycle.pipeline import ANSWER
from tiltyard.lifecycle.resuming import resume, run_key
from tiltyard.lifecycle.signals import Interruption
from tiltyard.progress import log_info
from tiltyard.service.requests import local_caller
from tiltyard.service.webhook import delivering_events
from tiltyard.settings.operator import Settings
from tiltyard.settings.storage import artifacts_location, home
from tiltyard.store.locks import Lock, LockLost
from tiltyard.store.state import SubmissionState
from tiltyard.store.statuses import Status
from tiltyard.store.store import Store

# Called a few times a second, with what the run is doing or waiting for, and its submissions.
Watch = Callable[[str, list[SubmissionState]], None]

_POLL_SECONDS = 0.5


@dataclass
class Run:
    """The submissions of one `run` or `tune`, and that process's part in driving them."""

    store: Store
    ids: list[str]
    out: Path
    settings: Settings  # For the webhook.
    key: str | None = None  # Lets the same command resume the run, until it has succeeded.
    log_starts_after: int = 0  # The id of the last log line from before this command.
    _interruption: Interruption = field(default_factory=Interruption)
    _adopted: list[str] = field(default_factory=list)  # The ids that an earlier driver left unfinished.

    @property
    def interrupted(self) -> bool:
        return self._interruption.is_interrupted

    @classmethod
    def queue(cls, request: RunRequest) -> Self:
        """Queues the request's submissions, or those of the unfinished run that it repeats."""
        store, lineup, settings = request.store, request.lineup, request.settings
        if any(will_need_cluster(submission, settings) for submission in lineup.submissions):
            open_artifact_store(artifacts_location()).check()
        stored = store.add_conversations(request.conversations.name, request.chats)
        developer, last_line = local_caller().name, store.last_log_line()
        key = run_key(lineup, settings, stored, developer)
        ids = resume(store, key, lineup, settings) or store.add(
            lineup, settings, stored, developer, run_key=key
        )
        return cls(store, ids, request.out or home() / "runs" / ids[0], settings, key, last_line)

    def conclude(self) -> bool:
        """Closes the run once its results are written. True if nothing failed or is left unfinished."""
        has_failed = any(state.status is Status.FAILED for state in self._states())
        if has_failed:
            log_info("To resume, give the same command again. No paid call is repeated.")
        elif self.key:
            self.store.open_runs.close(self.key)
        unfinished = ", ".join(adopted for adopted in self._adopted if _is_half_done(self.store.get(adopted)))
        if unfinished:
            log_info(f"This run took over {unfinished}, and did not finish it. Give its own command again.")
        return not (has_failed or unfinished)

    def drive(self, watch: Watch) -> None:
        """Drives until all have finished. Ctrl-C fails and releases them; a second one leaves at once."""
        lock, outages = self.store.lock("driver"), OutageGuard(log_info)
        following = "Another run is this store's driver. It runs these, or this one does when that ends."
        if self.store.lock("service").is_held():
            following = "The service is this store's driver, and will run these."
        with self._interruption.listening():
            while True:
                with outages.retry_on_outage():
                    if lock.acquire(_POLL_SECONDS):
                        try:
                            return self._become_driver(lock, watch)
                        except LockLost as lost:
                            log_info(lost.message)
                            self._adopted = []
                        finally:
                            lock.release()
                    if not self._poll(watch, following):
                        return

    def _become_driver(self, lock: Lock, watch: Watch) -> None:
        joins_ray = any(map(needs_cluster, self._states()))
        if not self._poll(watch, "Starting or joining Ray." if joins_ray else ""):
            return
        try:
            with connect(home() / "ray") if joins_ray else nullcontext() as cluster:
                self._run_loop(lock, cluster, watch)
        except LockLost:
            raise
        except Fault as fault:
            self._fail_all(fault)
            watch("", self._states())

    def _run_loop(self, lock: Lock, cluster: Cluster | None, watch: Watch) -> None:
        outages = OutageGuard(log_info)
        with (
            delivering_events(self.store, self.settings) as deliver,
            closing(loop := Loop(self.store, lock, cluster, log_info)),
        ):
            self._adopted = [state.id for state in loop.driver.active() if state.id not in self.ids]
            activity = f"Ray dashboard: {cluster.dashboard_url}" if cluster else "Running without Ray"
            if self._adopted:
                activity += f" (also finishing {', '.join(self._adopted)}, not of this run)"
            while True:
                with outages.retry_on_outage():
                    # A redeploy can give a submission settings that need the cluster which this driver lacks.
                    if not self._poll(watch, activity) or not (cluster or loop.driver.active()):
                        break
                    loop.run_once()
                    deliver()
        # While any submission holds the cluster, the next driver will adopt its work.
        if not any(map(is_on_cluster, self.store.active())):
            loop.clear_cluster()

    def _fail_all(self, fault: Fault) -> None:
        for state in self._states():
            if state.finished_at is None:
                if state.status not in (Status.FAILED, Status.TORNDOWN):
                    self.store.set_status(state, Status.FAILED, fault.message)
                if state.running:
                    self.store.finish_attempt(state.running, "failed", fault.message)
                if not is_on_cluster(state):  # Otherwise the next driver has to release it.
                    self.store.finish(self.store.get(state.id))

    def _poll(self, watch: Watch, activity: str) -> bool:
        """Passes on a Ctrl-C and reports progress. Returns whether any work remains."""
        states = self._states()
        for state in states:
            if self.interrupted and not state.stop_reason:
                self.store.interrupt(state.id, "The run was interrupted.")
        has_work = any(state.finished_at is None for state in states)
        if self.interrupted:
            activity = "Interrupted: releasing everything. Press Ctrl-C again to leave at once."
        elif not has_work:
            left = [adopted for adopted in self._adopted if not has_results(self.store.get(adopted))]
            has_work = bool(left)
            activity = f"This run is done. Finishing {', '.join(left)}, which it took over."
        watch(activity if has_work else "", states)
        return has_work

    def _states(self) -> list[SubmissionState]:
        return [self.store.get(submission_id) for submission_id in self.ids]


def _is_half_done(state: SubmissionState) -> bool:
    """Whether the submission is unfinished, or failed in the arena without being interrupted."""
    failed_in_the_arena = state.status is Status.FAILED and ANSWER.latest(state) is not None
    return not has_results(state) or (failed_in_the_arena and not state.was_interrupted)
