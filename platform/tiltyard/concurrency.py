"""Running coroutines concurrently, with timeouts, shielded from cancellation, or from synchronous code."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

GRACE_SECONDS = 20  # The longest that a cancellation waits for a paid call.
_CATCH_UP_SECONDS = 1


async def map_concurrently(
    items: Sequence[Item], work: Callable[[Item], Awaitable[Result]], concurrency: int
) -> list[Result]:
    """The results of `work`, started and returned in the items' order. The first error cancels the rest."""
    pending = iter(enumerate(items))
    results: dict[int, Result] = {}

    async def worker() -> None:
        for index, item in pending:
            results[index] = await work(item)
            await asyncio.sleep(0)  # Cached work never awaits, and so could not be cancelled.

    try:
        async with asyncio.TaskGroup() as workers:
            for _ in range(min(concurrency, len(items))):
                workers.create_task(worker())
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    return [results[index] for index in range(len(items))]


async def shielded(work: Awaitable[Result]) -> Result:
    """Awaits a paid call. A cancellation waits for the call, and is raised at the caller's next await.

    So the caller can store the result, as long as it awaits nothing first.
    """
    call, caller = asyncio.ensure_future(work), asyncio.current_task()
    assert caller
    deadline = None
    while not call.done() and (deadline is None or time.monotonic() < deadline):
        try:
            await asyncio.wait([call], timeout=None if deadline is None else deadline - time.monotonic())
        except asyncio.CancelledError:
            deadline = deadline or time.monotonic() + GRACE_SECONDS
    if deadline is None:
        return call.result()
    if call.cancel() or call.cancelled() or call.exception():
        raise asyncio.CancelledError
    caller.uncancel()
    caller.cancel()
    return call.result()


async def with_timeout(seconds: float, work: Awaitable[Result]) -> Result:
    """Like `asyncio.wait_for`, but returns a result that arrived while the event loop was blocked."""
    task = asyncio.ensure_future(work)
    try:
        for timeout in (seconds, _CATCH_UP_SECONDS):
            await asyncio.wait([task], timeout=timeout)
            if task.done():
                return task.result()
        raise TimeoutError
    finally:
        task.cancel()


def run_sync(work: Coroutine[Any, Any, Result]) -> Result:
    """Like `asyncio.run`, but also works where a loop is already running, as in a notebook."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, work).result()
    return asyncio.run(work)
