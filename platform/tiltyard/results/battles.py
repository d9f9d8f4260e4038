"""One ranking's battles for export, a page at a time: as rows, or as pairs for training a reward model."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Literal, TypedDict

from tiltyard.arena.stored_scorers import pick_judge, stored_judges, stored_scorer
from tiltyard.endpoints.request import chat_body
from tiltyard.errors import InputError
from tiltyard.files.outcomes import UNREADABLE
from tiltyard.results.human_votes import PEOPLE
from tiltyard.results.tables import BattleRow, BattleTexts, TableRow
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
    after: int | None = None  # From a page's `next`. The judge and the conversations are then fingerprints.


class BattlePage(Frozen):
    rows: list[TableRow]
    notes: list[str]  # What was chosen, and what else there is. Only on the first page.
    left_out: dict[str, int]  # By the winner: tie or unreadable.
    next: BattleQuery | None


class _TrainingPair(TypedDict):
    chosen: list[dict[str, str]]  # OpenAI's messages.
    rejected: list[dict[str, str]]
    chosen_id: str
    rejected_id: str
    judge: str


@dataclass(frozen=True)
class _Ranking:
    judge: str
    judge_model: str
    conversations: str


def battle_page(store: Queries, query: BattleQuery) -> BattlePage:
    notes: list[str] = []
    ranking = _choose_ranking(store, query, notes) if query.after is None else _paged_ranking(store, query)
    if ranking is None:
        return BattlePage(rows=[], notes=["There are no such battles yet."], left_out={}, next=None)
    size, after = _ON_A_PAGE[query.layout], query.after or 0
    if ranking.judge == PEOPLE:
        by_id = _votes(store, ranking, query.submission_id, after, size)
    else:
        by_id = store.exports.battles(ranking.judge, ranking.conversations, query.submission_id, after, size)
    battles = [battle.seen_by(query.submission_id or battle.left_id) for battle in by_id.values()]
    left_out: Counter[str] = Counter()
    if query.layout == "pairs":
        left_out.update(WINNERS[battle.score] for battle in battles if battle.score not in (0, 1))
        rows = [dict(pair) for pair in _pairs(store, [b for b in battles if b.score in (0, 1)])]
    else:
        rows = [dict(_figures(store, battle, ranking)) for battle in battles]
        if query.layout == "text":
            rows = [{**row, **text} for row, text in zip(rows, _texts(store, battles), strict=True)]
    rest = {"judge": ranking.judge, "conversations": ranking.conversations, "after": max(by_id, default=0)}
    following = query.model_copy(update=rest) if len(by_id) == size else None
    return BattlePage.model_construct(rows=rows, notes=notes, left_out=dict(left_out), next=following)


def _choose_ranking(store: Queries, query: BattleQuery, notes: list[str]) -> _Ranking | None:
    """The ranking that the query means. By default: the last judge, and the newest set of conversations."""
    sets = _sets(store, query)
    if query.judge == PEOPLE:
        judge, model, name = PEOPLE, PEOPLE, PEOPLE
        sets = {key: sets[key] for key in sets if store.ballots.votes(key)}
    else:
        only = next(iter(sets)) if query.conversations else None
        judges = stored_judges(store, query.submission_id, conversations=only)
        if (scorer := pick_judge(judges, query.judge or None)) is None:
            return None
        judge, model, name = scorer.fingerprint, scorer.model, str(scorer)
        sets = {key: sets[key] for key in sets if store.exports.has_battles(judge, key)}
        if others := "; ".join(str(other) for other in judges if other != scorer):
            notes.append(f"Other judges have battles of their own (--judge): {others}.")
    if not sets:
        return None
    first, *older = sets
    notes.insert(0, f"These are the battles before {name}, on {sets[first]}.")
    if older:
        others = "; ".join(sets[key] for key in older)
        notes.append(f"Other sets have battles of their own (--conversations): {others}.")
    return _Ranking(judge, model, first)


def _sets(store: Queries, query: BattleQuery) -> dict[str, str]:
    """The sets of conversations that the query may mean, described by fingerprint, the newest first."""
    if query.submission_id is not None:
        own = store.get(query.submission_id).conversations
        known = [(own.fingerprint, own.name)]
    else:
        known = store.exports.conversation_sets()
    labels: dict[str, str] = {}
    for fingerprint, name in known:
        labels.setdefault(fingerprint, f"{name} ({fingerprint})")
    if not (wanted := query.conversations):
        return labels
    names = (wanted, PurePath(wanted).name)
    matches = {key: labels[key] for key, name in known if key == wanted or name in names}
    if len(matches) != 1:
        problem = "is more than one set; give a fingerprint" if matches else "is no set of conversations here"
        raise InputError(f"{wanted} {problem}. The sets are: {'; '.join(labels.values()) or 'none yet'}.")
    return matches


def _paged_ranking(store: Queries, query: BattleQuery) -> _Ranking:
    judge = query.judge
    if not (judge and query.conversations and (judge == PEOPLE or store.arena.scorer(judge))):
        raise InputError("`after` needs the `judge` and `conversations` that the last page gave in `next`.")
    model = PEOPLE if judge == PEOPLE else stored_scorer(store, judge).model
    return _Ranking(judge, model, query.conversations)


def _votes(
    store: Queries, ranking: _Ranking, submission_id: str | None, after: int, count: int
) -> dict[int, Battle]:
    """People's votes as battles, numbered in the order in which they were cast, without the voters."""
    cast = store.ballots.votes(ranking.conversations)
    votes = [vote for vote in cast if submission_id in (None, vote.left_id, vote.right_id)][after:][:count]
    replies = store.exports.replies([(side, v.prompt) for v in votes for side in (v.left_id, v.right_id)])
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


