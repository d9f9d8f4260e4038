"""Hearing Ctrl-C and SIGTERM, so that there is time to give things back."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import FrameType


@dataclass
class Interruption:
    """The first signal only sets this. A Ctrl-C after it raises KeyboardInterrupt."""

    is_interrupted: bool = False

    @contextmanager
    def listening(self) -> Iterator[None]:
        is_main = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGINT, signal.SIGTERM) if is_main else ()
        before = {number: signal.signal(number, self._hear) for number in numbers}
        try:
            yield
        finally:
            for number, previous in before.items():
                signal.signal(number, previous)

    def _hear(self, number: int, frame: FrameType | None) -> None:
        if self.is_interrupted and number == signal.SIGINT:
            raise KeyboardInterrupt
        self.is_interrupted = True
