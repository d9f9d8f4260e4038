"""Preflight runs in the driver, on a thread, because it waits for the Hub."""

import asyncio
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager

from huggingface_hub import is_offline_mode
from pydantic import SecretStr

from tiltyard.arena.prompts import PROVOKING_FILE
from tiltyard.chat.conversation_files import read_conversations
from tiltyard.cluster.gpus import cluster_gpu
from tiltyard.cluster.output import StageOutput
from tiltyard.engines.hardware import host_memory
from tiltyard.engines.imports import gc_paused
from tiltyard.errors import Fault
from tiltyard.files.locations import is_s3
from tiltyard.lifecycle.api_restrictions import may_use_hub_login, refuse_pickles
from tiltyard.lifecycle.artifact_access import has_artifact_access, require_artifact_access, worker_memory
from tiltyard.lifecycle.plan import ModelPlan
from tiltyard.lifecycle.preflight.placement import Placement
from tiltyard.lifecycle.preflight.planning import check_room_for_judge, preflight
from tiltyard.lifecycle.preflight.scorer_placement import describe_place, place_scorer
from tiltyard.lifecycle.retries import should_retry
from tiltyard.lifecycle.stage_results import ArenaPlan, Plan
from tiltyard.lifecycle.stages.clients import DriverClients
from tiltyard.lifecycle.stages.context import StageContext
from tiltyard.lifecycle.stages.runner import StageRunner
from tiltyard.scorers.choice import choose_scorer
from tiltyard.scorers.identity import Scorer
from tiltyard.scorers.placement import ScorerPlacement
from tiltyard.settings.gpu_types import KNOWN
from tiltyard.settings.sections import SCORER_ROLES, ScorerRole
from tiltyard.settings.stored import ResolvedSettings
from tiltyard.store.state import Attempt, SubmissionState
from tiltyard.submissions.base import BaseSubmission
from tiltyard.submissions.endpoint_model import EndpointModel
from tiltyard.submissions.served_model import ServedModel, require_weights_of

_IMPORT_SECONDS = 120


