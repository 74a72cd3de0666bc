"""The processes behind `ctx.workspace`. One that is gone is rebuilt from its recorded code."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from proctor.config.settings import Judging
from proctor.core.cases import JudgeFault
from proctor.core.errors import clip, last_line
from proctor.core.files import Json
from proctor.core.keys import redact
from proctor.core.open_files import workspace_capacity
from proctor.core.scopes import is_within
from proctor.core.tools import Execution, Setup, WorkspaceChanged, is_alike

if TYPE_CHECKING:
    from proctor.judge.process import PythonProcess

MOST_ALIVE = 256
"""Processes that a run keeps. Past half of that, all tasks but the oldest wait for a place."""
REBUILD_ALLOWANCE = 3
"""When code is run again, its time limit is multiplied by this, since it must not fail now."""
SETUP_SECONDS = 120


@dataclass
class _Kept:
    inputs: list[Json]
    process: "PythonProcess | None" = None
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)


class Workspaces:
    """A run's workspaces, by task and name."""

    def __init__(self, settings: Judging, among: int = 1) -> None:
        """`among` is how many runs share this process's limit on open files."""
        self._settings = settings
        self._places = max(min(workspace_capacity() // among, MOST_ALIVE), 1)
        self._placed: set[tuple[str, str]] = set()
        """The workspaces whose process is alive or starting."""
        self._tasks: dict[str, None] = {}
        """The tasks that use workspaces, in order of arrival."""
        self._changed = asyncio.Event()
        self._kept: dict[tuple[str, str], _Kept] = {}
        """Ordered from the least recently used to the most."""
        self._spare: dict[str, list[PythonProcess]] = defaultdict(list)
        """The idle processes of stateless workspaces, by their setup."""
        self._stateless_at_once: asyncio.Semaphore | None = None
        self._closing: asyncio.Task[None] | None = None

    async def run(
        self,
        key: tuple[str, str],
        setup: Setup,
        recorded: Callable[[], Sequence[Json]],
        entry: Json,
    ) -> Json:
        """Run an entry's code after all the recorded ones. Return it with its place and outcome."""
        from proctor.judge.process import PythonProcess  # Most commands need no sandbox.

        if setup.stateless:
            ran = await self._run_stateless(setup, entry)
            return entry | {"place": len(recorded()), "ran": ran.model_dump()}
        kept = self._kept.pop(key, None) or _Kept([*recorded()])
        self._kept[key] = kept
        self._tasks.setdefault(key[0])
        async with kept.turn:
            await self._take_place(key)
            # It is not kept unless all goes well.
            process = kept.process
            kept.process = None
            try:
                if not process:
                    process = PythonProcess(
                        self._settings, memory=setup.memory, packages=setup.packages
                    )
                    await _rebuild(process, setup, kept.inputs)
                ran = await _run_entry(process, setup, entry)
                # After a restart, the next run builds a new process, so that the setup runs again.
                kept.process = None if ran.restarted else process
            finally:
                if process and not kept.process:
                    await process.aclose()
                if not kept.process:
                    self._placed.discard(key)
                self._changed.set()
            kept.inputs.append(entry | {"place": len(kept.inputs), "ran": ran.model_dump()})
            return kept.inputs[-1]

    async def _run_stateless(self, setup: Setup, entry: Json) -> Execution:
        """Run code in any idle process that has this setup, since starting one is slow."""
        from proctor.judge.local import programs_at_once
        from proctor.judge.process import PythonProcess

        if not self._stateless_at_once:
            self._stateless_at_once = asyncio.Semaphore(programs_at_once(self._settings))
            self._closing = asyncio.create_task(self._close_spares_at_end())
        spare = self._spare[repr(setup)]
        async with self._stateless_at_once, contextlib.AsyncExitStack() as unless_kept:
            if spare:
                process = spare.pop()
                unless_kept.push_async_callback(process.aclose)
            else:
                process = PythonProcess(
                    self._settings, memory=setup.memory, packages=setup.packages
                )
                unless_kept.push_async_callback(process.aclose)
                await _rebuild(process, setup, [])
            ran = await _run_entry(process, setup, entry)
            if not ran.failed:
                unless_kept.pop_all()
                spare.append(process)
            return ran

    async def _close_spares_at_end(self) -> None:
        """Wait until the event loop ends, which cancels this, and then end the idle processes."""
        try:
            await asyncio.Event().wait()
        finally:
            for spare in self._spare.values():
                while spare:
                    await spare.pop().aclose()

    async def close(self, task_id: str, scope: str = "") -> None:
        """End a task's workspaces, or only those in one of its scopes."""
        for key in [key for key in self._kept if key[0] == task_id and is_within(key[1], scope)]:
            await self._end(key)
            del self._kept[key]
        if not scope:
            self._tasks.pop(task_id, None)
        self._changed.set()

    async def _take_place(self, key: tuple[str, str]) -> None:
        """Wait until the limit on open files has room for this workspace's process.

        Half of the places are kept for the task that came first, so that one can always finish.
        Only if it needs still more is an idle process ended, since it may not be rebuilt alike.
        """
        while key not in self._placed:
            is_first = key[0] == next(iter(self._tasks))
            places = self._places if is_first else self._places // 2
            if len(self._placed) < places:
                self._placed.add(key)
            elif is_first and (idle := self._idle()):
                await self._end(idle[0])
            else:
                self._changed.clear()
                await self._changed.wait()

    def _idle(self) -> list[tuple[str, str]]:
        return [key for key, kept in self._kept.items() if kept.process and not kept.turn.locked()]

    async def _end(self, key: tuple[str, str]) -> None:
        kept = self._kept[key]
        process = kept.process
        kept.process = None
        self._placed.discard(key)
        if process:
            await process.aclose()


async def _run_entry(process: "PythonProcess", setup: Setup, entry: Json) -> Execution:
    ran = await process.run(entry["code"], seconds=entry["seconds"], characters=entry["characters"])
    if setup.strict and ran.failed:
        raise JudgeFault(last_line(ran.output))
    return ran


async def _rebuild(process: "PythonProcess", setup: Setup, inputs: Sequence[Json]) -> None:
    """Run the setup, then repeat and check the code that the process has run since it began."""
    if setup.code and (ran := await process.run(setup.code, seconds=SETUP_SECONDS)).failed:
        raise JudgeFault(f"Its setup code failed. {last_line(ran.output)}")
    restarts = [n for n, entry in enumerate(inputs, 1) if entry["ran"]["restarted"]]
    for entry in inputs[max(restarts, default=0) :]:
        recorded = Execution(**entry["ran"])
        seconds = entry["seconds"] * (1 if recorded.failed else REBUILD_ALLOWANCE)
        ran = await process.run(entry["code"], seconds=seconds, characters=entry["characters"])
        if ran.restarted:
            raise JudgeFault(f"A workspace could not be rebuilt. {last_line(ran.output)}")
        if not is_alike(redact(ran.output), recorded.output):
            raise WorkspaceChanged(f"`{clip(entry['code'], 60)}` gave another output.")
