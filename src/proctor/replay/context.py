"""The `ctx` that a benchmark is handed. It answers from the record, and fills the record's gaps."""

import asyncio
import copy
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from pathlib import Path
from random import Random
from typing import Any, Self, TypeVar

from pydantic import BaseModel

from proctor.core.attempts import Attempt, Question
from proctor.core.cases import JudgeFault, Judgement, Program, Suite, judgement_key
from proctor.core.code import hash_class, is_users
from proctor.core.containers import CONTAINER, Container, ContainerSetup, Starter
from proctor.core.context import Asker
from proctor.core.conversation import with_new_call_ids, without_stale_thoughts
from proctor.core.errors import ProctorError
from proctor.core.files import MB, Json
from proctor.core.hashing import digest
from proctor.core.reasoning import without_reasoning
from proctor.core.record import GRADING
from proctor.core.replies import Message, Reply, ToolSpec, as_messages
from proctor.core.results import NOT_JUDGED
from proctor.core.scopes import is_within
from proctor.core.tools import Setup, Tool, Workspace, described, typed
from proctor.replay import calls
from proctor.replay.actions import Actions
from proctor.replay.container import RecordedContainer, check_limits
from proctor.replay.questions import grader_failure, parsed
from proctor.replay.scope import Scope
from proctor.replay.session import GraderFailed, branch, replies_seen
from proctor.replay.steps import Step
from proctor.replay.tool_loop import run_tools
from proctor.replay.values import answer_key, as_json
from proctor.replay.workspace import RecordedWorkspace
from proctor.store.journal import Made

T = TypeVar("T")

FRESH = "#fresh"
"""The scope that keeps a fresh container's actions apart from those in the one `solve` left."""
SECOND = "#second"
"""The scope of the second workspace, if `grade` opens a name both fresh and as it was left."""


