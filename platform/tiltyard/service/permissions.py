"""What a submission that came over the API may make the server do. The operator's settings widen it."""

import os
from pathlib import Path

from tiltyard import limits
from tiltyard.artifacts.sources import resolve, token_for
from tiltyard.errors import Fault, Forbidden, InputError
from tiltyard.files.locations import is_hub_repo, is_s3, locate
from tiltyard.lifecycle.plan import plan_of
from tiltyard.lifecycle.restrictions import may_use_hub_login
from tiltyard.settings.operator import Settings
from tiltyard.store.state import SubmissionState
from tiltyard.store.store import Store
from tiltyard.submissions.reading import settle
from tiltyard.submissions.served_model import ServedModel


def admit(submission: ServedModel, settings: Settings, where: str) -> ServedModel:
    limits.check_fields(submission, where)
    if endpoint := submission.endpoint:
        if endpoint.url not in settings.api_endpoints:
            raise Forbidden(
                f"{where}: endpoint.url is {endpoint.url}, which the operator has not put in api_endpoints."
            )
        if endpoint.api_key_env:
            raise Forbidden(f"{where}: endpoint.api_key_env would read the server's. Give endpoint.api_key.")
    # The Hub's cache makes a path of it.
    if submission.revision and (".." in submission.revision or submission.revision.startswith("/")):
        raise InputError(f"{where}: revision is {submission.revision}; it must be a branch, tag or commit.")
    return settle(submission, settings, where, lambda repo, what: _permitted(repo, what, settings))


def admit_again(submission: ServedModel, then: Settings, now: Settings, where: str) -> None:
    """The operator may since have withdrawn what it needs."""
    own_reward = None if submission.reward_repo == then.reward_repo else submission.reward_repo
    admit(submission.model_copy(update={"reward_repo": own_reward}), now, where)


def _permitted(repo: str, what: str, settings: Settings) -> str:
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


def had_hub_login(state: SubmissionState) -> bool:
    """Whether the server's login may have been what opened its weights."""
    has_weights = not state.submission.endpoint and "model" in state.result("preflight")
    return has_weights and plan_of(state).hub_login


def require_hub_access(store: Store, state: SubmissionState) -> None:
    """Asks the Hub again, as the weights that the server already holds would be served without asking."""
    if may_use_hub_login(store, state):
        return
    token = store.hf_token(state.id)
    for source in plan_of(state).named_sources(state.settings):
        try:
            if source.is_on_hub:
                resolve(source.repo, source.version, token_for(source.repo, token, hub_login=False))
        except Fault as fault:
            if fault.transient:
                raise
            raise Forbidden(
                f"{state.id} may not use the server's Hub login (the setting api_hub_login). {fault}"
            ) from None
