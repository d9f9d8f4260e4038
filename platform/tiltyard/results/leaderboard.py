"""The leaderboard: one judge's ranking of the submissions, or people's, on each set of conversations."""

import math

from tiltyard.arena.stored_scorers import pick_judge, stored_judges
from tiltyard.lifecycle.history import contestants, result_of
from tiltyard.lifecycle.pipeline import ANSWER
from tiltyard.lifecycle.stage_results import Retirement
from tiltyard.progress import Log
from tiltyard.results.human_votes import PEOPLE, vote_fields
from tiltyard.results.record import BattleFields, SafetyFields, SpeedFields
from tiltyard.results.speed import speed_fields
from tiltyard.results.standings import Standings
from tiltyard.schema.models import Frozen
from tiltyard.store.queries import Queries
from tiltyard.store.state import ConversationSet, SubmissionState
from tiltyard.store.statuses import Status


class _RankedFields(Frozen):
    rank: int | None = None  # From 1, within its set of conversations. None without a rating.
    submission_id: str
    model_name: str
    model_repo: str
    status: Status
    conversations: ConversationSet
    retirement: Retirement | None


class LeaderboardRow(SpeedFields, SafetyFields, BattleFields, _RankedFields):
    """A submission's rank, and the fields of its record that a ranking shows."""


def leaderboard(
    store: Queries, wanted: str | None, control_length: bool, log: Log, conversations: str | None = None
) -> list[LeaderboardRow]:
    """The rows for the `wanted` judge: the newest set of conversations first, then by rating."""
    judges = stored_judges(store, conversations=conversations)
    judge = None if wanted == PEOPLE else pick_judge(judges, wanted)
    if judge and (others := "; ".join(str(other) for other in judges if other != judge)):
        log(f"This is the ranking by {judge}. Other judges have rankings of their own: {others}.")
    states, standings, board = contestants(store), Standings(store, control_length), []
    sets = {state.conversations.fingerprint: state.conversations for state in reversed(states)}
    for fingerprint in (key for key in sets if conversations in (None, key)):
        rivals = {state.id: state for state in states if fingerprint in standings.sets_of(state)}
        if wanted == PEOPLE:
            battles = vote_fields(store, fingerprint, list(rivals), control_length)
        else:
            battles = {
                state.id: standings.battle_fields(state, judge, fingerprint) for state in rivals.values()
            }
        rows = [
            _row(s, sets[fingerprint], battles[s.id], standings.safety_fields(s)) for s in rivals.values()
        ]
        rows.sort(key=lambda row: math.inf if row.rating is None else -row.rating)
        for rank, row in enumerate(rows, 1):
            board.append(row if row.rating is None else row.model_copy(update={"rank": rank}))
    return board


def _row(
    state: SubmissionState, on: ConversationSet, battles: BattleFields, safety: SafetyFields
) -> LeaderboardRow:
    return LeaderboardRow(
        submission_id=state.id,
        model_name=state.submission.model_name or state.id,
        model_repo=state.submission.model_label,
        status=state.status,
        conversations=state.conversations if state.conversations.fingerprint == on.fingerprint else on,
        retirement=result_of(state, ANSWER),
        **dict(battles),
        **dict(safety),
        **dict(speed_fields(state)),
    )
