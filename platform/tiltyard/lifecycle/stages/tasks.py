"""The arena's stages run on threads of the driver, not as jobs: they only wait, and store each answer."""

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

_POLL_SECONDS = 0.1
_CLOSING_SECONDS = GRACE_SECONDS + 10


class _Task:
    def __init__(self, work: Work, output: Future[StageOutput]) -> None:
        self.output = output
        self.stopping = threading.Event()
        threading.Thread(target=self._run, args=(work,), daemon=True).start()

    def _run(self, work: Work) -> None:
        try:
            self.output.set_result(asyncio.run(self._until_stopped(work)))
        except (Exception, asyncio.CancelledError) as error:
            self.output.set_exception(error)

    async def _until_stopped(self, work: Work) -> StageOutput:
        task = asyncio.create_task(work())
        while not task.done() and not self.stopping.is_set():
            await asyncio.wait([task], timeout=_POLL_SECONDS)
        task.cancel()
        return await task


class Tasks:
    """The running threads. A new driver starts their work again, and that does only what is missing."""

    def __init__(self) -> None:
        self._tasks: dict[str, _Task] = {}  # A submission has one stage at a time.
        self._ended = threading.Event()

    def future(self) -> Future[Any]:
        """A future for a thread's result, whose end cuts `wait` short."""
        future: Future[Any] = Future()
        future.add_done_callback(lambda _: self._ended.set())
        return future

    def wait(self, seconds: float) -> None:
        """Sleeps for this long, or until a thread has ended since the last call."""
        self._ended.wait(seconds)
        self._ended.clear()

    def poll(self, attempt: Attempt, work: Work) -> StageOutput | None:
        if attempt.submission_id not in self._tasks:
            self._tasks[attempt.submission_id] = _Task(work, self.future())
        if not self._tasks[attempt.submission_id].output.done():
            return None
        return self._tasks.pop(attempt.submission_id).output.result()

    def stop(self, submission_id: str) -> bool:
        """Asks the submission's task to stop. Returns whether it has."""
        if task := self._tasks.get(submission_id):
            task.stopping.set()
            if task.output.done():
                del self._tasks[submission_id]
        return submission_id not in self._tasks

    def close(self) -> None:
        deadline = time.monotonic() + _CLOSING_SECONDS
        while self._tasks and time.monotonic() < deadline:
            for submission_id in list(self._tasks):
                self.stop(submission_id)
            time.sleep(_POLL_SECONDS)
