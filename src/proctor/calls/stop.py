"""Ending a run early, in two steps: start nothing new, then give up on what is in flight."""

import asyncio
import contextlib
import signal
import time
from collections.abc import Callable, Generator
from typing import Any

# Wrappers such as `timeout` and `uv run` deliver one interrupt twice within this many seconds.
ECHO = 0.05


class Stopped(Exception):
    """The run is ending, so the wait or the request was given up."""


class Switch:
    """Once thrown, it raises Stopped in every block that it guards."""

    def __init__(self) -> None:
        self.thrown = False
        self.scopes: set[asyncio.Timeout] = set()

    def throw(self) -> None:
        if not self.thrown:
            self.thrown = True
            for scope in self.scopes:
                scope.reschedule(0)

    def guard(self) -> "_Guard":
        return _Guard(self)


class _Guard:
    """A block that a switch ends. A class takes half the time of a generator."""

    def __init__(self, switch: Switch) -> None:
        self._switch = switch
        self._scope = asyncio.timeout(None)

    async def __aenter__(self) -> None:
        if self._switch.thrown:
            raise Stopped
        self._switch.scopes.add(await self._scope.__aenter__())

    async def __aexit__(self, *exception: Any) -> None:
        self._switch.scopes.remove(self._scope)
        try:
            await self._scope.__aexit__(*exception)
        except TimeoutError:
            raise Stopped from None


class Stop:
    """Tells a run to stop. Each switch ends one kind of waiting: see `because` and `interrupt`."""

    def __init__(self) -> None:
        self.waiting = Switch()
        """Guards everything that waits to send."""
        self.jobs = Switch()
        """Guards the wait for jobs and verdicts, which lose nothing if left to a later run."""
        self.in_flight = Switch()
        self.reason: str | None = None
        self.interrupted = False

    def because(self, reason: str) -> None:
        self.reason = self.reason or reason
        self.waiting.throw()

    def interrupt(self, *, give_up: bool = False) -> None:
        self.interrupted = True
        self.waiting.throw()
        self.jobs.throw()
        if give_up:
            self.in_flight.throw()


def interrupts() -> list[signal.Signals]:
    """List the signals that interrupt a run. SIGHUP is left out if ignored, as under `nohup`."""
    hangs_up = hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN
    return [signal.SIGINT, signal.SIGTERM, *([signal.SIGHUP] if hangs_up else [])]


@contextlib.contextmanager
def on_interrupt(callback: Callable[[], None]) -> Generator[None]:
    """Call back, in the running loop, on Ctrl-C, SIGTERM or a closed terminal."""
    loop = asyncio.get_running_loop()
    last = -ECHO

    def handle(*_: object) -> None:
        nonlocal last
        if time.monotonic() - last > ECHO:
            last = time.monotonic()
            loop.call_soon_threadsafe(callback)

    before = {number: signal.signal(number, handle) for number in interrupts()}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


async def wait_at_most(seconds: float, event: asyncio.Event) -> None:
    """Wait for an event, or until the time is up.

    This avoids `asyncio.wait_for`, which on Python 3.11 can swallow a Switch's cancellation.
    """
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
