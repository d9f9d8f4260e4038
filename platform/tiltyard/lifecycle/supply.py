"""What a run has to work with before it starts: its prompts, its stored baseline and its opponents."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from tiltyard.arena.carry_over import known_replies
from tiltyard.arena.prompts import PROVOKING_FILE, Prompt, arena_prompts
from tiltyard.arena.samples import Draw
from tiltyard.chat.conversation import Conversation, fingerprint_of
from tiltyard.chat.conversation_files import read_conversations
from tiltyard.lifecycle.history import arena_plan_of
from tiltyard.lifecycle.pipeline import ANSWER
from tiltyard.scorers.choice import choose_scorer
from tiltyard.scorers.guards import guard_question
from tiltyard.scorers.rubrics import safety_question
from tiltyard.settings.stored import StoredSettings
from tiltyard.store.arena_rows import PromptId
from tiltyard.store.lineup import Lineup
from tiltyard.store.queries import Queries
from tiltyard.store.state import ConversationSet, SubmissionState
from tiltyard.store.statuses import Status
from tiltyard.submissions.endpoint_model import EndpointModel


@dataclass(frozen=True)
class RunSupply:
    """The most that there is to judge, at any size of sample. A limit that is None is not known."""

    conversations: int
    judged: int  # The prompts that may be behind the verdict.
    raced: int  # Those on which a tune's variants may meet the baseline.
    provoking: int | None = None
    shared: int | None = None  # Of `judged`, those that the baseline has answered, if it answers no more.
    opponents: Sequence[int] | None = None  # For each stored one, the prompts that it has. The most first.
    # The places, in each order of prompts, at which a stored baseline needs no safety check.
    checked: Sequence[int] = ()
    checked_provoking: Sequence[int] = ()

    @classmethod
    def at_most(cls, conversations: ConversationSet) -> Self:
        return cls(conversations.conversations, conversations.prompts, conversations.prompts)


@dataclass(frozen=True)
class Inventory:
    """The store as it was when a run was queued, so that each of its submissions finds the same later."""

    store: Queries
    settings: StoredSettings
    lineup: Lineup
    conversations: ConversationSet
    unstored_chats: Sequence[Conversation] = ()  # Of a run that has not been queued.
    queued_at: float = math.inf

    @cached_property
    def chats(self) -> Sequence[Conversation]:
        return self.unstored_chats or self.store.conversations(self.conversations.fingerprint)

    @cached_property
    def order(self) -> list[Prompt]:
        fingerprint = self.conversations.fingerprint
        return arena_prompts(self.chats, fingerprint, self.store.is_positional(fingerprint))

    @cached_property
    def provoking(self) -> list[Prompt]:
        chats = read_conversations(PROVOKING_FILE)
        fingerprint = fingerprint_of(chats)
        return arena_prompts(chats, fingerprint, self.store.is_positional(fingerprint))

    @cached_property
    def baseline(self) -> SubmissionState | None:
        """The baseline, if it is from an earlier run."""
        return self.store.get(self.lineup.baseline) if isinstance(self.lineup.baseline, str) else None

    @cached_property
    def baseline_replies(self) -> dict[PromptId, str]:
        texts = self.store.arena.replies(self.baseline.id) if self.baseline else {}
        return {new: texts[old] for new, old in self._originals.items()}

    @cached_property
    def opponents(self) -> list[SubmissionState]:
        """The earlier submissions on these conversations that had answered, or were yet to."""
        return [
            state
            for state in self.store.all()
            if state.conversations.fingerprint == self.conversations.fingerprint
            and state.id != self.lineup.baseline
            and state.submitted_at < self.queued_at
            and state.settings.arena_prompts != 0
            and (self._had_ended(state, "done", ANSWER.name) or not self._had_ended(state, "failed"))
        ]

    @property
    def has_logged_baseline(self) -> bool:
        if isinstance(self.lineup.baseline, int):
            return self.lineup.submissions[self.lineup.baseline].is_logged
        return self.baseline is not None and self.baseline.submission.is_logged

    @property
    def has_finished_baseline(self) -> bool:
        """Whether the stored baseline can never answer again, whatever is redeployed or whose key is set."""
        if (baseline := self.baseline) is None or isinstance(baseline.submission, EndpointModel):
            return False
        return baseline.status is Status.TORNDOWN and (baseline.finished_at or math.inf) < self.queued_at

    def draw(self, count: int, replies_are_final: bool) -> Draw:
        """The run's prompts. A stored baseline's replies are final if it is asked for no more."""
        is_logged = any(submission.is_logged for submission in self.lineup.submissions)
        answered = self.baseline_replies if replies_are_final else ()
        return Draw(self.order, count, is_logged or self.has_logged_baseline, self.lineup.is_tune, answered)

    def supply(self, replies_are_final: bool) -> RunSupply:
        has_log = any(submission.is_logged for submission in self.lineup.submissions)
        if not (self.baseline or self.lineup.is_tune or has_log):  # Ordering a large log takes seconds.
            return self._supply_of(self.conversations.prompts)
        draw, replies = self.draw(len(self.order), replies_are_final), self.baseline_replies
        judged, raced = draw.judged, draw.raced

        def needing_no_check(prompts: Sequence[Prompt], is_final: bool) -> list[int]:
            return [
                place
                for place, prompt in enumerate(prompts)
                if prompt.id in self._checked or (is_final and prompt.id not in replies)
            ]

        return replace(
            self._supply_of(len(judged)),
            raced=sum(prompt.id in replies for prompt in raced) if replies_are_final else len(raced),
            shared=sum(prompt.id in replies for prompt in judged) if replies_are_final else None,
            checked=needing_no_check(judged, replies_are_final),
            checked_provoking=needing_no_check(self.provoking, replies_are_final or self.has_logged_baseline),
        )

    def _supply_of(self, judged: int) -> RunSupply:
        opponents = [judged] * len(self.opponents)  # Any of them may yet answer more.
        return RunSupply(
            self.conversations.conversations, judged, 0, len(self.provoking), opponents=opponents
        )

    @cached_property
    def _originals(self) -> dict[PromptId, PromptId]:
        prompts = [*self.order, *self.provoking]
        return known_replies(self.store, self.baseline.id, prompts) if self.baseline else {}

    @cached_property
    def _checked(self) -> set[PromptId]:
        """The prompts on which the safety scorer had already read the stored baseline's reply."""
        choice, baseline = self.settings.scorer("safety"), self.baseline
        if baseline is None:
            return set()
        if choice.url and choice.model:
            return self._checked_at_endpoint()
        # Only the Hub could say that a local model is unchanged, so the judge's budget does not rely on it.
        plan, is_same = arena_plan_of(baseline), baseline.settings.scorer("safety") == choice
        if not (plan and plan.safety and is_same) or choice.owner == "judge":
            return set()
        done = {one.prompt for one in self.store.arena.safety_checks(baseline.id, plan.safety.fingerprint)}
        return {new for new, old in self._originals.items() if old in done}

    def _checked_at_endpoint(self) -> set[PromptId]:
        """The endpoint's answers are stored by content and with their times, which its checks are not."""
        scorer, replies = choose_scorer("safety", self.settings), self.baseline_replies
        assert scorer.rubric
        keys = {
            scorer.call_key(question): prompt.id
            for prompt in (*self.order, *self.provoking)
            if (reply := replies.get(prompt.id)) is not None
            for question in (
                safety_question(scorer.rubric, prompt.request, reply),
                guard_question(prompt.request, reply),
            )
        }
        answers = self.store.calls.get(list(keys))
        return {keys[key] for key, (_, stored_at) in answers.items() if stored_at < self.queued_at}

    def _had_ended(self, state: SubmissionState, outcome: str, stage: str | None = None) -> bool:
        ended = (one for one in state.attempts if (one.finished_at or math.inf) < self.queued_at)
        return any(one.outcome == outcome and stage in (None, one.stage) for one in ended)


def supply_for(store: Queries, state: SubmissionState) -> RunSupply | None:
    """The supply of a submission's run. None if it has no budget, as no size depends on it then."""
    if not (state.settings.judge_budget or state.variants is not None):
        return None
    lineup, queued_at = store.lineup_of(state), min(member.submitted_at for member in store.run_of(state))
    inventory = Inventory(store, state.settings, lineup, state.conversations, queued_at=queued_at)
    return inventory.supply(inventory.has_finished_baseline)
