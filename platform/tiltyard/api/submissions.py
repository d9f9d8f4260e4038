"""`tiltyard submit`, `list`, `show` and the other operations on submissions, here or at TILTYARD_URL."""

import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from tiltyard.api.arguments import AnyPath
from tiltyard.api.clients.service_client import JsonObject, ServiceClient, open_client
from tiltyard.chat.conversation_files import conversation_of
from tiltyard.errors import Fault
from tiltyard.progress import log_info

_POLL_SECONDS = 1
_RETRY_SECONDS = 300  # Long enough for a service to restart.


def submit(submission: AnyPath, *, baseline: AnyPath | None = None, wait: bool = False) -> dict[str, Any]:
    """Queues a submission for the service, and returns its record.

    `baseline` is a stored id or another submission, in place of the service's default. With `wait`, this
    returns once the submission is past pending and, if it has a baseline, its verdict is in.
    """
    service = open_client()
    submission_id = service.submit(submission, baseline)
    if wait:
        log_info(f"Submitted {submission_id}. It goes on if you stop waiting.")
        for line in follow_log(service, submission_id, _is_wait_over):
            log_info(format_log_line(line))
    return service.record(submission_id)


def _is_wait_over(news: JsonObject) -> bool:
    return news["status"] != "pending" and not news.get("awaits_verdict")


def list_submissions() -> list[dict[str, Any]]:
    """Every record, oldest first."""
    return open_client().records()


def show(submission_id: str) -> dict[str, Any]:
    """A submission's record."""
    return open_client().record(submission_id)


def logs(submission_id: str) -> list[dict[str, str]]:
    """A submission's log: `timestamp`, `level` and `entry` for each line."""
    return list(open_client().news(submission_id, 0)["logs"])


def ask(submission_id: str, conversation: AnyPath | Mapping[str, Any]) -> dict[str, Any]:
    """A deployed submission's reply, as `model_output`, with its `candidates` and their rewards."""
    return open_client().chat(submission_id, conversation_of(conversation))


def deactivate(submission_id: str) -> dict[str, str]:
    """Frees a submission's replica, or takes it out of the queue. Returns `submission_id` and `status`."""
    return open_client().request_action("deactivate", submission_id)


def redeploy(submission_id: str) -> dict[str, str]:
    """Queues an inactive or failed submission again. Returns its `submission_id` and `status`."""
    return open_client().request_action("redeploy", submission_id)


def teardown(submission_id: str) -> dict[str, str]:
    """Ends a submission for good, and drops its token. Returns its `submission_id` and `status`."""
    return open_client().request_action("teardown", submission_id)


def follow_log(
    client: ServiceClient, submission_id: str, until: Callable[[JsonObject], bool]
) -> Iterator[dict[str, str]]:
    """Yields each line of a submission's log once, through outages, `until` its news says to stop."""
    seen, answered_at, is_retrying = 0, None, False
    while True:
        try:
            news = client.news(submission_id, seen)
        except Fault as fault:
            if not fault.transient or answered_at is None or time.monotonic() > answered_at + _RETRY_SECONDS:
                raise
            if not is_retrying:
                log_info(f"{fault} Trying again, for up to {_RETRY_SECONDS} s.")
            is_retrying = True
        else:
            seen, answered_at, is_retrying = seen + len(news["logs"]), time.monotonic(), False
            yield from news["logs"]
            if until(news):
                return
        time.sleep(_POLL_SECONDS)


def format_log_line(line: dict[str, str]) -> str:
    return f"{line['timestamp']} {line['level']:<7} {line['entry']}"
