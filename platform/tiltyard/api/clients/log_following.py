"""Following a submission's log, across restarts of the service."""

import time
from collections.abc import Callable, Iterator

from tiltyard.api.clients.service_client import JsonObject, ServiceClient
from tiltyard.errors import Fault
from tiltyard.progress import log_info

_LOOK_SECONDS = 1
_PATIENCE_SECONDS = 300


def follow(
    client: ServiceClient, submission_id: str, is_over: Callable[[JsonObject], bool]
) -> Iterator[dict[str, str]]:
    """Each line once, from the first, until the news is such that it is over."""
    seen, heard_at, is_cut_off = 0, None, False
    while True:
        try:
            news = client.news(submission_id, seen)
        except Fault as fault:
            if not fault.transient or heard_at is None or time.monotonic() > heard_at + _PATIENCE_SECONDS:
                raise
            if not is_cut_off:
                log_info(f"{fault} Trying again, for up to {_PATIENCE_SECONDS} s.")
            is_cut_off = True
        else:
            seen, heard_at, is_cut_off = seen + len(news["logs"]), time.monotonic(), False
            yield from news["logs"]
            if is_over(news):
                return
        time.sleep(_LOOK_SECONDS)


def line_text(line: dict[str, str]) -> str:
    return f"{line['timestamp']} {line['level']:<7} {line['entry']}"
