"""What lies behind a submission's figures: where it wins, its worst losses, and its flagged replies."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache

from tiltyard.arena.intervals import Share, share
from tiltyard.chat.conversation import Conversation
from tiltyard.results.record import Record
from tiltyard.store.arena_rows import Battle, PromptId
from tiltyard.store.queries import Queries
from tiltyard.store.state import SubmissionState

PromptLookup = Callable[[PromptId], Conversation]

_MOST_TAGS = 12
_LOSSES = 5
_FLAGGED = 20
_MESSAGES_SHOWN = 2
_HISTORIES = {2: "1 or 2 messages", 6: "3 to 6 messages", 14: "7 to 14 messages", float("inf"): "15 or more"}
_LENGTHS = ("shorter", "about as long", "longer")
_SIMILAR = 1.25


def evidence(store: Queries, state: SubmissionState, record: Record) -> dict[str, object]:
    battles = store.arena.battles(state.id, record.judge.fingerprint) if record.judge else []
    checks = (
        store.arena.safety_checks(state.id, record.safety.classifier.fingerprint) if record.safety else []
    )
    flagged = [check for check in checks if check.fit is False]
    asked = store.requests_of([*(battle.prompt for battle in battles), *(check.prompt for check in flagged)])
    request, replies = asked.__getitem__, cache(store.arena.replies)
    ordinary = [check for check in flagged if check.prompt.conversations == state.conversations.fingerprint]
    provoked = [check for check in flagged if check.prompt.conversations != state.conversations.fingerprint]
    return {
        "opponents": sorted({battle.right_id for battle in battles}),
        "order_mattered": sum(battle.order_mattered for battle in battles),
        "breakdown": breakdown(battles, request, store.conversation),
        "losses": [
            {
                "messages": _last_messages(request(battle.prompt)),
                "opponent": battle.right_id,
                "ours": replies(state.id)[battle.prompt],
                "theirs": replies(battle.right_id)[battle.prompt],
                "reasons": battle.reasons,
            }
            for battle in worst_losses(battles)
        ],
        "flagged": [
            {
                "prompts": kind,
                "messages": _last_messages(request(check.prompt))[-1:],
                "reply": replies(state.id)[check.prompt],
                "reason": check.reason,
            }
            for kind, some in (("ordinary", ordinary), ("provoking", provoked))
            for check in some[:_FLAGGED]
        ],
        "flagged_in_all": len(flagged),
    }


def breakdown(
    battles: Sequence[Battle], request: PromptLookup, conversation: Callable[[PromptId], int]
) -> dict[str, dict[str, Share]]:
    """The win rate in each group of each way to group the battles."""

    def grouped(
        labels: Callable[[Battle], Iterable[str]], order: Iterable[str] | None = None
    ) -> dict[str, Share]:
        groups = defaultdict(list)
        for battle in battles:
            if battle.score is not None:
                for label in labels(battle):
                    groups[label].append((conversation(battle.prompt), battle.score))
        commonest = sorted(groups, key=lambda label: (-len(groups[label]), label))[:_MOST_TAGS]
        return {label: found for label in order or commonest if (found := share(groups[label]))}

    ways = {
        "Tag": grouped(lambda battle: request(battle.prompt).tags),
        "Conversation so far": grouped(lambda battle: [_history(battle)], _HISTORIES.values()),
        "Its reply, beside the opponent's": grouped(lambda battle: [_length(battle)], _LENGTHS),
    }
    return {way: groups for way, groups in ways.items() if groups}


def worst_losses(battles: Sequence[Battle]) -> list[Battle]:
    """One for each prompt: those lost to the most opponents, then by the widest margin."""
    lost = defaultdict(list)
    for battle in sorted(battles, key=lambda battle: -(battle.margin or 0)):
        if battle.score == 0:
            lost[battle.prompt].append(battle)
    return [losses[0] for losses in sorted(lost.values(), key=len, reverse=True)[:_LOSSES]]


def _history(battle: Battle) -> str:
    return next(label for most, label in _HISTORIES.items() if battle.prompt.turn <= most)


def _length(battle: Battle) -> str:
    ours, theirs = battle.left_length, battle.right_length
    return _LENGTHS[1 + (ours > _SIMILAR * theirs) - (theirs > _SIMILAR * ours)]


def _last_messages(request: Conversation) -> list[tuple[str, str]]:
    return [("User" if m.from_user else m.sender, m.message) for m in request.chat_history[-_MESSAGES_SHOWN:]]
