"""Catching Ctrl-C and SIGTERM, so that there is time to release the cluster."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import FrameType


@dataclass
class Interruption:
    """The first signal only sets `is_interrupted`. A Ctrl-C after it raises KeyboardInterrupt."""

    is_interrupted: bool = False

    @contextmanager
    def listening(self) -> Iterator[None]:
        is_main = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGINT, signal.SIGTERM) if is_main else ()
        before = {number: signal.signal(number, self._handle) for number in numbers}
        try:
            yield
        finally:
            for number, previous in before.items():
                signal.signal(number, previous)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if self.is_interrupted and number == signal.SIGINT:
            raise KeyboardInterrupt
        self.is_interrupted = True
