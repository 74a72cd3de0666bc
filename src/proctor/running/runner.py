"""The task loop of one config on one dataset."""

import asyncio
import contextlib
import time
from collections.abc import AsyncGenerator, Callable
from functools import partial
from pathlib import Path
from typing import Protocol

from proctor.calls.client import ModelClient, cannot_write
from proctor.calls.connect import Connector
from proctor.calls.jobs.job import JobStore
from proctor.calls.limits.disk import Disk
from proctor.calls.limits.gate import Gate
from proctor.calls.limits.ledger import Ledger
from proctor.calls.limits.spend import SpendCap, SpendReservations
from proctor.calls.log import TaskLog, log_context
from proctor.calls.stop import Stop, Stopped
from proctor.config.benchmarks import open_dataset
from proctor.config.models import redacted
from proctor.core.containers import container_ids
from proctor.core.errors import ProctorError
from proctor.core.files import Json, file_stem
from proctor.core.open_files import capacity
from proctor.core.reads import edited
from proctor.judge.judge import Judge
from proctor.judge.lasting.engine import Labelled
from proctor.judge.lasting.pool import ContainerPool
from proctor.judge.lasting.waiting import sweep
from proctor.judge.workspaces import Workspaces
from proctor.running.full_disk import FullDisk
from proctor.running.metrics import Timings
from proctor.running.plan import Plan, dataset_stamp
from proctor.running.projection import Projector
from proctor.running.resume import check_manifest, finish_redo
from proctor.running.saving import Saver
from proctor.running.served import ServerWatch
from proctor.running.solver import Solver
from proctor.running.task_queue import TaskQueue
from proctor.store.journal import Journal
from proctor.store.record_files import RecordWriter
from proctor.store.records import save_reads
from proctor.store.slots import Slots
from proctor.store.status import State, Status

BURST = 64
"""Tasks started in one turn of the event loop while none has to wait. That takes less CPU."""
TURNS_TO_ASK = 3
"""Turns of the event loop that a new task takes to get its first requests to the gate."""
HEARTBEAT = 0.5
JOBS_LOG = "_jobs"
"""The name of the log for calls that belong to a job and not to one task."""


class Helpers(Protocol):
    """Further processes, which may take over some of a run's tasks. See sharing.py."""

    has_begun: bool

    async def run(self, queue: TaskQueue, status: Status, stop: Stop) -> None: ...


