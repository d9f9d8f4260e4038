"""The leaderboard: one judge's ranking of the submissions, or people's, on each set of conversations."""

from tiltyard.arena.rankings import pick_judge
from tiltyard.progress import Log
from tiltyard.results.human_votes import PEOPLE, standings
from tiltyard.results.record import Record, speed_fields
from tiltyard.results.standings import Standings
from tiltyard.scorers.identity import Scorer
from tiltyard.store.queries import Queries
from tiltyard.store.state import SubmissionState

_FIELDS = (
    *("submission_id", "model_name", "model_repo", "status", "judge", "conversations"),
    *("rating", "rating_low", "rating_high", "rating_flag", "celo_rating", "ineligible_reason"),
    *("num_battles", "num_wins", "num_ties", "num_unreadable", "win_ratio", "retirement"),
    *("family_friendly_score", "family_friendly_standard_error", "safety"),
    *("latency_limit", "throughput_3p7s", "throughput_at_limit", "cost_per_1000_replies"),
)


def leaderboard(
    store: Queries, wanted: str | None, control_length: bool, log: Log, conversations: str | None = None
) -> list[Record]:
    """The newest set of conversations first, and the best first within it."""
    judges = store.arena.judges(conversations=conversations)
    judge = None if wanted == PEOPLE else pick_judge(judges, wanted)
    if judge and (others := "; ".join(str(other) for other in judges if other != judge)):
        log(f"This is the ranking by {judge}. Other judges have rankings of their own: {others}.")
    states = [e for e in store.contestants() if conversations in (None, e.conversations.fingerprint)]
    judged, rows = Standings(store, control_length), []
    for fingerprint in dict.fromkeys(state.conversations.fingerprint for state in reversed(states)):
        records = [_fields(e, judged, judge) for e in states if e.conversations.fingerprint == fingerprint]
        if wanted == PEOPLE:
            voted = standings(store, fingerprint, [one["submission_id"] for one in records], control_length)
            records = [one | voted[one["submission_id"]] for one in records]
        records.sort(key=lambda one: float("inf") if one["rating"] is None else -one["rating"])
        rows += [
            {"rank": None if one["rating"] is None else rank, **{field: one[field] for field in _FIELDS}}
            for rank, one in enumerate(records, 1)
        ]
    return rows


def _fields(state: SubmissionState, judged: Standings, judge: Scorer | None) -> Record:
    """Those of its record, without the work of the rest."""
    return {
        "submission_id": state.id,
        "model_name": state.submission.model_name or state.id,
        "model_repo": state.submission.model_repo,
        "status": state.status.value,
        "conversations": state.conversations.model_dump(),
        "retirement": state.result("answer") or None,
        **judged.battle_fields(state, judge),
        **judged.safety_fields(state),
        **speed_fields(state),
    }
