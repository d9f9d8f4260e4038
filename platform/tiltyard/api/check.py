"""`tiltyard check`: validating a submission."""

from typing import Any

from tiltyard.api.arguments import AnyPath, path_or_none
from tiltyard.settings.operator import read_settings
from tiltyard.submissions.reading import read_submission


def check(submission: AnyPath, *, config: AnyPath | None = None) -> dict[str, Any]:
    """The submission with its defaults filled in. Needs no network and no Ray."""
    return read_submission(submission, read_settings(path_or_none(config))).model_dump(mode="json")
