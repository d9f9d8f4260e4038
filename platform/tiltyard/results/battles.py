"""One ranking's battles for export, a page at a time: as rows, or as pairs for training a reward model."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Literal

from tiltyard.arena.stored_scorers import pick_judge, stored_judges
from tiltyard.endpoints.request import chat_body
from tiltyard.errors import InputError
from tiltyard.files.outcomes import UNREADABLE
from tiltyard.results.human_votes import PEOPLE
from tiltyard.results.tables import TableRow
from tiltyard.schema.models import Frozen
from tiltyard.store.arena_rows import Battle, PromptId
from tiltyard.store.queries import Queries
from tiltyard.submissions.generation import GenerationParams

BattleLayout = Literal["figures", "text", "pairs"]

WINNERS = {1: "left", 0: "right", 0.5: "tie", None: UNREADABLE}
# The more words a battle brings with it, the fewer go on a page.
_ON_A_PAGE: dict[BattleLayout, int] = {"figures": 10_000, "text": 2000, "pairs": 1000}


class BattleQuery(Frozen):
    layout: BattleLayout = "figures"
    submission_id: str | None = None
    judge: str | None = None
    conversations: str | None = None
    after: int | None = None  # With it, the judge and the conversations are settled: they are fingerprints.


class BattlePage(Frozen):
    rows: list[TableRow]
    notes: list[str]  # What was chosen, and what else there is. Only on the first page.
    left_out: dict[str, int]  # By the winner: tie or unreadable.
    next: BattleQuery | None


@dataclass(frozen=True)
class _Ranking:
    judge: str
    judge_model: str
    conversations: str


def battle_page(store: Queries, asked: BattleQuery) -> BattlePage:
    notes: list[str] = []
    if (ranking := _choose(store, asked, notes) if asked.after is None else _settled(store, asked)) is None:
        return BattlePage(rows=[], notes=["There are no such battles yet."], left_out={}, next=None)
    size = _ON_A_PAGE[asked.layout]
    if ranking.judge == PEOPLE:
        found = _votes(store, ranking, asked.submission_id, asked.after or 0, size)
    else:
        found = store.exports.battles(
            ranking.judge, ranking.conversations, asked.submission_id, asked.after or 0, size
        )
    battles = [battle.seen_by(asked.submission_id or battle.left_id) for battle in found.values()]
    left_out: Counter[str] = Counter()
    if asked.layout == "pairs":
        left_out.update(WINNERS[battle.score] for battle in battles if battle.score not in (0, 1))
        rows = _pairs(store, [battle for battle in battles if battle.score in (0, 1)])
    else:
        rows = [_figures(store, battle, ranking) for battle in battles]
        if asked.layout == "text":
            rows = [row | text for row, text in zip(rows, _texts(store, battles), strict=True)]
    rest = {"judge": ranking.judge, "conversations": ranking.conversations, "after": max(found, default=0)}
    following = asked.model_copy(update=rest) if len(found) == size else None
    return BattlePage.model_construct(rows=rows, notes=notes, left_out=dict(left_out), next=following)


def _choose(store: Queries, asked: BattleQuery, notes: list[str]) -> _Ranking | None:
    """As the leaderboard does: the judge who judged last, and the newest set of conversations."""
    sets = _sets(store, asked)
    if asked.judge == PEOPLE:
        judge, model, name = PEOPLE, PEOPLE, PEOPLE
        sets = {one: sets[one] for one in sets if store.ballots.votes(one)}
    else:
        only = next(iter(sets)) if asked.conversations else None
        judges = stored_judges(store, asked.submission_id, conversations=only)
        if (scorer := pick_judge(judges, asked.judge or None)) is None:
            return None
        judge, model, name = scorer.fingerprint, scorer.model, str(scorer)
        sets = {one: sets[one] for one in sets if store.exports.has_battles(judge, one)}
        if others := "; ".join(str(other) for other in judges if other != scorer):
            notes.append(f"Other judges have battles of their own (--judge): {others}.")
    if not sets:
        return None
    first, *older = sets
    notes.insert(0, f"These are the battles before {name}, on {sets[first]}.")
    if older:
        others = "; ".join(sets[one] for one in older)
        notes.append(f"Other sets have battles of their own (--conversations): {others}.")
    return _Ranking(judge, model, first)


def _sets(store: Queries, asked: BattleQuery) -> dict[str, str]:
    """Those that may be meant, in words by fingerprint, the newest first."""
    if asked.submission_id is not None:
        own = store.get(asked.submission_id).conversations
        known = [(own.fingerprint, own.name)]
    else:
        known = store.exports.conversation_sets()
    words: dict[str, str] = {}
    for fingerprint, name in known:
        words.setdefault(fingerprint, f"{name} ({fingerprint})")
    if not (wanted := asked.conversations):
        return words
    found = {
        one: words[one] for one, name in known if one == wanted or name in (wanted, PurePath(wanted).name)
    }
    if len(found) != 1:
        problem = "is more than one set; give a fingerprint" if found else "is no set of conversations here"
        raise InputError(f"{wanted} {problem}. The sets are: {'; '.join(words.values()) or 'none yet'}.")
    return found


def _settled(store: Queries, asked: BattleQuery) -> _Ranking:
    model = PEOPLE if asked.judge == PEOPLE else store.exports.model_of_judge(asked.judge or "")
    if not (asked.judge and model and asked.conversations):
        raise InputError("`after` needs the `judge` and `conversations` that the last page gave in `next`.")
    return _Ranking(asked.judge, model, asked.conversations)


def _votes(
    store: Queries, ranking: _Ranking, submission_id: str | None, after: int, count: int
) -> dict[int, Battle]:
    """As battles, numbered in the order in which they were cast. Who cast them is left behind."""
    cast = store.ballots.votes(ranking.conversations)
    votes = [vote for vote in cast if submission_id in (None, vote.left_id, vote.right_id)][after:][:count]
    replies = store.exports.replies([(one, v.prompt) for v in votes for one in (v.left_id, v.right_id)])
    return {
        number: Battle(
            judge=PEOPLE,
            prompt=vote.prompt,
            left_id=vote.left_id,
            right_id=vote.right_id,
            score=vote.score,
            left_length=len(replies[vote.left_id, vote.prompt]),
            right_length=len(replies[vote.right_id, vote.prompt]),
            order_mattered=False,
            margin=None,
            reasons=(),
        )
        for number, vote in enumerate(votes, after + 1)
    }


def _figures(store: Queries, battle: Battle, ranking: _Ranking) -> TableRow:
    is_known = battle.score is not None and ranking.judge != PEOPLE  # A voter sees one order only.
    return {
        "left": battle.left_id,
        "right": battle.right_id,
        "winner": WINNERS[battle.score],
        "conversation": store.conversation(battle.prompt) + 1,
        "turn": battle.prompt.turn,
        "left_length": battle.left_length,
        "right_length": battle.right_length,
        "order_mattered": battle.order_mattered if is_known else None,
        "margin": battle.margin,
        "judge_model": ranking.judge_model,
        "judge": ranking.judge,
        "conversations": ranking.conversations,
    }


def _texts(store: Queries, battles: Sequence[Battle]) -> list[TableRow]:
    chats, replies = _chats(store, battles), _replies(store, battles)
    return [
        {
            "message": chats[battle.prompt][-1]["content"],
            "left_reply": replies[battle.left_id, battle.prompt],
            "right_reply": replies[battle.right_id, battle.prompt],
            "reason_left_as_a": dict(battle.reasons).get(battle.left_id),
            "reason_right_as_a": dict(battle.reasons).get(battle.right_id),
        }
        for battle in battles
    ]


def _pairs(store: Queries, battles: Sequence[Battle]) -> list[TableRow]:
    """Each side holds the whole chat, as older versions of TRL's RewardTrainer read no `prompt`."""
    chats, replies = _chats(store, battles), _replies(store, battles)
    pairs = []
    for battle in battles:
        winner, loser = (
            (battle.left_id, battle.right_id) if battle.score else (battle.right_id, battle.left_id)
        )
        chosen, rejected = (
            [*chats[battle.prompt], {"role": "assistant", "content": replies[one, battle.prompt]}]
            for one in (winner, loser)
        )
        origin = {"chosen_id": winner, "rejected_id": loser, "judge": battle.judge}
        pairs.append({"chosen": chosen, "rejected": rejected, **origin})
    return pairs


def _chats(store: Queries, battles: Sequence[Battle]) -> dict[PromptId, list[TableRow]]:
    """In OpenAI's messages, as an endpoint would be asked."""
    asked, params = store.requests_of(battle.prompt for battle in battles), GenerationParams()
    return {prompt: chat_body(request, params)["messages"] for prompt, request in asked.items()}


def _replies(store: Queries, battles: Sequence[Battle]) -> dict[tuple[str, PromptId], str]:
    return store.exports.replies([(one, b.prompt) for b in battles for one in (b.left_id, b.right_id)])
