"""The stages that score stored replies. No replica stays up for them, and no contestant waits for them."""

from abc import abstractmethod
from functools import partial

from tiltyard.cluster.output import StageOutput
from tiltyard.errors import Fault, Outage
from tiltyard.lifecycle.arena_run import ArenaRun
from tiltyard.lifecycle.history import arena_plan_of, is_on_gpus, result_of
from tiltyard.lifecycle.pipeline import BASELINE, BATTLES, SAFETY
from tiltyard.lifecycle.stage import Stage
from tiltyard.lifecycle.stages.runner import StageRunner
from tiltyard.progress import Log
from tiltyard.scorers.identity import Scorer
from tiltyard.scorers.scorers import Scorers
from tiltyard.store.state import Attempt, SubmissionState


class _Scoring(StageRunner):
    stage: Stage

    def ray_name(self, state: SubmissionState, number: int) -> str:
        return self.context.names.job(state.id, self.stage.name, number)

    @abstractmethod
    async def score(self, run: ArenaRun, scorers: Scorers, scorer: Scorer, log: Log) -> None:
        """Scores what has not been scored yet."""

    def poll(self, state: SubmissionState, attempt: Attempt) -> StageOutput | None:
        try:
            return self.context.tasks.poll(attempt, partial(self._work, state, attempt))
        except Outage:
            raise
        except Fault as fault:
            if is_on_gpus(attempt):  # vLLM's processes tell the cause only there.
                self.context.log_output(
                    state, "the scorer", lambda: self.context.joined.scorer_output(attempt)
                )
            advice = f"Its replies are kept: `tiltyard judge {state.id}` goes on from here."
            raise Fault(f"{fault.message} {advice}", fault.transient) from None

    async def _work(self, state: SubmissionState, attempt: Attempt) -> StageOutput:
        context, plan, role = self.context, arena_plan_of(state), self.stage.scorer
        scorer = plan.scorer(role) if plan and role else None
        assert plan and role and scorer
        if is_on_gpus(attempt):  # A run may be resumed on another cluster.
            context.require_scorer_gpus(plan.placement(role).gpus)
        with context.store.arena.kept_open():
            run, scorers = ArenaRun(context.store, state), context.scorers(state, attempt, role)
            await self.score(run, scorers, scorer, context.progress(state, attempt))
        return StageOutput()


class CheckSafety(_Scoring):
    stage = SAFETY

    async def score(self, run: ArenaRun, scorers: Scorers, scorer: Scorer, log: Log) -> None:
        # Any other baseline has a safety stage of its own, for the same prompts.
        baseline = run.state.baseline if result_of(run.state, BASELINE) else None
        await run.check_safety(scorers, scorer, baseline, log)


class Fight(_Scoring):
    stage = BATTLES

    async def score(self, run: ArenaRun, scorers: Scorers, scorer: Scorer, log: Log) -> None:
        await run.battle(scorers, scorer, *run.opponents(scorer), run.state.settings.best_of_prompts, log)
