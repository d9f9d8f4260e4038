"""`tiltyard compare`: the verdict on two stored submissions."""

from typing import Any

from tiltyard.api.arguments import AnyPath, path_or_none
from tiltyard.api.clients.service_client import open_client
from tiltyard.settings.operator import read_settings


def compare(
    candidate: str, baseline: str | None = None, *, judge: str | None = None, config: AnyPath | None = None
) -> dict[str, Any]:
    """The `verdict` on replacing the baseline, by default its own, with the candidate."""
    return open_client().compare(candidate, baseline, judge, read_settings(path_or_none(config)))
