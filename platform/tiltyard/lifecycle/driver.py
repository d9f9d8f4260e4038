"""The driver: it compares the store with the cluster, and takes the next step for each submission.

No part of a submission's life is held in a call stack, so a new driver goes on where the last one died.
"""

import time
import traceback
from collections.abc import Mapping

from tiltyard.artifacts.artifact_store import ArtifactStore
from tiltyard.cluster.connection import Cluster, GpuSupply, is_listening
from tiltyard.cluster.faults import as_fault
from tiltyard.cluster.names import Names
from tiltyard.cluster.output import StageOutput
from tiltyard.errors import Fault, InputError, Outage
from tiltyard.lifecycle.cluster_need import is_on_cluster, needs_cluster
from tiltyard.lifecycle.history import has_plan, has_replica, must_have_gpus, stage_of
from tiltyard.lifecycle.retries import should_retry
from tiltyard.lifecycle.sample_size import sized
from tiltyard.lifecycle.scorer_slots import gets_gpus, reason_to_move
from tiltyard.lifecycle.slots import may_start, must_yield, places_in_queue
from tiltyard.lifecycle.stage import Stage
from tiltyard.lifecycle.stages.runner import StageRunner
from tiltyard.lifecycle.steps import (
    ChangeStatus,
    Finish,
    RunStage,
    next_step,
    stage_to_restore,
    was_cancelled,
)
from tiltyard.lifecycle.supply import supply_for
from tiltyard.progress import log_info
from tiltyard.settings.stored import ResolvedSettings, StoredSettings
from tiltyard.store.state import Attempt, AttemptOutcome, StopRequest, SubmissionState
from tiltyard.store.statuses import Status
from tiltyard.store.store import Store

_DAY = 86_400
_SHUTDOWN_SECONDS = 10
_OUTAGE_SECONDS = 300
_EXPIRY_AGAIN_SECONDS = 300


