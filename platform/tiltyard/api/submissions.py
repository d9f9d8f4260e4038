"""The operations on one of the service's submissions, here or at TILTYARD_URL."""

from collections.abc import Mapping
from typing import Any

from tiltyard.api.arguments import AnyPath
from tiltyard.api.clients.log_following import follow, line_text
from tiltyard.api.clients.service_client import client
from tiltyard.chat.conversation_files import conversation_of
from tiltyard.progress import log_info


def submit(submission: AnyPath, *, wait: bool = False) -> dict[str, Any]:
    """Queues a submission for the service, and returns its record. With `wait`, once it is past pending."""
    service = client()
    submission_id = service.submit(submission)
    if wait:
        log_info(f"Submitted {submission_id}. It goes on if you stop waiting.")
        for line in follow(service, submission_id, lambda news: news["status"] != "pending"):
            log_info(line_text(line))
    return service.record(submission_id)


def list_submissions() -> list[dict[str, Any]]:
    """Every record, oldest first."""
    return client().records()


def show(submission_id: str) -> dict[str, Any]:
    """One record."""
    return client().record(submission_id)


def logs(submission_id: str) -> list[dict[str, str]]:
    """A submission's log: `timestamp`, `level` and `entry` for each line."""
    return list(client().news(submission_id, 0)["logs"])


def ask(submission_id: str, conversation: AnyPath | Mapping[str, Any]) -> dict[str, Any]:
    """A deployed submission's reply, as `model_output`, with its `candidates` and their rewards."""
    return client().chat(submission_id, conversation_of(conversation))


def deactivate(submission_id: str) -> dict[str, str]:
    """Frees its replica, or takes it out of the queue. Returns its `submission_id` and `status`."""
    return client().ask("deactivate", submission_id)


def redeploy(submission_id: str) -> dict[str, str]:
    """Queues an inactive or failed submission again. Returns its `submission_id` and `status`."""
    return client().ask("redeploy", submission_id)


def teardown(submission_id: str) -> dict[str, str]:
    """Ends it for good, and drops its token. Returns its `submission_id` and `status`."""
    return client().ask("teardown", submission_id)
