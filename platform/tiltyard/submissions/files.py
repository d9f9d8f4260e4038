"""Reading a submission from a file, a repo name or a model folder."""

import os
import re
from pathlib import Path

from tiltyard.errors import InputError
from tiltyard.reading.documents import read_document
from tiltyard.reading.fields import parse
from tiltyard.settings import Settings
from tiltyard.submissions.submission import Submission

_HUB_REPO = re.compile(r"(?!.*(--|\.\.))(\w([\w.-]{0,94}\w)?/)?\w([\w.-]{0,94}\w)?", re.ASCII)
_FILE_SUFFIXES = (".yaml", ".yml", ".json")


def read_submission(given: str | Path, settings: Settings) -> Submission:
    """A checked submission whose folders are absolute paths. Needs no network."""
    path = Path(os.path.expanduser(given))  # noqa: PTH111 - the pathlib one raises on an unknown user.
    is_folder = os.path.isdir(path)  # noqa: PTH112 - the pathlib one raises on a name that is too long.
    if not is_folder and (os.path.lexists(path) or path.suffix.lower() in _FILE_SUFFIXES):
        data, base = read_document(path), path.parent
    else:
        data, base = {"model_repo": str(given)}, Path()
    where = str(given) or "the submission"
    submission = parse(Submission, data, where)
    _check_limits(submission, settings, where)

    model_repo = _locate(submission.model_repo, base, f"{where}: model_repo")
    if submission.revision and Path(model_repo).is_absolute():
        raise InputError(f"{where}: revision is {submission.revision}, but a folder has none. Remove it.")
    if submission.reward_repo:
        reward_repo = _locate(submission.reward_repo, base, f"{where}: reward_repo")
    else:
        reward_repo = _locate(settings.reward_repo, Path(), "The setting reward_repo")
    located = {"model_repo": model_repo, "reward_repo": reward_repo}
    return submission.model_copy(update=located).with_stopping_words()


def _check_limits(submission: Submission, settings: Settings, where: str) -> None:
    for field in ("max_input_tokens", "best_of"):
        value, limit = getattr(submission.generation_params, field), getattr(settings, f"{field}_limit")
        if value > limit:
            raise InputError(
                f"{where}: generation_params.{field} is {value}; it must be at most {limit}, "
                f"unless the setting {field}_limit is raised."
            )


def _locate(repo: str, base: Path, what: str) -> str:
    """A folder beside the file, else one in the working folder, else a repo on the Hub."""
    for start in (base, Path()):
        folder = start / os.path.expanduser(repo)  # noqa: PTH111
        if os.path.isdir(folder):  # noqa: PTH112
            return str(folder.resolve())
    if not _HUB_REPO.fullmatch(repo):
        raise InputError(
            f'{what} is "{repo}"; it must be a folder that exists, '
            "or a repo on the Hugging Face Hub such as HuggingFaceTB/SmolLM2-135M-Instruct."
        )
    return repo
