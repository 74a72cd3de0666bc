"""The judge on this machine. All Proctor processes together run at most one program a core."""

import asyncio
import contextlib
import os
import socket
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from proctor.config.settings import Judging
from proctor.core.cases import CaseResult, JudgeFault, Program, Stage, Station, Suite, Toolchain
from proctor.core.errors import ProctorError
from proctor.judge.stage import LocalStage
from proctor.judge.stopping import stopping_of
from proctor.judge.survey import cpu_model, sandbox_for, try_toolchain
from proctor.store.slots import Slots

BatchResult = tuple[list[CaseResult], Station]
"""The results of some of a suite's cases, and where they ran."""


def cores() -> int:
    """Count the cores that this process may use, within its container's quota."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with contextlib.suppress(OSError, ValueError):
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        return max(min(usable or 1, quota // period), 1)
    return usable or 1


def programs_at_once(settings: Judging) -> int:
    return min(settings.judge_workers or cores(), cores())


def core_slots() -> Slots:
    """Return the machine's slots, one for each core, of which a running program holds one."""
    return Slots("judge-cores", cores())


class LocalWorkers:
    def __init__(self, settings: Judging) -> None:
        self.size = programs_at_once(settings)
        self._stage = LocalStage(sandbox_for(settings))
        self._slots = core_slots()
        self._threads = ThreadPoolExecutor(self.size, "judge")
        self._toolchains: dict[str, Toolchain] = {}
        self._surveying = threading.Lock()

    def toolchain(self, language: str) -> Toolchain:
        # This runs in the pool, because a box dies with the thread that opened it.
        return self._threads.submit(self._toolchain, language).result()

    async def run(self, program: Program, suite: Suite, indices: Sequence[int]) -> BatchResult:
        slot = await self._slots.take()
        abandoned = threading.Event()
        try:
            job = self._threads.submit(self._judge, program, suite, indices, abandoned)
        except RuntimeError:  # The judge was closed during the wait for a core.
            slot.release()
            raise JudgeFault("The judge was stopped.") from None
        job.add_done_callback(lambda _: slot.release())
        try:
            return await asyncio.wrap_future(job)
        finally:
            abandoned.set()

    def close(self) -> None:
        self._stage.close()
        self._threads.shutdown(cancel_futures=True)

    def _toolchain(self, language: str) -> Toolchain:
        with self._surveying:
            if language not in self._toolchains:
                self._toolchains[language] = try_toolchain(self._stage, language)
            return self._toolchains[language]

    def _judge(
        self, program: Program, suite: Suite, indices: Sequence[int], abandoned: threading.Event
    ) -> BatchResult:
        def case(index: int, stage: Stage) -> CaseResult:
            if abandoned.is_set():
                raise JudgeFault("The judge was stopped.")
            with contextlib.suppress(JudgeFault):  # The second try gets a new box.
                return suite.judge(index, program, stage)
            return suite.judge(index, program, stage)

        try:
            version = self._toolchain(program.language).version
            if stopping := stopping_of(suite):
                results = stopping.judge(program, indices, case, self._stage)
            else:
                results = [case(index, self._stage) for index in indices]
        except (ProctorError, OSError) as error:
            raise JudgeFault(str(error)) from None
        sandbox = self._stage.sandbox.name
        host = socket.gethostname()
        return results, Station(host=host, sandbox=sandbox, toolchain=version, cpu=cpu_model())