class Preflight(StageRunner):
    def __init__(self, context: StageContext) -> None:
        super().__init__(context)
        self._plans: dict[int, Future[Plan]] = {}
        self._lock = threading.Lock()

    def poll(self, state: SubmissionState, attempt: Attempt) -> StageOutput | None:
        if attempt.id not in self._plans:
            self._plans[attempt.id] = Future()
            # A daemon, so that a download that hangs cannot keep the process from ending.
            threading.Thread(
                target=self._check, args=(state, attempt, self._plans[attempt.id]), daemon=True
            ).start()
        if not self._plans[attempt.id].done():
            return None
        plan = self._plans.pop(attempt.id).result()
        if isinstance(plan, ModelPlan):  # The slots, the cost and the record go by the settings.
            self.context.store.apply_settings(state.id, _with_split(state, plan))
        return StageOutput(plan)

    def warm_up(self) -> None:
        """Imports transformers in the background, so that a service's first preflight is quick too."""

        def load() -> None:
            with self._importing(), gc_paused():
                from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedModel  # noqa: F401

        threading.Thread(target=load, daemon=True).start()

    @contextmanager
    def _importing(self) -> Iterator[None]:
        """Locks transformers' lazy imports, which are not thread-safe. After a timeout they are done."""
        has_lock = self._lock.acquire(timeout=_IMPORT_SECONDS)
        try:
            yield
        finally:
            if has_lock:
                self._lock.release()

    def _check(self, state: SubmissionState, attempt: Attempt, future: Future[Plan]) -> None:
        try:
            plan = self._plan(state)
            arena = self._arena(state, attempt) if state.resolved.arena_prompts else None
            if state.variants and arena:
                check_room_for_judge(arena, plan, state.resolved)
            future.set_result(plan.model_copy(update={"arena": arena}))
        except Exception as error:
            future.set_exception(error)

    def _plan(self, state: SubmissionState) -> Plan:
        submission: BaseSubmission = state.submission
        match submission:
            case ServedModel():
                return self._plan_model(state, submission)
            case EndpointModel(endpoint=endpoint, generation_params=params):
                return asyncio.run(DriverClients(self.context, state).greet(endpoint, params))
            case _:
                return Plan()

    def _plan_model(self, state: SubmissionState, model: ServedModel) -> ModelPlan:
        context, store = self.context, self.context.store
        context.require_gpus(state.resolved)
        require_artifact_access(context.artifacts.location, context.cluster, state.resolved)
        token, placement = store.hf_token(state.id), self._placement(state)
        conversations = store.conversations(state.conversations.fingerprint)
        submission = model.model_copy(update={"hf_token": token and SecretStr(token)})
        guests = [other.submission for other in store.run_of(state) if other.host == state.id]
        variants = list(map(require_weights_of, [*(state.variants or ()), *guests]))
        with self._importing():
            plan = preflight(
                submission, state.resolved, context.log(state), placement, conversations, variants
            )
        if not state.policy.is_trusted:
            refuse_pickles(plan, state.settings)
        context.require_gpus(_with_split(state, plan))
        store.use_artifacts(state.id, plan.keys)
        return plan

    def _placement(self, state: SubmissionState) -> Placement:
        context, settings, nodes = self.context, state.resolved, self.context.cluster.gpus_by_node()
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
            over_api=not state.policy.is_trusted,
            hub_login=may_use_hub_login(context.store, state),
        )

    def _arena(self, state: SubmissionState, attempt: Attempt) -> ArenaPlan:
        provoking = self.context.store.add_conversations("provoking", read_conversations(PROVOKING_FILE))
        scorers, placements = {}, {}
        for role in SCORER_ROLES:
            if placed := self._scorer(state, attempt, role):
                scorers[role], placements[role] = placed
        return ArenaPlan(
            judge=scorers.get("judge"),
            safety=scorers.get("safety"),
            provoking=provoking.fingerprint,
            placements=placements,
        )

    def _scorer(
        self, state: SubmissionState, attempt: Attempt, role: ScorerRole
    ) -> tuple[Scorer, ScorerPlacement] | None:
        """The role's scorer. One that the user chose must work; a default that cannot be had is None."""
        try:
            with self._importing():
                scorer = choose_scorer(role, state.settings)
                return scorer, ScorerPlacement() if scorer.url else self._place(state, scorer)
        except Fault as fault:
            if (choice := state.settings.scorer(role)).model:
                raise Fault(f"The setting {choice.owner}_model: {fault}", fault.transient) from None
            if should_retry(state, attempt, fault):
                raise
            later = f"`tiltyard judge {state.id}` can score the replies later."
            self.context.store.log(
                state.id, f"It goes without the default {role} model: {fault} {later}", "WARNING"
            )
            return None

    def _place(self, state: SubmissionState, scorer: Scorer) -> ScorerPlacement:
        context, settings, hardware = self.context, state.resolved, self._placement(state)
        placement, location = place_scorer(scorer, settings, hardware), context.artifacts.location
        is_folder = any(source.is_folder for source in scorer.sources)
        if not scorer.is_chat_model:
            # Weights that another node may be unable to get are no reason to fail, as the CPU will do.
            is_stranded = is_folder and not has_artifact_access(location, context.cluster, settings)
            is_offline = is_offline_mode() and not is_folder and context.cluster.spans_nodes(True)
            return ScorerPlacement() if is_stranded or is_offline else placement
        if placement.gpus and is_folder:
            require_artifact_access(location, context.cluster, settings)
        context.require_scorer_gpus(placement.gpus)
        context.store.log(
            state.id, f"The {scorer.role} model is {scorer}, {describe_place(placement, hardware)}."
        )
        return placement


def _with_split(state: SubmissionState, plan: ModelPlan) -> ResolvedSettings:
    changes = {"tensor_parallel": plan.tensor_parallel}
    if plan.variants:  # They share one reward model, and the winner keeps the window that it won with.
        changes["reward_max_tokens"] = state.settings.reward_window(
            plan.submission.generation_params.context_tokens
        )
    return state.resolved.model_copy(update=changes)
