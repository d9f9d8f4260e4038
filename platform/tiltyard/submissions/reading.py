"""Reading a submission from a file, a saved Chaiverse page, a repo's name or URL, or a model folder."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tiltyard.errors import InputError
from tiltyard.files.documents import parse_document
from tiltyard.files.locations import (
    find_folder,
    from_hub_url,
    hub_repo_of,
    is_hub_repo,
    is_hub_url,
    is_s3,
    locate,
)
from tiltyard.files.text import read_text
from tiltyard.limits import check_fields
from tiltyard.schema.hints import without_secrets
from tiltyard.schema.models import parse
from tiltyard.settings.operator import Settings
from tiltyard.submissions.chaiverse_page import is_page, parse_page
from tiltyard.submissions.endpoint import Endpoint
from tiltyard.submissions.served_model import ServedModel, parse_submission

_OF_OUR_OWN_SERVING = (
    *("revision", "base_repo", "formatter", "reward_repo", "reward_formatter"),
    *("quantization", "engine"),
)
_FILE_SUFFIXES = (".yaml", ".yml", ".json", ".txt")


def read_submission(given: str | Path, settings: Settings) -> ServedModel:
    """A checked submission whose folders are absolute paths. Needs no network."""
    submission, where, base = _read(given)
    return settle(submission, settings, where, lambda repo, what: locate(repo, base, what))


def read_for_sending(given: str | Path, upload: Callable[[Path], str]) -> dict[str, Any]:
    """Only what the user gave, secrets included, so that a service adds its own defaults and limits."""
    submission, where, base = _read(given)
    if submission.endpoint:
        endpoint = _with_key(submission.endpoint, where)
        key = endpoint.api_key and endpoint.api_key.get_secret_value()
        settled: dict[str, Any] = {
            "endpoint": endpoint.model_dump(mode="json", exclude={"api_key_env"}) | {"api_key": key}
        }
    else:  # A folder that is not here may be on the server.
        repos = submission.model_dump(include={"model_repo", "base_repo", "reward_repo"})
        folders = {name: find_folder(repo, base) for name, repo in repos.items() if repo}
        settled = {name: upload(Path(folder)) for name, folder in folders.items() if folder}
    formatters = submission.model_dump(mode="json", include={"formatter", "reward_formatter"})
    written = submission.model_dump(mode="json", exclude_unset=True)
    return written | formatters | settled | {"hf_token": submission.token}


def _read(given: str | Path) -> tuple[ServedModel, str, Path]:
    """With the words for where it is from, and the folder that its paths start from."""
    path = Path(os.path.expanduser(given))  # noqa: PTH111 - the pathlib one raises on an unknown user.
    where = without_secrets(str(given)) or "the submission"
    is_folder = os.path.isdir(path)  # noqa: PTH112 - the pathlib one raises on a name that is too long.
    is_named_as_file = path.suffix.lower() in _FILE_SUFFIXES and not is_hub_url(str(given))
    if not is_folder and (os.path.lexists(path) or is_named_as_file):
        text, base = read_text(path), path.parent
        data = parse_page(text, where) if is_page(text) else parse_document(text, path)
    else:
        data, base = {"model_repo": str(given)}, Path()
    submission = parse_submission(data, where)
    check_fields(submission, where)
    return submission, where, base


def settle(
    submission: ServedModel, settings: Settings, where: str, find: Callable[[str, str], str]
) -> ServedModel:
    """Within the limits, and with its defaults. `find` takes a repo, and the words for it in an error."""
    if submission.endpoint:
        return _for_endpoint(submission, where)
    _check_limits(submission, settings, where)

    submission = _without_urls(submission, where)
    model_repo = find(submission.model_repo, f"{where}: model_repo")
    if submission.revision and not is_hub_repo(model_repo):
        kind = "prefix" if is_s3(model_repo) else "folder"
        raise InputError(f"{where}: revision is {submission.revision}, but a {kind} has none. Remove it.")
    reward_repo = submission.reward_repo and find(submission.reward_repo, f"{where}: reward_repo")
    reward_repo = reward_repo or settings.located_reward_repo()
    base_repo = submission.base_repo and find(submission.base_repo, f"{where}: base_repo")
    located = {"model_repo": model_repo, "base_repo": base_repo, "reward_repo": reward_repo}
    return submission.model_copy(update=located).with_stopping_words()


def _without_urls(submission: ServedModel, where: str) -> ServedModel:
    repo, revision = from_hub_url(submission.model_repo, f"{where}: model_repo")
    if revision and submission.revision not in (None, revision):
        raise InputError(
            f"{where}: revision is {submission.revision}, but model_repo names {revision}. Remove one."
        )
    others = submission.model_dump(include={"base_repo", "reward_repo"}, exclude_none=True)
    repos = {field: hub_repo_of(given, f"{where}: {field}") for field, given in others.items()}
    return submission.model_copy(
        update={"model_repo": repo, "revision": revision or submission.revision} | repos
    )


def _check_limits(submission: ServedModel, settings: Settings, where: str) -> None:
    for field in ("max_input_tokens", "best_of"):
        value, limit = getattr(submission.generation_params, field), getattr(settings, f"{field}_limit")
        if value > limit:
            raise InputError(
                f"{where}: generation_params.{field} is {value}; it must be at most {limit}, "
                f"unless the setting {field}_limit is raised."
            )


def _for_endpoint(submission: ServedModel, where: str) -> ServedModel:
    """With its key, and with none of the choices that whoever serves it has already made."""
    endpoint, params = submission.endpoint, submission.generation_params
    assert endpoint
    for field in _OF_OUR_OWN_SERVING:
        if getattr(submission, field) != ServedModel.model_fields[field].default:
            raise InputError(f"{where}: {field} has no effect on an endpoint. Remove it.")
    if params.best_of > 1 and "best_of" in params.model_fields_set:
        raise InputError(f"{where}: an endpoint gives one reply. Remove generation_params.best_of.")
    one_reply = params.model_copy(update={"best_of": 1, "stopping_words": params.stopping_words or ()})
    endpoint = _with_key(endpoint, where).model_copy(update={"all_params_written": not params.unwritten})
    return submission.model_copy(update={"endpoint": endpoint, "generation_params": one_reply})


def _with_key(endpoint: Endpoint, where: str) -> Endpoint:
    if not endpoint.api_key_env:
        return endpoint
    # The name is not shown, because a key that was pasted in its place would be.
    if not (key := os.environ.get(endpoint.api_key_env)):
        raise InputError(f"{where}: the environment variable that endpoint.api_key_env names is not set.")
    keyed = parse(ServedModel, {"model_repo": "-", "endpoint": dict(endpoint) | {"api_key": key}}, where)
    assert keyed.endpoint
    return keyed.endpoint
