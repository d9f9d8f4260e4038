"""Running coroutines side by side, so that the first error ends them all and is raised as it is."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

GRACE_SECONDS = 20  # The longest that a cancellation waits for a paid call.
_CATCH_UP_SECONDS = 1


async def each(
    items: Sequence[Item], work: Callable[[Item], Awaitable[Result]], at_once: int
) -> list[Result]:
    """The results in the order of the items, which is also the order in which they are started."""
    waiting = iter(enumerate(items))
    results: dict[int, Result] = {}

    async def lane() -> None:
        for index, item in waiting:
            results[index] = await work(item)
            await asyncio.sleep(0)  # Work that was all done before would never let a cancellation in.

    try:
        async with asyncio.TaskGroup() as lanes:
            for _ in range(min(at_once, len(items))):
                lanes.create_task(lane())
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    return [results[index] for index in range(len(items))]


async def uninterrupted(work: Awaitable[Result]) -> Result:
    """For a call that is being paid for. A cancellation waits for it, and comes at the caller's next await.

    So the caller can store the result, as long as it awaits nothing first.
    """
    call, caller = asyncio.ensure_future(work), asyncio.current_task()
    assert caller
    deadline = None
    while not call.done() and (deadline is None or time.monotonic() < deadline):
        try:
            await asyncio.wait([call], timeout=deadline and deadline - time.monotonic())
        except asyncio.CancelledError:
            deadline = deadline or time.monotonic() + GRACE_SECONDS
    if deadline is None:
        return call.result()
    if call.cancel() or call.cancelled() or call.exception():
        raise asyncio.CancelledError
    caller.uncancel()
    caller.cancel()
    return call.result()


async def within(seconds: float, work: Awaitable[Result]) -> Result:
    """As `asyncio.wait_for`, but a result that came while the event loop was blocked is still taken."""
    task = asyncio.ensure_future(work)
    try:
        for timeout in (seconds, _CATCH_UP_SECONDS):
            await asyncio.wait([task], timeout=timeout)
        if not task.done():
            raise TimeoutError
        return task.result()
    finally:
        task.cancel()


def run_to_end(work: Coroutine[Any, Any, Result]) -> Result:
    """As `asyncio.run`, but also where a loop is running already, as in a notebook."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, work).result()
    return asyncio.run(work)
