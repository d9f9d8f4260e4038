"""The driver: it compares the store with the cluster, and takes the next step for each submission."""

import time
import traceback

from tiltyard.artifacts.kept import Artifacts
from tiltyard.cluster.applications import Applications
from tiltyard.cluster.connection import Cluster, answers
from tiltyard.cluster.faults import as_fault
from tiltyard.cluster.jobs import Jobs
from tiltyard.cluster.mailbox import Report
from tiltyard.cluster.names import Names
from tiltyard.errors import Fault, InputError, Outage
from tiltyard.lifecycle.reach import artifacts_on_cluster
from tiltyard.lifecycle.slots import may_start, must_yield, places_in_queue
from tiltyard.lifecycle.stages.answer import Answer
from tiltyard.lifecycle.stages.deploy import Chat, Deploy
from tiltyard.lifecycle.stages.jobs import Measure, Quantize
from tiltyard.lifecycle.stages.preflight import Preflight
from tiltyard.lifecycle.stages.release import Release
from tiltyard.lifecycle.stages.scoring import Scoring
from tiltyard.lifecycle.stages.site import Site, Stage
from tiltyard.lifecycle.steps import Move, Run, Settle, holds_cluster, is_done, next_step, should_retry
from tiltyard.narration import remark
from tiltyard.settings import Settings
from tiltyard.state import artifacts_location
from tiltyard.store.entries import Attempt, Entry, Wish
from tiltyard.store.statuses import Status
from tiltyard.store.store import Store

_DAY = 86_400
_SHUTDOWN_SECONDS = 10
_OUTAGE_SECONDS = 300
_EXPIRY_AGAIN_SECONDS = 300


def open_site(store: Store, cluster: Cluster) -> Site:
    names = Names(store.id)
    artifacts = artifacts_on_cluster(artifacts_location(), f"{names.store}.caches")
    return Site(store, artifacts, cluster, names, Jobs(cluster, names), Applications(cluster))


def stages_on(site: Site) -> dict[str, Stage]:
    return {
        "preflight": Preflight(site),
        "quantize": Quantize(site),
        "deploy": Deploy(site),
        "stress": Measure(site, "stress"),
        "sweep": Measure(site, "sweep"),
        "answer": Answer(site),
        "chat": Chat(site),
        "retire": Release(site),
        "safety": Scoring(site),
        "battles": Scoring(site),
        "teardown": Release(site),
        "release": Release(site),
    }


