"""Run async work from code that is not async, blocking work in threads, and many items at once."""

import asyncio
import contextlib
import contextvars
import functools
import inspect
import os
from collections.abc import Awaitable, Callable, Coroutine, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from queue import SimpleQueue
from threading import Thread
from typing import Any, TypeVar

T = TypeVar("T")

PLUG_IN_THREADS = 32


@dataclass(frozen=True)
class Threads:
    """A pool of threads for one kind of work, so that slow work of another kind cannot delay it."""

    name: str
    size: int

    def submit(self, work: Callable[..., T], *arguments: Any) -> Future[T]:
        context = contextvars.copy_context()
        return _pool(self, os.getpid()).submit(lambda: context.run(work, *arguments))

    async def run(self, work: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.wrap_future(self.submit(work, *arguments))


@functools.cache
def _pool(threads: Threads, _pid: int) -> ThreadPoolExecutor:
    """Return this process's pool. A fork needs a new one, since it inherits no threads."""
    return ThreadPoolExecutor(threads.size, threads.name)


async def awaited(value: Any) -> Any:
    """Return the result of a call to a function that may be plain or async."""
    return await value if inspect.isawaitable(value) else value


async def in_own_thread(kind: str, work: Callable[[], T]) -> T:
    """Run a plug-in's plain function, in a thread that the process does not wait for at exit.

    asyncio's pool would wait for a function that is stuck, and must stay free to look up hosts.
    Each `kind` of work has its own limit on threads, so that one cannot delay another.
    """
    done: Future[T] = Future()

    def run() -> None:
        try:
            done.set_result(work())
        except StopIteration as error:  # An asyncio future cannot hold this, and would never end.
            done.set_exception(RuntimeError(repr(error)))
        except BaseException as error:
            done.set_exception(error)

    async with room(asyncio.get_running_loop(), kind, PLUG_IN_THREADS):
        done.set_running_or_notify_cancel()
        _give_to_daemon(functools.partial(contextvars.copy_context().run, run))
        return await asyncio.wrap_future(done)


def _give_to_daemon(job: Callable[[], None]) -> None:
    """Run a job in an idle thread if there is one. Starting a thread holds up the event loop."""
    idle = _idle_daemons(os.getpid())

    def serve() -> None:
        while True:
            inbox.get()()
            idle.append(inbox)

    try:
        inbox = idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        Thread(target=serve, daemon=True).start()
    inbox.put(job)


@functools.cache
def _idle_daemons(_pid: int) -> list[SimpleQueue[Callable[[], None]]]:
    """Return the inbox of each of this process's threads that waits for a job."""
    return []


@functools.lru_cache(16)
def room(_loop: asyncio.AbstractEventLoop, _name: str, size: int) -> asyncio.Semaphore:
    """Return the semaphore that all of an event loop's work of one name shares."""
    return asyncio.Semaphore(size)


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
        done = thread.submit(asyncio.run, main())
        interrupted = False
        while not done.done():
            try:
                done.exception()
            except KeyboardInterrupt:
                interrupted = True
                task = started.result()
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
    queue = iter(items)
    started = 0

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
