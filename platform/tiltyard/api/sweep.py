"""`tiltyard sweep`: the latency and throughput of a submission, or of any server, at each load."""

import json
import os
import sys
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tiltyard.api.arguments import AnyPath, path_or_none
from tiltyard.api.clients.local import LocalClient
from tiltyard.api.clients.service_client import open_client, service_url
from tiltyard.api.sweep_deployment import resolve_for_sweep, sweep_again
from tiltyard.chat.conversation import Conversation
from tiltyard.chat.conversation_files import STARTER_NAME, read_conversations
from tiltyard.cluster.connection import Cluster, connect
from tiltyard.cluster.output import StageOutput
from tiltyard.endpoints.connection import completions_url, proxy_for
from tiltyard.errors import Conflict, Fault, InputError
from tiltyard.files.locations import split_url
from tiltyard.load import job
from tiltyard.load.cache_forecast import CacheForecast
from tiltyard.load.capacity import throughput_within
from tiltyard.load.prompts import Traffic
from tiltyard.load.results import SweepReport, SweepResult
from tiltyard.load.targets import OpenAiModel, Target
from tiltyard.progress import log_info
from tiltyard.results.output_folder import check_writable, write_atomically
from tiltyard.schema.models import parse
from tiltyard.settings.operator import Settings, read_settings
from tiltyard.settings.storage import home
from tiltyard.settings.stored import ResolvedSettings
from tiltyard.store.store import Store
from tiltyard.submissions.endpoint import Endpoint
from tiltyard.submissions.generation import GenerationParams

_WHERE = "The sweep"


def sweep(
    submission_id: str | None = None,
    *,
    url: str | None = None,
    model: str | None = None,
    api_key_env: str | None = None,
    batch_sizes: str | Sequence[int] | None = None,
    rates: str | Sequence[float] | None = None,
    arrivals: str | None = None,
    requests: int | None = None,
    latency_limit: float | None = None,
    traffic: str | None = None,
    conversations: AnyPath | None = None,
    input_tokens: int | None = None,
    output_tokens: int | None = None,
    out: AnyPath | None = None,
    config: AnyPath | None = None,
) -> dict[str, Any]:
    """Measures a submission, or the server at `url`. `latencies` has a row for each level."""
    changes = {
        "sweep_batch_sizes": batch_sizes,
        "sweep_rates": rates,
        "sweep_arrivals": arrivals,
        "sweep_requests": requests,
        "sweep_traffic": traffic,
        "latency_limit": latency_limit,
    }
    request = _SweepRequest(changes, path_or_none(conversations), path_or_none(config), path_or_none(out))
    if url and not submission_id:
        tokens = {"max_input_tokens": input_tokens, "max_output_tokens": output_tokens}
        report = request.sweep_url(url, model, api_key_env, parse(GenerationParams, tokens, _WHERE))
    elif submission_id and not any((url, model, api_key_env, input_tokens, output_tokens)):
        report = request.sweep_submission(submission_id)
    else:
        raise InputError("Give either a submission's id or --url. The server's options go only with --url.")
    return report.model_dump(mode="json")


