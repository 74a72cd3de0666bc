"""Shares a run's tasks with further processes, when one core is what holds the run back."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import replace

from proctor.calls.limits.spend import SpendCap
from proctor.calls.stop import Stop
from proctor.judge.local import cores
from proctor.running.plan import Plan
from proctor.running.task_queue import TaskQueue
from proctor.store.status import Status

LOOK_SECONDS = 0.2
BUSY = 0.7
"""The share of a core above which a process that is finishing tasks counts as held back by it."""
FEWEST_FINISHED = 25
"""Tasks that must end between two looks. A run that is only starting its tasks is busy too."""
WORTHWHILE_SECONDS = 2.0
"""Further processes take about half of this to start."""
MANY_TASKS = 5000
MOST_PROCESSES = 8
_SUMMED = ("done", "handled", "in_flight", "errors", "replies", "spent", "unpriced")


def may_share(plan: Plan) -> bool:
    """Return whether nothing in a run counts on its being one process, or needs the other cores."""
    options = plan.benchmark.options
    limits = plan.settings.limits
    has_own_limit = options.tasks_at_once or options.calls_at_once or limits.rate_limit_divisor
    is_limited = any(c.job_kind or c.endpoint.max_concurrency for c in plan.configs.values())
    runs_code = plan.benchmark.languages or plan.estimate.needs_workspace
    needs_cores = runs_code or plan.settings.output.enable_metrics
    return cores() > 1 and not (
        has_own_limit or limits.max_concurrency or is_limited or needs_cores
    )


class Sharing:
    """The other processes of one run. Their figures are added to the run's own status."""

    def __init__(self, plan: Plan, cap: SpendCap | None, say: Callable[[str], None]) -> None:
        self.has_begun = False
        self._plan = plan
        self._cap = cap
        self._say = say
        self._counted: dict[str, float] = dict.fromkeys(_SUMMED, 0)
        if len(plan.todo) >= MANY_TASKS and plan.config.limit.period <= 0:
            from proctor.running.launcher import warm_up

            warm_up([plan.config])  # They are likely to be wanted, and another core is idle now.

    async def run(self, queue: TaskQueue, status: Status, stop: Stop) -> None:
        """Wait until more processes would help, then let them take tasks from the queue."""
        await _until_held_back(queue, status)
        self.has_begun = True
        share = queue.share(status.run_id, self._plan.folder.share_counter(status.run_id))
        from proctor.running.launcher import Launcher  # Few runs come this far.

        plan = replace(self._plan, todo=share.ids, complete=[], to_save={}, broken=[], share=share)
        plans = {str(number): plan for number in range(1, min(cores(), MOST_PROCESSES))}
        launcher = Launcher(plans, self._cap, lambda _, line: self._say(line))
        running = asyncio.create_task(launcher.run())
        interrupts = 0
        while not running.done():
            await asyncio.wait([running], timeout=LOOK_SECONDS / 2)
            others = [*launcher.statuses.values()]
            self._count(others, status)
            if reason := next((other.reason for other in others if other.reason), None):
                stop.because(reason)
            if interrupts < stop.waiting.thrown + stop.in_flight.thrown:
                interrupts += 1
                launcher.interrupt()
        running.result()

    def _count(self, others: list[Status], status: Status) -> None:
        for name in _SUMMED:
            total = sum(getattr(other, name) for other in others)
            setattr(status, name, getattr(status, name) + total - self._counted[name])
            self._counted[name] = total


async def _until_held_back(queue: TaskQueue, status: Status) -> None:
    """Wait until this process's core is the limit and much is left."""
    while True:
        began = time.monotonic()
        cpu = time.process_time()
        handled = status.handled
        await asyncio.sleep(LOOK_SECONDS)
        seconds = time.monotonic() - began
        finished = status.handled - handled
        is_busy = (time.process_time() - cpu) / seconds > BUSY
        rate = finished / seconds
        if is_busy and finished >= FEWEST_FINISHED and len(queue.ids) > rate * WORTHWHILE_SECONDS:
            return
