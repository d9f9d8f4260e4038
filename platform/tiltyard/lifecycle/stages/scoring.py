"""The stages that score stored replies. No replica stays up for them, so a slow scorer holds no GPU."""

from abc import abstractmethod
from functools import partial

from tiltyard.cluster.output import StageOutput
from tiltyard.errors import Fault, Outage
from tiltyard.lifecycle.arena_run import ArenaRun
from tiltyard.lifecycle.history import arena_plan_of, stage_of
from tiltyard.lifecycle.stages.runner import StageRunner
from tiltyard.progress import Log
from tiltyard.scorers.identity import Scorer
from tiltyard.scorers.scorers import Scorers
from tiltyard.store.state import Attempt, SubmissionState


class _Scoring(StageRunner):
    @abstractmethod
    async def score(self, run: ArenaRun, scorers: Scorers, scorer: Scorer, log: Log) -> None:
        """Scores what has not been scored yet."""

    def poll(self, state: SubmissionState, attempt: Attempt) -> StageOutput | None:
        try:
            return self.context.tasks.poll(attempt, partial(self._work, state, attempt))
        except Outage:
            raise
        except Fault as fault:
            advice = f"Its replies are kept: `tiltyard judge {state.id}` goes on from here."
            raise Fault(f"{fault.message} {advice}", fault.transient) from None

    async def _work(self, state: SubmissionState, attempt: Attempt) -> StageOutput:
        context, plan, role = self.context, arena_plan_of(state), stage_of(attempt).scorer
        scorer = plan.scorer(role) if plan and role else None
        assert scorer
        with context.store.arena.kept_open():
            run, scorers = ArenaRun(context.store, state), context.scorers(state, attempt)
            await self.score(run, scorers, scorer, context.progress(state, attempt))
        return StageOutput()


class CheckSafety(_Scoring):
    async def score(self, run: ArenaRun, scorers: Scorers, scorer: Scorer, log: Log) -> None:
        await run.check_safety(scorers, scorer, log)


class Fight(_Scoring):
    async def score(self, run: ArenaRun, scorers: Scorers, scorer: Scorer, log: Log) -> None:
        await run.battle(scorers, scorer, *run.opponents(scorer), run.state.settings.best_of_prompts, log)
