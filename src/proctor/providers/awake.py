"""A clock and a timeout that stand still while the process is suspended.

After Ctrl-Z, an ordinary timer fires the moment the process wakes, before the replies that came
meanwhile are read from their sockets. They would be thrown away, and bought again.
"""

import asyncio
import time
from typing import Any, Self
from weakref import WeakKeyDictionary

HEARTBEAT = 0.1
# A longer gap between two readings means that the event loop did not run.
LONGEST_GAP = 3 * HEARTBEAT


class _Clock:
    def __init__(self) -> None:
        self._seconds = self._last_read = time.monotonic()
        self._beat()

    def read(self) -> float:
        gap = time.monotonic() - self._last_read
        self._last_read += gap
        self._seconds += gap if gap < LONGEST_GAP else 0
        return self._seconds

    def _beat(self) -> None:
        self.read()
        asyncio.get_running_loop().call_later(HEARTBEAT, self._beat)


_clocks: WeakKeyDictionary[asyncio.AbstractEventLoop, _Clock] = WeakKeyDictionary()


def _clock() -> _Clock:
    loop = asyncio.get_running_loop()
    return _clocks.get(loop) or _clocks.setdefault(loop, _Clock())


def now() -> float:
    """Like `time.monotonic`, less the time in which this event loop could not run."""
    return _clock().read()


class Timeout:
    """Like `asyncio.timeout`, on the clock of `now`."""

    def __init__(self, seconds: float) -> None:
        self._scope = asyncio.timeout(None)
        self._seconds = seconds
        self._now = _clock().read
        self.expired = self._scope.expired

    async def __aenter__(self) -> Self:
        await self._scope.__aenter__()
        self.restart()
        self._check_in(self._seconds)
        return self

    async def __aexit__(self, *exception: Any) -> None:
        self.cancel()
        await self._scope.__aexit__(*exception)

    def restart(self) -> None:
        """Allow the whole time again. This is cheap enough to call for every chunk of a stream."""
        self._deadline = self._now() + self._seconds

    def cancel(self) -> None:
        self._next.cancel()

    def _check(self) -> None:
        self._check_in(self._deadline - self._now())

    def _check_in(self, left: float) -> None:
        loop = asyncio.get_running_loop()
        if left > 0:
            self._next: asyncio.Handle = loop.call_later(left, self._check)
        else:
            self._next = loop.call_soon(self._scope.reschedule, 0)
