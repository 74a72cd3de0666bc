"""The tasks that a process has yet to start, which it may share with others."""

import os
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

HAND = 32
"""How many tasks a process takes at a time, like a hand of cards."""


@dataclass(frozen=True)
class Share:
    """The tasks that the processes of one run take in turn, so that all end at about one time."""

    team: str
    """The id of the run that they work for."""
    ids: list[str]
    counter: Path
    """A file with one byte for each hand that was taken."""

    def take(self) -> list[str]:
        # The system gives each appended byte a place of its own, so this needs no lock.
        with self.counter.open("ab", buffering=0) as file:
            file.write(b".")
            taken = os.lseek(file.fileno(), 0, os.SEEK_CUR)
        return self.ids[(taken - 1) * HAND : taken * HAND]


class TaskQueue:
    def __init__(self, ids: Iterable[str], share: Share | None) -> None:
        self.ids = deque(() if share else ids)
        """The tasks that are this process's own."""
        self._share = share

    def draw(self) -> bool:
        """Take more of the shared tasks. Return whether any were left."""
        hand = self._share.take() if self._share else []
        self.ids.extend(hand)
        return bool(hand)

    def share(self, team: str, counter: Path) -> Share:
        """Offer the tasks to other processes. The next one stays, as it may be about to start."""
        ids = [*self.ids]
        self.ids.clear()
        self.ids.extend(ids[:1])
        self._share = Share(team, ids[1:], counter)
        return self._share
