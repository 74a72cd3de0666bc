"""Takes one task as far as it will go: solves it, grades it and saves it."""

import asyncio
import json
import sys
import time
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from proctor.calls.call import TaskClock
from proctor.calls.client import ModelClient, cannot_write
from proctor.calls.log import TaskLog
from proctor.calls.stop import Stop
from proctor.config.plugins import own_code
from proctor.core.containers import container_ids
from proctor.core.errors import ProctorError
from proctor.core.record import Layout, Origin
from proctor.core.replies import Reply
from proctor.core.tasks import Task
from proctor.judge.judge import Judge
from proctor.judge.lasting.pool import ContainerPool
from proctor.judge.workspaces import Workspaces
from proctor.replay.replay import Replay
from proctor.replay.session import CannotReplay, GaveUp, Session
from proctor.running.changes import names_to_restart
from proctor.running.live import LiveTask
from proctor.running.plan import Plan
from proctor.running.saving import Saver
from proctor.store.journal import Journal
from proctor.store.submissions import as_text


@dataclass
class Progress:
    """How far a task came."""

    is_complete: bool = False
    spent: float = 0.0
    """What this run paid for it."""
    is_sample: bool = False
    """Whether that is a guide to what the other tasks will cost."""


@dataclass
class Solver:
    plan: Plan
    saver: Saver
    judge: Judge
    workspaces: Workspaces
    containers: ContainerPool
    clients: Mapping[str, ModelClient]
    stop: Stop
    on_reply: Callable[[str, str, Reply], None]
    say: Callable[[str], None]

    def __post_init__(self) -> None:
        plan = self.plan
        config = plan.config
        self._calls_at_once = asyncio.Semaphore(plan.benchmark.options.calls_at_once or sys.maxsize)
        self._is_paid = plan.is_paid
        self._origin = Origin(
            config.name, config.model_name, None, config.public_kwargs, config.provider
        )

    async def run(self, task_id: str, log: TaskLog) -> Progress:
        """Run a claimed task. Its errors are caught, so that other tasks still save replies."""
        progress = Progress()
        try:
            with log.file:
                await self._solve(task_id, log, progress)
        except OSError as error:
            self.stop.because(cannot_write(error))
        except ProctorError as error:
            log.record("ERROR", str(error))
        except Exception as error:
            trace = traceback.format_exc()
            log.record("ERROR", f"The task failed: {error!r}. See {log.path}.", exception=trace)
        await self.workspaces.close(task_id)
        self.containers.forget(task_id)
        return progress

    async def _solve(self, task_id: str, log: TaskLog, progress: Progress) -> None:
        plan = self.plan
        began = time.monotonic()
        task = plan.dataset.load(task_id)
        loaded = self.saver.open(task_id, task)
        journal = loaded.journal
        self._begin(journal, task)
        length = journal.length
        paid_before = journal.record.spend.cost
        clock = TaskClock(plan.settings.limits.max_task_timeout)
        live = LiveTask(
            task_id,
            self.judge,
            self.workspaces,
            self.containers,
            self.clients,
            self.stop,
            journal,
            log,
            clock,
            self._calls_at_once,
            self.on_reply,
        )
        try:
            replay, faults = await self._replay(task, live)
        finally:
            await self.containers.close(task_id, keep=container_ids(journal.record))
        is_complete = replay.complete
        if is_complete:
            await self.containers.close(task_id)
        spend = journal.record.spend
        has_worked = journal.length > length  # Otherwise another process has finished it.
        progress.spent = spend.cost - paid_before
        progress.is_sample = self._is_paid and is_complete and has_worked and not spend.unpriced
        for fault in faults:
            trace = fault.__cause__ and "".join(traceback.format_exception(fault.__cause__))
            log.record("ERROR", str(fault), **({"exception": trace} if trace else {}))
        if clock.expired:
            log.event(
                "task_timed_out", {}, elapsed_seconds=clock.elapsed, timeout_seconds=clock.limit
            )
            log.record("ERROR", f"The task passed --max-task-timeout ({clock.limit:g} s).")
        if is_complete and has_worked:
            journal.add("finished", seconds=round(time.monotonic() - began, 2))
        elif not (journal.record.calls or journal.record.results or journal.record.errors):
            return
        journal.is_finished = is_complete
        text = await self.saver.save(loaded, replay, log)
        if text and plan.settings.output.print_submission:
            self.say(text.rstrip())
        progress.is_complete = is_complete

    def _begin(self, journal: Journal, task: Task[Any, Any]) -> None:
        plan = self.plan
        record = journal.record
        if journal.has_paid and journal.problem not in (None, task.digest):
            raise ProctorError(
                "The task has changed since the run began. Run the same command again."
            )
        origin = self._origin
        layout = plan.experiment.layout
        has_other_origin = record.calls and replace(record.origin, prompt=None) != origin
        if has_other_origin and record.file is None and type(layout) is not Layout:
            # A file that names the model in each attempt must go on naming the earlier one.
            with own_code():
                journal.add("file", submission=json.loads(as_text(layout.write(record, task))))
        journal.begin(task.digest, plan.experiment.code_key, origin)
        if record.calls and not record.seconds:
            journal.add("resumed")

    async def _replay(
        self, task: Task[Any, Any], live: LiveTask
    ) -> tuple[Replay, list[ProctorError]]:
        """Solve and grade a task. Return the last pass over it, and the benchmark's faults."""
        session = partial(Session, self.plan.experiment, task, live.journal, worker=live)
        replay = await Replay(session(buyer=live)).run()
        if self._restart(replay, live.log):
            await live.close(keep=container_ids(live.journal.record))
            replay = await Replay(session(buyer=live)).run()
        gave_up: list[ProctorError] = [one for one in replay.faults if isinstance(one, GaveUp)]
        unanswered = (question.name for _, trace in replay.traces for question in trace.questions)
        if gave_up or any(name in live.journal.record.calls for name in unanswered):
            # A late reply, or a sibling's, may be all that an attempt needs.
            replay = await Replay(session()).run()
        return replay, replay.faults or ([] if replay.complete else gave_up)

    def _restart(self, replay: Replay, log: TaskLog) -> bool:
        """Set aside each attempt whose sandbox was rebuilt differently. Say if there was one.

        An attempt that was graded before is not bought again unless the user has said --update.
        """
        journal = replay.session.journal
        has_restarted = False
        for attempt, trace in replay.traces:
            fault = trace.fault
            was_graded = journal.record.seconds and attempt.name in journal.record.results
            may_restart = self.plan.settings.resuming.update or not was_graded
            if isinstance(fault, CannotReplay) and fault.is_workspace and may_restart:
                log.record("ERROR", f"{attempt.name} starts again. {fault.cause}")
                journal.set_aside(names_to_restart(replay, attempt, fault.name))
                journal.add("restarted", name=attempt.name)
                has_restarted = True
        return has_restarted