@dataclass(frozen=True)
class _SweepRequest:
    changes: Mapping[str, object]  # The settings that the arguments override. None is no change.
    conversations: Path | None
    config: Path | None
    out: Path | None

    def sweep_url(
        self, url: str, model: str | None, key_env: str | None, params: GenerationParams
    ) -> SweepReport:
        if model:
            url = completions_url(parse(Endpoint, {"url": url, "model": model}, _WHERE).url)
        else:
            _check_chat_route(url)
        is_service = bool(service_url()) and url.startswith(service_url().rstrip("/") + "/")
        key = _api_key(key_env, is_our_service=is_service and not model)
        openai = OpenAiModel(name=model, params=params) if model else None
        proxy = proxy_for(url) if model else None  # Without a model, the URL is a chat route of ours.
        merged, conversations = self._merge_settings({}), read_conversations(self.conversations)
        with _load_cluster() as cluster:
            # The hardware of a third party's server is not known, so it gets the sample sizes for a GPU.
            settings = resolve_for_sweep(merged, 1 if model else cluster.gpus)
            target = Target(url=url, timeout=settings.request_timeout, key=key, proxy=proxy, openai=openai)
            output = _sweep_target(target, conversations, params.max_input_tokens, settings)
        return _report(output, settings, self.out)

    def sweep_submission(self, submission_id: str) -> SweepReport:
        service = open_client()
        record = service.record(submission_id)
        if endpoint := record["endpoint"]:
            raise InputError(f"{submission_id} is an endpoint. Give --url {endpoint['url']} and --model.")
        merged = self._merge_settings(record["settings"] | {"latency_limit": record["latency_limit"]})
        settings = resolve_for_sweep(merged, record["settings"]["gpus"] or 0)
        conversations = read_conversations(self.conversations)
        if record["status"] == "deployed":
            log_info(
                f"{submission_id} is deployed, so any other traffic that it gets will be in the figures."
            )
            url, key = service.chat_endpoint(submission_id, settings.stage_timeout)
            target = Target(url=url, timeout=settings.request_timeout, key=key)
            held = (record["engine_limits"] or {}).get("requests", 0) * record["settings"]["replicas"]
            with _load_cluster():
                output = _sweep_target(target, conversations, record["max_input_tokens"], settings, held)
        elif record["status"] != "pending" and isinstance(service, LocalClient):
            store, name = Store(home()), self.conversations.name if self.conversations else STARTER_NAME
            stored = store.add_conversations(name, conversations)
            output = sweep_again(store, store.get(submission_id), stored, merged)
        else:
            raise Conflict(f"{submission_id} is {record['status']}. Sweep it when it is deployed.")
        forecast = record["cache_forecast"] and CacheForecast.model_validate(record["cache_forecast"])
        return _report(output, settings, self.out).model_copy(update={"cache_forecast": forecast})

    def _merge_settings(self, stored: Mapping[str, object]) -> Settings:
        """A submission's stored settings, overridden by the file and variables, and then the arguments."""
        if self.out:
            check_writable(self.out)
        levels = ("sweep_batch_sizes", "sweep_search", "sweep_rates")
        stored = {name: stored[name] for name in stored.keys() & Settings.model_fields}
        configured = read_settings(self.config).model_dump(exclude_unset=True)
        changes = {name: value for name, value in self.changes.items() if value is not None}
        merged: dict[str, object] = {}
        for layer in (stored, configured, changes):
            # Levels replace those of the layers below.
            if layer.keys() & {"sweep_batch_sizes", "sweep_rates"}:
                merged = {name: value for name, value in merged.items() if name not in levels}
            merged |= layer
        return parse(Settings, merged, _WHERE)


@contextmanager
def _load_cluster() -> Iterator[Cluster]:
    log_info("Starting or joining Ray, for the load actors.")
    # A folder of its own, as the service's Ray may be running.
    with redirect_stdout(sys.stderr), connect(home() / "ray-sweep") as cluster:
        yield cluster


def _sweep_target(
    target: Target,
    conversations: Sequence[Conversation],
    window: int,
    settings: ResolvedSettings,
    held: int = 0,
) -> StageOutput:
    """Runs the sweep's job on the cluster that this process has joined."""
    traffic = Traffic.of(settings.sweep_traffic, conversations, window)
    spec = job.SweepSpec.of(target, traffic, settings, None, held)
    return job.sweep(spec, f"tiltyard.sweep-{uuid.uuid4().hex[:6]}", log_info)


def _report(output: StageOutput, settings: ResolvedSettings, out: Path | None) -> SweepReport:
    if out:  # Before any error is raised, as the requests of a sweep that failed say why.
        lines = (json.dumps(request.model_dump()) + "\n" for request in output.requests)
        write_atomically(out / "requests.jsonl", lines)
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


def _api_key(variable: str | None, is_our_service: bool) -> str | None:
    """The key in `variable`. TILTYARD_KEY is the default only for the service, so that it cannot leak."""
    if variable and not os.environ.get(variable):
        raise InputError("The environment variable that --api-key-env names is not set.")
    key = os.environ.get(variable or ("TILTYARD_KEY" if is_our_service else ""), "").strip()
    if not (key.isascii() and key.isprintable()):
        raise InputError("The key must hold only printable ASCII characters.")
    return key or None


def _check_chat_route(url: str) -> None:
    try:
        path = split_url(url, "http://127.0.0.1:8000/v1").path.rstrip("/")
    except ValueError as error:
        raise InputError(f"--url is not usable; {error}.") from None
    if path.endswith(("/v1", "/chat/completions")):
        raise InputError("An OpenAI-compatible --url needs --model: the model's name there.")
