"""How much a run asks and judges. That follows what has to be computed here, and the judge's budget."""

import math
from bisect import bisect_left, bisect_right
from dataclasses import dataclass, replace
from typing import Self

from tiltyard.arena.best_of import curve_sizes
from tiltyard.arena.pairing import USUAL_OPPONENTS
from tiltyard.arena.race import RACE_SHARE
from tiltyard.errors import InputError
from tiltyard.lifecycle.supply import RunSupply
from tiltyard.settings.sections import SCORER_ROLES
from tiltyard.settings.stored import ResolvedSettings, StoredSettings
from tiltyard.store.lineup import Entrant, Lineup
from tiltyard.store.state import ConversationSet

CALLS_A_BATTLE = 2  # One for each order of the replies, or for each reply.
_TUNE_BUDGET = 4000  # For each model that is tuned.
# Ordinary and provoking prompts, where CPUs write the replies, where they only score them, and otherwise.
_WRITTEN_ON_CPUS, _SCORED_ON_CPUS, _FULL = (20, 6), (200, 20), (5000, 40)


@dataclass(frozen=True)
class Scoring:
    """The most that a run has its scorers do. A call whose answer is stored is not made again."""

    settings: ResolvedSettings
    lineup: Lineup
    supply: RunSupply

    def changed(self, **sizes: int) -> Self:
        return replace(self, settings=self.settings.model_copy(update=sizes))

    @property
    def prompts(self) -> int:
        """Behind the verdict."""
        return min(self.settings.arena_prompts, self.supply.judged)

    @property
    def shared_prompts(self) -> int:
        """Those of them that the baseline answers too."""
        return 0 if self.lineup.baseline is None else _limited(self.prompts, self.supply.shared)

    @property
    def raced_prompts(self) -> int:
        return min(self.settings.arena_prompts, self.supply.raced)

    @property
    def provoking(self) -> int:
        is_asked = self.settings.arena_prompts and not all(one.is_logged for one in self.lineup.submissions)
        return _limited(self.settings.provoking_prompts, self.supply.provoking) if is_asked else 0

    @property
    def opponents(self) -> int:
        """The most that one submission meets beside the baseline."""
        wanted, stored = self.settings.arena_opponents or 0, self.supply.opponents
        return wanted if stored is None else min(wanted, len(stored) + max(0, self._peers - 1))

    @property
    def verdict_battles(self) -> int:
        return self.shared_prompts * len(self.lineup.candidates)

    @property
    def ranking_battles(self) -> int:
        prompts, count, most = self.prompts, self.opponents, self.settings.arena_battles
        with_stored = with_any = prompts * count
        if self.supply.opponents is not None:
            stored = [min(prompts, answered) for answered in self.supply.opponents[:count]]
            with_stored, with_any = sum(stored), sum(([prompts] * (self._peers - 1) + stored)[:count])
        room = max(0, most - self.shared_prompts)
        if self.lineup.baseline is None and self.settings.retire_early:
            # The sequential test meets every opponent once in each conversation, whatever `most` is.
            room = max(room, count * min(prompts, self.supply.conversations))
        each_pair_once = self._peers * with_stored + prompts * math.comb(self._peers, 2)
        of_baseline = min(with_stored, most) if isinstance(self.lineup.baseline, int) else 0
        return min(self._peers * min(with_any, room), each_pair_once) + of_baseline

    @property
    def curve_battles(self) -> int:
        points = sum(len(curve_sizes(one.generation_params.candidates)) for one in self.lineup.submissions)
        return points * min(self.prompts, self.settings.best_of_prompts)

    def raced_battles(self, entrant: Entrant) -> int:
        variants = len(entrant.variants or ())
        return min(race_battles(self.settings, self.lineup, variants), variants * self.raced_prompts)

    @property
    def battles(self) -> int:
        raced = sum(map(self.raced_battles, self.lineup.entrants))
        return raced + self.verdict_battles + self.ranking_battles + self.curve_battles

    def safety_checks_of(self, entrant: Entrant) -> int:
        return self.prompts + (0 if entrant.submission.is_logged else self.provoking)

    @property
    def stored_baseline_checks(self) -> int:
        if not isinstance(self.lineup.baseline, str):
            return 0
        supply, prompts, provoking = self.supply, self.prompts, self.provoking
        done = bisect_left(supply.checked, prompts) + bisect_left(supply.checked_provoking, provoking)
        return prompts + provoking - done

    @property
    def safety_checks(self) -> int:
        return sum(map(self.safety_checks_of, self.lineup.entrants)) + self.stored_baseline_checks

    @property
    def judge_calls(self) -> int:
        """What the budget caps."""
        judge_checks_safety = self.settings.scorer("safety").owner == "judge"
        return CALLS_A_BATTLE * self.battles + (self.safety_checks if judge_checks_safety else 0)

    @property
    def _peers(self) -> int:
        """The entrants that may be each other's opponents."""
        return len(self.lineup.entrants) - isinstance(self.lineup.baseline, int)


