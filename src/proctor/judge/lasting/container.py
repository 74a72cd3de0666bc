"""One attempt's container, which goes on only from the point that its record has reached.

Each action has a mark: a hash of the action, and of all earlier actions and their outcomes. The
container notes the mark of the last action that it began, and refuses any that does not follow it.
"""

import asyncio
import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field

from proctor.core.containers import ContainerRef, Starter
from proctor.core.errors import count
from proctor.core.files import Json
from proctor.core.hashing import digest
from proctor.core.tools import WorkspaceChanged
from proctor.judge.lasting import actions
from proctor.judge.lasting.engine import EngineFault
from proctor.judge.lasting.uploads import Uploads
from proctor.judge.workspaces import REBUILD_ALLOWANCE

TRIES = 3


@dataclass
class LastingContainer:
    starter: Starter
    uploads: Uploads
    ref: ContainerRef
    done: list[Json]
    """The actions so far, each with its mark and outcome."""
    _is_ready: bool = False
    """Whether it is known to be running, and at the last of `done`."""
    _turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def act(self, entry: Json, content: bytes, note: Callable[[str], None]) -> Json:
        """Take an action exactly once. Return its entry, with its place, mark and outcome."""
        async with self._turn:
            # The limits are left out, so that a command is still collected after they change.
            action = {key: entry[key] for key in entry if key not in ("seconds", "characters")}
            mark = digest([self.ref.id, self.done[-1:], action])
            entry = entry | {"place": len(self.done), "mark": mark}
            if "put" in entry:
                await asyncio.to_thread(self.uploads.save, entry["sha256"], content)
            for _ in range(TRIES - 1):
                with contextlib.suppress(EngineFault):
                    return await self._try(entry, content, note)
            return await self._try(entry, content, note)

    async def pause(self) -> None:
        self._is_ready = False
        with contextlib.suppress(EngineFault):
            await self.starter.pause()

    async def remove(self) -> None:
        """Remove it. If the engine fails, the end of this run or of a later one tries again."""
        self._is_ready = False
        with contextlib.suppress(EngineFault):
            await self.starter.remove()

    async def _try(self, entry: Json, content: bytes, note: Callable[[str], None]) -> Json:
        was_ready = self._is_ready
        self._is_ready = False
        if not was_ready:
            await self._catch_up(entry["mark"], note)
        previous = self._mark_before(len(self.done))
        outcome = await actions.perform(self.starter, previous, entry, content)
        self.done.append(entry | {"ran": outcome})
        self._is_ready = True
        return self.done[-1]

    async def _catch_up(self, next_mark: str, note: Callable[[str], None]) -> None:
        """Bring the container to the end of the record, or to the next action if that has begun."""
        found = await self.starter.wake()
        head = await actions.last_begun(self.starter) if found == "running" else None
        if head == next_mark:
            return
        marks = [entry["mark"] for entry in self.done]
        if head in marks:  # That action is not taken again. Its outcome is collected and checked.
            first = marks.index(head)
        else:
            first = 0
            if found != "gone" or self.done:
                cause = "is gone" if found == "gone" else "does not match its record"
                repeated = count(len(self.done), "recorded action")
                note(f"The container {self.ref.name} {cause}. It is rebuilt from {repeated}.")
                await self.starter.remove()  # Its volumes may have outlived it.
            await self.starter.start()
        try:
            for place in range(first, len(self.done)):
                await self._repeat(place)
        except WorkspaceChanged:
            await self.remove()
            raise

    async def _repeat(self, place: int) -> None:
        entry = self.done[place]
        recorded = entry["ran"]
        content = b""
        if "put" in entry:
            content = await asyncio.to_thread(self.uploads.read, entry["sha256"])
        if "run" in entry and not recorded["timed_out"]:
            entry = entry | {"seconds": entry["seconds"] * REBUILD_ALLOWANCE}
        previous = self._mark_before(place)
        outcome = await actions.perform(self.starter, previous, entry, content)
        if not actions.is_same(outcome, recorded):
            raise WorkspaceChanged(f"{actions.describe(entry)} gave another output.")

    def _mark_before(self, place: int) -> str:
        return str(self.done[place - 1]["mark"]) if place else actions.NEW
