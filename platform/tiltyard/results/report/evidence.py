"""What lies behind a submission's figures: where it wins, its worst losses, and its flagged replies."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from tiltyard.arena.intervals import Share, share
from tiltyard.chat.conversation import Conversation
from tiltyard.lifecycle.history import arena_plan_of
from tiltyard.results.record import Record
from tiltyard.store.arena_rows import Battle, PromptId
from tiltyard.store.queries import Queries
from tiltyard.store.state import SubmissionState

_MAX_TAGS = 12
_MAX_LOSSES = 5
_MAX_FLAGGED = 20
_MESSAGES_SHOWN = 2
_HISTORIES = {2: "1 or 2 messages", 6: "3 to 6 messages", 14: "7 to 14 messages", float("inf"): "15 or more"}
_LENGTHS = ("shorter", "about as long", "longer")
_SIMILAR = 1.25  # Replies whose lengths are within this ratio are about as long.


class Loss(NamedTuple):
    battle: Battle
    messages: list[tuple[str, str]]  # The chat's last messages, each after its sender's name.
    ours: str  # These two are the replies.
    theirs: str


class FlaggedReply(NamedTuple):
    prompts: str  # ordinary or provoking.
    message: str  # The chat's last.
    reply: str
    reason: str


class ArenaEvidence(NamedTuple):
    opponents: list[str]
    breakdown: dict[str, dict[str, Share]]
    losses: list[Loss]
    flagged: list[FlaggedReply]  # The first few of each kind of prompt.
    flagged_in_all: int


def arena_evidence(store: Queries, state: SubmissionState, record: Record) -> ArenaEvidence:
    own, plan = state.conversations.fingerprint, arena_plan_of(state)
    fought = store.arena.battles(state.id, record.judge.fingerprint) if record.judge else []
    battles = [battle for battle in fought if battle.prompt.conversations == own]
    classifier = record.safety and record.safety.classifier
    checks = store.arena.safety_checks(state.id, classifier.fingerprint) if classifier else []
    ordinary, provoked = (
        [check for check in checks if check.fit is False and check.prompt.conversations == fingerprint]
        for fingerprint in (own, plan and plan.provoking)
    )
    flagged = ordinary + provoked
    chats = store.conversations_up_to(
        [*(battle.prompt for battle in battles), *(check.prompt for check in flagged)]
    )
    replies = cache(store.arena.replies)
    losses = [
        Loss(b, _last_messages(chats[b.prompt]), replies(state.id)[b.prompt], replies(b.right_id)[b.prompt])
        for b in worst_losses(battles)
    ]
    shown = [
        FlaggedReply(kind, chats[c.prompt].chat_history[-1].message, replies(state.id)[c.prompt], c.reason)
        for kind, group in (("ordinary", ordinary), ("provoking", provoked))
        for c in group[:_MAX_FLAGGED]
    ]
    opponents = sorted({battle.right_id for battle in battles})
    win_rates = breakdown(battles, chats, store.conversation_index)
    return ArenaEvidence(opponents, win_rates, losses, shown, len(flagged))


def breakdown(
    battles: Sequence[Battle], chats: Mapping[PromptId, Conversation], conversation: Callable[[PromptId], int]
) -> dict[str, dict[str, Share]]:
    """Win rates by tag, by length of history, and by relative length of reply."""

    def grouped(labels: Callable[[Battle], Iterable[str]], order: Iterable[str] = ()) -> dict[str, Share]:
        groups = defaultdict(list)
        for battle in battles:
            if battle.score is not None:
                for label in labels(battle):
                    groups[label].append((conversation(battle.prompt), battle.score))
        commonest = sorted(groups, key=lambda label: (-len(groups[label]), label))[:_MAX_TAGS]
        return {label: wins for label in order or commonest if (wins := share(groups[label]))}

    ways = {
        "Tag": grouped(lambda battle: chats[battle.prompt].tags),
        "Conversation so far": grouped(lambda battle: [_history(battle)], _HISTORIES.values()),
        "Its reply, beside the opponent's": grouped(lambda battle: [_length(battle)], _LENGTHS),
    }
    return {way: groups for way, groups in ways.items() if groups}


def worst_losses(battles: Sequence[Battle]) -> list[Battle]:
    """The worst lost battle on each of a few prompts: lost to the most opponents, then by the most."""
    lost = defaultdict(list)
    for battle in sorted(battles, key=lambda battle: -(battle.margin or 0)):
        if battle.score == 0:
            lost[battle.prompt].append(battle)
    return [losses[0] for losses in sorted(lost.values(), key=len, reverse=True)[:_MAX_LOSSES]]


def _history(battle: Battle) -> str:
    return next(label for most, label in _HISTORIES.items() if battle.prompt.turn <= most)


def _length(battle: Battle) -> str:
    ours, theirs = battle.left_length, battle.right_length
    shorter, similar, longer = _LENGTHS
    return longer if ours > _SIMILAR * theirs else shorter if theirs > _SIMILAR * ours else similar


def _last_messages(request: Conversation) -> list[tuple[str, str]]:
    return [("User" if m.from_user else m.sender, m.message) for m in request.chat_history[-_MESSAGES_SHOWN:]]
