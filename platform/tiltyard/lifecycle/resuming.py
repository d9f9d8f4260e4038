"""Taking up a run that was cut short, when the same command is given again."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress

from tiltyard.artifacts.sources import resolve
from tiltyard.errors import Fault
from tiltyard.lifecycle.plan import plan_of
from tiltyard.lifecycle.steps import has_figures, is_done
from tiltyard.progress import iso_time, log_info
from tiltyard.settings.operator import VERDICT_SETTINGS, Settings
from tiltyard.store.state import ConversationSet, SubmissionState
from tiltyard.store.statuses import Status
from tiltyard.store.store import Store
from tiltyard.submissions.served_model import ServedModel

# These change no reply and no measurement, and a user may well change them after trouble.
_FREE_SETTINGS = {
    *("endpoint_concurrency", "endpoint_deadline", "stage_attempts", "stage_timeout"),
    *("judge_key", "safety_key", *VERDICT_SETTINGS),
} - {"latency_limit"}
_FREE_OF_AN_ENDPOINT = {"api_key_env", "requests_per_second", "cost_per_1000_replies"}


def run_key(
    submissions: Sequence[ServedModel], settings: Settings, conversations: ConversationSet, developer: str
) -> str:
    """The same for two commands that ask for the same work."""
    work = [
        [one.model_dump(mode="json", exclude={"endpoint": _FREE_OF_AN_ENDPOINT}) for one in submissions],
        settings.model_dump(mode="json", exclude=_FREE_SETTINGS, exclude_defaults=True),
        conversations.fingerprint,
        developer,
    ]
    return hashlib.sha256(json.dumps(work, sort_keys=True).encode()).hexdigest()


def resume(store: Store, key: str, submissions: Sequence[ServedModel], settings: Settings) -> list[str]:
    """The ids of the open run with this key, queued again. Empty if the work has to start afresh."""
    states = [store.get(one) for one in store.open_runs.find(key)]
    if not states:
        return []
    pairs = list(zip(states, submissions, strict=True))
    if changed := [state.id for state, submission in pairs if _has_other_weights(state, submission)]:
        log_info(
            f"The weights of {', '.join(changed)} have changed since that run, so this one starts afresh."
        )
        return []
    for state, submission in pairs:
        while not store.resume(state, submission, _settings_for(state, settings), _status_for(state)):
            state = store.get(state.id)  # A driver changed it in between.
    ids, started = [state.id for state in states], iso_time(states[0].submitted_at)[:16].replace("T", " ")
    log_info(f"Going on with {', '.join(ids)}, from the unfinished run of {started} UTC.")
    return ids


def _has_other_weights(state: SubmissionState, submission: ServedModel) -> bool:
    """If the Hub cannot say, the run goes on with the commit that its record names."""
    if submission.endpoint or not state.result("preflight") or _starts_over(state):
        return False
    plan = plan_of(state)
    layers = [layer for recipe in plan.recipes for layer in recipe.source.layers if not layer.is_on_hub]
    sources = dict.fromkeys(layers) | {plan.model.source: submission.revision}
    for source, revision in sources.items():
        with suppress(Fault):
            if resolve(source.repo, revision, submission.token).version != source.version:
                return True
    return False


def _starts_over(state: SubmissionState) -> bool:
    """Whether it goes through preflight again, which settles its weights and its settings."""
    return state.status is Status.FAILED and not has_figures(state)


def _settings_for(state: SubmissionState, given: Settings) -> Settings:
    free = {name: getattr(given, name) for name in _FREE_SETTINGS}
    return given if _starts_over(state) else state.settings.model_copy(update=free)


def _status_for(state: SubmissionState) -> Status:
    """One whose replies are all stored needs no replica again."""
    return Status.INACTIVE if is_done(state, "answer") else Status.PENDING
