"""People's blind votes: the ranking that they make, and how judges agree."""

from collections import defaultdict
from collections.abc import Sequence

from tiltyard.arena.intervals import share
from tiltyard.arena.rating import Votes, rate, renumber_conversations
from tiltyard.arena.stored_scorers import stored_judges
from tiltyard.results.record import Agreement, BattleFields, Voters
from tiltyard.scorers.identity import Scorer
from tiltyard.store.ballots import Ballot
from tiltyard.store.queries import Queries

PEOPLE = "people"


def pair_of(ballot: Ballot) -> frozenset[str]:
    return frozenset((ballot.left_id, ballot.right_id))


def voters_on(store: Queries, conversations: str) -> Voters:
    """How many people voted on a set of conversations, and how often each judge agrees with them."""
    votes, judges = store.ballots.votes(conversations), stored_judges(store, conversations=conversations)
    return Voters(
        model=PEOPLE,
        kind="votes",
        url=None,
        fingerprint=PEOPLE,
        votes=len(votes),
        voters=len({vote.voter for vote in votes}),
        agreements=[_agreement(store, votes, judge) for judge in judges],
    )


def vote_fields(
    store: Queries, conversations: str, ids: Sequence[str], control_length: bool
) -> dict[str, BattleFields]:
    """For each submission, a record's battle fields as the votes have them."""
    votes = store.ballots.votes(conversations)
    left, right, lengths = [vote.left_id for vote in votes], [vote.right_id for vote in votes], None
    if control_length:
        replies = {submission_id: store.arena.replies(submission_id) for submission_id in {*left, *right}}
        lengths = (
            [len(replies[vote.left_id][vote.prompt]) for vote in votes],
            [len(replies[vote.right_id][vote.prompt]) for vote in votes],
        )
    groups = renumber_conversations([store.conversation_index(vote.prompt) for vote in votes])
    ratings = rate(Votes(left, right, [vote.score for vote in votes], groups, lengths))
    judge = voters_on(store, conversations)
    rated, fields = {rating.name: rating for rating in ratings}, {}
    scores_of = defaultdict(list)
    for vote in votes:
        for submission_id in pair_of(vote):
            scores_of[submission_id].append(vote.score_of(submission_id))
    for submission_id in ids:
        rating, scores = rated.get(submission_id), scores_of[submission_id]
        fields[submission_id] = BattleFields(
            judge=judge,
            num_battles=len(scores),
            num_wins=sum(scores),
            num_ties=scores.count(0.5),
            num_unreadable=0,
            win_ratio=sum(scores) / len(scores) if scores else None,
            rating=rating.rating if rating else None,
            rating_low=rating.low if rating else None,
            rating_high=rating.high if rating else None,
            rating_flag=rating.flag if rating else "it has had no votes",
        )
    return fields


def _agreement(store: Queries, votes: Sequence[Ballot], judge: Scorer) -> Agreement:
    decisive = [vote for vote in votes if vote.score != 0.5]
    scores = store.ballots.judge_scores(judge.fingerprint, votes[0].prompt.conversations) if decisive else {}
    agreed = share(
        (store.conversation_index(vote.prompt), 1 - abs(vote.score_of(vote.left_id) - scores[vote.id]))
        for vote in decisive
        if vote.id in scores
    )
    value, low, high = (agreed.value, agreed.low, agreed.high) if agreed else (None, None, None)
    count = agreed.count if agreed else 0
    return Agreement(judge=judge.summary(), agreement=value, low=low, high=high, count=count)
