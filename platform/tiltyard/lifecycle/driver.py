"""The driver: it compares the store with the cluster, and takes the next step for each submission."""

import time
import traceback

from tiltyard.artifacts.artifact_store import ArtifactStore
from tiltyard.cluster.applications import Applications
from tiltyard.cluster.connection import Cluster, answers
from tiltyard.cluster.faults import as_fault
from tiltyard.cluster.jobs import Jobs
from tiltyard.cluster.names import Names
from tiltyard.cluster.output import StageOutput
from tiltyard.errors import Fault, InputError, Outage
from tiltyard.lifecycle.artifact_access import artifacts_on_cluster
from tiltyard.lifecycle.slots import may_start, must_yield, places_in_queue
from tiltyard.lifecycle.stages.answer import Answer
from tiltyard.lifecycle.stages.context import StageContext, StageRunner
from tiltyard.lifecycle.stages.deploy import Chat, Deploy
from tiltyard.lifecycle.stages.jobs import Measure, Quantize
from tiltyard.lifecycle.stages.preflight import Preflight
from tiltyard.lifecycle.stages.release import Release
from tiltyard.lifecycle.stages.scoring import Scoring
from tiltyard.lifecycle.steps import (
    ChangeStatus,
    Finish,
    RunStage,
    holds_cluster,
    is_done,
    next_step,
    should_retry,
)
from tiltyard.progress import log_info
from tiltyard.settings.operator import Settings
from tiltyard.settings.storage import artifacts_location
from tiltyard.store.state import Attempt, StopRequest, SubmissionState
from tiltyard.store.statuses import Status
from tiltyard.store.store import Store

_DAY = 86_400
_SHUTDOWN_SECONDS = 10
_OUTAGE_SECONDS = 300
_EXPIRY_AGAIN_SECONDS = 300


def open_site(store: Store, cluster: Cluster) -> StageContext:
    names = Names(store.id)
    artifacts = artifacts_on_cluster(artifacts_location(), f"{names.store}.caches")
    return StageContext(store, artifacts, cluster, names, Jobs(cluster, names), Applications(cluster))


def stages_on(context: StageContext) -> dict[str, StageRunner]:
    return {
        "preflight": Preflight(context),
        "quantize": Quantize(context),
        "deploy": Deploy(context),
        "stress": Measure(context, "stress"),
        "sweep": Measure(context, "sweep"),
        "answer": Answer(context),
        "chat": Chat(context),
        "retire": Release(context),
        "safety": Scoring(context),
        "battles": Scoring(context),
        "teardown": Release(context),
        "release": Release(context),
    }


