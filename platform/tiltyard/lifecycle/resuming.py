"""Resuming a run that was cut short, when the same command is given again. It goes on as a redeploy does."""

import hashlib
import json
from contextlib import suppress
from dataclasses import replace

from tiltyard.artifacts.sources import resolve
from tiltyard.errors import Fault
from tiltyard.lifecycle.history import has_figures, is_done, result_of
from tiltyard.lifecycle.pipeline import ANSWER, RACE
from tiltyard.lifecycle.plan import plan_of
from tiltyard.progress import iso_time, log_info
from tiltyard.settings.operator import Settings
from tiltyard.settings.sections import SCORER_ROLES, VerdictSettings
from tiltyard.settings.stored import StoredSettings
from tiltyard.store.lineup import Entrant, Lineup
from tiltyard.store.state import ConversationSet, SubmissionState
from tiltyard.store.statuses import Status
from tiltyard.store.store import Store
from tiltyard.submissions.kinds import Submission
from tiltyard.submissions.served_model import ServedModel

# These change no reply and no measurement, and a user may well change them after trouble.
_FREE_SETTINGS = {
    *("endpoint_concurrency", "endpoint_deadline", "judge_max_tokens", "stage_attempts", "stage_timeout"),
    *(f"{role}_{side}_price" for role in SCORER_ROLES for side in ("input", "output")),
    *VerdictSettings.model_fields,
} - {"latency_limit"}


def run_key(lineup: Lineup, settings: Settings, conversations: ConversationSet, developer: str) -> str:
    """A hash that is the same for two commands that ask for the same work."""
    work = [
        [[one.identity() for one in entrant.variants or [entrant.submission]] for entrant in lineup.entrants],
        lineup.baseline,
        settings.model_dump(mode="json", exclude=_FREE_SETTINGS, exclude_defaults=True),
        conversations.fingerprint,
        developer,
    ]
    return hashlib.sha256(json.dumps(work, sort_keys=True).encode()).hexdigest()


def resume(store: Store, key: str, lineup: Lineup, settings: Settings) -> list[str]:
    """The ids of the open run with this key, queued again. Empty if the work has to start afresh."""
    states = list(map(store.get, store.open_runs.find(key)))
    if not states:
        return []
    pairs = list(zip(states, lineup.entrants, strict=True))
    if changed := [state.id for state, entrant in pairs if _has_other_weights(state, entrant.submission)]:
        log_info(
            f"The weights of {', '.join(changed)} have changed since that run, so this one starts afresh."
        )
        return []
    for state, entrant in pairs:
        while not store.resume(
            state,
            _as_raced(state, entrant),
            _settings_for(state, settings),
            settings.scorer_keys,
            _status_for(state),
        ):
            state = store.get(state.id)  # A driver changed it in between.
    ids, started = [state.id for state in states], iso_time(states[0].submitted_at)[:16].replace("T", " ")
    log_info(f"Going on with {', '.join(ids)}, from the unfinished run of {started} UTC.")
    return ids


def _has_other_weights(state: SubmissionState, submission: Submission) -> bool:
    """Whether its weights have changed since preflight. If the Hub cannot say, they are taken not to have."""
    plan = plan_of(state)
    if not (plan and isinstance(submission, ServedModel)) or _starts_over(state):
        return False
    layers = [layer for recipe in plan.recipes for layer in recipe.source.layers if not layer.is_on_hub]
    sources = dict.fromkeys(layers) | {plan.model.source: submission.revision}
    for source, revision in sources.items():
        with suppress(Fault):
            if resolve(source.repo, revision, submission.token).version != source.version:
                return True
    return False


def _as_raced(state: SubmissionState, entrant: Entrant) -> Entrant:
    """The entrant as its winner, if its race is over."""
    race = result_of(state, RACE)
    return (
        replace(entrant, submission=entrant.variants[race.winner]) if race and entrant.variants else entrant
    )


def _starts_over(state: SubmissionState) -> bool:
    """Whether the submission repeats preflight, which resolves its weights and its settings."""
    return state.status is Status.FAILED and not has_figures(state)


def _settings_for(state: SubmissionState, settings: Settings) -> StoredSettings:
    free = {name: getattr(settings, name) for name in _FREE_SETTINGS}
    return settings if _starts_over(state) else state.settings.model_copy(update=free)


def _status_for(state: SubmissionState) -> Status:
    """The status to go on from. A submission whose replies are all stored needs no replica again."""
    return Status.INACTIVE if is_done(state, ANSWER) else Status.PENDING
