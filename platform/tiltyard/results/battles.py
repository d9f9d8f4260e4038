"""One ranking's battles for export, a page at a time: as rows, or as pairs for training a reward model."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Literal

from tiltyard.arena.best_of import FEWEST_CANDIDATES
from tiltyard.arena.stored_scorers import pick_judge, stored_scorer
from tiltyard.errors import InputError
from tiltyard.files.outcomes import UNREADABLE
from tiltyard.results.human_votes import PEOPLE
from tiltyard.results.pairs import TIE, JudgedPair, distinct_pairs, openai_chats, training_pairs
from tiltyard.results.tables import BattleRow, BattleTexts, TableRow
from tiltyard.schema.models import Frozen
from tiltyard.scorers.identity import Scorer
from tiltyard.store.arena_rows import Battle, Judged, PromptId
from tiltyard.store.ballots import Ballot
from tiltyard.store.queries import Queries

BattleLayout = Literal["figures", "text", "pairs", "candidates"]

WINNERS = {1: "left", 0: "right", 0.5: TIE, None: UNREADABLE}
# The more words a battle brings with it, the fewer go on a page.
_ON_A_PAGE: dict[BattleLayout, int] = {"figures": 10_000, "text": 2000, "pairs": 1000, "candidates": 1000}
_NO_BATTLES = "There are no such battles yet."
_NO_CURVE = (
    "Pairs of candidates come from the best-of curve. It needs a served model with a best_of of at least "
    f"{FEWEST_CANDIDATES} and a temperature above 0, and the setting best_of_prompts above 0."
)


class BattleQuery(Frozen):
    layout: BattleLayout = "figures"
    submission_id: str | None = None
    judge: str | None = None
    conversations: str | None = None
    after: int | None = None  # From a page's `next`. The judge and the conversations are then fingerprints.


class BattlePage(Frozen):
    rows: list[TableRow]
    notes: list[str]  # What was chosen, and what else there is. Only on the first page.
    left_out: dict[str, int]  # By cause: tie or unreadable, and for candidates identical or duplicate.
    next: BattleQuery | None


@dataclass(frozen=True)
class _Ranking:
    judge: str
    judge_model: str
    conversations: str


@dataclass(frozen=True)
class _Rows:
    rows: list[TableRow]
    left_out: Counter[str]
    ids: list[int]  # Of the battles that were read for them, in the order of the pages.


def battle_page(store: Queries, query: BattleQuery) -> BattlePage:
    if query.layout == "candidates" and query.judge == PEOPLE:
        raise InputError("People vote between submissions, not among one's candidates. Name another judge.")
    notes: list[str] = []
    ranking = _choose_ranking(store, query, notes) if query.after is None else _paged_ranking(store, query)
    if ranking is None:
        return BattlePage(rows=[], notes=[_NO_BATTLES, *notes], left_out={}, next=None)
    size, read = _ON_A_PAGE[query.layout], _candidate_rows if query.layout == "candidates" else _battle_rows
    page, following = read(store, query, ranking, size), None
    if len(page.ids) >= size:
        rest = {"judge": ranking.judge, "conversations": ranking.conversations, "after": page.ids[-1]}
        following = query.model_copy(update=rest)
    left_out = dict(page.left_out)
    return BattlePage.model_construct(rows=page.rows, notes=notes, left_out=left_out, next=following)


def _battle_rows(store: Queries, query: BattleQuery, ranking: _Ranking, size: int) -> _Rows:
    after = query.after or 0
    if ranking.judge == PEOPLE:
        by_id = _votes(store, ranking, query.submission_id, after, size)
    else:
        by_id = store.exports.battles(ranking.judge, ranking.conversations, query.submission_id, after, size)
    battles = [battle.seen_by(query.submission_id or battle.left_id) for battle in by_id.values()]
    if query.layout == "pairs":
        return _Rows(*training_pairs(store, ranking.judge, _judged_pairs(store, battles)), list(by_id))
    rows = [dict(_figures(store, battle, ranking)) for battle in battles]
    if query.layout == "text":
        rows = [{**row, **text} for row, text in zip(rows, _texts(store, battles), strict=True)]
    return _Rows(rows, Counter(), list(by_id))


def _candidate_rows(store: Queries, query: BattleQuery, ranking: _Ranking, size: int) -> _Rows:
    """A prompt's battles are all on one page, so none of its pairs can come again on a later one."""
    battles = store.candidate_battles.page(
        ranking.judge, ranking.conversations, query.submission_id, query.after or 0, size
    )
    distinct, repeats = distinct_pairs(
        JudgedPair(b.prompt, (b.submission_id, b.submission_id), (b.left, b.right), b.score) for b in battles
    )
    rows, undecided = training_pairs(store, ranking.judge, distinct)
    return _Rows(rows, undecided + repeats, [battle.id for battle in battles])


