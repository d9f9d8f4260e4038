"""`tiltyard baseline`: the baseline of the service's submissions that name none."""

from tiltyard.api.clients.service_client import open_client
from tiltyard.errors import InputError


def baseline(submission_id: str | None = None, *, clear: bool = False) -> dict[str, str | None]:
    """Returns the service's default `baseline`, after an admin has set it to an id or cleared it."""
    if clear and submission_id is not None:
        raise InputError("Either give the id of the new default baseline, or clear it, but not both.")
    service = open_client()
    if clear or submission_id is not None:
        service.set_default_baseline(submission_id)
    return {"baseline": service.default_baseline()}
