"""`tiltyard run`: queue submissions, then be the driver, or follow the one there is, until they settle."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from tiltyard.artifacts.kept import open_artifacts
from tiltyard.chat.files import STARTER_NAME, read_conversations
from tiltyard.cluster.connection import Cluster, connect
from tiltyard.errors import Fault, InputError
from tiltyard.lifecycle.desk import local_caller
from tiltyard.lifecycle.out import check_writable
from tiltyard.lifecycle.outages import Patience
from tiltyard.lifecycle.resuming import resume, run_key
from tiltyard.lifecycle.signals import Interruption
from tiltyard.lifecycle.steps import has_results, holds_cluster
from tiltyard.narration import remark
from tiltyard.settings import Settings, read_settings
from tiltyard.state import artifacts_location, home
from tiltyard.store.entries import Entry
from tiltyard.store.locks import Displaced, Lock
from tiltyard.store.statuses import Status
from tiltyard.store.store import Store
from tiltyard.submissions.files import read_submission
from tiltyard.submissions.submission import Submission

# Hears what the run itself is doing or waiting for, and its submissions, a few times a second.
Watch = Callable[[str, list[Entry]], None]

_LOOK_SECONDS = 0.5


@dataclass
class Run:
    store: Store
    ids: list[str]
    out: Path
    settings: Settings
    key: str | None = None  # By which the same command finds it again, until it has ended well.
    log_starts_after: int = 0  # The id of the last log line from before this command.
    _interruption: Interruption = field(default_factory=Interruption)
    _adopted: list[str] = field(default_factory=list)  # What an earlier driver left unfinished.

    @property
    def interrupted(self) -> bool:
        return self._interruption.has_come

    @classmethod
    def queue(
        cls,
        submissions: Sequence[str | Path],
        conversations: Path | None,
        config: Path | None,
        out: Path | None,
    ) -> Self:
        """Checks all of the input before it stores any, so that a mistake costs nothing."""
        if not submissions:
            raise InputError("There is nothing to run. Give at least one submission.")
        settings = read_settings(config)
        checked = [read_submission(given, settings) for given in submissions]
        traffic = read_conversations(conversations)
        if out:
            check_writable(out)
        store = Store(home())
        open_artifacts(artifacts_location()).check()
        stored = store.add_conversations(conversations.name if conversations else STARTER_NAME, traffic)
        developer, last_line = local_caller().name, store.last_log_line()
        key = run_key(checked, settings, stored, developer)
        ids = resume(store, key, checked, settings) or store.add(
            checked, settings, stored, developer, baseline_among(checked), run_key=key
        )
        return cls(store, ids, out or home() / "runs" / ids[0], settings, key, last_line)

    def conclude(self) -> bool:
        """Call once the results are written. True if nothing failed, and no adopted work is left undone."""
        has_failed = any(entry.status is Status.FAILED for entry in self._entries())
        if has_failed:
            remark("The same command goes on from here, and repeats no paid call.")
        elif self.key:
            self.store.open_runs.close(self.key)
        if undone := [one for one in self._adopted if _is_half_done(self.store.get(one))]:
            remark(f"{', '.join(undone)}, which this run took over, is unfinished. Its own command goes on.")
        return not (has_failed or undone)

    def see_through(self, watch: Watch) -> None:
        """The first Ctrl-C fails the submissions and releases them. A second leaves that to the next run."""
        lock, patience = self.store.lock("driver"), Patience(remark)
        holder = "The service" if self.store.lock("service").is_held() else "Another run"
        with self._interruption.listening():
            while True:
                with patience.sitting_out():
                    if lock.acquire(_LOOK_SECONDS):
                        try:
                            return self._lead(lock, watch)
                        except Displaced as displaced:
                            remark(displaced.message)
                            self._adopted = []
                        finally:
                            lock.release()
                    if not self._goes_on(watch, f"{holder} is this store's driver, and is taking these too."):
                        return

    def _lead(self, lock: Lock, watch: Watch) -> None:
        if not self._goes_on(watch, "Starting or joining Ray."):
            return
        try:
            with connect(home() / "ray") as cluster:
                self._drive(lock, cluster, watch)
        except Displaced:
            raise
        except Fault as fault:
            self._give_up(fault)
            watch("", self._entries())

    def _drive(self, lock: Lock, cluster: Cluster, watch: Watch) -> None:
        from tiltyard.lifecycle.loop import Loop

        self._adopted = [entry.id for entry in self.store.unsettled() if entry.id not in self.ids]
        also = f" (also finishing {', '.join(self._adopted)}, not of this run)" if self._adopted else ""
        patience = Patience(remark)
        with closing(loop := Loop(self.store, lock, cluster, self.settings, remark)):
            while True:
                with patience.sitting_out():
                    if not self._goes_on(watch, f"Ray dashboard: {cluster.dashboard_url}{also}"):
                        break
                    loop.turn()
        # Otherwise whoever takes over will adopt the work that is still there.
        if not any(map(holds_cluster, self.store.unsettled())):
            loop.clear_cluster()

    def _give_up(self, fault: Fault) -> None:
        for entry in self._entries():
            if entry.settled_at is None:
                if entry.status not in (Status.FAILED, Status.TORNDOWN):
                    self.store.move(entry, Status.FAILED, fault.message)
                if entry.running:
                    self.store.finish(entry.running, "failed", fault.message)
                if not holds_cluster(entry):  # Otherwise the next driver has to release it.
                    self.store.settle(self.store.get(entry.id))

    def _goes_on(self, watch: Watch, activity: str) -> bool:
        entries = self._entries()
        for entry in entries:
            if self.interrupted and not entry.stop_reason:
                self.store.request_stop(entry.id, "The run was interrupted.")
        unsettled = any(entry.settled_at is None for entry in entries)
        if self.interrupted:
            activity = "Interrupted: releasing everything. Press Ctrl-C again to leave at once."
        elif not unsettled and (undone := self._undone()):
            activity, unsettled = (
                f"This run is done. Finishing {', '.join(undone)}, which it took over.",
                True,
            )
        watch(activity if unsettled else "", entries)
        return unsettled

    def _undone(self) -> list[str]:
        return [one for one in self._adopted if not has_results(self.store.get(one))]

    def _entries(self) -> list[Entry]:
        return [self.store.get(submission_id) for submission_id in self.ids]


def _is_half_done(entry: Entry) -> bool:
    """One that failed before the arena, or that its own run interrupted, has ended."""
    failed_in_the_arena = entry.status is Status.FAILED and entry.latest("answer") is not None
    return not has_results(entry) or (failed_in_the_arena and not entry.was_interrupted)


def baseline_among(submissions: Sequence[Submission]) -> int | None:
    """The first endpoint, which is presumably in production; else the first of all. None if it is alone."""
    endpoints = [index for index, submission in enumerate(submissions) if submission.endpoint]
    return [*endpoints, 0][0] if len(submissions) > 1 else None
