"""Syncs for an event loop, in groups.

Writes stay on the loop, since handing the GIL to a thread and back costs more than a write. Only
the syncs run in threads.
"""

import asyncio
from collections.abc import Awaitable, Callable

from proctor.core.concurrency import Threads

DISK = Threads("disk", 12)


class GroupSync:
    """Runs one sync at a time, which serves all who asked before it began."""

    def __init__(self, sync: Callable[[], Awaitable[None]]) -> None:
        self._sync = sync
        self._waiting: list[asyncio.Future[None]] = []
        self._syncing: asyncio.Task[None] | None = None

    async def wait(self) -> None:
        """Return once all that was written so far would survive a power cut."""
        synced = asyncio.get_running_loop().create_future()
        self._waiting.append(synced)
        if not self._syncing or self._syncing.done():
            self._syncing = asyncio.create_task(self._serve())
        await synced

    async def _serve(self) -> None:
        while group := self._waiting:
            self._waiting = []
            failure = None
            try:
                await self._sync()
            except Exception as error:
                failure = error
            for synced in group:
                if synced.cancelled():
                    continue
                if failure:
                    synced.set_exception(failure)
                else:
                    synced.set_result(None)
