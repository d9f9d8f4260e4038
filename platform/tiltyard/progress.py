"""Log lines and progress reports for long work."""

import logging
import time
from collections.abc import Callable
from datetime import UTC, datetime

Log = Callable[[str], None]

_LOG_INTERVAL_SECONDS = 30


def log_info(line: str) -> None:
    """Logs a line that belongs in no submission's log. The command line shows it on standard error."""
    logging.getLogger("tiltyard").info(line)


def iso_time(timestamp: float) -> str:
    return datetime.fromtimestamp(timestamp, UTC).isoformat(timespec="milliseconds")


class ProgressCounter:
    """Counts the steps of long work, and logs the count at intervals."""

    def __init__(self, label: str, total: int, log: Log) -> None:
        self._label, self._total, self._log = label, total, log
        self._done, self._logged_at = 0, time.monotonic()

    def step(self) -> None:
        self._done += 1
        if time.monotonic() - self._logged_at >= _LOG_INTERVAL_SECONDS:
            self._logged_at = time.monotonic()
            self._log(f"{self._label}: {self._done:,} of {self._total:,}.")
