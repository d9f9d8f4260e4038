"""What a submission that came over the API may make the server do. The operator's settings widen it."""

import os
from pathlib import Path

from tiltyard import limits
from tiltyard.artifacts.sources import resolve, token_for
from tiltyard.errors import Fault, Forbidden
from tiltyard.files.locations import is_hub_repo, is_s3, locate
from tiltyard.lifecycle.api_restrictions import may_use_hub_login
from tiltyard.lifecycle.plan import require_plan
from tiltyard.settings.stored import StoredSettings
from tiltyard.store.state import SubmissionState
from tiltyard.store.store import Store
from tiltyard.submissions.kinds import Submission


def admit(submission: Submission, settings: StoredSettings, where: str) -> Submission:
    """The checked submission. Raises if it needs something that the operator has not allowed."""
    limits.check_fields(submission, where)
    submission.check_allowed_over_api(settings, where)
    return submission.checked(settings, where, lambda repo, what: _locate(repo, what, settings))


def _locate(repo: str, what: str, settings: StoredSettings) -> str:
    """The location of an allowed repo. A refusal does not reveal what is on the server's disk."""
    if is_hub_repo(repo) or (repo == settings.reward_repo and what.endswith("reward_repo")):
        return repo
    if is_s3(repo) and any(f"{repo}/".startswith(f"{prefix}/") for prefix in settings.api_s3_prefixes):
        return locate(repo, Path(), what)
    if repo.startswith("/") and any(map(Path(os.path.realpath(repo)).is_relative_to, settings.api_folders)):
        return locate(repo, Path(), what)
    raise Forbidden(
        f'{what} is "{repo}". Over the API it must be a repo on the Hugging Face Hub, such as '
        "HuggingFaceTB/SmolLM2-135M-Instruct, a folder that `tiltyard submit` has uploaded, "
        "or be under what the operator has put in api_folders or api_s3_prefixes."
    )


def require_hub_access(store: Store, state: SubmissionState) -> None:
    """Raises unless the submission may still read its repos, as cached weights are served unchecked."""
    if may_use_hub_login(store, state):
        return
    token = store.hf_token(state.id)
    for source in require_plan(state).named_sources(state.settings):
        try:
            if source.is_on_hub:
                resolve(source.repo, source.version, token_for(source.repo, token, hub_login=False))
        except Fault as fault:
            if fault.transient:
                raise
            raise Forbidden(
                f"{state.id} may not use the server's Hub login (the setting api_hub_login). {fault}"
            ) from None
