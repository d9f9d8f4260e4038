"""From the arguments of `sweep` to what is swept, and with which settings."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tiltyard.api.arguments import AnyPath, path_or_none
from tiltyard.api.clients.local import LocalClient
from tiltyard.api.clients.service_client import client, service_url
from tiltyard.api.sweep_jobs import cluster_for_load, sweep_again, sweep_report, sweep_server
from tiltyard.chat.conversation_files import STARTER_NAME, read_conversations
from tiltyard.endpoints.connection import completions_url, proxy_for
from tiltyard.errors import Conflict, InputError
from tiltyard.files.locations import split_url
from tiltyard.load.results import SweepReport
from tiltyard.load.targets import OpenAiModel, Target
from tiltyard.progress import log_info
from tiltyard.results.output_folder import check_writable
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
    asked = SweepRequest(changes, path_or_none(conversations), path_or_none(config), path_or_none(out))
    tokens = {"max_input_tokens": input_tokens, "max_output_tokens": output_tokens}
    if url and not submission_id:
        return asked.of_url(url, model, api_key_env, tokens).model_dump(mode="json")
    if not submission_id or any((url, model, api_key_env, *tokens.values())):
        raise InputError("Give either a submission's id, or --url with what describes that server.")
    return asked.of_submission(submission_id).model_dump(mode="json")


@dataclass(frozen=True)
class SweepRequest:
    changes: dict[str, Any]  # To the settings. None is no change.
    conversations: Path | None
    config: Path | None
    out: Path | None

    def of_url(
        self, url: str, model: str | None, key_variable: str | None, tokens: dict[str, Any]
    ) -> SweepReport:
        params = parse(GenerationParams, tokens, _WHERE)
        if model:
            url = completions_url(parse(Endpoint, {"url": url, "model": model}, _WHERE).url)
        else:
            _check_chat_route(url)
        key = _key(key_variable, is_ours=not model and _is_own_host(url))
        openai = OpenAiModel(name=model, params=params) if model else None
        proxy = proxy_for(url) if model else None  # A chat route is a gateway of ours.
        asked, conversations = self._asked({}), read_conversations(self.conversations)
        with cluster_for_load() as cluster:
            # Another's hardware is not known, so it gets the sample sizes for a GPU.
            settings = _for_hardware(asked, 1 if model else cluster.gpus)
            target = Target(url=url, timeout=settings.request_timeout, key=key, proxy=proxy, openai=openai)
            report = sweep_server(target, conversations, params.max_input_tokens, settings)
        return sweep_report(report, settings, self.out)

    def of_submission(self, submission_id: str) -> SweepReport:
        service = client()
        record = service.record(submission_id)
        if endpoint := record["endpoint"]:
            raise InputError(f"{submission_id} is an endpoint. Give --url {endpoint['url']} and --model.")
        own = record["settings"] | {"latency_limit": record["latency_limit"]}
        settings = _for_hardware(asked := self._asked(own), own["gpus"] or 0)
        conversations = read_conversations(self.conversations)
        if record["status"] == "deployed":
            log_info(
                f"{submission_id} is deployed, so any other traffic that it gets will be in the figures."
            )
            url, key = service.chat_endpoint(submission_id, settings.stage_timeout)
            target = Target(url=url, timeout=settings.request_timeout, key=key)
            with cluster_for_load():
                report = sweep_server(target, conversations, record["max_input_tokens"], settings)
        elif record["status"] != "pending" and isinstance(service, LocalClient):
            store, name = Store(home()), self.conversations.name if self.conversations else STARTER_NAME
            stored = store.add_conversations(name, conversations)
            report = sweep_again(store, store.get(submission_id), stored, settings, asked)
        else:
            raise Conflict(f"{submission_id} is {record['status']}. Sweep it when it is deployed.")
        return sweep_report(report, settings, self.out)

    def _asked(self, own: dict[str, Any]) -> Settings:
        """A submission's own settings, then the file's and the variables', then the arguments."""
        if self.out:
            check_writable(self.out)
        levels = ("sweep_batch_sizes", "sweep_search", "sweep_rates")
        given = read_settings(self.config).model_dump(exclude_unset=True)
        changes = {name: value for name, value in self.changes.items() if value is not None}
        merged: dict[str, Any] = {}
        for layer in ({name: own[name] for name in own.keys() & Settings.model_fields}, given, changes):
            # Levels replace those of the layers below.
            if layer.keys() & {"sweep_batch_sizes", "sweep_rates"}:
                merged = {name: value for name, value in merged.items() if name not in levels}
            merged |= layer
        return parse(Settings, merged, _WHERE)


def _for_hardware(asked: Settings, gpus: int) -> ResolvedSettings:
    """Rates alone bring no batch sizes with them."""
    only_rates = {"sweep_batch_sizes": (), "sweep_search": False}
    is_only_rates = asked.sweep_rates and not asked.sweep_batch_sizes
    return asked.for_hardware(gpus).model_copy(update=only_rates if is_only_rates else {})


def _key(variable: str | None, is_ours: bool) -> str | None:
    """The service's key never goes to another's server unasked."""
    if variable and not os.environ.get(variable):
        raise InputError("The environment variable that --api-key-env names is not set.")
    key = os.environ.get(variable or ("TILTYARD_KEY" if is_ours else ""), "").strip()
    if not (key.isascii() and key.isprintable()):
        raise InputError("The key must be one word of ASCII characters.")
    return key or None


def _is_own_host(url: str) -> bool:
    service = service_url().rstrip("/")
    return bool(service) and url.startswith(f"{service}/")


def _check_chat_route(url: str) -> None:
    try:
        path = split_url(url, "http://127.0.0.1:8000/v1").path.rstrip("/")
    except ValueError as error:
        raise InputError(f"--url is not usable; {error}.") from None
    if path.endswith(("/v1", "/chat/completions")):
        raise InputError("An OpenAI-compatible --url needs --model: the model's name there.")
