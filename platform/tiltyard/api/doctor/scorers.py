"""Whether the reward model, the judge and the safety classifier are available. No weights are downloaded."""

import os
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path

from pydantic import SecretStr

from tiltyard.api.doctor.findings import Finding, call_with_timeout, ok, run_check
from tiltyard.artifacts import sources
from tiltyard.artifacts.checkpoint_files import ReadFile, choose_files, files_in
from tiltyard.artifacts.hub_errors import hub_errors
from tiltyard.artifacts.sources import Source
from tiltyard.chat.conversation import GREETING
from tiltyard.cluster.gpus import local_gpus, weakest
from tiltyard.concurrency import run_sync
from tiltyard.endpoints.client import EndpointAddress, EndpointClient
from tiltyard.endpoints.request import chat_body
from tiltyard.errors import Fault
from tiltyard.files.locations import is_hub_repo
from tiltyard.lifecycle.preflight.placement import Placement
from tiltyard.lifecycle.preflight.scorer_placement import describe_place, place_chat_model
from tiltyard.quantization.memory_estimates import format_size
from tiltyard.scorers.choice import (
    DEFAULT_JUDGE,
    DEFAULT_STANCE,
    DEFAULT_TOXICITY,
    chat_model_or_classifier,
    choose_scorer,
)
from tiltyard.scorers.guards import is_in_guard_form
from tiltyard.scorers.identity import Scorer
from tiltyard.scorers.safety import check_guard_rubric
from tiltyard.settings.gpu_types import KNOWN
from tiltyard.settings.operator import Settings
from tiltyard.settings.sections import ScorerRole
from tiltyard.submissions.generation import GenerationParams

ENDPOINT_SECONDS = 10.0
_DEFAULTS = {"judge": (DEFAULT_JUDGE,), "safety": (DEFAULT_TOXICITY, DEFAULT_STANCE)}
_WEAK = (
    "The default is weak: it can give hold, but never ship. "
    "To ship, set judge_model with judge_url or judge_by_rubric."
)
_WITHOUT = {"judge": "has no battles and no verdict", "safety": "has no safety score"}


class ScorerChecks:
    def __init__(self, settings: Settings, downloads: Counter[Path]) -> None:
        """The checks add to `downloads` the bytes that are still to be downloaded, by folder."""
        self._settings, self._downloads = settings, downloads
        self._hub_outage: Fault | None = None
        self._counted: set[Source] = set()  # One model may have two roles.

    def reward(self) -> Finding:
        advice = "Fix that, or set reward_repo to a folder. Only a submission with best_of 1 goes without."
        settings = self._settings.for_hardware(len(local_gpus()))
        return run_check(lambda: ok(self._model(str(settings.located_reward_repo()))), advice)

    def scorer(self, role: ScorerRole) -> Finding:
        """Checks the judge or the classifier. As in preflight, only one that the user chose is required."""
        settings = self._settings
        if settings.arena_prompts == 0:
            return ok("None is needed, as arena_prompts is 0.")
        choice = settings.scorer(role)
        owner, model = choice.owner, choice.model
        if choice.url:
            scorer, key = choose_scorer(role, settings), settings.scorer_keys.get(owner)
            advice = f"Check {owner}_url, {owner}_model and {owner}_key."
            return run_check(lambda: _endpoint(scorer, key), advice)
        if model and (choice.by_rubric or role == "safety"):
            return run_check(
                lambda: self._chat_model_or_classifier(role, model), f"Check the setting {owner}_model."
            )
        if model:
            return run_check(lambda: ok(self._model(model)), f"Check the setting {role}_model.")
        advice = f"Without it a run {_WITHOUT[role]}. Fix that, or set {role}_model."
        return run_check(lambda: ok(" ".join([*map(self._model, _DEFAULTS[role]), _WEAK])), advice, "warning")

    def _chat_model_or_classifier(self, role: ScorerRole, repo: str) -> Finding:
        """Makes preflight's checks, for this machine's GPUs unless the settings name others."""
        source, found = self._find(repo)
        has_cluster = bool(os.environ.get("RAY_ADDRESS"))  # Its GPUs are not known until it is joined.
        gpus = [] if has_cluster else local_gpus()
        settings = self._settings.for_hardware(1 if has_cluster else len(gpus))
        gpu = KNOWN[settings.gpu_type] if settings.gpu_type else weakest(gpus)
        placement = Placement(gpu=gpu, gpus_on_a_node=settings.gpus_per_node or len(gpus) or None)
        with tempfile.TemporaryDirectory() as cache:
            folder = call_with_timeout(lambda: _description(source, cache), repo)
            scorer = chat_model_or_classifier(role, settings.scorer(role), source, folder)
            if not scorer.is_chat_model:
                return ok(found)
            chosen = place_chat_model(scorer, folder, settings, placement)
        return ok(f"{found} It is {describe_place(chosen, placement)}.")

    def _model(self, repo: str) -> str:
        return self._find(repo)[1]

    def _find(self, repo: str) -> tuple[Source, str]:
        """The model's source, and a sentence on whether it is here."""
        if self._hub_outage and is_hub_repo(repo):
            raise self._hub_outage  # One timeout is enough to wait for.
        subject = "The Hub" if is_hub_repo(repo) else repo
        try:
            source, total, missing = call_with_timeout(lambda: _weights(repo), subject)
        except Fault as fault:
            self._hub_outage = fault if fault.transient and is_hub_repo(repo) else None
            raise
        if not source.is_folder and source not in self._counted:
            self._counted.add(source)
            self._downloads[sources.download_folder(source)] += missing
        if missing:
            return source, f"{repo} has {format_size(missing)} to download."
        return source, f"{repo} is here ({format_size(total)})."


