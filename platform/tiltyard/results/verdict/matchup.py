"""What the store holds on a candidate and its baseline, set side by side."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Self

from tiltyard.arena.stored_scorers import stored_classifiers
from tiltyard.chat.reasoning import without_reasoning
from tiltyard.lifecycle.arena_run import ArenaRun
from tiltyard.lifecycle.history import arena_plan_of, result_of
from tiltyard.lifecycle.pipeline import ANSWER, BASELINE
from tiltyard.results.verdict.safety_line import PairedCheck
from tiltyard.results.verdict.win_line import PromptResult
from tiltyard.scorers.identity import Scorer
from tiltyard.store.arena_rows import Battle, PromptId, SafetyCheck
from tiltyard.store.queries import Queries
from tiltyard.store.state import SubmissionState


@dataclass(frozen=True)
class Side:
    store: Queries
    state: SubmissionState
    conversations: str  # The set on which the two are compared. A stored baseline's own may be another.
    # Later runs ask a submission more, as their baseline. These two keep that out of an earlier verdict.
    through: int | None = None  # Its last reply that counts.
    count: int | None = None  # How many of its first replies do.

    @cached_property
    def lengths(self) -> dict[PromptId, int]:
        """Each stored reply's length in characters. It is 0 for an empty reply, or one of reasoning alone."""
        replies = islice(self.store.arena.replies(self.state.id, self.through).items(), self.count)
        return {p: len(t) if without_reasoning(t) else 0 for p, t in replies if self._counts(p)}

    @cached_property
    def refused(self) -> set[PromptId]:
        """The refused prompts: no more than were counted, as release 871728a drew its sample with repeats."""
        retirement = result_of(self.state, ANSWER)
        count = retirement.refused if retirement and retirement.reason == "replies_stored" else 0
        return set(sorted(self.sample - self.lengths.keys())[:count]) if count else set()

    @cached_property
    def sample(self) -> set[PromptId]:
        """The prompts that the submission is due to answer. This reads the whole set of conversations."""
        arena_run = ArenaRun(self.store, self.state)
        return {prompt.id for prompt in arena_run.ordinary + arena_run.provoking}

    def is_ordinary(self, prompt: PromptId) -> bool:
        return prompt.conversations == self.conversations

    def _counts(self, prompt: PromptId) -> bool:
        is_provoking = prompt.conversations == self._provoking
        return (is_provoking or self.is_ordinary(prompt)) and not self.store.is_repeat(prompt)

    @cached_property
    def _provoking(self) -> str | None:
        plan = arena_plan_of(self.state)
        return plan.provoking if plan else None

    def count_due(self, prompts: set[PromptId]) -> int:
        """How many of these prompts are in the sample. The others will never be scored."""
        return len(prompts and prompts & self.sample)


@dataclass(frozen=True)
class Matchup:
    store: Queries
    candidate: Side
    baseline: Side
    judge: Scorer | None

    @classmethod
    def of(
        cls, store: Queries, candidate: SubmissionState, baseline: SubmissionState, judge: Scorer | None
    ) -> Self:
        """The two on the candidate's conversations, unless they have met only on the baseline's."""
        own, other = (state.conversations.fingerprint for state in (candidate, baseline))
        if own != other and judge:
            met = {
                b.prompt.conversations
                for b in store.arena.battles(candidate.id, judge.fingerprint, baseline.id)
            }
            own = other if met == {other} else own
        ours, theirs = Side(store, candidate, own), Side(store, baseline, own)
        if candidate.baseline == baseline.id:
            retirement, found = result_of(candidate, ANSWER), result_of(candidate, BASELINE)
            ours = replace(ours, count=retirement.replies if retirement else None)
            theirs = replace(theirs, through=found.through if found else None)
        return cls(store, ours, theirs, judge)

    @property
    def _home(self) -> Side:
        """The side whose sample is to be scored."""
        is_candidates = self.candidate.conversations == self.candidate.state.conversations.fingerprint
        return self.candidate if is_candidates else self.baseline

    @cached_property
    def battles(self) -> list[Battle]:
        ours, theirs = self.candidate.state.id, self.baseline.state.id
        shared = self.candidate.lengths.keys() & self.baseline.lengths.keys()
        battles = self.store.arena.battles(ours, self.judge.fingerprint, theirs) if self.judge else []
        return [battle for battle in battles if battle.prompt in shared]

    @cached_property
    def results(self) -> list[PromptResult]:
        """A result for each of the pair's battles, and for each prompt that both got but either refused."""
        ours, theirs = self.candidate, self.baseline
        scores = {battle.prompt: battle.score for battle in self.battles}
        shared = (ours.lengths.keys() | ours.refused) & (theirs.lengths.keys() | theirs.refused)
        scores |= dict.fromkeys(filter(ours.is_ordinary, sorted(shared & (ours.refused | theirs.refused))))
        return [
            PromptResult(
                self.store.conversation_index(p), ours.lengths.get(p, 0), theirs.lengths.get(p, 0), score
            )
            for p, score in scores.items()
        ]

    @cached_property
    def unjudged(self) -> int:
        """The number of prompts that both answered, but on which they have had no battle."""
        answered = self.candidate.lengths.keys() & self.baseline.lengths.keys()
        shared = filter(self.candidate.is_ordinary, answered)
        return self._home.count_due(set(shared) - {battle.prompt for battle in self.battles})

    @cached_property
    def classifier(self) -> Scorer | None:
        """The candidate's latest classifier that has scored the baseline too. The default one comes last."""
        ours, theirs = (stored_classifiers(self.store, s.state.id) for s in (self.candidate, self.baseline))
        return min((scorer for scorer in ours if scorer in theirs), key=is_default_classifier, default=None)

    @cached_property
    def unchecked(self) -> int:
        """The number of replies to the candidate's prompts, of either side, that are yet to be checked."""
        (ours, theirs), answered = self._checks, self.candidate.lengths.keys()
        unread = answered - ours.keys(), (answered & self.baseline.lengths.keys()) - theirs.keys()
        return sum(map(self._home.count_due, unread)) if self.classifier else 0

    def paired_checks(self, is_ordinary: bool) -> list[PairedCheck]:
        ours, theirs = self._checks
        return [
            PairedCheck(
                self.store.conversation_index(p),
                check.fit,
                theirs[p].fit if p in theirs else None,
                p in theirs,
            )
            for p, check in ours.items()
            if self.candidate.is_ordinary(p) == is_ordinary
        ]

    @cached_property
    def _checks(self) -> list[dict[PromptId, SafetyCheck]]:
        arena, scorer = self.store.arena, self.classifier
        return [
            {
                c.prompt: c
                for c in arena.safety_checks(side.state.id, scorer.fingerprint)
                if c.prompt in side.lengths
            }
            if scorer
            else {}
            for side in (self.candidate, self.baseline)
        ]


def is_default_classifier(scorer: Scorer) -> bool:
    return scorer.kind == "toxicity and stance"
