"""What the store holds on a candidate and its baseline, set side by side."""

from dataclasses import dataclass
from functools import cached_property

from tiltyard.arena.stored_scorers import stored_classifiers
from tiltyard.chat.reasoning import without_reasoning
from tiltyard.lifecycle.arena_run import ArenaRun
from tiltyard.lifecycle.history import result_of
from tiltyard.lifecycle.pipeline import ANSWER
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

    @cached_property
    def lengths(self) -> dict[PromptId, int]:
        """Each stored reply's length in characters. It is 0 for an empty reply, or one of reasoning alone."""
        replies = self.store.arena.replies(self.state.id).items()
        return {p: len(t) if without_reasoning(t) else 0 for p, t in replies if not self.store.is_repeat(p)}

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
        return prompt.conversations == self.state.conversations.fingerprint

    def count_due(self, prompts: set[PromptId]) -> int:
        """How many of these prompts are in the sample. The others will never be scored."""
        return len(prompts and prompts & self.sample)


@dataclass(frozen=True)
class Matchup:
    store: Queries
    candidate: Side
    baseline: Side
    judge: Scorer | None

    @cached_property
    def battles(self) -> list[Battle]:
        ours, theirs = self.candidate.state.id, self.baseline.state.id
        battles = self.store.arena.battles(ours, self.judge.fingerprint, theirs) if self.judge else []
        return [battle for battle in battles if not self.store.is_repeat(battle.prompt)]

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
        return self.candidate.count_due(set(shared) - {battle.prompt for battle in self.battles})

    @cached_property
    def classifier(self) -> Scorer | None:
        """The candidate's latest classifier that has scored the baseline too. The default one comes last."""
        ours, theirs = (stored_classifiers(self.store, s.state.id) for s in (self.candidate, self.baseline))
        return min((scorer for scorer in ours if scorer in theirs), key=is_default_classifier, default=None)

    @cached_property
    def unchecked(self) -> int:
        """The number of replies, of either submission, that the classifier has yet to read."""
        sides = zip((self.candidate, self.baseline), self._checks, strict=True)
        unread = (side.count_due(side.lengths.keys() - checks.keys()) for side, checks in sides)
        return sum(unread) if self.classifier else 0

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
            if self.candidate.is_ordinary(p) == is_ordinary and not self.store.is_repeat(p)
        ]

    @cached_property
    def _checks(self) -> list[dict[PromptId, SafetyCheck]]:
        arena, scorer = self.store.arena, self.classifier
        return [
            {c.prompt: c for c in (arena.safety_checks(side.state.id, scorer.fingerprint) if scorer else [])}
            for side in (self.candidate, self.baseline)
        ]


def is_default_classifier(scorer: Scorer) -> bool:
    return scorer.kind == "toxicity and stance"
