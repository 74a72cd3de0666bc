"""Writes a run's record, and from it the submissions and the index."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from proctor.calls.log import TaskLog
from proctor.core.benchmark import Eval
from proctor.core.concurrency import for_each, in_own_thread
from proctor.core.errors import ProctorError
from proctor.core.results import TaskResult
from proctor.core.tasks import Task
from proctor.replay.replay import Replay
from proctor.replay.result import result_of
from proctor.replay.session import Session
from proctor.running.plan import Plan
from proctor.store.index import Index
from proctor.store.journal import Journal
from proctor.store.locks import Lock
from proctor.store.record_files import RecordWriter
from proctor.store.records import Loaded, save_reads

AT_ONCE = 64
"""Tasks that are saved together, so that they share their syncs."""


class Saver:
    def __init__(self, plan: Plan, writer: RecordWriter, log: Callable[[str], TaskLog]) -> None:
        self._plan = plan
        self._writer = writer
        self._log = log
        self._opened: set[str] = set()
        self._may_be_behind = True
        self._ids = {*plan.dataset.ids}
        self.records = plan.records()
        self._index = Index(self.records, plan.dataset)

    def claim(self, task_id: str) -> Lock | None:
        """Lock a task for this process. Return None if another process is working on it."""
        self._may_be_behind = True
        return self._plan.folder.claim(task_id)

    def open(self, task_id: str, task: Task[Any, Any] | None) -> Loaded:
        """Load a task for writing. Hold its claim."""
        if task_id in self._opened:
            self.records.files.refresh()
        elif self._may_be_behind:
            # One look serves all the claims before it. A run's processes take different tasks.
            self.records.files.refresh(but_for=self._writer.team)
            self._may_be_behind = False
        self._opened.add(task_id)
        loaded = self.records.load(task_id, task)
        loaded.journal.write_to(self._writer)
        return loaded

    async def save(self, loaded: Loaded, replay: Replay | None, log: TaskLog) -> str | None:
        """Export a task if its file is behind, and index it. Return the text that was written."""
        journal = loaded.journal
        text = None
        if not journal.is_exported:
            damage = loaded.damage
            text = await self.records.export(loaded, replay.session.task if replay else None)
            if damage:
                copies = self._plan.folder.own / "replaced"
                log.record("ERROR", f"Replaced an unreadable submission, now in {copies}. {damage}")
            if text:
                log.record("INFO", f"Saved {self.records.submissions.file(journal.task_id)}")
        save_reads(self._plan.experiment, self._plan.folder)
        if replay and journal.exported:
            try:
                self._index.add(await self._result(replay), journal.length)
            except ProctorError as error:
                log.record("ERROR", f"The task is saved, but cannot be scored. {error}")
        return text

    def close(self) -> None:
        """Free what is held of each task, before scoring takes as much again."""
        del self.records, self._index, self._ids

    async def catch_up(self) -> None:
        """Write what the plan worked out for free."""

        def add_entries(task_id: str, journal: Journal) -> None:
            pending = self._plan.to_save[task_id]
            if journal.length == pending.length:
                journal.extend(pending.entries)

        await self._change([*self._plan.to_save], add_entries)
        self._plan.to_save.clear()
        self._index.compact()

    async def set_aside(self, calls: Mapping[str, Sequence[str]]) -> None:
        """Have these calls of these tasks asked again, and the tasks' results worked out afresh."""

        def drop(task_id: str, journal: Journal) -> None:
            for name in calls[task_id]:
                journal.set_aside([name], reusable=False)
            journal.set_aside(journal.record.results)

        await self._change([*calls], drop)

    async def _change(self, ids: Sequence[str], change: Callable[[str, Journal], None]) -> None:
        async def work(task_id: str) -> None:
            if not (claim := self.claim(task_id)):
                return
            with claim:
                try:
                    task = self._plan.dataset.load(task_id) if task_id in self._ids else None
                    loaded = self.open(task_id, task)
                    change(task_id, loaded.journal)
                    session = task and Session(self._plan.experiment, task, loaded.journal)
                    replay = await Replay(session).run() if session else None
                    await self.save(loaded, replay, self._log(task_id))
                except ProctorError as error:
                    self._log(task_id).record("ERROR", str(error))

        await for_each(ids, work, AT_ONCE)
        await self._writer.sync()

    async def _result(self, replay: Replay) -> TaskResult:
        sum_up = partial(result_of, replay, without_answers=True)
        if type(self._plan.benchmark).summarise is Eval.summarise:
            return sum_up()
        # A benchmark's own `summarise` may be slow, or may start an event loop of its own.
        return await in_own_thread("sum up", sum_up)