def _weights(repo: str) -> tuple[Source, int, int]:
    """A model's source, its bytes, and those still to download. It hashes nothing and caches nothing."""
    import huggingface_hub as hub

    if Path(repo).is_absolute():
        source = _source(repo, "", files_in(Path(repo)), lambda name: Path(repo, name).read_bytes())
    elif is_hub_repo(repo) and not hub.is_offline_mode():
        with hub_errors(repo, None), tempfile.TemporaryDirectory() as cache:
            info = hub.model_info(repo)
            download = partial(hub.hf_hub_download, repo, revision=info.sha, cache_dir=cache)
            names = [file.rfilename for file in info.siblings or []]
            source = _source(repo, str(info.sha), names, lambda name: Path(download(name)).read_bytes())
    else:
        source = sources.resolve(repo, None, None)
    sources.require_weights(source)
    return source, *sources.weights_size(source, None)


def _description(source: Source, cache: str) -> Path:
    """A folder with the config and the tokenizer. From the Hub they go into `cache`, not the user's."""
    import huggingface_hub as hub

    if not source.is_on_hub or hub.is_offline_mode():
        return sources.fetch_description(source, None)
    download = partial(hub.hf_hub_download, source.repo, revision=source.version, cache_dir=cache)
    with hub_errors(source.repo, source.version):
        paths = [download(name) for name in source.description]
    return Path(paths[0]).parent


def _source(repo: str, version: str, names: list[str], read: ReadFile) -> Source:
    description, weights = choose_files(repo, names, read)
    return Source(repo=repo, version=version, description=description, weights=weights)


def _endpoint(scorer: Scorer, key: SecretStr | None) -> Finding:
    assert scorer.url
    address = EndpointAddress(url=scorer.url, model=scorer.model, key=key.get_secret_value() if key else None)

    async def greet() -> str:
        async with EndpointClient(address, ENDPOINT_SECONDS, lambda _: None) as client:
            return (await client.complete(chat_body(GREETING, GenerationParams(max_output_tokens=16)))).text

    try:
        answer = run_sync(greet())
    except Fault as fault:  # The doctor set this deadline, so the setting is not to blame.
        raise Fault(fault.message.replace(" (the setting endpoint_deadline)", "")) from None
    if scorer.role == "safety" and is_in_guard_form(answer):
        check_guard_rubric(scorer)
    return ok(f"{address.model} answers at {address.url}.")
