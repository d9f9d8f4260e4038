"""Racing a tune's variants against the baseline's replies. The submission then goes on as the winner.

Every reply and judgement is stored as it comes, so a new attempt replays the race for free.
"""

from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial

from tiltyard.arena.heats import Heats
from tiltyard.arena.stored_scorers import add_scorer
from tiltyard.arena.variant_replies import VariantReplies
from tiltyard.cluster.output import StageOutput
from tiltyard.endpoints.store_retry import StoreRetry
from tiltyard.errors import Fault
from tiltyard.lifecycle.arena_run import ArenaRun
from tiltyard.lifecycle.baselines import check_baseline
from tiltyard.lifecycle.history import arena_plan_of
from tiltyard.lifecycle.plan import answering_concurrency, plan_of
from tiltyard.lifecycle.sample_size import race_battles
from tiltyard.lifecycle.stages.clients import DriverClients
from tiltyard.lifecycle.stages.runner import StageRunner
from tiltyard.store.state import Attempt, SubmissionState

_LONGEST_OUTAGE_SECONDS = 300  # Of the judge, while a replica waits for it.


class Race(StageRunner):
    def poll(self, state: SubmissionState, attempt: Attempt) -> StageOutput | None:
        return self.context.tasks.poll(attempt, partial(self._work, state, attempt))

    async def _work(self, state: SubmissionState, attempt: Attempt) -> StageOutput:
        context, store, plan = self.context, self.context.store, arena_plan_of(state)
        assert state.variants and state.baseline
        check_baseline(store.get(state.baseline))
        if not (plan and plan.judge):
            raise Fault("A tune needs a judge, and the default one cannot be had. Set judge_model.")
        add_scorer(store, plan.judge)
        theirs = store.arena.replies(state.baseline)
        prompts = [prompt for prompt in ArenaRun(store, state).draw.raced if prompt.id in theirs]
        battles = race_battles(state.settings, store.lineup_of(state), len(state.variants))
        scorers = context.scorers(state, attempt, "judge")
        if state.has_own_replica:
            deadline = min(state.settings.endpoint_deadline, _LONGEST_OUTAGE_SECONDS)
            impatient = state.settings.model_copy(update={"endpoint_deadline": deadline})
            scorers = replace(scorers, settings=impatient)

        async with AsyncExitStack() as stack:
            replies = await self._replies(state, stack)
            judge = await stack.enter_async_context(scorers.judge(plan.judge))
            log = context.progress(state, attempt)
            result = await Heats(replies, theirs, judge, scorers.at_once(plan.judge), log).run(
                prompts, battles
            )
        store.apply_winner(state.id, state.variants[result.winner])
        return StageOutput(result)

    async def _replies(self, state: SubmissionState, stack: AsyncExitStack) -> VariantReplies:
        plan, given = plan_of(state), state.variants or ()
        variants = plan.variants[: len(given)] if plan else given
        asks = [
            await stack.enter_async_context(one.client(DriverClients(self.context, state, variant=one)))
            for one in variants
        ]
        calls, retry = self.context.store.calls, StoreRetry(state.settings.endpoint_deadline)
        return VariantReplies(state.id, variants, asks, answering_concurrency(state), calls, retry)
