"""Sweeping a stored submission that is no longer deployed, on a deployment of its own."""

import sys
from contextlib import redirect_stdout

from pydantic import SecretStr

from tiltyard.api.driving import Run
from tiltyard.cluster.output import StageOutput
from tiltyard.errors import Fault, InputError
from tiltyard.lifecycle.pipeline import SWEEP
from tiltyard.lifecycle.plan import plan_of, require_plan
from tiltyard.load.timing import Timing
from tiltyard.progress import log_info
from tiltyard.service.permissions import require_hub_access
from tiltyard.service.requests import local_caller
from tiltyard.settings.operator import Settings
from tiltyard.settings.storage import home
from tiltyard.settings.stored import ResolvedSettings
from tiltyard.store.lineup import Lineup
from tiltyard.store.state import ConversationSet, SubmissionState
from tiltyard.store.store import Store

_ONLY_THE_SWEEP = {
    "arena_prompts": 0,
    "measure_speed": True,
    "stress_requests": 1,
    "stress_rounds": 1,
    "stress_required": False,
}


def sweep_again(
    store: Store, state: SubmissionState, conversations: ConversationSet, settings: Settings
) -> StageOutput:
    """Sweeps the same weights as a new submission, which waits for its GPUs and gives them back."""
    if not (plan := plan_of(state)):
        raise InputError(f"{state.id} is {state.status}, and was never served. Run it again.")
    require_hub_access(store, state)  # The new submission is the operator's, and would have their login.
    source = plan.model.source
    pinned = {"revision": source.version if source.is_on_hub else None, "latency_limit": None}
    token = store.hf_token(state.id)
    submission = plan.submission.model_copy(update={**pinned, "hf_token": token and SecretStr(token)})
    resolved = resolve_for_sweep(settings, state.settings.gpus or 0)
    # The pipeline's sweep needs one batch size, even if only rates were asked for.
    batch_sizes = resolved.sweep_batch_sizes or (1,)
    resolved = resolved.model_copy(update=_ONLY_THE_SWEEP | {"sweep_batch_sizes": batch_sizes})
    (new_id,) = store.add(Lineup.of([submission]), resolved, conversations, local_caller().name)
    log_info(f"{state.id} is {state.status}, so it gets a deployment of its own, as {new_id}.")
    run, last_line = Run(store, [new_id], home(), settings), 0

    def watch(activity: str, states: list[SubmissionState]) -> None:
        nonlocal last_line
        for line in store.log_lines([new_id], after=last_line):
            log_info(line.entry)
            last_line = line.id

    with redirect_stdout(sys.stderr):
        run.drive(watch)
    if run.interrupted:
        raise KeyboardInterrupt
    swept = store.get(new_id)
    if swept.error or not (attempt := SWEEP.latest(swept)):
        raise Fault(f"{new_id} failed: {swept.error}")
    if require_plan(swept).model.source.version != source.version:
        log_info(f"{source.repo} has changed since {state.id}. These are the figures of what it holds now.")
    timings = [Timing.model_validate(request) for request in store.requests(attempt)]
    return StageOutput(SWEEP.parse(attempt), timings)


def resolve_for_sweep(settings: Settings, gpus: int) -> ResolvedSettings:
    """The settings with the hardware's defaults, but with no batch sizes if only rates were asked for."""
    resolved = settings.for_hardware(gpus)
    if settings.sweep_rates and not settings.sweep_batch_sizes:
        return resolved.model_copy(update={"sweep_batch_sizes": (), "sweep_search": False})
    return resolved
