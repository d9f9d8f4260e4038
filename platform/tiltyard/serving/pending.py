"""Counting and limiting the chat requests that wait for one model's reply."""

from collections.abc import Iterator
from contextlib import contextmanager

from tiltyard.errors import TooMany


class PendingRequests:
    """A count for one event loop. Serve's `max_queued_requests` would refuse a sweep too, in plain text."""

    def __init__(self) -> None:
        self._count = 0

    @contextmanager
    def admit(self, limit: int | None) -> Iterator[None]:
        if limit is not None and self._count >= limit:
            raise TooMany(
                f"The model has {self._count:,} requests waiting, and the operator allows {limit:,} "
                "(the setting chat_queue_limit). Try again in a few seconds."
            )
        self._count += 1
        try:
            yield
        finally:
            self._count -= 1
