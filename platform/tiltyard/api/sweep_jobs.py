"""`tiltyard sweep`: measuring a server that is up, or a submission on a deployment of its own."""

import json
import sys
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

from pydantic import SecretStr

from tiltyard.api.run import Run
from tiltyard.chat.conversation import Conversation
from tiltyard.cluster.connection import Cluster, connect
from tiltyard.cluster.output import StageOutput
from tiltyard.errors import Fault, InputError
from tiltyard.lifecycle.pipeline import SWEEP
from tiltyard.lifecycle.plan import plan_of, require_plan
from tiltyard.load import job
from tiltyard.load.capacity import throughput_within
from tiltyard.load.prompts import Traffic
from tiltyard.load.results import SweepReport, SweepResult
from tiltyard.load.targets import Target
from tiltyard.load.timing import Timing
from tiltyard.progress import log_info
from tiltyard.results.output_folder import write_atomically
from tiltyard.service.permissions import require_hub_access
from tiltyard.service.requests import local_caller
from tiltyard.settings.operator import Settings
from tiltyard.settings.storage import home
from tiltyard.settings.stored import ResolvedSettings
from tiltyard.store.state import ConversationSet, SubmissionState
from tiltyard.store.store import Store

_ONLY_THE_SWEEP = {"arena_prompts": 0, "stress_requests": 1, "stress_rounds": 1, "stress_required": False}


@contextmanager
def cluster_for_load() -> Iterator[Cluster]:
    log_info("Starting or joining Ray, for the load actors.")
    # A folder of its own, as the service's Ray may be running.
    with redirect_stdout(sys.stderr), connect(home() / "ray-sweep") as cluster:
        yield cluster


def sweep_server(
    target: Target, conversations: Sequence[Conversation], window: int, settings: ResolvedSettings
) -> StageOutput:
    """On a cluster that has been joined."""
    traffic = Traffic.of(settings.sweep_traffic, conversations, window)
    spec = job.SweepSpec.of(target, traffic, settings, None)
    return job.sweep(spec, f"tiltyard.sweep-{uuid.uuid4().hex[:6]}", log_info)


def sweep_again(
    store: Store,
    state: SubmissionState,
    conversations: ConversationSet,
    settings: ResolvedSettings,
    operators: Settings,
) -> StageOutput:
    """As a new submission of the same weights, so that it waits for its GPUs, and gives them back."""
    if not (plan := plan_of(state)):
        raise InputError(f"{state.id} is {state.status}, and was never served. Run it again.")
    require_hub_access(store, state)  # The new submission is the operator's, and would have their login.
    source = plan.model.source
    fixed = {"revision": source.version if source.is_on_hub else None, "latency_limit": None}
    token = store.hf_token(state.id)
    submission = plan.submission.model_copy(update={**fixed, "hf_token": token and SecretStr(token)})
    settings = settings.model_copy(
        update=_ONLY_THE_SWEEP | {"sweep_batch_sizes": settings.sweep_batch_sizes or (1,)}
    )
    (new_id,) = store.add([submission], settings, conversations, local_caller().name)
    log_info(f"{state.id} is {state.status}, so it gets a deployment of its own, as {new_id}.")
    run, last_line = Run(store, [new_id], home(), operators), 0

    def watch(activity: str, states: list[SubmissionState]) -> None:
        nonlocal last_line
        for line in store.log_lines([new_id], after=last_line):
            log_info(line.entry)
            last_line = line.id

    with redirect_stdout(sys.stderr):
        run.drive(watch)
    if run.interrupted:
        raise KeyboardInterrupt
    again = store.get(new_id)
    if again.error or not (attempt := SWEEP.latest(again)):
        raise Fault(f"{new_id} failed: {again.error}")
    if require_plan(again).model.source.version != source.version:
        log_info(f"{source.repo} has changed since {state.id}. These are the figures of what it holds now.")
    return StageOutput(
        SWEEP.parse(attempt), [Timing.model_validate(timing) for timing in store.requests(attempt)]
    )


def sweep_report(output: StageOutput, settings: ResolvedSettings, out: Path | None) -> SweepReport:
    if out:  # First, as the requests of a sweep that failed say why.
        write_atomically(
            out / "requests.jsonl", (json.dumps(one.model_dump()) + "\n" for one in output.requests)
        )
    result = output.result
    if not isinstance(result, SweepResult) or result.latencies is None:
        raise output.fault or Fault("The sweep gave no figures.")
    levels = result.latencies if settings.sweep_batch_sizes else ()
    return SweepReport(
        latencies=levels + result.rate_latencies,
        traffic=result.traffic,
        latency_limit=settings.latency_limit,
        throughput_at_limit=throughput_within(levels, settings.latency_limit),
        error=output.fault.message if output.fault else None,
    )
