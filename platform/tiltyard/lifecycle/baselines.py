"""What a run needs of its baseline: whether a stored one can serve, can be asked again, or is still busy."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from tiltyard.chat.conversation import Conversation
from tiltyard.errors import InputError
from tiltyard.lifecycle.history import is_done, result_of
from tiltyard.lifecycle.pipeline import ANSWER, BASELINE, RACE
from tiltyard.lifecycle.stage import Stage
from tiltyard.settings.stored import StoredSettings
from tiltyard.store.queries import Queries
from tiltyard.store.state import SubmissionState
from tiltyard.store.statuses import Status
from tiltyard.submissions.endpoint_model import EndpointModel
from tiltyard.submissions.ids import is_like_an_id
from tiltyard.submissions.kinds import Submission
from tiltyard.submissions.reading import read_submission


def read_baseline(store: Queries, source: str | Path, settings: StoredSettings) -> Submission | str:
    """The id of a stored submission, or else the submission that `source` names."""
    if is_stored_id(store, source):
        check_baseline(store.get(str(source)))
        return str(source)
    return read_submission(source, settings)


def is_stored_id(store: Queries, source: str | Path) -> bool:
    """Whether it is meant as an id. One that is misspelt gets an id's error, not a repo's."""
    return isinstance(source, str) and (
        store.has(source) or (is_like_an_id(source) and not Path(source).exists())
    )


def check_has_replies(name: str, chats: Iterable[Conversation]) -> None:
    """Raises if logged replies cannot be had from these conversations."""
    if not any(chat.reply_at(length) is not None for chat in chats for length in chat.prompt_lengths()):
        raise InputError(f"replies is logged, but in {name} no message of a user is followed by the bot's.")


def check_baseline(baseline: SubmissionState) -> None:
    """Raises if a stored submission has no replies to meet, and is not on its way to any."""
    if not (result_of(baseline, ANSWER) or _is_answering(baseline)):
        why = f"It failed: {baseline.error}" if baseline.error else "It stayed out of the arena."
        raise InputError(f"{baseline.id} cannot be the baseline, as it has stored no replies. {why}")


def can_be_asked(store: Queries, baseline: SubmissionState) -> bool:
    """Whether a stored baseline can answer new prompts. A log cannot: another model may have written more."""
    if isinstance(baseline.submission, EndpointModel):
        return not baseline.submission.endpoint.api_key_env or contestant_key(store, baseline) is not None
    return baseline.has_own_replica and baseline.status is Status.DEPLOYED and baseline.variants is None


def contestant_key(store: Queries, state: SubmissionState) -> str | None:
    """An endpoint's key. The store drops it at teardown, but the variable that held it may still be set."""
    submission = state.submission
    variable = submission.endpoint.api_key_env if isinstance(submission, EndpointModel) else None
    return store.endpoint_key(state.id, "contestant") or (os.environ.get(variable or "", "").strip() or None)


def waits_for_baseline(state: SubmissionState, stage: Stage, active: Sequence[SubmissionState]) -> bool:
    """Whether the stage needs all of the baseline's replies, and they are still coming."""
    baseline = next((other for other in active if other.id == state.baseline), None)
    if baseline is None or not _is_answering(baseline):
        return False
    # One that shares our replica cannot answer until that is up.
    return stage is RACE or (stage is BASELINE and baseline.host != state.id)


def _is_answering(state: SubmissionState) -> bool:
    is_under_way = state.status in (Status.PENDING, Status.DEPLOYED) and state.settings.arena_prompts != 0
    return is_under_way and not is_done(state, ANSWER)
