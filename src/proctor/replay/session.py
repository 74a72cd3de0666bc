"""The state of one pass over a task: its record, and what happened in each attempt."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Callable, Collection, Coroutine, Generator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol, TypeVar

from proctor.config.plugins import as_users_error
from proctor.core.attempts import Question
from proctor.core.cases import JudgeFault, Referee
from proctor.core.containers import ContainerRef, ContainerSetup
from proctor.core.context import NoReply
from proctor.core.errors import ProctorError
from proctor.core.experiment import Experiment
from proctor.core.files import Json
from proctor.core.gateway import Address
from proctor.core.record import Record
from proctor.core.replies import Message
from proctor.core.scopes import scopes_of
from proctor.core.tasks import Task
from proctor.core.tools import Setup
from proctor.replay.gaps import Gaps
from proctor.store.journal import Journal

T = TypeVar("T")

branch: ContextVar[str] = ContextVar("branch", default="")
"""Which child of which `gather` or step is running. Unlike timing, this is the same on replay."""
replies_seen: ContextVar[str] = ContextVar("replies_seen", default="")
"""While grading, a hash of the calls whose replies the running code has received."""
inner_names: ContextVar[tuple[list[str], ...]] = ContextVar("inner_names", default=())
"""For each step that the running code is inside, the calls and steps that it has made so far."""


class Changed(ProctorError):
    """The record holds a value that today's benchmark would not have made."""

    def __init__(self, name: str, difference: str, cure: str = "Add --update.") -> None:
        super().__init__(f"{difference[0].upper()}{difference[1:]}. {cure}")
        self.name = name
        self.difference = difference


def changed_request(name: str) -> Changed:
    return Changed(
        name,
        f"the call {name} was made with another request",
        "After an edit, add --update. Otherwise give each request a name of its own, and get the "
        "time through `ctx.step` and random numbers from `ctx.random`.",
    )


class CannotReplay(ProctorError):
    """An attempt's state cannot be brought back from its record, so it must start again."""

    def __init__(self, name: str, message: str, *, is_workspace: bool = False) -> None:
        super().__init__(f"{message} With --update, the attempt starts again.")
        self.name = name
        self.cause = message
        self.is_workspace = is_workspace


class GraderFailed(ProctorError):
    """A grader's reply gives no grade."""


class GaveUp(ProctorError):
    """Code stopped waiting for its `ctx`. That must not turn an outage into a wrong answer."""

    def __init__(self) -> None:
        super().__init__(
            "The benchmark stopped waiting for a call, step or verdict, so the attempt has no "
            "result yet. Resume the run. Use no timeout or race of your own: `ctx.as_completed` "
            "and a clock in `ctx.step` can be replayed."
        )


@dataclass(eq=False)
class _Wait:
    task: asyncio.Task[Any]
    cancels: int
    """How often the task had been cancelled before it began to wait."""
    branch: str


class Buyer(Protocol):
    """Buys the replies that a record lacks."""

    async def buy(self, question: Question, request_hash: str, labels: Mapping[str, int]) -> None:
        """Put the call in the task's journal, and on disk. Raise NoReply if that fails."""

    def gateway(
        self, scope: str, labels: Mapping[str, int], host: str, port: int, add_settings: bool
    ) -> AbstractAsyncContextManager[Address]:
        """Serve the run's models to another program, and record its calls within `scope`."""


class Worker(Referee, Protocol):
    """Does the work that is free: it judges programs and runs steps, workspaces and containers."""

    def interruptible(self) -> AbstractAsyncContextManager[None]:
        """Guard a step's work and its saving: raise NoReply if the user gives up on them."""

    async def execute(
        self, name: str, setup: Setup, recorded: Callable[[], Sequence[Json]], entry: Json
    ) -> Json:
        """Run code in the named workspace, after the `recorded` code. This saves nothing."""

    async def act(
        self, ref: ContainerRef, recorded: Callable[[], Sequence[Json]], entry: Json, content: bytes
    ) -> Json:
        """Take an action in a container, after the `recorded` ones. `content` is for a `put`."""

    async def close(self, scope: str, keep: Collection[str] = ()) -> None:
        """End the workspaces and containers in a scope. The containers to `keep` await a resume."""