class Driver:
    def __init__(
        self, store: Store, artifacts: Artifacts, stages: dict[str, Stage], cluster: Cluster
    ) -> None:
        self._store = store
        self._artifacts = artifacts
        self._stages = stages
        self._cluster = cluster
        self._places: dict[str, int] = {}  # The place in the queue that each log last gave.
        self._out_since: dict[int, float] = {}  # By attempt.
        self._expiry_not_before = 0.0

    def take_over(self) -> None:
        """Adopts what an earlier driver left, unless that is still running on a cluster out of our reach."""
        unfinished = [entry for entry in self._store.unsettled() if entry.cluster_address]
        for entry in unfinished:
            address = entry.cluster_address
            if address and address != self._cluster.address and holds_cluster(entry) and _stays_up(address):
                raise Fault(
                    f"{entry.id} of this store is unfinished on the Ray cluster at {address}. "
                    f"Run with RAY_ADDRESS={address}, so that it can be released."
                )
        for entry in unfinished:
            if _has_replica(entry) and entry.cluster_address != self._cluster.address:
                self.stop(entry, "its replica went with the last cluster.")
            self._store.adopt(self._store.get(entry.id), self._cluster.address)

    def stop(self, entry: Entry, reason: str) -> None:
        """Notes that what it has on the cluster is gone, through no fault of its own."""
        if entry.running:
            self._store.finish(entry.running, "stopped", reason)
        elif _has_replica(entry):
            self._begin(entry, "deploy")

    def tick(self) -> None:
        """Move every unsettled submission one step; never wait for one of them."""
        unsettled = self._store.unsettled()
        for entry in unsettled.copy():
            match next_step(entry, time.time(), must_yield(entry, unsettled, time.time())):
                case Run(stage) if attempt := entry.running:
                    if attempt.stage == stage:
                        self._poll(entry, attempt)
                    else:
                        self._store.finish(attempt, "stopped", f"{stage} comes first.")
                    continue
                case Run(stage, not_before):
                    if time.time() < not_before or not may_start(entry, stage, unsettled):
                        self._say_place(entry, unsettled)
                        continue
                    self._begin(entry, stage)
                case Move(status, reason):
                    self._move(entry, status, reason)
                case Settle():
                    self._settle(entry)
            unsettled = self._store.unsettled()

    def expire(self, settings: Settings) -> None:
        """Tears down what the service has kept for long enough, and deletes the weights that are due."""
        for entry in self._store.kept_since(time.time() - settings.teardown_after_days * _DAY):
            self._store.wish(
                entry, Wish(action="teardown", by="the setting teardown_after_days", at=time.time())
            )
        self._expire_artifacts(settings.artifact_retention_days)

    def _begin(self, entry: Entry, stage: str) -> None:
        self._places.pop(entry.id, None)
        if stage == "preflight":
            self._store.apply_settings(entry.id, self._fitted(entry.settings))
        if stage == "chat":
            self._store.events.add(entry, "finished")
        if entry.cluster_address != self._cluster.address:
            self._store.adopt(entry, self._cluster.address)
        number = 1 + sum(attempt.stage == stage for attempt in entry.attempts)
        self._store.begin(entry, stage, number, self._stages[stage].ray_name(entry, number))

    def _fitted(self, settings: Settings) -> Settings:
        gpus = self._cluster.most_gpus()
        if self._cluster.is_fixed and 0 < gpus < (settings.gpus or 0):
            # More slots than GPUs would leave a job waiting in Ray, where no replica makes way for it.
            settings = settings.model_copy(update={"gpus": gpus})
        return settings.for_hardware(gpus)

    def _say_place(self, entry: Entry, unsettled: list[Entry]) -> None:
        place = places_in_queue(unsettled).get(entry.id) if is_done(entry, "preflight") else None
        if place and place != self._places.get(entry.id):
            wanted = "a GPU" if entry.settings.gpus else "the machine"
            self._store.log(entry.id, f"Waiting for {wanted}, at place {place} in the queue.")
            self._places[entry.id] = place

    def _move(self, entry: Entry, status: Status, reason: str) -> None:
        if attempt := entry.running:
            if status is Status.FAILED:
                self._store.finish(attempt, "failed", reason)
            elif attempt.stage == "chat":
                self._store.finish(attempt, "done")
            else:
                self._store.finish(attempt, "stopped", reason)
        self._store.move(entry, status, reason)

    def _settle(self, entry: Entry) -> None:
        self._places.pop(entry.id, None)
        if entry.status is Status.FAILED and holds_cluster(entry):
            cause = entry.attempts[-1].error
            self._store.log(entry.id, f"Parts of it may still be on the cluster: {cause}", "ERROR")
        is_cancelled = entry.wish and (entry.wish.action == "teardown" or not is_done(entry, "answer"))
        if entry.error is None and not is_cancelled:
            self._store.events.add(entry, "finished")
        self._store.settle(entry)
        self._expire_artifacts(entry.settings.artifact_retention_days)

    def _poll(self, entry: Entry, attempt: Attempt) -> None:
        try:
            report = self._stages[attempt.stage].poll(entry, attempt)
            self._out_since.pop(attempt.id, None)
        except Outage as outage:
            report = None if self._waits_out(entry, attempt, outage) else Report(fault=outage)
        except Exception as error:
            if not isinstance(error, Fault | InputError):
                self._store.log(entry.id, traceback.format_exc().strip(), "WARNING")
            report = Report(fault=as_fault(error))
        if report is None and time.time() > attempt.deadline:
            limit = f"{entry.settings.stage_timeout:g} s (the setting stage_timeout)"
            report = Report(fault=Fault(f"The stage {attempt.stage} did not finish within {limit}."))
        if report is None:
            return
        if report.fault is None:
            self._store.finish(attempt, "done", None, report.result, report.requests)
        elif should_retry(entry, attempt, report.fault):
            self._store.finish(attempt, "retried", report.fault.message, report.result, report.requests)
        else:
            self._store.finish(attempt, "failed", report.fault.message, report.result, report.requests)

    def _waits_out(self, entry: Entry, attempt: Attempt, outage: Outage) -> bool:
        """Polling again loses nothing, and retries would all be spent within seconds."""
        if attempt.id not in self._out_since:
            self._store.log(entry.id, f"Waiting, for up to {_OUTAGE_SECONDS} s: {outage}", "WARNING")
            self._out_since[attempt.id] = time.time()
        return time.time() < self._out_since[attempt.id] + _OUTAGE_SECONDS

    def _expire_artifacts(self, retention_days: float) -> None:
        if time.time() < self._expiry_not_before:
            return
        for key in self._store.artifacts_unused_since(time.time() - retention_days * _DAY):
            try:
                self._artifacts.delete(key, Names(self._store.id).store)
            except Exception as error:
                fault = as_fault(error)
                remark(f"The artifact {key} is due, and will be deleted later: {fault}")
                self._expiry_not_before = time.time() + _EXPIRY_AGAIN_SECONDS
                if fault.passing:  # The others would each take as long to fail.
                    return
            else:
                self._store.forget_artifact(key)


def _has_replica(entry: Entry) -> bool:
    return entry.status in (Status.PENDING, Status.DEPLOYED) and is_done(entry, "deploy")


def _stays_up(address: str) -> bool:
    """A killed run's own cluster takes a moment to go."""
    deadline = time.monotonic() + _SHUTDOWN_SECONDS
    while answers(address):
        if time.monotonic() > deadline:
            return True
        time.sleep(0.5)
    return False
