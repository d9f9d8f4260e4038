"""`tiltyard sweep`: measuring a server that is up, or a submission on a deployment of its own."""

import json
import sys
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from pydantic import SecretStr

from tiltyard.api.run import Run
from tiltyard.chat.conversation import Conversation
from tiltyard.cluster.connection import Cluster, connect
from tiltyard.cluster.output import StageOutput
from tiltyard.errors import Fault, InputError
from tiltyard.lifecycle.plan import plan_of
from tiltyard.load import job
from tiltyard.load.capacity import throughput_within
from tiltyard.load.prompts import Traffic
from tiltyard.load.statistics import Level
from tiltyard.load.targets import Target
from tiltyard.progress import log_info
from tiltyard.results.output_folder import write_whole
from tiltyard.service.permissions import require_hub_access
from tiltyard.service.requests import local_caller
from tiltyard.settings.operator import Settings
from tiltyard.settings.storage import home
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
    target: Target, conversations: Sequence[Conversation], window: int, settings: Settings
) -> StageOutput:
    """On a cluster that has been joined. `settings` leave nothing to the hardware."""
    traffic = Traffic.of(settings.sweep_traffic, conversations, window)
    spec = job.SweepSpec.of(target, traffic, settings, None)
    return job.sweep(spec, f"tiltyard.sweep-{uuid.uuid4().hex[:6]}", log_info)


def sweep_again(
    store: Store, state: SubmissionState, conversations: ConversationSet, settings: Settings
) -> StageOutput:
    """As a new submission of the same weights, so that it waits for its GPUs, and gives them back."""
    if not state.result("preflight"):
        raise InputError(f"{state.id} is {state.status}, and was never served. Run it again.")
    require_hub_access(store, state)  # The new submission is the operator's, and would have their login.
    source = plan_of(state).model.source
    fixed = {"revision": source.version if source.is_on_hub else None, "latency_limit": None}
    token = store.hf_token(state.id)
    submission = plan_of(state).submission.model_copy(
        update={**fixed, "hf_token": token and SecretStr(token)}
    )
    settings = settings.model_copy(
        update=_ONLY_THE_SWEEP | {"sweep_batch_sizes": settings.sweep_batch_sizes or (1,)}
    )
    (new_id,) = store.add([submission], settings, conversations, local_caller().name)
    log_info(f"{state.id} is {state.status}, so it gets a deployment of its own, as {new_id}.")
    run, last_line = Run(store, [new_id], home(), settings), 0

    def watch(activity: str, states: list[SubmissionState]) -> None:
        nonlocal last_line
        for line in store.log_lines([new_id], after=last_line):
            log_info(line.entry)
            last_line = line.id

    with redirect_stdout(sys.stderr):
        run.see_through(watch)
    if run.interrupted:
        raise KeyboardInterrupt
    again = store.get(new_id)
    if again.error or not (attempt := again.latest("sweep")):
        raise Fault(f"{new_id} failed: {again.error}")
    if plan_of(again).model.source.version != source.version:
        log_info(f"{source.repo} has changed since {state.id}. These are the figures of what it holds now.")
    return StageOutput(attempt.result, store.requests(attempt))


def result_of(report: StageOutput, settings: Settings, out: Path | None) -> dict[str, Any]:
    """The requests are written first, as those of a sweep that failed say why."""
    if out:
        write_whole(out / "requests.jsonl", (json.dumps(request) + "\n" for request in report.requests))
    if report.fault and "latencies" not in report.result:
        raise report.fault
    rows = report.result["latencies"] if settings.sweep_batch_sizes else []
    limit = settings.latency_limit or 0
    return {
        "latencies": rows + report.result["rate_latencies"],
        "traffic": report.result["traffic"],
        "latency_limit": limit,
        "throughput_at_limit": throughput_within([Level.model_validate(row) for row in rows], limit),
        "error": report.fault and report.fault.message,
    }
