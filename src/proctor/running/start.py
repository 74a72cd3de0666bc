"""The one way to start runs, for every command and for the Python API."""

import asyncio
import contextlib
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import AbstractContextManager
from functools import partial

from proctor.calls.limits.spend import SpendCap, spend_cap
from proctor.calls.stop import on_interrupt
from proctor.config.benchmarks import offered
from proctor.config.settings import RunSettings
from proctor.core.collector import frozen
from proctor.core.concurrency import run_blocking
from proctor.core.errors import UsageError
from proctor.core.options import spellings
from proctor.core.strategy import StrategyOptions
from proctor.report import display
from proctor.report.console import say
from proctor.running.embedded import embedded
from proctor.running.plan import Plan
from proctor.running.preflight import preflight
from proctor.running.runner import Runner
from proctor.running.sharing import Sharing, may_share
from proctor.store.status import Status

INTERRUPTED = "Letting the requests in flight finish. Interrupt again to give them up."

Execute = Callable[[Mapping[str, Plan]], dict[str, Status]]


def start(
    plans: Mapping[str, Plan],
    *,
    in_children: bool = False,
    during: AbstractContextManager[object] | None = None,
    rounds: Callable[[Execute], dict[str, Status]] | None = None,
) -> dict[str, Status]:
    """Carry out the plans, and return their statuses by the same labels.

    `during` is entered once the runs have passed every check, and left when they have ended.
    `rounds` may carry out the plans piece by piece, under one spend cap.
    """
    settings = next(iter(plans.values())).settings
    cancel = embedded.get()
    _check_options(plans)
    preflight(plans, settings)
    if settings.limits.dry_run:
        return {label: plan.first_status() for label, plan in plans.items()}

    def execute(plans: Mapping[str, Plan]) -> dict[str, Status]:
        if in_children:
            from proctor.running.launcher import Launcher  # A single run need not import it.

            runs: Launcher | _InThisProcess = Launcher(plans, cap, display.tell)
        else:
            runs = _InThisProcess(plans, cap)

        def interrupt() -> None:
            if not runs.interrupted:
                say(INTERRUPTED)
            runs.interrupt()

        async def cancelled(future: Future[None]) -> None:
            await asyncio.shield(asyncio.wrap_future(future))
            interrupt()

        async def run() -> dict[str, Status]:
            with contextlib.ExitStack() as listening:
                if cancel:
                    listening.callback(asyncio.create_task(cancelled(cancel)).cancel)
                else:
                    listening.enter_context(on_interrupt(interrupt))
                async with display.showing(lambda: runs.statuses):
                    await runs.run()
            return runs.statuses

        if cancel:
            return run_blocking(run(), interrupt)
        with frozen():
            return asyncio.run(run())

    with during or contextlib.nullcontext(), spend_cap(settings.limits) as cap:
        return rounds(execute) if rounds else execute(plans)


class _InThisProcess:
    """Carries out plans in one event loop, since a notebook's classes cannot be sent to a child."""

    def __init__(self, plans: Mapping[str, Plan], cap: SpendCap | None) -> None:
        self.interrupted = False
        self.statuses: dict[str, Status] = {}
        self._runners: list[Runner] = []
        for label, plan in plans.items():
            printer = partial(display.tell, label) if len(plans) > 1 else say
            is_alone = len(plans) == 1 and not embedded.get()
            helpers = Sharing(plan, cap, printer) if is_alone and may_share(plan) else None
            runner = Runner(plan, cap, printer, among=len(plans), helpers=helpers)
            self._runners.append(runner)
            self.statuses[label] = runner.status

    def interrupt(self) -> None:
        """Stop the runs. The first call waits for requests in flight; the second drops them."""
        for runner in self._runners:
            runner.stop.interrupt(give_up=self.interrupted)
        self.interrupted = True

    async def run(self) -> None:
        """Run all the plans. A failure is raised only after the others' paid replies are saved."""
        runs = (runner.run() for runner in self._runners)
        for ending in await asyncio.gather(*runs, return_exceptions=True):
            if isinstance(ending, BaseException):
                raise ending


def _check_options(plans: Mapping[str, Plan]) -> None:
    """Refuse an option that no run uses, since the user meant a different experiment."""
    experiments = [plan.experiment for plan in plans.values()]
    heeded = {
        name for one in experiments for group in one.options for name in group.model_fields_set
    }
    if any(one.strategy for one in experiments):
        heeded.add("strategy")
    given = next(iter(plans.values())).settings.options
    for name in sorted(given.keys() - heeded):
        if str(given[name]).lower() not in ("false", "none", "[]", "()"):
            raise UsageError(_unheeded(name, [*plans.values()]))


def _unheeded(name: str, plans: list[Plan]) -> str:
    """Say that an option does nothing, and what to do about it."""
    settings = plans[0].settings
    groups = offered(RunSettings, settings.benchmark, settings.options.get("strategy"))
    kind = next((kind for kind, own in groups.items() if name in own), None)
    # A suite's plug-in is not among these if its runs were refused.
    flag = spellings(name, groups[kind][name])[0] if kind else name
    if kind and issubclass(kind, StrategyOptions):
        return f"{flag} needs --strategy {kind.__module__.rpartition('.')[2]}."
    benchmarks = dict.fromkeys(plan.benchmark.name for plan in plans)
    cure = plans[0].experiment.hints.get(name, "Leave it out")
    return f"{flag} does nothing for {' or '.join(benchmarks)}. {cure}."
