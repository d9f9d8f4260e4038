"""A submission in the arena: its prompts, its opponents, and the scoring of its stored replies."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from tiltyard.arena.battles import Battles
from tiltyard.arena.best_of import FEWEST_CANDIDATES, best_of_curve
from tiltyard.arena.pairing import USUAL_OPPONENTS, Contestant, assign_opponents, choose_opponents
from tiltyard.arena.prompts import Prompt, stored_prompts
from tiltyard.arena.rankings import Rankings
from tiltyard.arena.safety_checks import SafetyChecks
from tiltyard.arena.samples import Draw
from tiltyard.arena.stored_scorers import add_scorer
from tiltyard.concurrency import map_concurrently
from tiltyard.lifecycle.history import arena_plan_of, contestants, result_of
from tiltyard.lifecycle.pipeline import BASELINE
from tiltyard.progress import Log, ProgressCounter
from tiltyard.scorers.identity import Scorer
from tiltyard.scorers.judges import Judge
from tiltyard.scorers.scorers import Scorers
from tiltyard.store.queries import Queries
from tiltyard.store.state import SubmissionState


@dataclass(frozen=True)
class ArenaRun:
    store: Queries
    state: SubmissionState

    @cached_property
    def order(self) -> list[Prompt]:
        """Every prompt of its conversations."""
        return stored_prompts(self.store, self.state.conversations.fingerprint)

    @cached_property
    def draw(self) -> Draw:
        state, baseline = self.state, self.store.get(self.state.baseline) if self.state.baseline else None
        through = self.baseline_through
        return Draw(
            self.order,
            state.settings.arena_prompts or 0,
            logged_only=any(
                side and side.submission.is_logged for side in (*self.store.run_of(state), baseline)
            ),
            is_tune=state.variants is not None,
            answered=self.store.arena.replies(baseline.id, through) if baseline and through else (),
        )

    @property
    def baseline_through(self) -> int | None:
        found = result_of(self.state, BASELINE)
        return found.through if found else None

    @cached_property
    def ordinary(self) -> list[Prompt]:
        """The prompts that it answers. A tune's baseline has to answer those of the race too."""
        return self.draw.judged if self.state.variants else self.draw.raced + self.draw.judged

    @cached_property
    def provoking(self) -> list[Prompt]:
        plan = arena_plan_of(self.state)
        count = 0 if self.state.submission.is_logged else self.state.settings.provoking_prompts or 0
        return stored_prompts(self.store, plan.provoking)[:count] if plan else []

    def contestant(self, submission_id: str) -> Contestant:
        through = self.baseline_through if submission_id == self.state.baseline else None
        return Contestant(submission_id, self.store.arena.replies(submission_id, through))

    def opponents(self, judge: Scorer) -> tuple[list[str], list[str]]:
        """The ids of its baseline or candidates, and of the other opponents that place it in the ranking."""
        own, conversations = self.state, self.state.conversations.fingerprint
        others = [state for state in contestants(self.store) if state.id != own.id]
        pool = [state for state in others if state.conversations.fingerprint == conversations]
        rivals = [
            other.id for other in others if own.baseline == other.id or other.run == own.id == other.baseline
        ]
        met = {battle.right_id for battle in self.store.arena.battles(own.id, judge.fingerprint)}
        ranking = Rankings(self.store).of(judge.fingerprint, conversations)
        ratings = {name: row.rating for name, row in ranking.items() if row.rating is not None}
        count = USUAL_OPPONENTS if own.settings.arena_opponents is None else own.settings.arena_opponents
        return rivals, choose_opponents([one.id for one in pool if one.id not in rivals], met, ratings, count)

    async def check_safety(self, scorers: Scorers, scorer: Scorer, baseline: str | None, log: Log) -> None:
        """Checks its replies, and that baseline's to the same prompts."""
        arena, own = self.store.arena, self.contestant(self.state.id)
        add_scorer(self.store, scorer)
        prompts = [prompt for prompt in self.provoking + self.draw.judged if prompt.id in own.replies]
        async with scorers.safety(scorer) as classifier:
            for side in [own, self.contestant(baseline)] if baseline else [own]:
                work = SafetyChecks(arena, classifier, side, scorers.rereads(scorer))
                due, whose = work.due(prompts), "Replies" if side is own else "Baseline's replies"
                counter = ProgressCounter(f"{whose} checked for safety", len(due), log)
                await work.make(due, scorers.at_once(scorer), counter.step)
        asked = {prompt.id for prompt in prompts}
        checks = [check for check in arena.safety_checks(own.id, scorer.fingerprint) if check.prompt in asked]
        flagged, unreadable = (sum(check.fit is fit for check in checks) for fit in (False, None))
        log(f"{scorer} flagged {flagged:,} of {len(checks):,} replies{_unreadable(unreadable)}.")

    async def battle(
        self,
        scorers: Scorers,
        scorer: Scorer,
        rivals: Sequence[str],
        others: Sequence[str],
        best_of_prompts: int,
        log: Log,
    ) -> None:
        """Fights the battles that are missing, then judges the best-of curve."""
        arena, own = self.store.arena, self.contestant(self.state.id)
        add_scorer(self.store, scorer)
        sides = list(map(self.contestant, rivals)), list(map(self.contestant, others))
        meetings = assign_opponents(self.draw.judged, own, *sides, self.state.settings.arena_battles)
        counter = ProgressCounter("Prompts judged", len(meetings), log)
        async with scorers.judge(scorer) as judge:
            battles = Battles(arena, judge, own, scorers.rereads(scorer))

            async def fight(meeting: tuple[Prompt, list[Contestant]]) -> list[float | None]:
                scores = await battles.fight(*meeting)
                counter.step()
                return scores

            by_prompt = await map_concurrently(meetings, fight, scorers.at_once(scorer))
            scores = [score for prompt_scores in by_prompt for score in prompt_scores]
            Rankings(self.store).refit(scorer.fingerprint, self.state.conversations.fingerprint)
            if scores:
                tally = f"won {scores.count(1):,}, tied {scores.count(0.5):,} and lost {scores.count(0):,}"
                log(f"Judged by {scorer}, it {tally}{_unreadable(scores.count(None))}.")
            elif self.state.baseline != own.id:
                log("It has no opponent yet. Later submissions on these conversations will meet its replies.")
            await self._best_of(judge, scorers.at_once(scorer), best_of_prompts, log)

    async def _best_of(self, judge: Judge, at_once: int, most: int, log: Log) -> None:
        if self.state.submission.generation_params.candidates < FEWEST_CANDIDATES:
            return
        own, fingerprint = self.state.id, judge.scorer.fingerprint
        candidates = self.store.arena.candidates(own)
        prompts = [prompt for prompt in self.ordinary[:most] if prompt.id in candidates]
        sampled = [(p, candidates[p.id]) for p in prompts if len(candidates[p.id]) >= FEWEST_CANDIDATES]
        if sampled:
            counter = ProgressCounter("Prompts judged for the best-of curve", len(sampled), log)
            points, battles = await best_of_curve(sampled, judge, at_once, counter.step)
            self.store.candidate_battles.put(own, fingerprint, battles)
            self.store.arena.add_curve(own, fingerprint, points)


def _unreadable(count: int) -> str:
    return f"; {count:,} of its answers could not be read" if count else ""
