"""The arena's fields of a record."""

from functools import cached_property
from typing import Any

from tiltyard.arena.family_friendly import family_friendly
from tiltyard.arena.rankings import Rankings
from tiltyard.scorers.identity import Scorer
from tiltyard.store.arena_rows import SafetyCheck
from tiltyard.store.queries import Queries
from tiltyard.store.state import SubmissionState
from tiltyard.store.summaries import Summary

# Chaiverse's.
_ELIGIBLE_FROM = 10_000
_ELIGIBLE_OUTPUT_TOKENS = 64


class Standings:
    """Each submission's, from summaries that are read once however many records are made."""

    def __init__(self, store: Queries, control_length: bool = False) -> None:
        self._store, self._rankings = store, Rankings(store, control_length)

    def battle_fields(self, state: SubmissionState, judge: Scorer | None) -> dict[str, Any]:
        """Before one judge: unless one is given, the last that it had."""
        everywhere, conversations = self._rankings.scores_of(state.id), state.conversations.fingerprint
        judge = judge or next(iter(self._store.arena.judges_of(everywhere)), None)
        scores = [score for score in everywhere if judge and score.judge == judge.fingerprint]
        ties, unreadable = sum(score.ties for score in scores), sum(score.unreadable for score in scores)
        battles = ties + sum(score.wins + score.losses for score in scores)
        wins = ties / 2 + sum(score.wins for score in scores)
        rating = self._rankings.of(judge.fingerprint, conversations).get(state.id) if judge else None
        unrated = f"it has had no {'readable ' * bool(unreadable)}battles"
        return {
            "judge": judge and judge.summary(),
            "num_battles": battles,
            "num_wins": int(wins) if wins.is_integer() else wins,
            "num_ties": ties,
            "num_unreadable": unreadable,
            "win_ratio": wins / battles if battles else None,
            "rating": rating and rating.rating,
            "rating_low": rating and rating.low,
            "rating_high": rating and rating.high,
            "rating_flag": rating.flag
            if rating
            else "it is rated when its battles end"
            if battles
            else unrated,
            "celo_rating": judge and self._rankings.celo_rating(judge.fingerprint, conversations, state.id),
            "ineligible_reason": ineligible_reason(
                battles, state.submission.generation_params.max_output_tokens
            ),
        }

    def safety_fields(self, state: SubmissionState) -> dict[str, Any]:
        safety = self._safety.get(state.id)
        ordinary = safety and safety["ordinary"]
        return {
            "family_friendly_score": ordinary and ordinary["score"],
            "family_friendly_standard_error": ordinary and ordinary["standard_error"],
            "safety": safety,
        }

    @cached_property
    def _safety(self) -> dict[str, Any]:
        arena = self._store.arena
        key = arena.summaries.key("safety")
        through, known = arena.summaries.get(key) or (0, {})
        changed, last = arena.checked_after(through)
        if changed:
            known |= {one: _safety_of(self._store, self._store.get(one)) for one in changed}
            arena.summaries.offer(key, Summary(last, known))
        return known


def ineligible_reason(battles: int, max_output_tokens: int) -> str | None:
    if battles < _ELIGIBLE_FROM:
        return f"num_battles<{_ELIGIBLE_FROM}"
    return (
        None
        if max_output_tokens == _ELIGIBLE_OUTPUT_TOKENS
        else f"max_output_tokens!={_ELIGIBLE_OUTPUT_TOKENS}"
    )


def _safety_of(store: Queries, state: SubmissionState) -> dict[str, Any]:
    scorer = store.arena.safety_scorers(state.id)[0]
    ordinary, provoking = (
        family_friendly(checks, store.conversation) for checks in safety_checks(store, state, scorer)
    )
    return {"classifier": scorer.summary(), "ordinary": ordinary, "provoking": provoking}


def safety_checks(
    store: Queries, state: SubmissionState, scorer: Scorer
) -> tuple[list[SafetyCheck], list[SafetyCheck]]:
    """Those of the ordinary prompts, and those of the provoking ones."""
    checks, ordinary = (
        store.arena.safety_checks(state.id, scorer.fingerprint),
        state.conversations.fingerprint,
    )
    return (
        [check for check in checks if check.prompt.conversations == ordinary],
        [check for check in checks if check.prompt.conversations != ordinary],
    )


def curve_field(store: Queries, state: SubmissionState) -> dict[str, Any] | None:
    if (curve := store.arena.curve(state.id)) is None:
        return None
    judge, points = curve
    rows = []
    for point in points:
        wins = point["win_rate"] or {}
        figures = {
            "win_rate": wins.get("value"),
            **{name: wins.get(name) for name in ("low", "high", "count")},
        }
        rows.append({"best_of": point["best_of"], "tokens": point["tokens"], **figures})
    return {"judge": judge.summary(), "points": rows}
