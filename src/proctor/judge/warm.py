"""Judges whose sandboxes stay open from one call to the next, for callers in a training loop.

They run on one event loop in a background thread, so any thread or loop may use them. A forked
child starts its own. The sandboxes are closed when the process exits.
"""

import asyncio
import atexit
import os
import threading
from collections import Counter
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import TypeVar

from proctor.config.settings import Judging
from proctor.core.cases import JudgeFault
from proctor.judge.judge import Judge

T = TypeVar("T")
Work = Callable[[Judge], Awaitable[T]]


class _Pool:
    """One process's judges, by their settings. Only the loop's thread touches them."""

    def __init__(self) -> None:
        self._starting = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._judges: dict[str, Judge] = {}
        self._users = Counter[Judge]()

    def submit(self, settings: Judging, work: Work[T]) -> Future[T]:
        with self._starting:
            if not self._loop:
                self._loop = asyncio.new_event_loop()
                threading.Thread(target=self._loop.run_forever, name="judges", daemon=True).start()
        return asyncio.run_coroutine_threadsafe(self._run(settings, work), self._loop)

    def close(self) -> None:
        if self._loop:
            asyncio.run_coroutine_threadsafe(self._retire_all(), self._loop).result()

    async def _run(self, settings: Judging, work: Work[T]) -> T:
        key = settings.model_dump_json()
        if key in self._judges:
            try:
                return await self._use(key, settings, work)
            except JudgeFault:
                pass  # Its sandboxes or its cluster may have died while it was idle.
        return await self._use(key, settings, work)

    async def _use(self, key: str, settings: Judging, work: Work[T]) -> T:
        judge = self._judges[key] = self._judges.get(key) or Judge(settings)
        self._users[judge] += 1
        try:
            return await work(judge)
        except BaseException:  # The next call gets a new judge, and this one's programs are ended.
            if self._judges.get(key) is judge:
                del self._judges[key]
            raise
        finally:
            self._users[judge] -= 1
            self._close_retired()

    async def _retire_all(self) -> None:
        self._judges.clear()
        self._close_retired()

    def _close_retired(self) -> None:
        for judge, users in [*self._users.items()]:
            if not users and judge not in self._judges.values():
                del self._users[judge]
                judge.close()


_pools = [_Pool()]
"""The last pool is this process's. The others are its parents', and must not be finalised."""


def run(settings: Judging, work: Work[T]) -> T:
    """Call `work` with an open judge, and return its result. Ctrl-C cancels it.

    `work` may be called twice, if a judge that was open already turns out to have failed.
    """
    future = _pools[-1].submit(settings, work)
    try:
        return future.result()
    finally:
        future.cancel()


async def run_async(settings: Judging, work: Work[T]) -> T:
    return await asyncio.wrap_future(_pools[-1].submit(settings, work))


def close() -> None:
    """Close the sandboxes now, or as the calls that use them end. A later call opens new ones."""
    _pools[-1].close()


atexit.register(close)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _pools.append(_Pool()))