@dataclass
class Session:
    """One pass over a task. With no buyer and no worker it is offline, and only reads."""

    experiment: Experiment
    task: Task[Any, Any]
    journal: Journal
    buyer: Buyer | None = None
    worker: Worker | None = None
    explore: bool = False
    """Whether to run the attempts that have not begun too, to see what they would ask."""
    verify: bool = False
    """Whether to solve again the attempts whose results hold, to see that their requests do."""
    keeps_outdated: bool = False
    """Whether a result stands when today's code would have made other requests for it."""
    notes_grades: bool = True
    """False if the journal is dropped after this pass, so that no grade need be keyed."""
    reparse: bool = False
    rejudge: bool = False
    started: dict[str, tuple[object, asyncio.Task[Any]]] = field(default_factory=dict)
    """Calls, steps and judgements, each with the attempt that started it."""
    setups: dict[str, Setup] = field(default_factory=dict)
    """How each workspace that `solve` opened was set up."""
    containers: dict[str, ContainerSetup] = field(default_factory=dict)
    """How each container that was opened is set up."""
    has_separate_attempts: bool = False
    """Whether no attempt can use another's scope, so that its containers may end with it."""
    judge_fault: JudgeFault | None = None
    """Why the judge or a workspace last failed. A trace notes only that a verdict is missing."""

    @property
    def record(self) -> Record:
        return self.journal.record

    @cached_property
    def grading_key(self) -> str:
        return self.experiment.grading_key(self.task)


@dataclass
class Trace:
    """What happened in one attempt. If anything was missing from the record, it is not final."""

    labels: Mapping[str, int]
    buyer: Buyer | None = None
    """Only an attempt that counts, in a run, has one."""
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
    has_judged: bool = False
    fault: ProctorError | None = None
    gaps: Gaps = field(default_factory=Gaps)
    reached: set[str] = field(default_factory=set)
    """The calls and steps that the attempt has come to, and that fit their record."""
    step_names: set[str] = field(default_factory=set)
    """The names that the benchmark has given to `ctx.step`."""
    step_hashes: set[str] = field(default_factory=set)
    """A hash of the name of each step that the attempt has come to."""
    solved_by: set[str] | None = None
    """The `step_hashes` of `solve`, if it has run to its end in this pass."""
    opened_as_left: dict[str, bool] = field(default_factory=dict)
    """For each workspace, whether `grade` first opened it as `solve` left it."""
    skipped: CannotReplay | None = None
    """Set once a step that changed the benchmark's objects has been skipped."""
    running: set[asyncio.Future[Any]] = field(default_factory=set)
    _counts: dict[tuple[str, ...], int] = field(default_factory=dict)
    _waits: dict[str, set[_Wait]] = field(default_factory=lambda: defaultdict(set))
    """For each branch, the open waits in it and in the branches within it."""

    @property
    def is_whole(self) -> bool:
        return not (self.questions or self.unjudged or self.unstepped or self.fault)

    def is_tainted(self, but_for: str = "") -> bool:
        """Return whether the running code may have caught the error for a gap and gone on.

        A later replay, with the gap filled, would ask and compute other things, so nothing that
        such code does may be recorded.
        """
        running = branch.get()
        for wait in self._waits[running]:
            # A task hears that it is cancelled only on the loop's next turn.
            if wait.task.cancelling() > wait.cancels:
                self._give_up(wait)
        return self.gaps.any_within(running, but_for)

    @contextlib.contextmanager
    def waiting(self) -> Generator[None]:
        """Mark a wait of the benchmark's, so that it is noticed if the benchmark gives it up."""
        task = asyncio.current_task()
        assert task
        wait = _Wait(task, task.cancelling(), branch.get())
        branches = scopes_of(wait.branch)
        for outer in branches:
            self._waits[outer].add(wait)
        try:
            yield
        except asyncio.CancelledError:
            self._give_up(wait)
            raise
        finally:
            for outer in branches:
                self._waits[outer].discard(wait)

    def end_branch(self) -> None:
        """Treat each wait that is still open in the running branch as given up."""
        for wait in self._waits[branch.get()]:
            if wait.branch == branch.get():
                self._give_up(wait)

    def _give_up(self, wait: _Wait) -> None:
        if self.is_whole:  # After a gap, a cancellation is only its consequence.
            self.fault = GaveUp()
        self.gaps.add(f"wait {wait.branch}", wait.branch)

    def note_fault(self, error: ProctorError) -> ProctorError:
        """Note a mistake, which stands even if the benchmark catches the exception."""
        self.fault = self.fault or self.skipped or error
        return error

    def note_missing_step(self, name: str) -> NoReply:
        """Note that a step has no value yet, and return the error to raise."""
        self.unstepped = True
        self.gaps.add(f"step {name}", branch.get())
        return NoReply()

    def reach(self, name: str) -> None:
        self.reached.add(name)
        for names in inner_names.get():
            names.append(name)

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
                if not task.cancelled():
                    task.exception()
