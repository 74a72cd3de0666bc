"""The state of one pass over a task: its record, and what happened in each attempt."""

import asyncio
import contextlib
from collections.abc import Callable, Coroutine, Generator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeVar

from proctor.config.models import ModelConfig
from proctor.config.plugins import as_users_error
from proctor.core.benchmark import Question
from proctor.core.cases import JudgeFault, Referee
from proctor.core.errors import ProctorError
from proctor.core.files import Json
from proctor.core.record import Record, RecordedCall, is_within
from proctor.core.replies import Message
from proctor.engine.workspaces import Setup

T = TypeVar("T")

branch: ContextVar[str] = ContextVar("branch", default="")
"""Which child of which `gather` or step is running. Unlike timing, this is the same on replay."""
heard: ContextVar[str] = ContextVar("heard", default="")
"""While grading, a hash of the calls whose replies the running code has received."""


class ChangedRequest(ProctorError):
    def __init__(self, name: str) -> None:
        self.difference = f"the call {name} was made with another request"
        super().__init__(
            f"The call {name} was made with another request. Give each request a name of its "
            "own, and get the time through `ctx.step` and random numbers from `ctx.random`."
        )


class GaveUp(ProctorError):
    """Code stopped waiting for its `ctx`. That must not turn an outage into a wrong answer."""

    def __init__(self) -> None:
        super().__init__(
            "The benchmark stopped waiting for a call, step or verdict, so the attempt has no "
            "result yet. Resume the run. Use no timeout or race of your own: `ctx.as_completed` "
            "and a clock in `ctx.step` can be replayed."
        )


class _Wait(NamedTuple):
    task: asyncio.Task[Any]
    cancels: int
    """How often the task had been cancelled before it began to wait."""
    branch: str


class Live(Referee, Protocol):
    """What a running task can do that a replay cannot. Each result is on disk when it returns."""

    async def buy(
        self, question: Question, request_hash: str, labels: Mapping[str, int]
    ) -> RecordedCall: ...

    def interruptible(self) -> AbstractAsyncContextManager[None]:
        """Guard a step's work: raise NoReply if the user gives up on what is in flight."""

    async def stepped(self, name: str, value: Any) -> None: ...

    async def execute(
        self, name: str, setup: Setup, recorded: Callable[[], Sequence[Json]], entry: Json
    ) -> Json:
        """Run code in the named workspace, after the `recorded` code. This saves nothing."""

    def reopen(self, name: str) -> None: ...


@dataclass
class Session:
    """One pass over a task. With neither `live` nor `referee` it is offline, and only reads."""

    task_id: str
    record: Record
    config: ModelConfig | None = None
    live: Live | None = None
    referee: Referee | None = None
    reparse: bool = False
    rejudge: bool = False
    started: dict[str, tuple[object, asyncio.Task[Any]]] = field(default_factory=dict)
    """Calls, steps and judgements, each with the attempt that started it."""
    judge_fault: JudgeFault | None = None
    """Why the judge or a workspace last failed. A trace notes only that a verdict is missing."""


@dataclass
class Trace:
    """What happened in one attempt. If anything was missing from the record, it is not final."""

    labels: Mapping[str, int]
    live: Live | None
    questions: list[Question] = field(default_factory=list)
    """The calls that have no answer."""
    answered: dict[str, Sequence[Message]] = field(default_factory=dict)
    overflows: dict[str, str] = field(default_factory=dict)
    """The calls that overflowed and that no later reply builds on, each with its branch."""
    roles: list[str] = field(default_factory=list)
    """The role of each answered call that did not go to the main model."""
    unjudged: bool = False
    unstepped: bool = False
    """Whether a step, or something else besides a call or a verdict, was missing."""
    guards: bool = True
    """Whether `is_tainted` applies. A release 1 plug-in is meant to go on after a gap."""
    has_judged: bool = False
    fault: ProctorError | None = None
    gaps: dict[str, str] = field(default_factory=dict)
    """For each thing that the record lacked, the `branch` that got an error in its place."""
    steps: set[str] = field(default_factory=set)
    """A hash of the name of each step that the attempt reached."""
    running: set[asyncio.Future[Any]] = field(default_factory=set)
    _counts: dict[tuple[str, ...], int] = field(default_factory=dict)
    _waits: list[_Wait] = field(default_factory=list)

    @property
    def is_whole(self) -> bool:
        return not (self.questions or self.unjudged or self.unstepped or self.fault)

    def is_tainted(self, but_for: str = "") -> bool:
        """Return whether the running code may have caught the error for a gap and gone on.

        A later replay, with the gap filled, would ask and compute other things, so nothing that
        such code does may be recorded.
        """
        for wait in self._waits:  # A task hears that it is cancelled only on the loop's next turn.
            if wait.task.cancelling() > wait.cancels:
                self._give_up(wait)
        running = branch.get()
        return self.guards and any(
            is_within(told, running) for gap, told in self.gaps.items() if gap != but_for
        )

    @contextlib.contextmanager
    def waiting(self) -> Generator[None]:
        """Mark a wait of the benchmark's, so that it is noticed if the benchmark gives it up."""
        task = asyncio.current_task()
        assert task
        self._waits.append(wait := _Wait(task, task.cancelling(), branch.get()))
        try:
            yield
        except asyncio.CancelledError:
            self._give_up(wait)
            raise
        finally:
            self._waits.remove(wait)

    def end_branch(self) -> None:
        """Treat each wait that is still open in the running branch as given up."""
        for wait in self._waits:
            if wait.branch == branch.get():
                self._give_up(wait)

    def _give_up(self, wait: _Wait) -> None:
        if self.guards:
            if self.is_whole:  # After a gap, a cancellation is only its consequence.
                self.fault = GaveUp()
            self.gaps[f"wait {wait.branch}"] = wait.branch

    def count(self, *place: str) -> int:
        """Number a group or a workspace run among those begun at its place, which names it."""
        self._counts[place] = self._counts.get(place, 0) + 1
        return self._counts[place]

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        async def without_exit() -> T:
            try:
                return await work
            except SystemExit as error:  # It would end the event loop, and every task with it.
                raise as_users_error(error)  # noqa: B904 (it has its cause)

        task = asyncio.create_task(without_exit())
        self.running.add(task)
        return task

    async def settle(self) -> None:
        """Wait for what the benchmark left running, since a paid reply may be on its way."""
        self.end_branch()
        while tasks := self.running:
            self.running = set()
            if waiting := [task for task in tasks if not task.done()]:
                await asyncio.wait(waiting)
            for task in tasks:
                # Fetch the exception, or asyncio warns that nobody did.
                task.cancelled() or task.exception()
