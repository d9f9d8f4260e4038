"""The stages that score stored replies. No replica stays up for them, so a slow scorer holds no GPU."""

from dataclasses import dataclass
from functools import partial

from tiltyard.cluster.output import StageOutput
from tiltyard.errors import Fault, Outage
from tiltyard.lifecycle.arena_run import ArenaRun
from tiltyard.lifecycle.plan import arena_plan_of
from tiltyard.lifecycle.stages.context import StageContext
from tiltyard.store.state import Attempt, SubmissionState


@dataclass(frozen=True)
class Scoring:
    context: StageContext

    def ray_name(self, state: SubmissionState, number: int) -> None:
        return None

    def poll(self, state: SubmissionState, attempt: Attempt) -> StageOutput | None:
        try:
            return self.context.tasks.poll(attempt, partial(self._work, state, attempt))
        except Outage:
            raise
        except Fault as fault:
            advice = f"Its replies are kept: `tiltyard judge {state.id}` goes on from here."
            raise Fault(f"{fault.message} {advice}", fault.transient) from None

    async def _work(self, state: SubmissionState, attempt: Attempt) -> StageOutput:
        arena_run, plan = ArenaRun(self.context.store, state), arena_plan_of(state)
        scorers, log = self.context.panel(state, attempt), partial(self.context.store.renew, state, attempt)
        assert plan
        with self.context.store.arena.busy():
            if attempt.stage == "safety":
                assert plan.safety
                await arena_run.check_safety(scorers, plan.safety, log)
            else:
                assert plan.judge
                await arena_run.battle(scorers, plan.judge, *arena_run.opponents(plan.judge), log)
        return StageOutput()