def _figures(store: Queries, battle: Battle, ranking: _Ranking) -> BattleRow:
    is_known = battle.score is not None and ranking.judge != PEOPLE  # A voter sees one order only.
    return {
        "left": battle.left_id,
        "right": battle.right_id,
        "winner": WINNERS[battle.score],
        "conversation": store.conversation_index(battle.prompt) + 1,
        "turn": battle.prompt.turn,
        "left_length": battle.left_length,
        "right_length": battle.right_length,
        "order_mattered": battle.order_mattered if is_known else None,
        "margin": battle.margin,
        "judge_model": ranking.judge_model,
        "judge": ranking.judge,
        "conversations": ranking.conversations,
    }


def _texts(store: Queries, battles: Sequence[Battle]) -> list[BattleTexts]:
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


def _pairs(store: Queries, battles: Sequence[Battle]) -> Iterator[_TrainingPair]:
    """Training pairs. Each side holds the whole chat, as TRL's older RewardTrainer reads no `prompt`."""
    chats, replies = _chats(store, battles), _replies(store, battles)
    for battle in battles:
        won = battle.seen_by(battle.left_id if battle.score else battle.right_id)
        chosen, rejected = (
            [*chats[battle.prompt], {"role": "assistant", "content": replies[side, battle.prompt]}]
            for side in (won.left_id, won.right_id)
        )
        yield _TrainingPair(
            chosen=chosen, rejected=rejected, chosen_id=won.left_id, rejected_id=won.right_id, judge=won.judge
        )


def _chats(store: Queries, battles: Sequence[Battle]) -> dict[PromptId, list[dict[str, str]]]:
    """Each battle's chat as OpenAI's messages, as an endpoint would get it."""
    requests, params = store.conversations_up_to(battle.prompt for battle in battles), GenerationParams()
    return {prompt: chat_body(request, params)["messages"] for prompt, request in requests.items()}


def _replies(store: Queries, battles: Sequence[Battle]) -> dict[tuple[str, PromptId], str]:
    return store.exports.replies([(side, b.prompt) for b in battles for side in (b.left_id, b.right_id)])
