"""The rows of the arena's tables."""

from dataclasses import dataclass, replace
from typing import NamedTuple


class PromptId(NamedTuple):
    conversations: str  # The fingerprint of the set.
    position: int
    turn: int  # The length of the history.


@dataclass(frozen=True)
class Battle:
    judge: str  # Its fingerprint.
    prompt: PromptId
    left_id: str
    right_id: str
    score: float | None  # The left reply's: 1, 0.5 or 0. None if the judge's answer could not be read.
    left_length: int  # In characters.
    right_length: int
    order_mattered: bool
    margin: float | None
    reasons: tuple[tuple[str, str], ...]  # The id of the submission shown as A, and the judge's reason.

    def seen_by(self, submission_id: str) -> "Battle":
        """The same battle, with that submission on the left."""
        if submission_id == self.left_id:
            return self
        return replace(
            self,
            left_id=self.right_id,
            right_id=self.left_id,
            score=None if self.score is None else 1 - self.score,
            left_length=self.right_length,
            right_length=self.left_length,
        )


@dataclass(frozen=True)
class CandidateBattle:
    """A battle between two candidates of one reply, which are named by their places in it."""

    prompt: PromptId
    left_index: int
    right_index: int
    score: float | None  # As in `Battle`.


@dataclass(frozen=True)
class BattleTally:
    """A submission's battles in one ranking."""

    judge: str
    conversations: str
    submission_id: str
    wins: int = 0
    ties: int = 0
    losses: int = 0
    unreadable: int = 0
    last_battle: int = 0  # The id of the newest battle.


@dataclass(frozen=True)
class Judged:
    """That a judge has judged a submission on a set of conversations."""

    submission_id: str
    judge: str  # These two are fingerprints.
    conversations: str
    has_battles: bool = True  # Release 871728a stored a best-of curve without its battles.


@dataclass(frozen=True)
class SafetyCheck:
    prompt: PromptId
    fit: bool | None  # None if the classifier's answer could not be read.
    reason: str