@dataclass(frozen=True)
class TaskContext:
    """See `Context` for what each method promises."""

    _scope: Scope
    _attempt: Attempt
    rank: int = 0
    _shared_prefix: str | None = None
    _askers: tuple[Asker, ...] = ()

    def scope(self, name: str) -> Self:
        return replace(self, _scope=self._scope.within(name))

    def shared(self) -> Self:
        if self._shared_prefix is None:
            return self
        return replace(self, _scope=replace(self._scope, prefix=self._shared_prefix))

    def asking_with(self, asker: Asker) -> Self:
        return replace(self, _askers=(*self._askers, asker))

    def answer_key(self, result: Any) -> str | None:
        return answer_key(self._scope.session.experiment.benchmark, as_json(result, "solve"))

    def random(self, name: str) -> Random:
        session = self._scope.session
        seed: list[object] = [session.task.id, self._scope.full_name(name)]
        if session.experiment.repeat > 1:
            seed.append(session.experiment.repeat)
        return Random(digest(seed))

    def workspace(
        self,
        name: str,
        *,
        memory: int = 1024 * MB,
        packages: Sequence[str] = (),
        setup: str = "",
        strict: bool = False,
        fresh: bool = False,
        stateless: bool = False,
    ) -> Workspace:
        scope = self._scope.within(name)
        setups = scope.session.setups
        wanted = Setup(memory, packages, setup, strict, stateless)
        if not scope.graded:
            setups[scope.prefix] = wanted
            return RecordedWorkspace(Actions(scope, scope.prefix, "workspace"), wanted)
        left = self._name_in_solve(scope)
        is_left = left in setups and not fresh
        if scope.trace.opened_as_left.setdefault(scope.prefix, is_left) != is_left:
            scope = scope.within(SECOND)
        if is_left:
            return RecordedWorkspace(Actions(scope, left, "workspace"), setups[left])
        return RecordedWorkspace(Actions(scope, scope.prefix, "workspace"), wanted)

    def container(
        self,
        name: str,
        *,
        image: str | None = None,
        dockerfile: str | Path | None = None,
        memory: int = 2048 * MB,
        cpus: float = 1,
        processes: int = 512,
        network: bool = False,
        starter: Starter | None = None,
        fresh: bool = False,
    ) -> Container:
        scope = self._scope.within(name)
        session = scope.session
        setups = session.containers
        if image and dockerfile:
            raise ProctorError(f"Give the container {name} an image or a dockerfile, not both.")
        check_limits(name, memory, cpus, processes)
        left = self._name_in_solve(scope) if scope.graded else scope.prefix
        if scope.graded and fresh:
            scope = scope.within(FRESH)
        target = scope.prefix
        was_left = left in setups and f"{left}/{CONTAINER}" in session.record.steps
        if scope.graded and was_left and not fresh:
            target = left
        elif image or dockerfile or starter:
            path = Path(dockerfile) if dockerfile else None
            setups[target] = ContainerSetup(image, path, memory, cpus, processes, network, starter)
        elif left in setups:
            setups.setdefault(target, setups[left])
        elif target not in setups:
            raise ProctorError(f"Give the container {name} an image or a dockerfile.")
        holder = self._attempt.name if session.has_separate_attempts else ""
        return RecordedContainer(Actions(scope, target, "container"), setups[target], holder)

    def _name_in_solve(self, scope: Scope) -> str:
        """Return the name that a scope of `grade` would have in `solve`."""
        return self._attempt.scope + scope.prefix.removeprefix(f"{self._attempt.name}/{GRADING}")

    async def ask(
        self,
        name: str,
        messages: str | Sequence[Message | Json],
        *,
        model: str = "main",
        params: Json | None = None,
        tools: Sequence[Tool | ToolSpec] = (),
        output: type[BaseModel] | None = None,
        labels: Mapping[str, int] | None = None,
    ) -> Reply:
        if self._askers and model == "main" and not tools:  # With tools, the caller runs them.
            return await self._hand_on(
                name, messages, (), params=params, output=output, labels=labels
            )
        specs = [tool if isinstance(tool, ToolSpec) else described(tool).spec for tool in tools]
        schema = copy.deepcopy(_schema_of(output)) if output else None
        turns, follows = without_stale_thoughts(as_messages(messages), repr((model, specs, schema)))
        question = Question(
            name, turns, params=params, role=model, tools=specs, output_schema=schema
        )
        reply = await calls.answer(self._scope, question, labels or {})
        reply = with_new_call_ids(reply, turns)
        if reply.thoughts:
            reply = reply.model_copy(update={"follows": follows})
        if (text := without_reasoning(reply.text)) != reply.text:
            reply = reply.model_copy(update={"text": text})
        if output and not reply.tool_requests:
            reply = reply.model_copy(update={"parsed": parsed(output, text)})
        if self._scope.graded and (failure := grader_failure(question, reply)):
            raise self._scope.trace.note_fault(GraderFailed(f"The answer has no grade: {failure}."))
        return reply

    async def run_tools(
        self,
        name: str,
        messages: str | Sequence[Message | Json],
        tools: Sequence[Tool],
        max_turns: int = 20,
        **asking: Any,
    ) -> Reply:
        if self._askers and asking.get("model", "main") == "main":
            return await self._hand_on(name, messages, tools, max_turns=max_turns, **asking)
        if max_turns < 1:
            raise ProctorError(f"max_turns is {max_turns}. Give a number from 1 up.")
        ctx = self.scope(name)
        payer = self._attempt.scope
        if self._shared_prefix and not is_within(ctx._scope.prefix, payer):
            payer = self._shared_prefix
        reply = await run_tools(
            ctx, ctx._scope, payer, as_messages(messages), typed(tools), max_turns, **asking
        )
        if self._scope.graded and not reply.text:
            cause = "The grader ran out of turns or context. Raise max_turns, or ask less."
            raise self._scope.trace.note_fault(ProctorError(cause))
        return reply

    async def judge(self, program: Program, suite: Suite, width: int = 1) -> Judgement:
        session = self._scope.session
        trace = self._scope.trace
        journal = session.journal
        key = judgement_key(program, suite)
        made = Made(code=_hash_suite(type(suite)))

        async def judge() -> None:
            if not session.worker:
                raise JudgeFault(NOT_JUDGED)
            journal.judged(await session.worker.judge(program, suite, width), made)

        try:
            if key not in journal.record.verdicts or journal.verdicts[key] not in (made, Made()):
                await self._scope.once(f"verdict {key}", judge)
        except JudgeFault:
            trace.unjudged = True
            trace.gaps.add(key, branch.get())
            raise
        trace.has_judged = True
        return journal.record.verdicts[key]

    async def step(
        self,
        name: str,
        work: Callable[[], Any],
        *,
        stateful: bool = False,
        pure: bool = False,
        derived: bool = False,
    ) -> Any:
        scope = self._scope
        full_name = scope.step_name(name)
        if full_name in scope.trace.step_names:
            message = f"Two steps are named {scope.full_name(name)}. Give each a name of its own."
            raise scope.trace.note_fault(ProctorError(message))
        scope.trace.step_names.add(full_name)
        title = f"The step {scope.full_name(name)}"
        step = Step(scope, full_name, work, work, title, stateful, pure or derived, derived)
        try:
            return await step.value()
        except BaseException:
            scope.trace.step_names.remove(full_name)  # It may be tried again.
            raise

    async def gather(self, *work: Awaitable[T]) -> list[T]:
        if len(work) < 2:
            return [await one for one in work]
        _, tasks, seen = self._start("gather", work)
        with self._scope.trace.waiting():
            await asyncio.wait(tasks)
        self._scope.note_replies(seen)
        return [task.result() for task in tasks]

    async def as_completed(self, *work: Awaitable[T]) -> AsyncIterator[T]:
        scope = self._scope
        group, tasks, seen = self._start("order", work)
        left = set(tasks)
        arrived: list[asyncio.Task[T]] = []
        for task in tasks:
            task.add_done_callback(arrived.append)
        for place in range(len(tasks)):
            name = scope.step_name(f"{group}/{place}".lstrip("/"))
            first = tasks[0]  # It is not used if the order is recorded.
            while name not in scope.session.record.steps:
                if ready := [task for task in arrived if task in left and not task.exception()]:
                    first = ready[0]
                    break
                if waiting := left.difference(arrived):
                    with scope.trace.waiting():
                        await asyncio.wait(waiting, return_when=asyncio.FIRST_COMPLETED)
                else:  # Only failures are left, so this raises.
                    await min(left, key=tasks.index)
            index = await Step(scope, name, partial(tasks.index, first)).value()
            left.remove(tasks[index])
            with scope.trace.waiting():
                result = await tasks[index]
            scope.note_replies(seen[index])
            yield result

    def _start(
        self, kind: str, work: Sequence[Awaitable[T]]
    ) -> tuple[str, list[asyncio.Task[T]], list[str]]:
        """Start each piece of work in a task of its own.

        Return a name for the group, the tasks, and a list that gets each one's `replies_seen`.
        """
        trace = self._scope.trace
        group = f"{branch.get()}/{kind}{trace.count(self._scope.prefix, branch.get(), kind)}"
        if trace.is_tainted():
            for index in range(len(work)):
                trace.gaps.add(f"{group}.{index}", f"{group}.{index}")
        seen = [""] * len(work)

        async def child(index: int) -> T:
            branch.set(f"{group}.{index}")
            try:
                return await work[index]
            finally:
                seen[index] = replies_seen.get()
                trace.end_branch()

        return group, [trace.start(child(index)) for index in range(len(work))], seen

    async def _hand_on(
        self, name: str, messages: object, tools: Sequence[Tool], **asking: Any
    ) -> Reply:
        """Pass a question to the latest asker that a strategy has set with `asking_with`."""
        ctx = replace(self.scope(name), _askers=self._askers[:-1])
        return await self._askers[-1](ctx, as_messages(messages), [*tools], **asking)


@lru_cache(256)
def _schema_of(output: type[BaseModel]) -> Json:
    return output.model_json_schema()


@cache
def _hash_suite(kind: type) -> str | None:
    """Hash a user's own suite, whose key need not cover its code."""
    return hash_class(kind) if is_users(kind) else None
