"""Waiting out an outage of the database. What is on the cluster goes on meanwhile."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from tiltyard.errors import Outage
from tiltyard.progress import Log

_POLL_SECONDS = 1


@dataclass
class OutageGuard:
    log: Log
    _is_out: bool = False

    @contextmanager
    def retry_on_outage(self) -> Iterator[None]:
        """Wraps the body of a loop. An outage ends that pass, and the loop tries again after a pause."""
        try:
            yield
        except Outage as outage:
            if not self._is_out:
                self.log(f"{outage} Waiting for it.")
            self._is_out = True
            time.sleep(_POLL_SECONDS)
        else:
            if self._is_out:
                self.log("The outage is over.")
            self._is_out = False
