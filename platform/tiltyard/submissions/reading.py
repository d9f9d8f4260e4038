"""Reading a submission from a file, a saved Chaiverse page, a repo's name or URL, or a model folder."""

import os
from collections.abc import Callable
from pathlib import Path

from pydantic import JsonValue

from tiltyard.files.documents import parse_document
from tiltyard.files.locations import is_hub_url, locate
from tiltyard.files.text import read_text
from tiltyard.limits import check_fields
from tiltyard.schema.hints import without_secrets
from tiltyard.settings.stored import StoredSettings
from tiltyard.submissions.chaiverse_page import is_page, parse_page
from tiltyard.submissions.kinds import Submission, parse_submission
from tiltyard.submissions.variants import Grid, variations

_FILE_SUFFIXES = (".yaml", ".yml", ".json", ".txt")


def read_submission(source: str | Path, settings: StoredSettings) -> Submission:
    """A checked submission whose folders are absolute paths. Needs no network."""
    submission, where, base = _read(source)
    return submission.checked(settings, where, lambda repo, what: locate(repo, base, what))


def read_variants(source: str | Path, grid: Grid, settings: StoredSettings) -> list[Submission]:
    """The submission with each combination of the grid's values, each as `read_submission` would give it."""
    submission, where, base = _read(source)
    return [
        variant.checked(settings, where, lambda repo, what: locate(repo, base, what))
        for variant in variations(submission, grid, where)
    ]


def read_for_sending(source: str | Path, upload: Callable[[Path], str]) -> dict[str, JsonValue]:
    """A submission as the JSON for a service, which adds its own defaults and limits."""
    submission, where, base = _read(source)
    return submission.for_upload(where, base, upload)


def _read(source: str | Path) -> tuple[Submission, str, Path]:
    """The submission, the words for where it is from, and the folder that its paths start from."""
    path = Path(os.path.expanduser(source))  # noqa: PTH111 - the pathlib one raises on an unknown user.
    where = without_secrets(str(source)) or "the submission"
    is_folder = os.path.isdir(path)  # noqa: PTH112 - the pathlib one raises on a name that is too long.
    is_named_as_file = path.suffix.lower() in _FILE_SUFFIXES and not is_hub_url(str(source))
    if not is_folder and (os.path.lexists(path) or is_named_as_file):
        text, base = read_text(path), path.parent
        data = parse_page(text, where) if is_page(text) else parse_document(text, path)
    else:
        data, base = {"model_repo": str(source)}, Path()
    submission = parse_submission(data, where)
    check_fields(submission, where)
    return submission, where, base