class Driver:
    def __init__(
        self,
        store: Store,
        artifacts: ArtifactStore | None,
        runners: Mapping[str, StageRunner],
        cluster: Cluster | None,
    ) -> None:
        """Without a cluster there are no artifacts either, as deleting one clears the nodes' caches."""
        self._store = store
        self._artifacts = artifacts
        self._runners = runners
        self._cluster = cluster
        self._address = cluster.address if cluster else None
        self._runs_need_cluster: dict[
            tuple[str, float], bool
        ] = {}  # By a submission's id and time in the queue.
        self._places: dict[str, int] = {}  # The place in the queue that each log last gave.
        self._waiting_scorers: set[str] = set()  # The submissions whose logs say that their scorers wait.
        self._outage_since: dict[int, float] = {}  # When each attempt met its outage.
        self._expiry_not_before = 0.0

    def active(self) -> list[SubmissionState]:
        """The submissions that it drives. Without a cluster, it neither touches nor waits for the others."""
        return [
            state for state in self._store.active() if self._cluster or not self._run_needs_cluster(state)
        ]

    def take_over(self) -> None:
        """Adopts what an earlier driver left, unless that is still running on a cluster out of our reach."""
        unfinished = [state for state in self.active() if state.cluster_address or state.running]
        for state in unfinished:
            address = state.cluster_address
            if address and address != self._address and is_on_cluster(state) and _stays_up(address):
                raise Fault(
                    f"{state.id} of this store is unfinished on the Ray cluster at {address}. "
                    f"Run with RAY_ADDRESS={address}, so that it can be released."
                )
        for state in unfinished:
            if has_replica(state) and state.cluster_address != self._address:
                self.record_lost_work(state, "its replica went with the last cluster.")
            self._adopt(self._store.get(state.id))

    def record_lost_work(self, state: SubmissionState, reason: str) -> None:
        """Records that the submission's work on the cluster is gone, through no fault of its own."""
        if state.running:
            self._store.finish_attempt(state.running, "stopped", reason)
        elif stage := stage_to_restore(state):
            self._begin(state, stage)

    def tick(self) -> None:
        """Moves every active submission one step, and waits for none of them."""
        active = self.active()
        supply = self._cluster.gpu_supply if self._cluster else lambda: GpuSupply(up=0, idle=0)
        for state in active.copy():
            match next_step(state, time.time(), must_yield(state, active, time.time())):
                case RunStage(stage) if attempt := state.running:
                    if attempt.stage != stage.name:
                        self._store.finish_attempt(attempt, "stopped", f"{stage.name} comes first.")
                    elif move := reason_to_move(state, stage, active, supply):
                        self._store.finish_attempt(attempt, "stopped", move)
                    else:
                        self._poll(state, attempt)
                    continue
                case RunStage(stage, not_before):
                    if time.time() < not_before or not may_start(state, stage, active):
                        self._log_place(state, active)
                        continue
                    scores_on_gpus = gets_gpus(state, stage, active, supply)
                    if must_have_gpus(state, stage) and not scores_on_gpus:
                        self._log_waiting_scorer(state, stage)
                        continue
                    self._begin(state, stage, scores_on_gpus)
                case ChangeStatus(status, reason):
                    self._change_status(state, status, reason)
                case Finish():
                    self._finish(state)
            active = self.active()

    def expire(self, settings: StoredSettings) -> None:
        """Tears down the service's long-idle submissions, and deletes the weights that are due."""
        for state in self._store.idle_since(time.time() - settings.teardown_after_days * _DAY):
            request = StopRequest(action="teardown", by="the setting teardown_after_days", at=time.time())
            self._store.request_stop(state, request)
        self._expire_artifacts(settings.artifact_retention_days)

    def _run_needs_cluster(self, state: SubmissionState) -> bool:
        """A run stays together: its submissions wait for each other, and the cluster's GPUs size them all."""
        if (key := (state.id, state.queued_at)) not in self._runs_need_cluster:
            self._runs_need_cluster[key] = any(map(needs_cluster, self._store.run_of(state)))
        return self._runs_need_cluster[key] or needs_cluster(state)

    def _adopt(self, state: SubmissionState) -> None:
        if self._address is not None:
            self._store.adopt(state.id, self._address)
        if attempt := state.running:  # Time without a driver does not count against a stage.
            message = f"A new driver takes over, during {attempt.stage}."
            self._store.renew(attempt, stage_of(attempt).timeout(state), message)

    def _begin(self, state: SubmissionState, stage: Stage, scores_on_gpus: bool = False) -> None:
        self._places.pop(state.id, None)
        self._waiting_scorers.discard(state.id)
        if state.status is Status.PENDING and not has_plan(state):
            self._store.apply_settings(state.id, self._resolve(state))
        if stage.open_ended:
            self._store.events.add(state, "finished")
        if state.cluster_address != self._address:
            self._adopt(state)
        ray_name = None
        if scores_on_gpus or not stage.scorer:  # The name is how the store knows that a scorer has GPUs.
            ray_name = self._runners[stage.name].ray_name(state, state.next_attempt_number(stage.name))
        self._store.begin_attempt(state, stage.name, ray_name, stage.timeout(state))

    def _resolve(self, state: SubmissionState) -> ResolvedSettings:
        settings, gpus = state.settings, self._cluster.most_gpus() if self._cluster else 0
        if self._cluster and self._cluster.is_fixed and 0 < gpus < (settings.gpus or 0):
            # More slots than GPUs would leave a job waiting in Ray, where no replica makes way for it.
            settings = settings.model_copy(update={"gpus": gpus})
        lineup, is_service = self._store.lineup_of(state), state.policy.uses_service_config
        return sized(settings, lineup, state.conversations, gpus, is_service, supply_for(self._store, state))

    def _log_place(self, state: SubmissionState, active: list[SubmissionState]) -> None:
        place = places_in_queue(active).get(state.id) if has_plan(state) else None
        if place and place != self._places.get(state.id):
            wanted = "a GPU" if state.settings.gpus else "the machine"
            self._store.log(state.id, f"Waiting for {wanted}, at place {place} in the queue.")
            self._places[state.id] = place

    def _log_waiting_scorer(self, state: SubmissionState, stage: Stage) -> None:
        if state.id not in self._waiting_scorers:
            self._store.log(state.id, f"Its {stage.scorer} model waits for a GPU that no contestant needs.")
            self._waiting_scorers.add(state.id)

    def _change_status(self, state: SubmissionState, status: Status, reason: str) -> None:
        if attempt := state.running:
            if status is Status.FAILED:
                self._store.finish_attempt(attempt, "failed", reason)
            elif stage_of(attempt).open_ended:
                self._store.finish_attempt(attempt, "done")
            else:
                self._store.finish_attempt(attempt, "stopped", reason)
        self._store.set_status(state, status, reason)

    def _finish(self, state: SubmissionState) -> None:
        self._places.pop(state.id, None)
        if state.status is Status.FAILED and is_on_cluster(state):
            cause = state.attempts[-1].error
            self._store.log(state.id, f"Parts of it may still be on the cluster: {cause}", "ERROR")
        if state.error is None and not was_cancelled(state):
            self._store.events.add(state, "finished")
        self._store.finish(state)
        self._expire_artifacts(state.settings.artifact_retention_days)

    def _poll(self, state: SubmissionState, attempt: Attempt) -> None:
        try:
            output = self._runners[attempt.stage].poll(state, attempt)
            self._outage_since.pop(attempt.id, None)
        except Outage as outage:
            output = None if self._waits_out(state, attempt, outage) else StageOutput(fault=outage)
        except Exception as error:
            if not isinstance(error, Fault | InputError):
                self._store.log(state.id, traceback.format_exc().strip(), "WARNING")
            output = StageOutput(fault=as_fault(error))
        if output is None and time.time() > attempt.deadline:
            limit = f"{state.settings.stage_timeout:g} s (the setting stage_timeout)"
            output = StageOutput(fault=Fault(f"The stage {attempt.stage} did not finish within {limit}."))
        if output is None:
            return
        outcome: AttemptOutcome = "done"
        if fault := output.fault:
            outcome = "retried" if should_retry(state, attempt, fault) else "failed"
        error_message = fault.message if fault else None
        self._store.finish_attempt(attempt, outcome, error_message, output.result, output.requests)

    def _waits_out(self, state: SubmissionState, attempt: Attempt, outage: Outage) -> bool:
        """Whether to go on polling through an outage, which would use up the retries within seconds."""
        if attempt.id not in self._outage_since:
            self._store.log(state.id, f"Waiting, for up to {_OUTAGE_SECONDS} s: {outage}", "WARNING")
            self._outage_since[attempt.id] = time.time()
        return time.time() < self._outage_since[attempt.id] + _OUTAGE_SECONDS

    def _expire_artifacts(self, retention_days: float) -> None:
        if self._artifacts is None or time.time() < self._expiry_not_before:
            return
        for key in self._store.artifacts_unused_since(time.time() - retention_days * _DAY):
            try:
                self._artifacts.delete(key, Names(self._store.id).store)
            except Exception as error:
                fault = as_fault(error)
                log_info(f"The artifact {key} has expired, but cannot be deleted yet: {fault}")
                self._expiry_not_before = time.time() + _EXPIRY_AGAIN_SECONDS
                if fault.transient:  # The others would each take as long to fail.
                    return
            else:
                self._store.forget_artifact(key)


def _stays_up(address: str) -> bool:
    """Whether the cluster still listens after the time that a killed run's Ray takes to shut down."""
    deadline = time.monotonic() + _SHUTDOWN_SECONDS
    while is_listening(address):
        if time.monotonic() > deadline:
            return True
        time.sleep(0.5)
    return False
