"""The Bradley-Terry model as a logistic regression: strengths in log odds, and their errors."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, log_expit

from tiltyard.arena.intervals import Floats

Indices = NDArray[np.intp]

_MAX_NEWTON_STEPS = 100
_CELLS_PER_BLOCK = 1 << 17
_LENGTH_PRIOR = 1 / 25  # The precision of a normal prior with sd 5.
_MIN_INFORMATION = 1e-3  # With less, the length effect's standard error is over 30 in log odds.


@dataclass(frozen=True)
class Games:
    """Battles as columns. In each row, `left` met `right` `count` times and won `points` (a tie is 0.5)."""

    models: int
    left: Indices
    right: Indices
    count: Floats
    points: Floats
    length: Floats | None = None  # How much longer the left reply was, from -1 to 1.

    @property
    def parameter_count(self) -> int:
        return self.models if self.length is None else self.models + 1

    @cached_property
    def cells(self) -> Indices:
        """Each row's index in a flattened matrix of models by models."""
        return self.left * self.models + self.right

    @cached_property
    def pooled(self) -> "Games":
        """The same games summed into one row for each ordered pair, without the lengths."""
        count = np.bincount(self.cells, self.count, self.models**2).astype(float)
        points = np.bincount(self.cells, self.points, self.models**2).astype(float)
        met = np.flatnonzero(count)
        return Games(self.models, met // self.models, met % self.models, count[met], points[met])

    def plus(self, other: "Games") -> "Games":
        columns = ("left", "right", "count", "points")
        left, right, count, points = (np.concatenate([getattr(self, c), getattr(other, c)]) for c in columns)
        length = None if self.length is None else np.concatenate([self.length, np.zeros(len(other.left))])
        return Games(self.models, left, right, count, points, length)

    def log_odds(self, parameters: Floats) -> Floats:
        odds = parameters[self.left] - parameters[self.right]
        return odds if self.length is None else odds + parameters[-1] * self.length

    def win_probabilities(self, parameters: Floats) -> Floats:
        """The probability that the left model wins, for each row."""
        if self.length is None and len(self.left) > self.models**2:
            return np.asarray(expit(parameters[:, None] - parameters)).take(self.cells)
        return np.asarray(expit(self.log_odds(parameters)))

    def played(self) -> Floats:
        as_left, as_right = (np.bincount(side, self.count, self.models) for side in (self.left, self.right))
        return (as_left + as_right).astype(float)

    def total(self, weights: Floats) -> Floats:
        """X'w. A row of the design matrix X is 1 for the left model, -1 for the right, then the length."""
        sums = np.bincount(self.left, weights, self.models) - np.bincount(self.right, weights, self.models)
        return (sums if self.length is None else np.append(sums, weights @ self.length)).astype(float)

    def gram(self, weights: Floats) -> Floats:
        """X'WX, for the design matrix X and the diagonal matrix W of `weights`."""
        pairs = np.bincount(self.cells, weights, self.models**2)
        pairs = pairs.reshape(self.models, -1) + pairs.reshape(self.models, -1).T
        gram: Floats = (np.diag(pairs.sum(axis=1)) - pairs).astype(float)
        if self.length is not None:
            gram = np.pad(gram, (0, 1))
            gram[-1] = gram[:, -1] = self.total(weights * self.length)
        return gram


@dataclass(frozen=True)
class Fit:
    parameters: Floats  # A strength for each model, then the effect of length, if the games had one.
    inverse_information: Floats
    has_prior: bool


def fit(games: Games) -> Fit:
    """The maximum-likelihood parameters. Every model must have a chain of wins to every other.

    The effect of length has no finite answer where the longer reply always wins, and no single one where
    it cannot be told from the models' strengths. Only then does it get a prior.
    """
    try:
        return _newton(games, length_prior=0)
    except np.linalg.LinAlgError:
        return _newton(games, _LENGTH_PRIOR)


def _newton(games: Games, length_prior: float) -> Fit:
    penalty = np.zeros((games.parameter_count, games.parameter_count))
    penalty[: games.models, : games.models] = 1 / games.models  # Only differences matter: the mean is 0.
    penalty[games.models :, games.models :] = length_prior

    def likelihood(parameters: Floats) -> float:
        odds = games.log_odds(parameters)
        fitted = games.count @ log_expit(odds) - (games.count - games.points) @ odds
        return float(fitted - parameters @ penalty @ parameters / 2)

    parameters = np.zeros(games.parameter_count)
    best = likelihood(parameters)
    for _ in range(_MAX_NEWTON_STEPS):
        probability = games.win_probabilities(parameters)
        information = games.gram(games.count * probability * (1 - probability)) + penalty
        if games.length is not None and not length_prior:
            _require_length_information(information)
        gradient = games.total(games.points - games.count * probability) - penalty @ parameters
        step = np.linalg.solve(information, gradient)
        if np.abs(step).max() < 1e-7:
            break
        while (reached := likelihood(parameters + step)) < best - 1e-9 * abs(best):
            step /= 2  # Far from the answer, a whole step can overshoot.
        parameters, best = parameters + step, reached
    return Fit(parameters, np.linalg.inv(information).astype(float), has_prior=length_prior > 0)


def _require_length_information(information: Floats) -> None:
    """Raises unless the length effect is identified. Its information is the last Cholesky pivot, squared."""
    if np.linalg.cholesky(information)[-1, -1] ** 2 < _MIN_INFORMATION:
        raise np.linalg.LinAlgError


def standard_errors(
    battles: Games, conversations: Indices | None, fitted: Fit, centre: NDArray[np.bool_]
) -> tuple[Floats, Floats]:
    """The standard error of each strength against the mean of `centre`, and its degrees of freedom.

    A row of `battles` is one battle, or several alike. This is the sandwich estimator, with a conversation
    as the unit. It needs no model of ties, nor of how a conversation's battles hang together.
    """
    models = battles.models
    pairs, played = battles.pooled, battles.pooled.played()
    residuals = battles.points - battles.count * battles.win_probabilities(fitted.parameters)
    if conversations is None:
        covariance, units = battles.gram(residuals**2 / battles.count), played
    else:
        covariance, units = _clustered_covariance(battles, conversations, residuals, played)
    # Residuals understate the errors, because the parameters were fitted to them.
    total = played.sum() / 2
    covariance *= total / max(total - len(covariance) + 1, 1)
    small_sample = units / np.maximum(units - 1, 1) if conversations is not None else 1

    # Each model gets the variance of one more coin toss, so that a clean sweep or all ties is not certainty.
    prior_variance = pairs.gram(pairs.count / np.minimum(played[pairs.left], played[pairs.right]) / 4)
    covariance[:models, :models] += prior_variance

    influence = fitted.inverse_information[:models]
    influence = influence - influence[centre].mean(axis=0)
    return np.sqrt(((influence @ covariance) * influence).sum(axis=1) * small_sample), units - 1


def _clustered_covariance(
    battles: Games, conversations: Indices, residuals: Floats, played: Floats
) -> tuple[Floats, Floats]:
    """The covariance of the conversations' score vectors, and each model's effective count of conversations.

    The score vectors are a matrix of conversations by models. It is built a block at a time, in the
    processor's cache, which is several times as fast as a sparse product.
    """
    width = battles.parameter_count
    shift = min(_CELLS_PER_BLOCK // width, int(conversations.max())).bit_length()
    blocks = (conversations >> shift).astype(np.min_scalar_type(conversations.max() >> shift))
    order = np.argsort(blocks, kind="stable")  # Small integers are sorted by counting.
    rows = (conversations.astype(np.int32) & ((1 << shift) - 1)) * width
    left, right = (rows + side.astype(np.int32) for side in (battles.left, battles.right))
    weights, counts = residuals.astype(np.float32), battles.count.astype(np.float32)
    covariance, squares = np.zeros((width, width)), np.zeros(width)
    matrix = np.empty((1 << shift, width), np.float32)
    flat = matrix.reshape(-1)
    for block in np.split(order, np.cumsum(np.bincount(blocks))[:-1]):
        cells, weight = np.concatenate([left[block], right[block]], dtype=np.intp), weights[block]
        flat.fill(0)
        np.add.at(flat, cells, np.tile(counts[block], 2))
        squares += np.einsum("ij,ij->j", matrix, matrix)
        flat.fill(0)
        np.add.at(flat, cells, np.concatenate([weight, -weight]))
        if battles.length is not None:
            np.add.at(flat, rows[block] + width - 1, (weight * battles.length[block]).astype(np.float32))
        covariance += matrix.T @ matrix
    return covariance, played**2 / squares[: battles.models]
