"""Holding on to an answer that was paid for, while the store cannot be written."""

import time
from collections.abc import Callable
from typing import TypeVarTuple

from tiltyard.errors import Outage
from tiltyard.progress import log_info

Parameters = TypeVarTuple("Parameters")

_POLL_SECONDS = 0.5


class StoreRetry:
    """Retries a write, and blocks the event loop so that no call starts and no cancellation drops it."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._deadline: float | None = None  # Shared by all the writes during one outage.

    def until_stored(self, write: Callable[[*Parameters], None], *arguments: *Parameters) -> None:
        while True:
            try:
                write(*arguments)
            except Outage as outage:
                if self._deadline is None:
                    log_info(f"{outage} An answer is waiting for it, for up to {self._seconds:g} s.")
                    self._deadline = time.monotonic() + self._seconds
                if time.monotonic() >= self._deadline:
                    raise
                time.sleep(_POLL_SECONDS)
            else:
                self._deadline = None
                return
