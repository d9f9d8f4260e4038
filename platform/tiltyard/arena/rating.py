"""Ratings on Chaiverse's scale, where 400 points are odds of 10 to 1."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import stdtrit

from tiltyard.arena.bradley_terry import Games, Indices, fit, standard_errors
from tiltyard.arena.intervals import CONFIDENCE, Floats
from tiltyard.errors import InputError
from tiltyard.schema.models import Frozen

BASE_RATING = 1000.0
_POINTS_PER_LOG_ODDS = 400 / math.log(10)
_MAX_MODELS = 5000  # The fit holds matrices of models by models.

VoteColumn = Sequence[Any] | NDArray[Any]


@dataclass(frozen=True)
class Votes:
    """Battles, column by column. No model meets itself."""

    left: VoteColumn
    right: VoteColumn
    score: VoteColumn  # The left model's: 1, 0.5 or 0.
    conversation: VoteColumn | None = None  # Numbered from 0. Without it, battles are independent.
    lengths: tuple[VoteColumn, VoteColumn] | None = None  # With them, ratings are those at equal length.
    weight: VoteColumn | None = None  # How many battles each row stands for, above 0. Without it, one.


def renumber_conversations(positions: VoteColumn) -> Indices:
    """Conversations numbered from 0 with no gaps, for `Votes`. An unused number still costs time."""
    return np.asarray(pd.factorize(_array(positions, np.intp))[0], np.intp)


class Rating(Frozen):
    name: str
    rating: float | None  # None if no chain of battles links the model to the rated ones.
    low: float | None  # With `high`, the ends of the 95% interval.
    high: float | None
    battles: int | float  # Whole, unless the votes have weights that are not.
    wins: float  # A tie is half of one.
    flag: str | None  # Why a figure is missing, or is not to be taken at face value.


def rate(votes: Votes) -> list[Rating]:
    """Ratings, best first. The bounded ones have a mean of 1000, and intervals are relative to that mean."""
    if not len(votes.score):
        return []
    names, battles = _to_games(votes)
    pairs = battles.pooled
    played = pairs.played()
    all_wins = (played + pairs.total(2 * pairs.points - pairs.count)) / 2
    conversations = None if votes.conversation is None else _array(votes.conversation, np.intp)

    main, tiers = np.ones(pairs.models, bool), _tiers(pairs)
    if tiers.any() and not (main := _largest_group(pairs, played)).all():  # A single tier is connected.
        conversations = None if conversations is None else conversations[main[battles.left]]
        battles = _restrict_to(battles, main)
        pairs, tiers = battles.pooled, _tiers(battles.pooled)
    sizes = np.bincount(tiers)
    bounded = (tiers == sizes.argmax()) & (sizes.max() > 1)
    centre = bounded if bounded.any() else ~bounded

    fitted = fit((pairs if battles.length is None else battles).plus(_virtual_ties(pairs, tiers)))
    errors, freedom = standard_errors(battles, conversations, fitted, centre)
    strengths = fitted.parameters[: battles.models]
    places = {name: place for place, name in enumerate(names[main])}
    points = BASE_RATING + _POINTS_PER_LOG_ODDS * (strengths - strengths[centre].mean())
    half_width = _POINTS_PER_LOG_ODDS * errors * stdtrit(np.maximum(freedom, 1), (1 + CONFIDENCE) / 2)

    ratings = []
    for name, count, wins in zip(names, played.tolist(), all_wins.tolist(), strict=True):
        elo = low = high = None
        flags = []
        if (place := places.get(name)) is None:
            flags.append("no chain of battles links it to the rated models")
        else:
            elo = points[place]
            if not bounded[place]:
                flags.append(_why_unbounded(count, wins))
            if fitted.has_prior:
                flags.append("the votes do not settle the effect of length, so a prior bounds it")
            if freedom[place] > 1e-9:
                low, high = elo - half_width[place], elo + half_width[place]
            else:
                flags.append(f"one {'battle' if count == 1 else 'conversation'} gives no interval")
        total = int(count) if count.is_integer() else float(f"{count:.6g}")
        flag = "; ".join(flags) or None
        ratings.append(Rating(name=name, rating=elo, low=low, high=high, battles=total, wins=wins, flag=flag))
    return sorted(ratings, key=lambda row: (math.inf if row.rating is None else -row.rating, row.name))


def _array(column: VoteColumn, kind: type) -> NDArray[Any]:
    if isinstance(column, np.ndarray):
        return np.asarray(column, kind)
    return np.fromiter(column, kind, len(column))


def _codes(column: VoteColumn) -> tuple[Indices, NDArray[Any]]:
    """A code for each row of the column, and the distinct objects that the codes index.

    Readers keep one object for each name, and telling objects apart by their addresses is three times
    as fast as hashing their text. Only those that differ need then be compared as text.
    """
    objects = _array(column, object)
    codes, addresses = pd.factorize(np.frombuffer(objects.tobytes(), np.uintp), size_hint=_MAX_MODELS)
    examples = np.empty(len(addresses), np.intp)
    examples[codes] = np.arange(len(codes))
    return codes, objects[examples]


def _to_games(votes: Votes) -> tuple[NDArray[Any], Games]:
    (left, left_names), (right, right_names) = _codes(votes.left), _codes(votes.right)
    # Sorted, so that the order of the votes never decides between groups of one size.
    places, names = pd.factorize(np.concatenate([left_names, right_names]), sort=True)
    if len(names) > _MAX_MODELS:
        raise InputError(f"The votes name {len(names):,} models; at most {_MAX_MODELS:,} can be rated.")
    length = None
    if votes.lengths:
        ours, theirs = (_array(column, float) for column in votes.lengths)
        length = (ours - theirs) / np.maximum(ours + theirs, 1)
    scores = _array(votes.score, float)
    left, right = places[left], places[len(left_names) :][right]
    count = np.ones(len(scores)) if votes.weight is None else _array(votes.weight, float)
    return names, Games(len(names), left, right, count, count * scores, length)


def _graph(pairs: Games, sources: Indices, targets: Indices) -> Any:
    return sparse.csr_array((np.ones(len(sources)), (sources, targets)), (pairs.models, pairs.models))


def _largest_group(pairs: Games, played: NDArray[Any]) -> NDArray[np.bool_]:
    """A mask of the connected group with the most models, then battles. Other groups share no scale."""
    groups = connected_components(_graph(pairs, pairs.left, pairs.right), directed=False)[1]
    size = np.bincount(groups) + np.bincount(groups, played) / (played.sum() + 1)
    return np.asarray(groups == size.argmax())


def _restrict_to(battles: Games, chosen: NDArray[np.bool_]) -> Games:
    rows, places = chosen[battles.left], np.cumsum(chosen) - 1
    return Games(
        int(chosen.sum()),
        places[battles.left[rows]],
        places[battles.right[rows]],
        battles.count[rows],
        battles.points[rows],
        None if battles.length is None else battles.length[rows],
    )


def _tiers(pairs: Games) -> Indices:
    """Each model's tier. Chains of wins or ties lead both ways within a tier, but one way between two."""
    won, lost = pairs.points > 0, pairs.points < pairs.count
    winners = np.concatenate([pairs.left[won], pairs.right[lost]])
    losers = np.concatenate([pairs.right[won], pairs.left[lost]])
    return np.asarray(connected_components(_graph(pairs, winners, losers), connection="strong")[1], np.intp)


def _virtual_ties(pairs: Games, tiers: Indices) -> Games:
    """One tie for each tier, spread over its opponents, to bound the infinite likeliest gap between tiers."""
    across = np.flatnonzero(tiers[pairs.left] != tiers[pairs.right])
    left, right, count = pairs.left[across], pairs.right[across], pairs.count[across]
    outside = np.bincount(tiers[left], count, pairs.models) + np.bincount(tiers[right], count, pairs.models)
    ties: Floats = count / np.minimum(outside[tiers[left]], outside[tiers[right]])
    return replace(pairs, left=left, right=right, count=ties, points=ties / 2)


def _why_unbounded(battles: float, wins: float) -> str:
    if math.isclose(wins, battles):
        return "unbeaten, so its true rating may be far higher"
    if math.isclose(battles - wins, battles):
        return "no wins, so its true rating may be far lower"
    return "every battle between its group and another went one way, so the gap may be far wider"
