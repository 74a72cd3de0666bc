"""The processes behind `ctx.workspace`. One that is gone is rebuilt from its recorded inputs."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from proctor.config.settings import Judging
from proctor.core.cases import JudgeFault
from proctor.core.errors import last_line
from proctor.core.files import Json

if TYPE_CHECKING:
    from proctor.judge.process import PythonProcess

MOST_ALIVE = 128
"""Processes that a run keeps. Past that, the one that has been idle longest is ended."""
REBUILD_ALLOWANCE = 3
"""When code is run again, its time limit is multiplied by this, since it must not fail now."""
SETUP_SECONDS = 120
PIECES_AT_ONCE = 100
"""A strict workspace is rebuilt in batches, since none of its code has failed."""


@dataclass(frozen=True)
class Setup:
    """What a workspace's process starts with. See `Context.workspace`."""

    memory: int
    packages: Sequence[str]
    code: str
    strict: bool


@dataclass
class _Kept:
    inputs: list[Json]
    process: "PythonProcess | None" = None
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)


class Workspaces:
    """A run's workspaces, by task and name."""

    def __init__(self, settings: Judging) -> None:
        self._settings = settings
        self._kept: dict[tuple[str, str], _Kept] = {}
        """Ordered from the least recently used to the most."""

    async def run(
        self,
        key: tuple[str, str],
        setup: Setup,
        recorded: Callable[[], Sequence[Json]],
        entry: Json,
    ) -> Json:
        """Run an entry's code after all the recorded ones. Return it with its place and outcome."""
        from proctor.judge.process import PythonProcess  # Most commands need no sandbox.

        kept = self._kept.pop(key, None) or _Kept(sorted(recorded(), key=lambda e: e["place"]))
        self._kept[key] = kept
        async with kept.turn:
            await self._make_room()
            process, kept.process = kept.process, None  # It is not kept unless all goes well.
            try:
                if not process:
                    process = PythonProcess(
                        self._settings, memory=setup.memory, packages=setup.packages
                    )
                    await _rebuild(process, setup, kept.inputs)
                ran = await process.run(
                    entry["code"], seconds=entry["seconds"], characters=entry["characters"]
                )
                if setup.strict and ran.failed:
                    raise JudgeFault(last_line(ran.output))
                # After a restart, the next run builds a new process, so that the setup runs again.
                kept.process = None if ran.restarted else process
            finally:
                if process and not kept.process:
                    await process.aclose()
            kept.inputs.append(entry | {"place": len(kept.inputs), "ran": ran.model_dump()})
            return kept.inputs[-1]

    async def close(self, task_id: str) -> None:
        for key in [key for key in self._kept if key[0] == task_id]:
            if process := self._kept.pop(key).process:
                await process.aclose()

    async def _make_room(self) -> None:
        idle = [kept for kept in self._kept.values() if kept.process and not kept.turn.locked()]
        if len(idle) >= MOST_ALIVE:
            process, idle[0].process = idle[0].process, None
            assert process
            await process.aclose()


async def _rebuild(process: "PythonProcess", setup: Setup, inputs: Sequence[Json]) -> None:
    """Run the setup, then repeat all the code that the process has run since its last restart."""
    if setup.code and (ran := await process.run(setup.code, seconds=SETUP_SECONDS)).failed:
        raise JudgeFault(f"Its setup code failed. {last_line(ran.output)}")
    restarts = [n for n, entry in enumerate(inputs, 1) if entry["ran"]["restarted"]]
    size = PIECES_AT_ONCE if setup.strict else 1
    for start in range(max(restarts, default=0), len(inputs), size):
        pieces = inputs[start : start + size]
        code = "\n".join(f"exec({e['code']!r})" if setup.strict else e["code"] for e in pieces)
        seconds = sum(entry["seconds"] for entry in pieces) * REBUILD_ALLOWANCE
        ran = await process.run(code, seconds=seconds)
        if ran.restarted or (setup.strict and ran.failed):
            raise JudgeFault(f"A workspace could not be rebuilt. {last_line(ran.output)}")
