"""`tiltyard check`: validating a submission."""

from typing import Any

from tiltyard.api.arguments import AnyPath, path_or_none
from tiltyard.settings.operator import read_settings
from tiltyard.submissions.reading import read_submission
from tiltyard.submissions.served_model import ServedModel


def check(submission: AnyPath, *, config: AnyPath | None = None) -> dict[str, Any]:
    """The submission with its defaults filled in. Needs no network and no Ray."""
    checked = read_submission(submission, read_settings(path_or_none(config)))
    # Every kind is printed with a served model's fields too, so that a program can read them all alike.
    return ServedModel(model_repo=checked.model_label).document() | checked.document()
