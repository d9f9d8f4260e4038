"""What a submission that came over the API may make the server do. The operator's settings widen it."""

import os
from pathlib import Path

from tiltyard import limits
from tiltyard.artifacts.sources import resolve, token_for
from tiltyard.errors import Fault, Forbidden
from tiltyard.files.locations import is_hub_repo, is_s3, locate
from tiltyard.lifecycle.plan import plan_of, require_plan
from tiltyard.lifecycle.restrictions import may_use_hub_login
from tiltyard.settings.stored import StoredSettings
from tiltyard.store.state import SubmissionState
from tiltyard.store.store import Store
from tiltyard.submissions.kinds import Submission


def admit(submission: Submission, settings: StoredSettings, where: str) -> Submission:
    """The checked submission, unless it asks for something that the operator has not allowed."""
    limits.check_fields(submission, where)
    submission.check_allowed_over_api(settings, where)
    return submission.checked(settings, where, lambda repo, what: _permitted(repo, what, settings))


def admit_again(submission: Submission, then: StoredSettings, now: StoredSettings, where: str) -> None:
    """Checks a redeploy, as the operator may since have withdrawn what the submission needs."""
    admit(submission.with_default_reward(then.reward_repo, None), now, where)


def _permitted(repo: str, what: str, settings: StoredSettings) -> str:
    """A name is never looked for on the server's disk, and a refusal does not say what is there."""
    if is_hub_repo(repo):
        return repo
    if repo == settings.reward_repo and what.endswith("reward_repo"):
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


def used_hub_login(state: SubmissionState) -> bool:
    """Whether the server's login may have been what opened its weights."""
    plan = plan_of(state)
    return plan is not None and plan.hub_login


def require_hub_access(store: Store, state: SubmissionState) -> None:
    """Asks the Hub again, as the weights that the server already holds would be served without asking."""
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