class Runner:
    def __init__(
        self,
        plan: Plan,
        cap: SpendCap | None,
        say: Callable[[str], None],
        watch: Callable[[Status], None] = lambda status: None,
        among: int = 1,
        helpers: Helpers | None = None,
    ) -> None:
        """Prepare a run. `among` is how many runs share this process's limit on open files."""
        plan.protect()
        self.stop = Stop()
        self.status = plan.first_status()
        self._plan = plan
        self._logs = plan.logs
        self._log_context = log_context(plan.config)
        self._cap = cap
        self._helpers = helpers
        self._say = say
        self._watch = watch
        self._judge = Judge(plan.settings.judging)
        self._workspaces = Workspaces(plan.settings.judging, among)
        self._containers = ContainerPool(
            plan.settings.judging, plan.folder, resumable=True, waiting=self.stop.waiting.guard
        )
        self._clients: dict[str, ModelClient] = {}
        self._timings = Timings() if plan.settings.output.enable_metrics else None
        self._queue = TaskQueue(plan.todo, plan.share)
        self._redact = partial(redacted, [s for c in plan.configs.values() for s in c.secrets])
        self._capacity = max(capacity() // among, 1)
        most = plan.benchmark.options.tasks_at_once or self._capacity
        self._tasks_at_once = asyncio.Semaphore(min(most, self._capacity))
        self._served = ServerWatch(plan, self.stop)
        self._full_disk = FullDisk(self.stop, say)
        team = plan.share.team if plan.share else self.status.run_id
        self._writer = RecordWriter(plan.folder.record, self._full_disk.wait_for_space, team)
        self._finished: set[str] = set()
        self._has_mixed_inputs = False
        self._projector = Projector(plan.samples, {i: plan.sizes[i] for i in plan.todo})
        size = plan.settings.limits.max_concurrency or plan.config.endpoint.max_concurrency
        self._slots = Slots(plan.config.provider, size) if size else None

    async def run(self) -> Status:
        plan = self._plan
        folder = plan.folder
        folder.create()
        with folder.lock():
            self._saver = Saver(plan, self._writer, self._log)
            self._saver.records.upgrade(plan.dataset)
        with folder.announce(self.status.run_id) as alive, contextlib.closing(self._writer):
            if not plan.share:
                await self._take_over()
                await sweep(folder, self._is_needed)
            self._publish("starting")
            try:
                if plan.todo:
                    await self._work(alive.path)
                    await self._check_afterwards()
            except OSError as error:
                self.stop.because(cannot_write(error))
            if plan.todo and not plan.share:
                await sweep(folder, self._is_needed)
            if folder.live_runs() == {self.status.run_id}:
                JobStore(folder).sweep()
            self._publish(self._final_state())
        if not plan.share:
            self._finish()
        self._saver.close()
        return self.status

    async def _take_over(self) -> None:
        plan = self._plan
        with plan.folder.lock():
            check_manifest(plan)
            await self._saver.catch_up()  # First, so that no old reply counts for a new spec.
            plan.folder.write_manifest(plan.manifest)
        save_reads(plan.experiment, plan.folder)

    def _is_needed(self, container: Labelled) -> bool:
        """Return whether a container belongs to an attempt that a resume would go on with."""
        task_id = container.task_id
        if task_id in self._finished or task_id in self._plan.complete:
            return False
        files = self._saver.records.files
        files.refresh()
        return container.id in container_ids(Journal(task_id, files.read(task_id)).record)

    def _finish(self) -> None:
        plan = self._plan
        for warning in self._served.warnings:
            self._say(warning)
        if self.status.state == "done":
            finish_redo(plan.folder, plan.selected, overwriting=bool(plan.redo or plan.redone))
        if self._timings:
            usual = f"{plan.config.provider}_{plan.config.name}_{{time}}"
            self._say(f"Timings: {self._timings.write(plan.derived.metrics_name or usual)}")

    async def _work(self, alive: Path) -> None:
        config = self._plan.config
        async with contextlib.AsyncExitStack() as resources:
            resources.enter_context(self._judge)
            spend = SpendReservations(self._cap, alive, config, self.stop) if self._cap else None
            if spend:
                resources.callback(spend.close)
            disk = self._full_disk.disk = Disk(self._plan.folder.own, self.stop)
            resources.callback(disk.release)
            self._connect(spend, disk, resources)
            gate = self._clients["main"].gate
            resources.callback(asyncio.create_task(self._beat(gate.ledger)).cancel)
            solver = Solver(
                self._plan,
                self._saver,
                self._judge,
                self._workspaces,
                self._containers,
                self._clients,
                self.stop,
                self._served.note,
                self._say,
            )
            async with self._sharing(), asyncio.TaskGroup() as tasks:
                try:
                    async with self.stop.waiting.guard():
                        await self._dispatch(solver, tasks, gate)
                except OSError as error:
                    self.stop.because(cannot_write(error))
                except Stopped:
                    pass

    @contextlib.asynccontextmanager
    async def _sharing(self) -> AsyncGenerator[None]:
        """Let the helpers take tasks from the queue, and wait for those that they took."""
        if not self._helpers:
            yield
            return
        sharing = asyncio.create_task(self._helpers.run(self._queue, self.status, self.stop))
        try:
            yield
        finally:
            if self._helpers.has_begun:
                await sharing
            sharing.cancel()

    async def _check_afterwards(self) -> None:
        """Take back what only the whole run shows to be unsound."""
        if misread := self._served.misread_calls():
            await self._saver.set_aside(misread)
            self.status.done -= len(self._finished & misread.keys())
        if path := self._changed_input():
            self._has_mixed_inputs = True
            self.stop.because(
                f"{path} changed during the run, so some tasks may have been asked otherwise. "
                "The same command says which."
            )

    def _changed_input(self) -> Path | None:
        """Return the dataset, or a file that the benchmark reads, if it changed under the run."""
        plan = self._plan
        if files := edited(plan.experiment.reads.files):
            return Path(min(files))
        if plan.dataset_stamp != dataset_stamp(plan.dataset, plan.folder):
            try:
                dataset = open_dataset(plan.experiment, plan.settings.data_dir)
                files_now = plan.records().files
                for task_id in self._finished:
                    if (
                        Journal(task_id, files_now.read(task_id)).problem
                        != dataset.load(task_id).digest
                    ):
                        return plan.dataset.path
            except (ProctorError, KeyError):
                return plan.dataset.path
        return None

    def _connect(
        self, spend: SpendReservations | None, disk: Disk, resources: contextlib.AsyncExitStack
    ) -> None:
        """Make each role's client."""
        plan = self._plan
        connector = Connector(
            resources,
            plan.folder,
            self.stop,
            self.status,
            spend,
            disk,
            plan.benchmark.options.retry_attempts,
            self._served.first_model,
            self._log(JOBS_LOG),
            plan.settings.limits.rate_limit_divisor,
            plan.settings.resuming.abandon_jobs,
        )
        for role, config in plan.configs.items():
            in_flight = self._capacity
            if config is not plan.config:  # The main model's limit is kept by its tasks' slots.
                in_flight = min(in_flight, config.endpoint.max_concurrency or in_flight)
            if config.is_agent:
                from proctor.gateway import agents  # Most runs open no gateway.

                self._clients[role] = agents.connect(connector, config, in_flight)
            else:
                self._clients[role] = connector.client(config, in_flight)

    async def _dispatch(self, solver: Solver, tasks: asyncio.TaskGroup, gate: Gate) -> None:
        """Start each task only when its request could go, so that another run can take the rest."""
        queue = self._queue
        skipped = 0
        burst = 1
        left = 1
        while not self.stop.waiting.thrown and (queue.ids or queue.draw()):
            if skipped >= len(queue.ids):  # They are all in another process's hands.
                skipped = 0
                if not queue.draw():
                    await asyncio.sleep(0.2)
            with contextlib.ExitStack() as held:
                await self._wait_for_room(gate, held)
                if claim := self._saver.claim(queue.ids[0]):
                    held.enter_context(claim)
                    tasks.create_task(self._handle(solver, queue.ids.popleft(), held.pop_all()))
                else:
                    skipped += 1
                    queue.ids.rotate(-1)
            left -= 1
            if not left:
                for _ in range(TURNS_TO_ASK):
                    await asyncio.sleep(0)
                keeps_up = gate.keeps_up and not self._slots
                left = burst = min(2 * burst, BURST) if keeps_up else 1

    async def _wait_for_room(self, gate: Gate, held: contextlib.ExitStack) -> None:
        """Wait until another task may start. `held` gets what it must give back."""
        await gate.room(at_once=bool(self._slots))
        await self._tasks_at_once.acquire()
        held.callback(self._tasks_at_once.release)
        if self._slots:
            held.enter_context(await self._slots.take())

    async def _handle(self, solver: Solver, task_id: str, held: contextlib.ExitStack) -> None:
        with held:
            if self._timings:
                held.enter_context(self._timings.task(task_id))
            progress = await solver.run(task_id, self._log(task_id))
        if progress.is_complete:
            self.status.done += 1
            self._finished.add(task_id)
        self._projector.end(task_id, progress.spent, is_sample=progress.is_sample)
        self.status.handled += 1

    def _log(self, task_id: str) -> TaskLog:
        plan = self._plan
        context = self._log_context | {"task_id": task_id}
        path = self._logs / plan.derived.log_name.format(task_id=file_stem(task_id))
        return TaskLog(path, self.status.run_id, context, self._redact, self._echo)

    def _echo(self, record: Json) -> None:
        message = f"{record['task_id']}: {record['message']}"
        if self._plan.settings.output.verbose:
            self._say(f"{record['timestamp']} | {record['level']} | {record['logger']} | {message}")
        elif record["level"] == "ERROR":
            self._say(message)

    async def _beat(self, ledger: Ledger) -> None:
        while True:
            with contextlib.suppress(OSError):
                self.status.budget = await ledger.budget()
            self._publish("stopping" if self.stop.waiting.thrown else "running")
            await asyncio.sleep(HEARTBEAT)

    def _publish(self, state: State) -> None:
        self.status.state = state
        self.status.updated = time.time()
        if self.stop.reason and state != "done":
            self.status.reason = self.stop.reason
        is_shared = self._plan.share or (self._helpers and self._helpers.has_begun)
        # A process knows the costs of its own tasks alone, which would project too little.
        self.status.projection = None if is_shared else self._projector.now(self.status.spent)
        if not self._plan.share:
            self._plan.folder.write_status(self.status)
        self._watch(self.status)

    def _final_state(self) -> State:
        if self.stop.interrupted:
            return "interrupted"
        if not (self._plan.unfinished(self.status) or self._plan.broken or self._has_mixed_inputs):
            return "done"
        return "stopped" if self.stop.reason else "incomplete"
