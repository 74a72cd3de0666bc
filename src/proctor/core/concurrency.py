"""Run async work from code that is not async, and run a bounded number of items at once."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Coroutine, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")


def run_blocking(work: Coroutine[Any, Any, T], interrupt: Callable[[], None] | None = None) -> T:
    """Run a coroutine to its end in a new thread, since a notebook's thread already has a loop.

    Ctrl-C calls `interrupt` in the new loop. Without `interrupt`, it cancels the work.
    """
    started: Future[asyncio.Task[Any]] = Future()

    async def main() -> T:
        task = asyncio.current_task()
        assert task
        started.set_result(task)
        return await work

    with ThreadPoolExecutor(1) as thread:
        done, interrupted = thread.submit(asyncio.run, main()), False
        while not done.done():
            try:
                done.exception()
            except KeyboardInterrupt:
                interrupted, task = True, started.result()
                with contextlib.suppress(RuntimeError):  # The loop has just ended.
                    task.get_loop().call_soon_threadsafe(interrupt or task.cancel)
    if interrupted:
        raise KeyboardInterrupt
    return done.result()


@contextlib.contextmanager
def blocking() -> Generator[Callable[[Coroutine[Any, Any, Any]], Any]]:
    """Yield a function that runs a coroutine to its end, on this thread unless a loop runs here."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        yield run_blocking
        return
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        yield runner.get_loop().run_until_complete


async def for_each(
    items: Iterable[T], work: Callable[[T], Awaitable[None]], width: int | Callable[[], int]
) -> None:
    """Run `work` on `width` items at once, taking items lazily. The first failure ends the rest.

    If `width` is a function, it is called again after each item, so the width can grow.
    """
    queue, started = iter(items), 0

    def widen() -> None:
        nonlocal started
        while started < (width() if callable(width) else width):
            started += 1
            group.create_task(worker())

    async def worker() -> None:
        for item in queue:
            await work(item)
            with contextlib.suppress(RuntimeError):  # A group that is failing takes no new task.
                widen()

    try:
        async with asyncio.TaskGroup() as group:
            widen()
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
