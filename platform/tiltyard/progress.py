"""How a piece of work says what it is doing, to whoever keeps its log."""

import logging
import time
from collections.abc import Callable
from datetime import UTC, datetime

Log = Callable[[str], None]

_QUIET_SECONDS = 30


def log_info(line: str) -> None:
    """For what belongs in no submission's log. The command line shows these on standard error."""
    logging.getLogger("tiltyard").info(line)


def iso_time(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat(timespec="milliseconds")


class ProgressCounter:
    """Counts the steps of long work, and says now and then how far it is."""

    def __init__(self, label: str, total: int, log: Log) -> None:
        self._label, self._total, self._log = label, total, log
        self._done, self._said_at = 0, time.monotonic()

    def step(self) -> None:
        self._done += 1
        if time.monotonic() - self._said_at >= _QUIET_SECONDS:
            self._said_at = time.monotonic()
            self._log(f"{self._label}: {self._done:,} of {self._total:,}.")