class Driver:
    def __init__(
        self, store: Store, artifacts: ArtifactStore, stages: dict[str, StageRunner], cluster: Cluster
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
        unfinished = [state for state in self._store.unsettled() if state.cluster_address]
        for state in unfinished:
            address = state.cluster_address
            if address and address != self._cluster.address and holds_cluster(state) and _stays_up(address):
                raise Fault(
                    f"{state.id} of this store is unfinished on the Ray cluster at {address}. "
                    f"Run with RAY_ADDRESS={address}, so that it can be released."
                )
        for state in unfinished:
            if _has_replica(state) and state.cluster_address != self._cluster.address:
                self.stop(state, "its replica went with the last cluster.")
            self._store.adopt(self._store.get(state.id), self._cluster.address)

    def stop(self, state: SubmissionState, reason: str) -> None:
        """Notes that what it has on the cluster is gone, through no fault of its own."""
        if state.running:
            self._store.finish(state.running, "stopped", reason)
        elif _has_replica(state):
            self._begin(state, "deploy")

    def tick(self) -> None:
        """Move every unsettled submission one step; never wait for one of them."""
        unsettled = self._store.unsettled()
        for state in unsettled.copy():
            match next_step(state, time.time(), must_yield(state, unsettled, time.time())):
                case RunStage(stage) if attempt := state.running:
                    if attempt.stage == stage:
                        self._poll(state, attempt)
                    else:
                        self._store.finish(attempt, "stopped", f"{stage} comes first.")
                    continue
                case RunStage(stage, not_before):
                    if time.time() < not_before or not may_start(state, stage, unsettled):
                        self._say_place(state, unsettled)
                        continue
                    self._begin(state, stage)
                case ChangeStatus(status, reason):
                    self._move(state, status, reason)
                case Finish():
                    self._settle(state)
            unsettled = self._store.unsettled()

    def expire(self, settings: Settings) -> None:
        """Tears down what the service has kept for long enough, and deletes the weights that are due."""
        for state in self._store.kept_since(time.time() - settings.teardown_after_days * _DAY):
            self._store.request_stop(
                state, StopRequest(action="teardown", by="the setting teardown_after_days", at=time.time())
            )
        self._expire_artifacts(settings.artifact_retention_days)

    def _begin(self, state: SubmissionState, stage: str) -> None:
        self._places.pop(state.id, None)
        if stage == "preflight":
            self._store.apply_settings(state.id, self._fitted(state.settings))
        if stage == "chat":
            self._store.events.add(state, "finished")
        if state.cluster_address != self._cluster.address:
            self._store.adopt(state, self._cluster.address)
        number = 1 + sum(attempt.stage == stage for attempt in state.attempts)
        self._store.begin(state, stage, number, self._stages[stage].ray_name(state, number))

    def _fitted(self, settings: Settings) -> Settings:
        gpus = self._cluster.most_gpus()
        if self._cluster.is_fixed and 0 < gpus < (settings.gpus or 0):
            # More slots than GPUs would leave a job waiting in Ray, where no replica makes way for it.
            settings = settings.model_copy(update={"gpus": gpus})
        return settings.for_hardware(gpus)

    def _say_place(self, state: SubmissionState, unsettled: list[SubmissionState]) -> None:
        place = places_in_queue(unsettled).get(state.id) if is_done(state, "preflight") else None
        if place and place != self._places.get(state.id):
            wanted = "a GPU" if state.settings.gpus else "the machine"
            self._store.log(state.id, f"Waiting for {wanted}, at place {place} in the queue.")
            self._places[state.id] = place

    def _move(self, state: SubmissionState, status: Status, reason: str) -> None:
        if attempt := state.running:
            if status is Status.FAILED:
                self._store.finish(attempt, "failed", reason)
            elif attempt.stage == "chat":
                self._store.finish(attempt, "done")
            else:
                self._store.finish(attempt, "stopped", reason)
        self._store.move(state, status, reason)

    def _settle(self, state: SubmissionState) -> None:
        self._places.pop(state.id, None)
        if state.status is Status.FAILED and holds_cluster(state):
            cause = state.attempts[-1].error
            self._store.log(state.id, f"Parts of it may still be on the cluster: {cause}", "ERROR")
        is_cancelled = state.stop_request and (
            state.stop_request.action == "teardown" or not is_done(state, "answer")
        )
        if state.error is None and not is_cancelled:
            self._store.events.add(state, "finished")
        self._store.settle(state)
        self._expire_artifacts(state.settings.artifact_retention_days)

    def _poll(self, state: SubmissionState, attempt: Attempt) -> None:
        try:
            report = self._stages[attempt.stage].poll(state, attempt)
            self._out_since.pop(attempt.id, None)
        except Outage as outage:
            report = None if self._waits_out(state, attempt, outage) else StageOutput(fault=outage)
        except Exception as error:
            if not isinstance(error, Fault | InputError):
                self._store.log(state.id, traceback.format_exc().strip(), "WARNING")
            report = StageOutput(fault=as_fault(error))
        if report is None and time.time() > attempt.deadline:
            limit = f"{state.settings.stage_timeout:g} s (the setting stage_timeout)"
            report = StageOutput(fault=Fault(f"The stage {attempt.stage} did not finish within {limit}."))
        if report is None:
            return
        if report.fault is None:
            self._store.finish(attempt, "done", None, report.result, report.requests)
        elif should_retry(state, attempt, report.fault):
            self._store.finish(attempt, "retried", report.fault.message, report.result, report.requests)
        else:
            self._store.finish(attempt, "failed", report.fault.message, report.result, report.requests)

    def _waits_out(self, state: SubmissionState, attempt: Attempt, outage: Outage) -> bool:
        """Polling again loses nothing, and retries would all be spent within seconds."""
        if attempt.id not in self._out_since:
            self._store.log(state.id, f"Waiting, for up to {_OUTAGE_SECONDS} s: {outage}", "WARNING")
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
                log_info(f"The artifact {key} is due, and will be deleted later: {fault}")
                self._expiry_not_before = time.time() + _EXPIRY_AGAIN_SECONDS
                if fault.transient:  # The others would each take as long to fail.
                    return
            else:
                self._store.forget_artifact(key)


def _has_replica(state: SubmissionState) -> bool:
    return state.status in (Status.PENDING, Status.DEPLOYED) and is_done(state, "deploy")


def _stays_up(address: str) -> bool:
    """A killed run's own cluster takes a moment to go."""
    deadline = time.monotonic() + _SHUTDOWN_SECONDS
    while answers(address):
        if time.monotonic() > deadline:
            return True
        time.sleep(0.5)
    return False
