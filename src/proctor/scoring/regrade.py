"""Grades recorded answers without a model: it runs the judge, and the steps of `grade`."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from proctor.config.plugins import own_code
from proctor.config.settings import Judging
from proctor.core.concurrency import for_each, run_blocking
from proctor.core.errors import ProctorError
from proctor.core.options import flag_of
from proctor.core.private import keep_private
from proctor.core.recorded_options import each_option
from proctor.core.tasks import Task
from proctor.judge.judge import Judge
from proctor.judge.lasting.pool import ContainerPool
from proctor.judge.progress import progress_bar
from proctor.judge.workspaces import Workspaces
from proctor.replay.replay import Replay
from proctor.replay.result import result_if_any
from proctor.replay.session import Session
from proctor.scoring.runs import Run
from proctor.scoring.worker import LocalWorker
from proctor.store.index import Index
from proctor.store.record_files import RecordWriter
from proctor.store.records import Loaded


def regrade(
    run: Run,
    ids: Sequence[str],
    settings: Judging,
    *,
    env_files: Sequence[Path] = (),
    rejudge: bool = False,
    reparse: bool = False,
    saves: bool = True,
) -> list[str]:
    """Do the work that these tasks' grades lack or, with `rejudge`, all of it. Return the faults.

    Unless it `saves`, or where the record cannot be written, the journals go to `run.regraded`.
    """
    keep_private(run.folder.path, *env_files)
    benchmark = run.benchmark
    with Judge(settings) as judge, progress_bar(len(ids), "task") as bar:
        with own_code():
            benchmark.prepare(run.dataset, ids, judge.toolchains(benchmark.languages))
        writer = _writer(run) if saves else None
        containers = ContainerPool(settings, run.folder)
        grading = _Regrading(run, judge, Workspaces(settings), containers, writer, rejudge, reparse)

        async def work(task_id: str) -> None:
            with contextlib.suppress(ProctorError):  # The scorer reports it.
                await grading.grade(run.dataset.load(task_id))
            bar.update()

        try:
            run_blocking(for_each(ids, work, lambda: 2 * judge.size))
        finally:
            if writer:
                writer.close()
    run.records.files.refresh()
    if grading.saved:
        _record_judging_options(run)
    return grading.faults


@dataclass
class _Regrading:
    run: Run
    judge: Judge
    workspaces: Workspaces
    containers: ContainerPool
    writer: RecordWriter | None
    rejudge: bool
    reparse: bool
    faults: list[str] = field(default_factory=list)
    saved: int = 0

    async def grade(self, task: Task[Any, Any]) -> None:
        loaded = self.run.records.load(task.id, task)
        journal = loaded.journal
        if journal.problem not in (None, task.digest):
            return
        length = self.run.records.files.length(task.id)
        worker = LocalWorker(task.id, self.judge, self.workspaces, self.containers)
        session = Session(
            self.run.experiment,
            task,
            journal,
            worker=worker,
            keeps_outdated=True,
            rejudge=self.rejudge,
            reparse=self.reparse,
        )
        try:
            replay = await Replay(session).run()
        finally:
            await worker.close()
        if session.judge_fault:
            self.faults.append(f"{task.id}: no verdict. {session.judge_fault}")
        elif replay.faults and not self.reparse:  # With `reparse`, scoring reports them.
            self.faults += [f"{task.id} keeps its verdicts. {fault}" for fault in replay.faults]
        elif not await self._save(loaded, replay, length):
            self.run.regraded[task.id] = journal

    async def _save(self, loaded: Loaded, replay: Replay, length: int) -> bool:
        """Write what is new and return True, unless a run holds the task or has added to it."""
        records = self.run.records
        task = replay.session.task
        with contextlib.suppress(OSError):
            if not (self.writer and (claim := records.folder.claim(task.id))):
                return False
            with claim:
                records.files.refresh()
                if records.files.length(task.id) != length:
                    return False
                loaded.journal.write_to(self.writer)
                await records.export(loaded, task)
                if result := result_if_any(replay):
                    self._index.add(result, loaded.journal.length)
                self.saved += 1
                return True
        return False

    @cached_property
    def _index(self) -> Index:
        return Index(self.run.records, self.run.dataset)


def _writer(run: Run) -> RecordWriter | None:
    """Get the folder ready for new entries. Return None if it cannot take any."""
    with contextlib.suppress(OSError, ProctorError):  # It may be read-only, or one file.
        run.folder.create()
        with run.folder.lock():
            run.records.upgrade(run.dataset)
        return RecordWriter(run.folder.record)
    return None


def _record_judging_options(run: Run) -> None:
    """Put in the manifest the options that gave the new verdicts."""
    options = each_option(run.benchmark.options)
    method = run.experiment.method
    judging = {name: method[name] for name, option, _ in options if flag_of(option).judging}
    with contextlib.suppress(OSError, ProctorError), run.folder.amending() as manifest:
        manifest.spec = manifest.spec.model_copy(update={"method": manifest.spec.method | judging})
