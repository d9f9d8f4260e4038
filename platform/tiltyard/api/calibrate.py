"""`tiltyard calibrate`: measuring a scorer from the settings against a file of labels."""

from typing import Any

from tiltyard.api.arguments import AnyPath, path_of, path_or_none
from tiltyard.arena.calibration import Calibration, calibrate_judge, calibrate_safety
from tiltyard.arena.labels import read_preferences, read_safety_labels
from tiltyard.cluster.gpus import local_gpus
from tiltyard.concurrency import run_sync
from tiltyard.errors import Fault, InputError
from tiltyard.lifecycle.preflight.scorer_placement import place_on_this_machine
from tiltyard.progress import log_info
from tiltyard.schema.hints import suggest
from tiltyard.scorers.calls import InMemoryCallCache
from tiltyard.scorers.choice import choose_scorer, local_judge
from tiltyard.scorers.hosts import InProcessHost
from tiltyard.scorers.scorers import Scorers
from tiltyard.settings.operator import read_settings
from tiltyard.submissions.generation import GenerationParams

_KINDS = ("judge", "reward", "safety")


def calibrate(scorer: str, labels: AnyPath, *, config: AnyPath | None = None) -> dict[str, Any]:
    """The `agreement` of the `judge`, the `reward` model or the `safety` classifier with a file of labels."""
    kind, labels, settings = scorer, path_of(labels), read_settings(path_or_none(config))
    if kind not in _KINDS:
        raise InputError(f"There is no scorer called {kind}. {suggest(kind, _KINDS)}")
    examples = read_safety_labels(labels) if kind == "safety" else read_preferences(labels)
    resolved = settings.for_hardware(len(local_gpus()) if kind == "reward" else 0)
    try:
        if kind == "reward":
            chosen = local_judge(str(resolved.located_reward_repo()))
        else:
            chosen = choose_scorer("judge" if kind == "judge" else "safety", resolved)
        placement = place_on_this_machine(chosen, settings)
    except Fault as fault:
        raise fault if fault.transient else InputError(fault.message) from None
    log_info(f"Asking {chosen} about {len(examples):,} examples.")
    if kind == "reward":  # It gets the window that it has when it is served.
        window = resolved.reward_window(GenerationParams().context_tokens)
        placement = placement.model_copy(update={"max_tokens": window})

    async def measure() -> Calibration:
        async with InProcessHost({chosen.role: placement}) as host:
            scorers = Scorers(settings, settings.scorer_keys, host, InMemoryCallCache(), log_info)
            if kind == "safety":
                async with scorers.safety(chosen) as classifier:
                    return await calibrate_safety(classifier, chosen, examples, scorers.at_once(chosen))
            async with scorers.judge(chosen) as judge:
                return await calibrate_judge(judge, chosen, examples, scorers.at_once(chosen))

    return run_sync(measure()).model_dump()
