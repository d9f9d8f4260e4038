"""How much a run asks and judges. That follows what has to be computed here, and the judge's budget."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass, replace

from tiltyard.arena.best_of import curve_sizes
from tiltyard.arena.pairing import USUAL_OPPONENTS
from tiltyard.arena.race import RACE_SHARE
from tiltyard.settings.sections import SCORER_ROLES
from tiltyard.settings.stored import ResolvedSettings, StoredSettings
from tiltyard.store.lineup import Lineup
from tiltyard.store.state import ConversationSet

CALLS_A_BATTLE = 2  # One for each order of the replies, or for each reply.
_TUNE_BUDGET = 4000  # For each model that is tuned.
# Ordinary and provoking prompts, where CPUs write the replies, where they only score them, and otherwise.
_WRITTEN_ON_CPUS, _SCORED_ON_CPUS, _FULL = (20, 6), (200, 20), (5000, 40)


@dataclass(frozen=True)
class Scoring:
    """The most that a run has its scorers do. A call whose answer is stored is not made again."""

    lineup: Lineup
    prompts: int  # Behind the verdict.
    provoking: int
    opponents: int  # Beside the baseline.
    most_battles: int  # Of one submission, for its place in the ranking.
    best_of_prompts: int
    judge_checks_safety: bool

    @classmethod
    def of(cls, settings: ResolvedSettings, lineup: Lineup, available: int) -> "Scoring":
        return cls(
            lineup,
            min(settings.arena_prompts, available),
            settings.provoking_prompts if settings.arena_prompts else 0,
            settings.arena_opponents or 0,
            settings.arena_battles,
            settings.best_of_prompts,
            settings.scorer("safety").owner == "judge",
        )

    @property
    def verdict_battles(self) -> int:
        return self.prompts * len(self.lineup.candidates)

    @property
    def ranking_battles(self) -> int:
        return min(self.prompts * self.opponents, self.most_battles) * len(self.lineup.entrants)

    @property
    def curve_battles(self) -> int:
        points = sum(len(curve_sizes(one.generation_params.candidates)) for one in self.lineup.submissions)
        return points * min(self.prompts, self.best_of_prompts)

    @property
    def safety_checks(self) -> int:
        sides = len(self.lineup.entrants) + isinstance(self.lineup.baseline, str)
        return sides * (self.prompts + self.provoking)

    @property
    def judge_calls(self) -> int:
        battles = self.verdict_battles + self.ranking_battles + self.curve_battles
        return CALLS_A_BATTLE * battles + (self.safety_checks if self.judge_checks_safety else 0)


def sized(
    settings: StoredSettings, lineup: Lineup, conversations: ConversationSet, gpus: int, is_service: bool
) -> ResolvedSettings:
    """The settings that each submission of the run gets, on a cluster of this many GPUs."""
    prompts, provoking = _usual_sample(settings, lineup, gpus if settings.gpus is None else settings.gpus)
    defaults = {
        "arena_prompts": prompts,
        "provoking_prompts": provoking,
        "arena_opponents": USUAL_OPPONENTS if is_service else int(lineup.baseline is None),
        "judge_budget": _TUNE_BUDGET * len(lineup.candidates) if lineup.is_tune else None,
    }
    unset = {name: value for name, value in defaults.items() if getattr(settings, name) is None}
    only_the_verdict = {"arena_opponents": 0, "best_of_prompts": 0} if lineup.is_tune else {}
    resolved = settings.model_copy(update=unset | only_the_verdict).for_hardware(gpus)
    return _within_budget(resolved, lineup, conversations.prompts)


def race_battles(settings: StoredSettings, lineup: Lineup, variants: int) -> int:
    """The most battles for a race of so many variants. A tune's races share its budget by their sizes."""
    in_all = sum(size for entrant in lineup.entrants if (size := len(entrant.variants or ())) > 1)
    calls = RACE_SHARE * (settings.judge_budget or 0)
    return int(calls / CALLS_A_BATTLE * variants / in_all) if variants > 1 else 0


def _usual_sample(settings: StoredSettings, lineup: Lineup, gpus: int) -> tuple[int, int]:
    if gpus:
        return _FULL
    if any(submission.has_weights for submission in lineup.submissions):
        return _WRITTEN_ON_CPUS
    return _FULL if all(settings.scorer(role).url for role in SCORER_ROLES) else _SCORED_ON_CPUS


def _within_budget(settings: ResolvedSettings, lineup: Lineup, available: int) -> ResolvedSettings:
    """Shrinks the work before any of it is done, so what is left is a prefix of the order: a fair sample.

    The verdict's prompts come first, then other opponents, then the best-of curve.
    """
    if not (settings.judge_budget and settings.arena_prompts):
        return settings
    raced = sum(race_battles(settings, lineup, len(entrant.variants or ())) for entrant in lineup.entrants)
    calls, wanted = settings.judge_budget - CALLS_A_BATTLE * raced, Scoring.of(settings, lineup, available)
    if wanted.judge_calls <= calls:
        return settings

    def largest(most: int, sized_to: Callable[[int], Scoring]) -> Scoring:
        return sized_to(bisect_right(range(1, most + 1), calls, key=lambda size: sized_to(size).judge_calls))

    # Without a baseline, the battles that matter are those with the first opponent.
    bare = replace(wanted, opponents=0 if lineup.candidates else min(1, wanted.opponents), best_of_prompts=0)
    verdict = largest(wanted.prompts, lambda n: replace(bare, prompts=n, provoking=min(n, wanted.provoking)))
    ranked = largest(wanted.opponents, lambda n: replace(verdict, opponents=n))
    work = largest(wanted.best_of_prompts, lambda n: replace(ranked, best_of_prompts=n))
    changes = {
        "arena_prompts": work.prompts,
        "provoking_prompts": work.provoking,
        "arena_opponents": work.opponents,
        "best_of_prompts": work.best_of_prompts,
    }
    return settings.model_copy(update=changes)
