"""Preflight runs in the driver, on a thread, because it waits for the Hub."""

import asyncio
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from pydantic import SecretStr

from tiltyard.arena.prompts import PROVOKING
from tiltyard.chat.conversation_files import read_conversations
from tiltyard.cluster.gpus import cluster_gpu
from tiltyard.cluster.output import StageOutput
from tiltyard.engines.hardware import host_memory
from tiltyard.engines.imports import without_collection
from tiltyard.errors import Fault
from tiltyard.files.locations import is_s3
from tiltyard.lifecycle.artifact_access import require_artifact_access, worker_memory
from tiltyard.lifecycle.plan import ArenaPlan
from tiltyard.lifecycle.preflight.placement import Placement
from tiltyard.lifecycle.preflight.planning import preflight
from tiltyard.lifecycle.restrictions import may_use_hub_login, refuse_pickles
from tiltyard.lifecycle.stages.context import StageContext
from tiltyard.lifecycle.stages.endpoint import check_endpoint
from tiltyard.lifecycle.steps import should_retry
from tiltyard.scorers.choice import choose_scorer
from tiltyard.scorers.identity import Scorer, ScorerRole
from tiltyard.settings.gpu_types import KNOWN
from tiltyard.store.state import Attempt, SubmissionState

_IMPORT_SECONDS = 120


class Preflight:
    def __init__(self, context: StageContext) -> None:
        self._context = context
        self._plans: dict[int, Future[dict[str, Any]]] = {}
        self._lock = threading.Lock()

    def ray_name(self, state: SubmissionState, number: int) -> None:
        return None

    def poll(self, state: SubmissionState, attempt: Attempt) -> StageOutput | None:
        if attempt.id not in self._plans:
            self._plans[attempt.id] = Future()
            # A daemon, so that a download that hangs cannot keep the process from ending.
            threading.Thread(
                target=self._check, args=(state, attempt, self._plans[attempt.id]), daemon=True
            ).start()
        if not self._plans[attempt.id].done():
            return None
        found = self._plans.pop(attempt.id).result()
        if split := found.get("tensor_parallel"):  # The slots, the cost and the record go by the settings.
            self._context.store.apply_settings(
                state.id, state.settings.model_copy(update={"tensor_parallel": split})
            )
        return StageOutput(found)

    def warm_up(self) -> None:
        """Imports what a check needs, in the background, so that a service's first one is quick too."""

        def load() -> None:
            with self._turn(), without_collection():
                from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedModel  # noqa: F401

        threading.Thread(target=load, daemon=True).start()

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """transformers' lazy imports are not safe on two threads. Whoever takes longer is past them."""
        has_lock = self._lock.acquire(timeout=_IMPORT_SECONDS)
        try:
            yield
        finally:
            if has_lock:
                self._lock.release()

    def _check(self, state: SubmissionState, attempt: Attempt, plans: Future[dict[str, Any]]) -> None:
        try:
            is_endpoint = state.submission.endpoint is not None
            found = asyncio.run(check_endpoint(self._context, state)) if is_endpoint else self._model(state)
            if state.settings.arena_prompts:
                found["arena"] = self._arena(state, attempt).model_dump(mode="json")
            plans.set_result(found)
        except Exception as error:
            plans.set_exception(error)

    def _model(self, state: SubmissionState) -> dict[str, Any]:
        context, store = self._context, self._context.store
        context.require_gpus(state)
        require_artifact_access(context.artifacts.location, context.cluster, state.settings)
        token, place = store.hf_token(state.id), self._place(state)
        conversations = store.conversations(state.conversations.fingerprint)
        submission = state.submission.model_copy(update={"hf_token": token and SecretStr(token)})
        with self._turn():
            plan = preflight(submission, state.settings, context.log(state), place, conversations)
        if state.origin == "api":
            refuse_pickles(plan, state.settings)
        settings = state.settings.model_copy(update={"tensor_parallel": plan.tensor_parallel})
        context.require_gpus(replace(state, settings=settings))
        store.use_artifacts(state.id, plan.keys)
        return plan.model_dump(mode="json")

    def _place(self, state: SubmissionState) -> Placement:
        context, settings, nodes = self._context, state.settings, self._context.cluster.gpus_by_node()
        gpu = KNOWN[settings.gpu_type] if settings.gpu_type else None
        if settings.gpus and any(nodes) and not gpu:
            gpu = cluster_gpu(f"{context.names.application(state.id)}.preflight")
        is_alone = context.cluster.is_one_machine()
        return Placement(
            gpu=gpu,
            gpus_on_a_node=settings.gpus_per_node or max(nodes, default=0) or None,
            host_memory=host_memory() if is_alone else None,
            worker_memory=worker_memory(context.cluster, settings),
            artifacts=context.artifacts,
            # With S3, the disks that matter are those of the workers.
            sees_disks=is_alone or not is_s3(context.artifacts.location),
            over_api=state.origin == "api",
            hub_login=may_use_hub_login(context.store, state),
        )

    def _arena(self, state: SubmissionState, attempt: Attempt) -> ArenaPlan:
        provoking = self._context.store.add_conversations("provoking", read_conversations(PROVOKING))
        judge, safety = self._scorer(state, attempt, "judge"), self._scorer(state, attempt, "safety")
        return ArenaPlan(judge=judge, safety=safety, provoking=provoking.fingerprint)

    def _scorer(self, state: SubmissionState, attempt: Attempt, role: ScorerRole) -> Scorer | None:
        """One that the user chose must work. The lack of a default need not cost them the other figures."""
        try:
            with self._turn():
                return choose_scorer(role, state.settings)
        except Fault as fault:
            if getattr(state.settings, f"{role}_model"):
                raise Fault(f"The setting {role}_model: {fault}", fault.transient) from None
            if should_retry(state, attempt, fault):
                raise
            later = f"`tiltyard judge {state.id}` can score the replies later."
            self._context.store.log(
                state.id, f"It goes without the default {role} model: {fault} {later}", "WARNING"
            )
            return None
