"""Work that the driver does itself, because it is all waiting: each piece on a thread of its own."""

import asyncio
import threading
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any

from tiltyard.cluster.output import StageOutput
from tiltyard.concurrency import GRACE_SECONDS
from tiltyard.store.state import Attempt

Work = Callable[[], Coroutine[Any, Any, StageOutput]]

_LOOK_SECONDS = 0.1
_CLOSING_SECONDS = GRACE_SECONDS + 10


class _Task:
    def __init__(self, work: Work) -> None:
        self.report: Future[StageOutput] = Future()
        self.stopping = threading.Event()
        threading.Thread(target=self._run, args=(work,), daemon=True).start()

    def _run(self, work: Work) -> None:
        try:
            self.report.set_result(asyncio.run(self._until_stopped(work)))
        except (Exception, asyncio.CancelledError) as error:
            self.report.set_exception(error)

    async def _until_stopped(self, work: Work) -> StageOutput:
        task = asyncio.create_task(work())
        while not task.done() and not self.stopping.is_set():
            await asyncio.wait([task], timeout=_LOOK_SECONDS)
        task.cancel()
        return await task


class Tasks:
    """Such work stores each result as it comes. A new driver starts it again, and it does what is missing."""

    def __init__(self) -> None:
        self._tasks: dict[str, _Task] = {}  # A submission has one stage at a time.

    def poll(self, attempt: Attempt, work: Work) -> StageOutput | None:
        if attempt.submission_id not in self._tasks:
            self._tasks[attempt.submission_id] = _Task(work)
        if not self._tasks[attempt.submission_id].report.done():
            return None
        return self._tasks.pop(attempt.submission_id).report.result()

    def stop(self, submission_id: str) -> bool:
        """True once the submission has none."""
        if task := self._tasks.get(submission_id):
            task.stopping.set()
            if task.report.done():
                del self._tasks[submission_id]
        return submission_id not in self._tasks

    def close(self) -> None:
        deadline = time.monotonic() + _CLOSING_SECONDS
        while [one for one in list(self._tasks) if not self.stop(one)] and time.monotonic() < deadline:
            time.sleep(_LOOK_SECONDS)
