"""`tiltyard calibrate`: a scorer, as the settings give it, against a file of labels."""

from typing import Any

from tiltyard.api.arguments import AnyPath, path_of, path_or_none
from tiltyard.arena.calibration import Figures, calibrate_judge, calibrate_safety
from tiltyard.arena.labels import Example, read_preferences, read_safety_labels
from tiltyard.cluster.gpus import local_gpus
from tiltyard.concurrency import run_sync
from tiltyard.errors import Fault, InputError
from tiltyard.progress import ProgressCounter, log_info
from tiltyard.schema.hints import suggest
from tiltyard.scorers.calls import InMemoryCallCache
from tiltyard.scorers.choice import choose_scorer, local_judge
from tiltyard.scorers.hosts import InProcessHost, LocalScorer
from tiltyard.scorers.identity import Scorer
from tiltyard.scorers.scorers import Scorers
from tiltyard.settings.operator import read_settings
from tiltyard.settings.stored import ResolvedSettings
from tiltyard.submissions.generation import GenerationParams

_KINDS = ("judge", "reward", "safety")


def calibrate(scorer: str, labels: AnyPath, *, config: AnyPath | None = None) -> dict[str, Any]:
    """The `agreement` of the `judge`, the `reward` model or the `safety` classifier with a file of labels."""
    kind, labels, settings = scorer, path_of(labels), read_settings(path_or_none(config))
    if kind not in _KINDS:
        raise InputError(f"There is no scorer called {kind}. {suggest(kind, _KINDS)}")
    examples = read_safety_labels(labels) if kind == "safety" else read_preferences(labels)
    resolved = settings.for_hardware(len(local_gpus()) if kind == "reward" else 0)
    chosen = _scorer(kind, resolved)
    log_info(f"Asking {chosen} about {len(examples):,} examples.")
    host = InProcessHost()
    if kind == "reward":  # It reads as much as it does when it is served.
        host.register(LocalScorer(chosen, resolved.reward_window(GenerationParams().context_tokens)))
    figures = run_sync(
        _ask(Scorers(settings, settings.scorer_keys, host, InMemoryCallCache(), log_info), chosen, examples)
    )
    return figures | {"scorer": chosen.summary().model_dump()}


def _scorer(kind: str, settings: ResolvedSettings) -> Scorer:
    try:
        if kind == "reward":
            return local_judge(str(settings.located_reward_repo()))
        return choose_scorer("judge" if kind == "judge" else "safety", settings)
    except Fault as fault:
        raise fault if fault.transient else InputError(fault.message) from None


async def _ask(scorers: Scorers, scorer: Scorer, examples: list[Example]) -> Figures:
    step = ProgressCounter("Examples", len(examples), scorers.log).step
    if scorer.role == "safety":
        async with scorers.safety(scorer) as classifier:
            return await calibrate_safety(classifier, examples, scorers.at_once(scorer), step)
    async with scorers.judge(scorer) as judge:
        return await calibrate_judge(judge, examples, scorers.at_once(scorer), step)
