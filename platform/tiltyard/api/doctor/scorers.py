"""Whether the reward model, the judge and the safety classifier are available. No weights are downloaded."""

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
from tiltyard.cluster.gpus import local_gpus
from tiltyard.concurrency import run_sync
from tiltyard.endpoints.client import EndpointAddress, EndpointClient
from tiltyard.endpoints.request import chat_body
from tiltyard.errors import Fault
from tiltyard.files.locations import is_hub_repo
from tiltyard.quantization.memory_estimates import format_size
from tiltyard.scorers.choice import DEFAULT_JUDGE, DEFAULT_STANCE, DEFAULT_TOXICITY, choose_scorer
from tiltyard.scorers.guards import is_in_guard_form
from tiltyard.scorers.identity import Scorer
from tiltyard.scorers.safety import check_guard_rubric
from tiltyard.settings.operator import Settings
from tiltyard.settings.sections import ScorerRole
from tiltyard.submissions.generation import GenerationParams

ENDPOINT_SECONDS = 10.0
_DEFAULTS = {"judge": (DEFAULT_JUDGE,), "safety": (DEFAULT_TOXICITY, DEFAULT_STANCE)}
_WEAK = "The default is weak: it can give hold, but never ship. Set judge_url and judge_model to ship."
_WITHOUT = {"judge": "has no battles and no verdict", "safety": "has no safety score"}


class ScorerChecks:
    def __init__(self, settings: Settings, downloads: Counter[Path]) -> None:
        """The checks add to `downloads` the bytes that are still to be downloaded, by folder."""
        self._settings, self._downloads = settings, downloads
        self._hub_outage: Fault | None = None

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
        if model:
            return run_check(lambda: ok(self._model(model)), f"Check the setting {role}_model.")
        advice = f"Without it a run {_WITHOUT[role]}. Fix that, or set {role}_model."
        return run_check(lambda: ok(" ".join([*map(self._model, _DEFAULTS[role]), _WEAK])), advice, "warning")

    def _model(self, repo: str) -> str:
        if self._hub_outage and is_hub_repo(repo):
            raise self._hub_outage  # One timeout is enough to wait for.
        subject = "The Hub" if is_hub_repo(repo) else repo
        try:
            source, total, missing = call_with_timeout(lambda: _weights(repo), subject)
        except Fault as fault:
            self._hub_outage = fault if fault.transient and is_hub_repo(repo) else None
            raise
        if not source.is_folder:
            self._downloads[sources.download_folder(source)] += missing
        if missing:
            return f"{repo} has {format_size(missing)} to download."
        return f"{repo} is here ({format_size(total)})."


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
