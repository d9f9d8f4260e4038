"""The arena's fields of a record."""

from functools import cached_property

from pydantic import JsonValue

from tiltyard.arena.best_of import Point
from tiltyard.arena.family_friendly import family_friendly
from tiltyard.arena.rankings import Rankings
from tiltyard.arena.stored_scorers import stored_classifiers, stored_scorer
from tiltyard.lifecycle.history import arena_plan_of
from tiltyard.results.record import BattleFields, BestOfCurve, CurvePoint, Safety, SafetyFields
from tiltyard.scorers.identity import Scorer
from tiltyard.store.queries import Queries
from tiltyard.store.state import SubmissionState
from tiltyard.store.summaries import Summary

# Chaiverse's conditions for a place on its leaderboard.
_ELIGIBLE_BATTLES = 10_000
_ELIGIBLE_OUTPUT_TOKENS = 64


class Standings:
    """Every submission's arena fields, from summaries that are read once however many records are made."""

    def __init__(self, store: Queries, control_length: bool = False) -> None:
        self._store, self._rankings = store, Rankings(store, control_length)

    def sets_of(self, state: SubmissionState) -> set[str]:
        """The conversations on which it is ranked: its own, and those on which it was a stored baseline."""
        met_on = {tally.conversations for tally in self._rankings.tallies_of(state.id)}
        return met_on | {state.conversations.fingerprint}

    def battle_fields(self, state: SubmissionState, judge: Scorer | None, conversations: str) -> BattleFields:
        """The submission's figures on a set under one judge: unless one is given, the last that it had."""
        on_set = [
            tally for tally in self._rankings.tallies_of(state.id) if tally.conversations == conversations
        ]
        if not judge and (judges := self._store.arena.judges_of(on_set)):
            judge = stored_scorer(self._store, judges[0])
        tallies = [tally for tally in on_set if judge and tally.judge == judge.fingerprint]
        ties, unreadable = sum(tally.ties for tally in tallies), sum(tally.unreadable for tally in tallies)
        battles = ties + sum(tally.wins + tally.losses for tally in tallies)
        wins = ties / 2 + sum(tally.wins for tally in tallies)
        rating = self._rankings.of(judge.fingerprint, conversations).get(state.id) if judge else None
        celo_rating = judge and self._rankings.celo_rating(judge.fingerprint, conversations, state.id)
        max_output_tokens = state.submission.generation_params.max_output_tokens
        return BattleFields(
            judge=judge.summary() if judge else None,
            num_battles=battles,
            num_wins=int(wins) if wins.is_integer() else wins,
            num_ties=ties,
            num_unreadable=unreadable,
            win_ratio=wins / battles if battles else None,
            rating=rating.rating if rating else None,
            rating_low=rating.low if rating else None,
            rating_high=rating.high if rating else None,
            rating_flag=rating.flag if rating else _why_unrated(battles, unreadable),
            celo_rating=celo_rating,
            ineligible_reason=ineligible_reason(battles, max_output_tokens),
        )

    def safety_fields(self, state: SubmissionState) -> SafetyFields:
        safety = Safety.model_validate(self._safety[state.id]) if state.id in self._safety else None
        ordinary = safety.ordinary if safety else None
        return SafetyFields(
            family_friendly_score=ordinary.score if ordinary else None,
            family_friendly_standard_error=ordinary.standard_error if ordinary else None,
            safety=safety,
        )

    @cached_property
    def _safety(self) -> dict[str, JsonValue]:
        arena = self._store.arena
        key = arena.summaries.key("safety")
        through, known = arena.summaries.get(key) or (0, {})
        changed, last = arena.checked_after(through)
        if changed:
            for submission_id in changed:
                known[submission_id] = _safety_of(self._store, self._store.get(submission_id)).model_dump()
            arena.summaries.try_put(key, Summary(last, known))
        return known


def ineligible_reason(battles: int, max_output_tokens: int) -> str | None:
    if battles < _ELIGIBLE_BATTLES:
        return f"num_battles<{_ELIGIBLE_BATTLES}"
    if max_output_tokens != _ELIGIBLE_OUTPUT_TOKENS:
        return f"max_output_tokens!={_ELIGIBLE_OUTPUT_TOKENS}"
    return None


def _why_unrated(battles: int, unreadable: int) -> str:
    if battles:
        return "it is rated when its battles end"
    return "it has had no readable battles" if unreadable else "it has had no battles"


def _safety_of(store: Queries, state: SubmissionState) -> Safety:
    """Its figures from the last classifier to read its own conversations. A baseline has checks on others."""
    own, plan = state.conversations.fingerprint, arena_plan_of(state)
    for scorer in stored_classifiers(store, state.id):
        checks = store.arena.safety_checks(state.id, scorer.fingerprint)
        if ordinary := [check for check in checks if check.prompt.conversations == own]:
            break
    provoking = [check for check in checks if plan and check.prompt.conversations == plan.provoking]
    return Safety(
        classifier=scorer.summary(),
        ordinary=family_friendly(ordinary, store.conversation_index),
        provoking=family_friendly(provoking, store.conversation_index),
    )


def stored_curve(store: Queries, state: SubmissionState) -> BestOfCurve | None:
    if (curve := store.arena.curve(state.id)) is None:
        return None
    judge, points = curve
    flattened = [_curve_point(Point.model_validate(point)) for point in points]
    return BestOfCurve(judge=stored_scorer(store, judge).summary(), points=flattened)


def _curve_point(point: Point) -> CurvePoint:
    wins = point.win_rate
    figures = {"win_rate": wins.value, **wins.model_dump(include={"low", "high", "count"})} if wins else {}
    return CurvePoint(best_of=point.best_of, tokens=point.tokens, **figures)
