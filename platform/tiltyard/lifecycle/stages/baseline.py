"""Finding a stored baseline's replies to the run's prompts, before the candidate takes a GPU."""

from dataclasses import replace
from functools import partial

from tiltyard.arena.answers import Answers
from tiltyard.arena.carry_over import carry_over
from tiltyard.arena.prompts import Prompt
from tiltyard.cluster.output import StageOutput
from tiltyard.endpoints.store_retry import StoreRetry
from tiltyard.errors import Fault, Outage
from tiltyard.lifecycle.arena_run import ArenaRun
from tiltyard.lifecycle.baselines import can_be_asked, check_baseline
from tiltyard.lifecycle.plan import answering_concurrency
from tiltyard.lifecycle.stage_results import BaselineReplies
from tiltyard.lifecycle.stages.clients import DriverClients
from tiltyard.lifecycle.stages.runner import StageRunner
from tiltyard.progress import ProgressCounter
from tiltyard.store.state import Attempt, SubmissionState


class Baseline(StageRunner):
    def poll(self, state: SubmissionState, attempt: Attempt) -> StageOutput | None:
        return self.context.tasks.poll(attempt, partial(self._work, state, attempt))

    async def _work(self, state: SubmissionState, attempt: Attempt) -> StageOutput:
        store = self.context.store
        baseline, run = store.get(state.baseline or ""), ArenaRun(store, state)
        check_baseline(baseline)
        if not state.has_stored_baseline:
            return StageOutput(BaselineReplies())
        carry_over(store, baseline.id, [*run.order, *run.provoking])
        if self._may_ask(state, baseline):
            wanted = replace(run.draw, answered=())
            await self._top_up(state, attempt, baseline, run.provoking, wanted.raced + wanted.judged)

        through = store.arena.last_reply()
        draw = replace(run.draw, answered=store.arena.replies(baseline.id, through))
        shared = sum(prompt.id in draw.answered for prompt in draw.judged)
        if not shared:
            raise Fault(
                f"The baseline {baseline.id} has answered no prompt of {state.conversations.name}, and "
                "cannot be asked now. Give its submission file as the baseline, or use its conversations."
            )
        store.log(state.id, f"It will meet {baseline.id} on {shared:,} of its {len(draw.judged):,} prompts.")
        return StageOutput(BaselineReplies(through=through))

    def _may_ask(self, state: SubmissionState, baseline: SubmissionState) -> bool:
        """A developer may not spend another's key, unless an admin has made that baseline everyone's."""
        store = self.context.store
        is_allowed = state.policy.is_trusted or state.developer_uid == baseline.developer_uid
        return (is_allowed or baseline.id == store.default_baseline()) and can_be_asked(store, baseline)

    async def _top_up(
        self,
        state: SubmissionState,
        attempt: Attempt,
        baseline: SubmissionState,
        provoking: list[Prompt],
        ordinary: list[Prompt],
    ) -> None:
        store, retry = self.context.store, StoreRetry(state.settings.endpoint_deadline)
        answers, prompts = Answers(store, baseline.id, False, retry), provoking + ordinary
        if not (due := sum(not answers.is_answered(prompt) for prompt in prompts)):
            return
        store.log(state.id, f"Asking the baseline {baseline.id} {due:,} prompts that are new to it.")
        counter = ProgressCounter("Baseline's prompts", len(prompts), self.context.progress(state, attempt))
        try:
            async with baseline.submission.client(DriverClients(self.context, baseline, payer=state)) as ask:
                await answers.collect(provoking, ordinary, ask, answering_concurrency(baseline), counter.step)
        except Outage:
            raise
        except Fault as fault:
            hint = "" if baseline.has_own_replica else " Only a key from endpoint.api_key_env outlasts a run."
            store.log(state.id, f"{baseline.id} cannot be asked any more: {fault}{hint}", "WARNING")
