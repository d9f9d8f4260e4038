"""Storing a contestant's replies, until it has given them all or is shown to underperform."""

import asyncio
from functools import partial
from statistics import fmean

from tiltyard.arena.answers import Answers
from tiltyard.arena.battles import Battles
from tiltyard.arena.pairing import Contestant
from tiltyard.arena.prompts import Prompt
from tiltyard.arena.retirement import FALSE_ALARM_RATE
from tiltyard.arena.stored_scorers import add_scorer
from tiltyard.cluster.faults import as_fault
from tiltyard.cluster.output import StageOutput
from tiltyard.endpoints.store_retry import StoreRetry
from tiltyard.lifecycle.arena_run import ArenaRun
from tiltyard.lifecycle.history import arena_plan_of, must_have_gpus, result_of
from tiltyard.lifecycle.pipeline import ANSWER, BATTLES
from tiltyard.lifecycle.plan import answering_concurrency
from tiltyard.lifecycle.stage_results import Retirement
from tiltyard.lifecycle.stages.clients import DriverClients
from tiltyard.lifecycle.stages.runner import StageRunner
from tiltyard.progress import ProgressCounter
from tiltyard.scorers.identity import Scorer
from tiltyard.store.state import Attempt, SubmissionState

_WAIT_SECONDS = 1


class Answer(StageRunner):
    def poll(self, state: SubmissionState, attempt: Attempt) -> StageOutput | None:
        if not state.stop_request:
            return self.context.tasks.poll(attempt, partial(self._work, state, attempt))
        if not self.context.tasks.stop(state.id):
            return None
        replies = len(self.context.store.arena.replies(state.id))
        detail = f"{state.stop_request.by} stopped it, with {replies:,} replies stored."
        return StageOutput(Retirement(reason="deactivated", detail=detail, replies=replies, refused=None))

    async def _work(self, state: SubmissionState, attempt: Attempt) -> StageOutput:
        context, settings, plan = self.context, state.resolved, arena_plan_of(state)
        assert plan
        arena_run, is_served = ArenaRun(context.store, state), state.submission.has_weights
        prompts = arena_run.provoking + arena_run.ordinary
        shares_cores = is_served and not settings.gpus and plan.judge is not None and not plan.judge.url
        answers = Answers(context.store, state.id, shares_cores, StoreRetry(settings.endpoint_deadline))
        due = sum(not answers.is_answered(prompt) for prompt in prompts)
        # This write also proves that replies can be stored, before any is paid for.
        context.store.log(state.id, f"{due:,} of its {len(prompts):,} prompts are still to be answered.")
        counter = ProgressCounter("Prompts answered", len(prompts), context.progress(state, attempt))
        concurrency = answering_concurrency(state)

        async with state.submission.client(DriverClients(context, state)) as ask:
            collecting = asyncio.create_task(
                answers.collect(arena_run.provoking, arena_run.ordinary, ask, concurrency, counter.step)
            )
            testing = asyncio.create_task(self._test(arena_run, attempt, plan.judge, answers))
            try:
                await asyncio.wait([collecting, testing], return_when=asyncio.FIRST_COMPLETED)
                evidence = None if collecting.done() else testing.result()
                if evidence is None:
                    await collecting
            finally:
                collecting.cancel()
                testing.cancel()
                await asyncio.gather(collecting, testing, return_exceptions=True)

        replies, refusals = len(answers.contestant.replies), list(answers.refusals.values())
        if refusals:
            context.store.log(
                state.id, f"{len(refusals)} prompts got no reply, the first with: {refusals[0]}", "WARNING"
            )
        retirement = Retirement(
            reason="underperformed" if evidence else "replies_stored",
            detail=evidence or f"its {replies:,} replies are stored.",
            replies=replies,
            refused=len(refusals),
        )
        return StageOutput(retirement)

    async def _test(
        self, arena_run: ArenaRun, attempt: Attempt, scorer: Scorer | None, answers: Answers
    ) -> str | None:
        """Runs the sequential test. Returns the evidence that the submission underperforms, if any."""
        context, state = self.context, arena_run.state
        # A baseline's verdicts need all of its replies. A candidate has only the baseline to beat.
        if scorer is None or not state.settings.retire_early or state.baseline == state.id:
            return None
        if must_have_gpus(state, BATTLES):
            context.store.log(state.id, "It cannot be retired early, as the judge gets its GPU only later.")
            return None
        try:
            ids = [state.baseline] if state.baseline else arena_run.opponents(scorer)[1]
            opponents = {other: arena_run.contestant(other) for other in ids}

            async def opponents_on(prompt: Prompt) -> list[Contestant]:
                while state.baseline and prompt.id not in opponents[state.baseline].replies:
                    baseline = context.store.get(state.baseline)
                    opponents[baseline.id] = arena_run.contestant(baseline.id)
                    is_over = result_of(baseline, ANSWER) or baseline.error
                    if is_over or answers.is_complete or prompt.id in opponents[baseline.id].replies:
                        break
                    await asyncio.sleep(_WAIT_SECONDS)  # The baseline is answering beside it.
                return [other for other in opponents.values() if prompt.id in other.replies]

            add_scorer(context.store, scorer)
            scorers = context.scorers(state, attempt, "judge")
            bar = 0.5 - state.settings.win_margin if state.baseline else 0.5
            async with scorers.judge(scorer) as judge:
                battles = Battles(context.store.arena, judge, answers.contestant)
                scores = await answers.test(
                    arena_run.ordinary if ids else [], battles, opponents_on, bar, scorers.at_once(scorer)
                )
        except Exception as error:
            trouble = f"It cannot be retired early, as the judge failed: {as_fault(error)}"
            context.store.log(state.id, trouble, "WARNING")
            return None
        if scores is None:
            return None
        met = ", ".join(answers.opponents_met)
        return (
            f"it underperforms. It won {fmean(scores):.0%} against {met} in {len(scores):,} "
            f"conversations before {scorer}. "
            f"An equally good model is retired by chance at most {FALSE_ALARM_RATE:.0%} of the time."
        )
