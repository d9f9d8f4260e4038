"""Preflight runs in the driver, on a thread, because it waits for the Hub."""

import asyncio
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager

from tiltyard.arena.prompts import PROVOKING_FILE
from tiltyard.chat.conversation_files import read_conversations
from tiltyard.cluster.output import StageOutput
from tiltyard.engines.imports import gc_paused
from tiltyard.errors import Fault
from tiltyard.lifecycle.plan import ModelPlan
from tiltyard.lifecycle.preflight.planning import check_room_for_judge
from tiltyard.lifecycle.retries import should_retry
from tiltyard.lifecycle.stage_results import ArenaPlan, Plan
from tiltyard.lifecycle.stages.clients import DriverClients
from tiltyard.lifecycle.stages.context import StageContext
from tiltyard.lifecycle.stages.runner import StageRunner
from tiltyard.scorers.choice import choose_scorer
from tiltyard.scorers.identity import Scorer
from tiltyard.scorers.placement import ScorerPlacement
from tiltyard.settings.sections import SCORER_ROLES, ScorerRole
from tiltyard.settings.stored import ResolvedSettings
from tiltyard.store.state import Attempt, SubmissionState
from tiltyard.submissions.base import BaseSubmission
from tiltyard.submissions.endpoint_model import EndpointModel
from tiltyard.submissions.served_model import ServedModel

_IMPORT_SECONDS = 120


class Preflight(StageRunner):
    def __init__(self, context: StageContext) -> None:
        super().__init__(context)
        self._plans: dict[int, Future[Plan]] = {}
        self._lock = threading.Lock()

    def poll(self, state: SubmissionState, attempt: Attempt) -> StageOutput | None:
        if attempt.id not in self._plans:
            self._plans[attempt.id] = self.context.tasks.future()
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
                from tiltyard.lifecycle.stages.cluster_preflight import plan_model  # It imports Ray.

                return plan_model(self.context, state, submission, self._importing())
            case EndpointModel(endpoint=endpoint, generation_params=params):
                return asyncio.run(DriverClients(self.context, state).greet(endpoint, params))
            case _:
                return Plan()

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
                if scorer.url:
                    return scorer, ScorerPlacement()
                from tiltyard.lifecycle.stages.cluster_preflight import plan_scorer  # It imports Ray.

                return scorer, plan_scorer(self.context, state, scorer)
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


def _with_split(state: SubmissionState, plan: ModelPlan) -> ResolvedSettings:
    changes = {"tensor_parallel": plan.tensor_parallel}
    if plan.variants:  # They share one reward model, and the winner keeps the window that it won with.
        changes["reward_max_tokens"] = state.settings.reward_window(
            plan.submission.generation_params.context_tokens
        )
    return state.resolved.model_copy(update=changes)
