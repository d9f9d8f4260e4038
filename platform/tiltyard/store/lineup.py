"""The submissions of one run, before they have ids."""

from collections.abc import Sequence
from dataclasses import dataclass

from tiltyard.submissions.kinds import Submission


@dataclass(frozen=True)
class Entrant:
    submission: Submission
    variants: tuple[Submission, ...] | None = None  # As in a `SubmissionState`.
    host: int | None = None  # The index of the entrant on whose replica it answers.


@dataclass(frozen=True)
class Lineup:
    entrants: Sequence[Entrant]  # In the order of the queue.
    baseline: int | str | None = None  # An entrant's index, or a stored submission's id.

    @classmethod
    def of(cls, submissions: Sequence[Submission], baseline: int | str | None = None) -> "Lineup":
        return cls([Entrant(submission) for submission in submissions], baseline)

    @classmethod
    def against(cls, baseline: Submission | str | None, candidates: Sequence[Submission]) -> "Lineup":
        """The candidates, after their baseline unless that is stored. One that repeats it is left out."""
        if baseline is None or isinstance(baseline, str):
            return cls.of(candidates, baseline)
        others = [candidate for candidate in candidates if candidate != baseline]
        return cls.of([baseline, *(others or candidates)], 0)

    @property
    def submissions(self) -> list[Submission]:
        return [entrant.submission for entrant in self.entrants]

    @property
    def candidates(self) -> list[Entrant]:
        """Those that get a verdict."""
        others = [entrant for index, entrant in enumerate(self.entrants) if index != self.baseline]
        return [] if self.baseline is None else others

    @property
    def is_tune(self) -> bool:
        return any(entrant.variants for entrant in self.entrants)