def _choose_ranking(store: Queries, query: BattleQuery, notes: list[str]) -> _Ranking | None:
    """The ranking that the query means. By default: the last judge, and the newest set of conversations."""
    sets = _sets(store, query)
    if query.judge == PEOPLE:
        judge, model, name = PEOPLE, PEOPLE, PEOPLE
        sets = {key: sets[key] for key in sets if _votes_on(store, key, query.submission_id)}
    else:
        judged = [one for one in _judged(store, query) if one.conversations in sets]
        judges = [stored_scorer(store, key) for key in dict.fromkeys(one.judge for one in judged)]
        if (scorer := pick_judge(judges, query.judge or None)) is None:
            notes += [_NO_CURVE] if query.layout == "candidates" else []
            return None
        judge, model, name = scorer.fingerprint, scorer.model, str(scorer)
        notes += _curves_without_battles(judged, scorer)
        stored = {(one.judge, one.conversations) for one in judged if one.has_battles}
        sets = {key: sets[key] for key in sets if (judge, key) in stored}
        other_judges = {key for key, _ in stored} - {judge}
        if others := "; ".join(str(other) for other in judges if other.fingerprint in other_judges):
            notes.append(f"Other judges have battles of their own (--judge): {others}.")
    if not sets:
        return None
    first, *older = sets
    notes.insert(0, f"These are the battles before {name}, on {sets[first]}.")
    if older:
        others = "; ".join(sets[key] for key in older)
        notes.append(f"Other sets have battles of their own (--conversations): {others}.")
    return _Ranking(judge, model, first)


def _judged(store: Queries, query: BattleQuery) -> list[Judged]:
    """Who was judged by whom on which set, for the query's kind of battle. The latest is first."""
    if query.layout == "candidates":
        return [
            curve
            for curve in store.candidate_battles.curves(query.submission_id)
            if curve.has_battles  # Release 871728a also drew a curve for a `best_of` of 2, which has none.
            or store.get(curve.submission_id).submission.generation_params.candidates >= FEWEST_CANDIDATES
        ]
    tallies = sorted(store.arena.tallies(), key=lambda tally: -tally.last_battle)
    return [
        Judged(tally.submission_id, tally.judge, tally.conversations)
        for tally in tallies
        if query.submission_id in (None, tally.submission_id)
    ]


def _curves_without_battles(judged: Sequence[Judged], judge: Scorer) -> list[str]:
    """A note on the submissions that `tiltyard judge` would give pairs of candidates, if there are any."""
    filled = {one.submission_id for one in judged if one.has_battles}
    # A local judge of that release now has another fingerprint, so its own curves are never filled in.
    fillable = judge.current().fingerprint
    lacking = dict.fromkeys(
        one.submission_id
        for one in judged
        if not one.has_battles and (one.judge == fillable or one.submission_id not in filled)
    )
    note = f"An earlier release stored the best-of curve of {', '.join(lacking)} without its battles."
    command = f"tiltyard judge {next(iter(lacking)) if len(lacking) == 1 else 'ID'}"
    return [f"{note} `{command}` fills them in."] if lacking else []


def _sets(store: Queries, query: BattleQuery) -> dict[str, str]:
    """The sets of conversations that the query may mean, described by fingerprint, the newest first."""
    if query.submission_id is not None:
        store.get(query.submission_id)  # It raises for an unknown id.
    known = store.exports.conversation_sets(query.submission_id)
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


def _votes_on(store: Queries, conversations: str, submission_id: str | None) -> list[Ballot]:
    cast = store.ballots.votes(conversations)
    return [vote for vote in cast if submission_id in (None, vote.left_id, vote.right_id)]


def _votes(
    store: Queries, ranking: _Ranking, submission_id: str | None, after: int, count: int
) -> dict[int, Battle]:
    """People's votes as battles, numbered in the order in which they were cast, without the voters."""
    votes = _votes_on(store, ranking.conversations, submission_id)[after:][:count]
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
    chats, replies = openai_chats(store, (battle.prompt for battle in battles)), _replies(store, battles)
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


def _judged_pairs(store: Queries, battles: Sequence[Battle]) -> list[JudgedPair]:
    replies, pairs = _replies(store, battles), []
    for battle in battles:
        texts = replies[battle.left_id, battle.prompt], replies[battle.right_id, battle.prompt]
        pairs.append(JudgedPair(battle.prompt, (battle.left_id, battle.right_id), texts, battle.score))
    return pairs


def _replies(store: Queries, battles: Sequence[Battle]) -> dict[tuple[str, PromptId], str]:
    return store.exports.replies([(side, b.prompt) for b in battles for side in (b.left_id, b.right_id)])