def sized(
    settings: StoredSettings,
    lineup: Lineup,
    conversations: ConversationSet,
    gpus: int,
    is_service: bool,
    supply: RunSupply | None = None,
) -> ResolvedSettings:
    """The settings that each submission of the run gets, on a cluster of this many GPUs.

    Without the `supply`, they keep to the budget all the same, but may leave much of it unspent.
    """
    wanted = before_budget(settings, lineup, gpus, is_service)
    if not (wanted.judge_budget and wanted.arena_prompts):
        return wanted
    return _within(wanted.judge_budget, Scoring(wanted, lineup, supply or RunSupply.at_most(conversations)))


def before_budget(settings: StoredSettings, lineup: Lineup, gpus: int, is_service: bool) -> ResolvedSettings:
    """The settings with their defaults, of which the budget has cut nothing yet."""
    prompts, provoking = _usual_sample(settings, lineup, gpus if settings.gpus is None else settings.gpus)
    defaults = {
        "arena_prompts": prompts,
        "provoking_prompts": provoking,
        "arena_opponents": USUAL_OPPONENTS if is_service else int(lineup.baseline is None),
        "judge_budget": _TUNE_BUDGET * len(lineup.candidates) if lineup.is_tune else None,
    }
    unset = {name: value for name, value in defaults.items() if getattr(settings, name) is None}
    only_the_verdict = {"arena_opponents": 0, "best_of_prompts": 0} if lineup.is_tune else {}
    return settings.model_copy(update=unset | only_the_verdict).for_hardware(gpus)


def race_battles(settings: StoredSettings, lineup: Lineup, variants: int) -> int:
    """The most battles for a race of so many variants. A tune's races share its budget by their sizes."""
    if variants < 2:
        return 0
    battles = int(RACE_SHARE * (settings.judge_budget or 0) / CALLS_A_BATTLE)
    return battles * variants // sum(_race_sizes(lineup))


def check_budget(settings: StoredSettings, lineup: Lineup, conversations: ConversationSet) -> None:
    """Raises unless the budget pays for one prompt, and for a battle of each variant."""
    wanted = before_budget(settings, lineup, gpus=1, is_service=False)
    if not (wanted.judge_budget and wanted.arena_prompts):
        return
    least = _least(Scoring(wanted, lineup, RunSupply.at_most(conversations)), prompts=1)

    def is_enough(budget: int) -> bool:
        scoring = least.changed(judge_budget=budget)
        can_race = all(race_battles(scoring.settings, lineup, size) >= size for size in _race_sizes(lineup))
        return can_race and scoring.judge_calls <= budget

    if not is_enough(needed := wanted.judge_budget):
        while not is_enough(needed):
            needed += 1
        racing = sum(_race_sizes(lineup))
        work = f"a race of {racing:,} variants and a verdict" if racing else "one prompt"
        raise InputError(
            f"A budget of {wanted.judge_budget:,} calls is too small for {work}. Give --budget {needed} "
            "or more."
        )


def _race_sizes(lineup: Lineup) -> list[int]:
    return [size for entrant in lineup.entrants if (size := len(entrant.variants or ())) > 1]


def _limited(count: int, limit: int | None) -> int:
    return count if limit is None else min(count, limit)


def _usual_sample(settings: StoredSettings, lineup: Lineup, gpus: int) -> tuple[int, int]:
    if gpus:
        return _FULL
    if any(submission.has_weights for submission in lineup.submissions):
        return _WRITTEN_ON_CPUS
    return _FULL if all(settings.scorer(role).url for role in SCORER_ROLES) else _SCORED_ON_CPUS


def _least(wanted: Scoring, prompts: int) -> Scoring:
    """The least that is done with so many prompts. Without a baseline, one opponent takes its place."""
    return wanted.changed(
        arena_prompts=prompts,
        provoking_prompts=min(prompts, wanted.settings.provoking_prompts),
        arena_opponents=0 if wanted.lineup.candidates else min(1, wanted.opponents),
        best_of_prompts=0,
    )


def _within(budget: int, wanted: Scoring) -> ResolvedSettings:
    """Shrinks the work before any of it is done, so what is left is a prefix of the order: a fair sample.

    The verdict's prompts come first, then other opponents, then the best-of curve.
    """
    # An opponent that arrives during the run has no part of the budget, so it must not be met.
    wanted = wanted.changed(arena_opponents=wanted.opponents)
    if wanted.judge_calls <= budget:
        return wanted.settings

    def grown(work: Scoring, setting: str) -> Scoring:
        sizes = range(getattr(work.settings, setting) + 1, getattr(wanted.settings, setting) + 1)
        fit = bisect_right(sizes, budget, key=lambda size: work.changed(**{setting: size}).judge_calls)
        return work.changed(**{setting: sizes[fit - 1]}) if fit else work

    counts = range(1, wanted.settings.arena_prompts + 1)
    work = _least(wanted, bisect_right(counts, budget, key=lambda count: _least(wanted, count).judge_calls))
    for setting in ("provoking_prompts", "arena_opponents", "best_of_prompts"):
        work = grown(work, setting)
    return work.settings
