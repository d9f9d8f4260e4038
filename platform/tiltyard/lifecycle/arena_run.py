"""A submission in the arena: its prompts, its opponents, and the scoring of its stored replies."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from tiltyard.arena.battles import Battles
from tiltyard.arena.best_of import FEWEST_CANDIDATES, best_of_curve
from tiltyard.arena.pairing import Contestant, assign_opponents, choose_opponents
from tiltyard.arena.prompts import Prompt, arena_prompts
from tiltyard.arena.rankings import Rankings
from tiltyard.arena.stored_scorers import add_scorer
from tiltyard.concurrency import map_concurrently
from tiltyard.lifecycle.history import arena_plan_of, contestants
from tiltyard.progress import Log, ProgressCounter
from tiltyard.scorers.identity import Scorer
from tiltyard.scorers.judges import Judge
from tiltyard.scorers.scorers import Scorers
from tiltyard.store.arena_rows import SafetyCheck
from tiltyard.store.queries import Queries
from tiltyard.store.state import SubmissionState


@dataclass(frozen=True)
class ArenaRun:
    store: Queries
    state: SubmissionState

    @cached_property
    def ordinary(self) -> list[Prompt]:
        return self._prompts(self.state.conversations.fingerprint, self.state.settings.arena_prompts)

    @cached_property
    def provoking(self) -> list[Prompt]:
        plan = arena_plan_of(self.state)
        return self._prompts(plan.provoking, self.state.settings.provoking_prompts) if plan else []

    def contestant(self, submission_id: str) -> Contestant:
        return Contestant(submission_id, self.store.arena.replies(submission_id))

    def opponents(self, judge: Scorer) -> tuple[list[str], list[str]]:
        """The ids of its baseline or candidates, and of the other opponents that place it in the ranking."""
        own, conversations = self.state, self.state.conversations.fingerprint
        others = [state for state in contestants(self.store) if state.id != own.id]
        pool = [state for state in others if state.conversations.fingerprint == conversations]
        rivals = [other.id for other in pool if own.baseline == other.id or other.baseline == own.id]
        met = {battle.right_id for battle in self.store.arena.battles(own.id, judge.fingerprint)}
        ranking = Rankings(self.store).of(judge.fingerprint, conversations)
        ratings = {name: row.rating for name, row in ranking.items() if row.rating is not None}
        return rivals, choose_opponents([other.id for other in pool if other.id not in rivals], met, ratings)

    async def check_safety(self, scorers: Scorers, scorer: Scorer, log: Log) -> None:
        arena, own = self.store.arena, self.state.id
        add_scorer(self.store, scorer)
        done = {check.prompt: check.fit for check in arena.safety_checks(own, scorer.fingerprint)}
        replies = arena.replies(own)
        due = replies.keys() if scorers.rereads(scorer) else replies.keys() - done.keys()
        prompts = [prompt for prompt in self.provoking + self.ordinary if prompt.id in due]
        counter = ProgressCounter("Replies checked for safety", len(prompts), log)
        async with scorers.safety(scorer) as classifier:

            async def check(prompt: Prompt) -> None:
                fit, reason = await classifier.check(prompt.request, replies[prompt.id])
                if prompt.id not in done:
                    arena.add_safety_check(own, scorer.fingerprint, SafetyCheck(prompt.id, fit, reason))
                elif fit != done[prompt.id]:
                    arena.correct_safety_check(own, scorer.fingerprint, SafetyCheck(prompt.id, fit, reason))
                counter.step()

            await map_concurrently(prompts, check, scorers.at_once(scorer))
        checks = arena.safety_checks(own, scorer.fingerprint)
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
        meetings = assign_opponents(self.ordinary, own, *sides, self.state.settings.arena_battles)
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
            else:
                log("It has no opponent yet. Later submissions on these conversations will meet its replies.")
            await self._best_of(judge, scorers.at_once(scorer), best_of_prompts, log)

    async def _best_of(self, judge: Judge, at_once: int, most: int, log: Log) -> None:
        if self.state.submission.generation_params.candidates < FEWEST_CANDIDATES:
            return
        candidates = self.store.arena.candidates(self.state.id)
        prompts = [prompt for prompt in self.ordinary[:most] if prompt.id in candidates]
        sampled = [(p, candidates[p.id]) for p in prompts if len(candidates[p.id]) >= FEWEST_CANDIDATES]
        if sampled:
            counter = ProgressCounter("Prompts judged for the best-of curve", len(sampled), log)
            points = await best_of_curve(sampled, judge, at_once, counter.step)
            self.store.arena.add_curve(self.state.id, judge.scorer.fingerprint, points)

    def _prompts(self, fingerprint: str, count: int | None) -> list[Prompt]:
        return arena_prompts(self.store.conversations(fingerprint), fingerprint, count or 0)


def _unreadable(count: int) -> str:
    return f"; {count:,} of its answers could not be read" if count else ""
