"""A counting semaphore across processes, which loses no permit when a holder is killed."""

import asyncio
import random
import time

from proctor.config.state import state_dir
from proctor.core.files import as_file_name
from proctor.store.locks import Lock

PATIENCE = 1.0
"""Seconds after which a waiter skips the turnstile, whose holder may have been suspended."""


class Slots:
    def __init__(self, name: str, size: int) -> None:
        folder = state_dir(f"slots/{as_file_name(name)}")
        self._turnstile = folder / f"turnstile-{size}"
        self._paths = [folder / str(number) for number in range(size)]
        self._contended = False

    async def take(self) -> Lock:
        """Wait for a free slot, and return its lock.

        Only the process that holds the turnstile, a further lock, looks for a slot. One that had to
        wait there pauses before its next turn, so that no process keeps all the slots.
        """
        began = time.monotonic()
        while self._contended or not (turnstile := Lock.attempt(self._turnstile)):
            self._contended = False
            if time.monotonic() - began > PATIENCE and (slot := self._free_slot()):
                return slot
            await asyncio.sleep(random.uniform(0, 0.04))
        with turnstile:
            while not (slot := self._free_slot()):
                self._contended = True
                await asyncio.sleep(0.005)
            return slot

    def _free_slot(self) -> Lock | None:
        return next(filter(None, map(Lock.attempt, self._paths)), None)
