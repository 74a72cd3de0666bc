"""Runs a benchmark's `solve` and `grade` over a task's record, where the record does not hold."""

import asyncio
import contextlib
import math
from collections import defaultdict
from collections.abc import AsyncGenerator, Callable, Generator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

from proctor.config.plugins import as_users_error, own_code
from proctor.core.attempts import Attempt, Question
from proctor.core.benchmark import Eval
from proctor.core.cases import JudgeFault
from proctor.core.concurrency import blocking
from proctor.core.containers import container_ids
from proctor.core.context import NoReply, TooLong
from proctor.core.errors import ProctorError, clip
from proctor.core.experiment import Experiment
from proctor.core.hashing import digest
from proctor.core.keys import redact, redact_json
from proctor.core.reads import watching
from proctor.core.record import GRADING, grading_names, is_grading
from proctor.core.results import Grade, Outcome
from proctor.core.scopes import scopes_of
from proctor.core.tasks import Task
from proctor.replay.actions import RUNS
from proctor.replay.context import TaskContext
from proctor.replay.scope import Scope
from proctor.replay.session import Changed, GaveUp, Session, Trace, changed_request, replies_seen
from proctor.replay.values import as_json, copy_json, is_json
from proctor.store.journal import Journal, Made, RecordedGrade


@dataclass
class Replay:
    """One pass over a task. What it may do where the record lacks something is in its session."""

    session: Session
    traces: list[tuple[Attempt, Trace]] = field(default_factory=list)
    grades: dict[str, Grade] = field(default_factory=dict)
    graders: dict[str, Sequence[str]] = field(default_factory=dict)
    """The calls that each grade rests on."""
    outdated: list[str] = field(default_factory=list)
    """The attempts whose results were kept, although today's code would have asked otherwise."""
    unsolved: set[str] = field(default_factory=set)
    """The attempts whose stale results could not be worked out again."""

    async def run(self) -> "Replay":
        session = self.session
        benchmark = session.experiment.benchmark
        if session.rejudge:
            session.record.verdicts.clear()
        with watching(session.experiment.reads):
            with own_code():
                attempts = benchmark.attempts(session.task, session.record)
            self.traces = [
                (a, Trace(a.labels, session.buyer if a.counted else None)) for a in attempts
            ]
            session.has_separate_attempts = all(map(self._is_separate, attempts))
            turn = asyncio.Semaphore(len(attempts) if benchmark.options.parallel_attempts else 1)
            work = [self._attempt(attempt, trace, turn) for attempt, trace in self.traces]
            if session.worker and len(work) > 1:  # One attempt is judged while the next is asked.
                await asyncio.gather(*work)
            else:
                for one in work:
                    await one
        return self

    @property
    def complete(self) -> bool:
        """Whether every attempt that counts has a grade."""
        return all(attempt.name in self.grades for attempt, _ in self.traces if attempt.counted)

    @property
    def faults(self) -> list[ProctorError]:
        """The benchmark's own mistakes."""
        return [*{str(t.fault): t.fault for _, t in self.traces if t.fault}.values()]

    def peers(self, attempt: Attempt) -> list[Attempt]:
        """List the attempts at the same part of the task, which may share their calls."""
        return self._parts[attempt.part]

    @cached_property
    def _parts(self) -> dict[int, list[Attempt]]:
        parts = defaultdict(list)
        for attempt, _ in self.traces:
            parts[attempt.part].append(attempt)
        return parts

    async def _attempt(self, attempt: Attempt, trace: Trace, turn: asyncio.Semaphore) -> None:
        session = self.session
        fault = None
        if self._result_holds(attempt):
            if self._needs_second_look(attempt):
                fault = await self._solve_again(attempt, trace)
        elif trace.buyer or session.explore or self._has_begun(attempt):
            async with turn:
                await self._solve_anew(attempt, trace)
        if attempt.name in session.record.results and trace.is_whole:
            await self._grade(attempt, trace)
        trace.fault = trace.fault or fault
        if session.worker and (session.setups or session.containers) and self._is_separate(attempt):
            keep = () if attempt.name in self.grades else container_ids(session.record)
            await session.worker.close(attempt.name, keep)

    def _is_separate(self, attempt: Attempt) -> bool:
        return self.peers(attempt) == [attempt] and not attempt.shares

    def _result_holds(self, attempt: Attempt) -> bool:
        """Return whether the attempt has a result that was made from today's problem and code."""
        experiment = self.session.experiment
        made = self.session.journal.results.get(attempt.name)
        if not made or made.inputs != self._made.inputs:
            return False
        return made.code == experiment.code_key or experiment.stands(made.version)

    def _needs_second_look(self, attempt: Attempt) -> bool:
        session = self.session
        if session.reparse or session.rejudge:
            return True
        stands = session.experiment.stands(session.journal.results[attempt.name].version)
        if session.verify and not (stands and session.journal.problem):
            return True
        # `grade` gets the workspaces and containers as `solve` set them up, which only it knows.
        return self._has_workspace and not self._recorded_grade(attempt)

    @cached_property
    def _has_workspace(self) -> bool:
        return any(f"/{RUNS}/" in name for name in self.session.record.steps)

    async def _solve_anew(self, attempt: Attempt, trace: Trace) -> None:
        """Solve an attempt that has no result, or a stale one."""
        session = self.session
        results = session.record.results
        solved = await self._solve(attempt, trace)
        if trace.skipped and not trace.fault and solved != [results.get(attempt.name, ...)]:
            trace.fault = trace.skipped
        if trace.is_whole:
            trace.solved_by = {*trace.step_hashes}
            session.journal.solved(attempt.name, solved[0], self._made)
        elif attempt.name in results and self._may_keep(attempt, trace):
            fresh = Trace(trace.labels, trace.buyer)
            vars(trace).update(vars(fresh))
        elif attempt.name in results:
            del results[attempt.name]
            self.unsolved.add(attempt.name)
        trace.skipped = None

    def _may_keep(self, attempt: Attempt, trace: Trace) -> bool:
        """Return whether a stale result that cannot be worked out again stays in use."""
        session = self.session
        if any(question.name in session.record.calls for question in trace.questions):
            return True  # Another tool kept the result, and not the reply.
        strategy = session.experiment.strategy
        if strategy and strategy.is_absent:
            return True
        has_same_inputs = session.journal.results[attempt.name].inputs == self._made.inputs
        asks_otherwise = isinstance(trace.fault, Changed) or (trace.questions and not trace.fault)
        if session.keeps_outdated and has_same_inputs and asks_otherwise:
            self.outdated.append(attempt.name)
            return True
        return False

    async def _solve_again(self, attempt: Attempt, trace: Trace) -> ProctorError | None:
        """Solve an attempt whose result holds. Return a fault that should be reported."""
        session = self.session
        again = Trace(attempt.labels)
        solved = await self._solve(attempt, again)
        trace.reached = again.reached
        if again.skipped:  # The recorded result is the only true one.
            return again.skipped if session.reparse else None
        if again.is_whole:
            trace.solved_by = again.step_hashes
        # New verdicts change a result only if it rests on verdicts.
        if again.is_whole and (session.reparse or (session.rejudge and again.has_judged)):
            session.journal.solved(attempt.name, solved[0], self._made)
        if session.rejudge:
            trace.unjudged = again.unjudged
        unasked = [q.name for q in again.questions if q.name not in session.record.calls]
        if session.verify and unasked and not again.fault:
            again.fault = changed_request(unasked[0])
        if isinstance(again.fault, Changed) and session.keeps_outdated and not session.reparse:
            self.outdated.append(attempt.name)
            return None
        is_asked_for = session.reparse or session.rejudge or isinstance(again.fault, Changed)
        return again.fault if is_asked_for else None

    async def _solve(self, attempt: Attempt, trace: Trace) -> list[Any]:
        """Run `solve`. Return a list of its result, which is empty if it gave none."""
        peers = self.peers(attempt)
        rank = [other.name for other in peers].index(attempt.name)
        ctx = TaskContext(Scope(self.session, trace, attempt.scope), attempt, rank, peers[0].scope)
        async with self._guarded(trace):
            return [as_json(await self.session.experiment.solve(attempt.problem, ctx), "solve")]
        return []

    async def _grade(self, attempt: Attempt, trace: Trace) -> None:
        session = self.session
        if grade := self._recorded_grade(attempt):
            self.grades[attempt.name] = grade
            self.graders[attempt.name] = session.journal.grades[attempt.name].calls
            return
        prefix = f"{attempt.name}/{GRADING}"
        self._drop_stale_steps(attempt)
        result = session.record.results[attempt.name]
        replies_seen.set("")
        ctx = TaskContext(Scope(session, trace, prefix, partial(digest, result)), attempt)
        benchmark = session.experiment.benchmark
        async with self._guarded(trace):
            given = await benchmark.grade(copy_json(result), attempt.answer, ctx)
            grade = _checked(given, benchmark)
        if not (grade and trace.is_whole):
            return
        if trace.skipped:
            trace.fault = trace.skipped
            return
        self.grades[attempt.name] = grade
        self.graders[attempt.name] = calls = [*filter(is_grading, trace.answered)]
        # A detail that JSON cannot hold exists only while `grade` runs, so it runs in every pass.
        if session.notes_grades and is_json(grade.detail):
            session.journal.graded(
                attempt.name, RecordedGrade(self._grade_key(attempt), grade, calls)
            )

    def _recorded_grade(self, attempt: Attempt) -> Grade | None:
        known = self.session.journal.grades.get(attempt.name)
        if known and not self.session.rejudge and known.key == self._grade_key(attempt):
            return replace(known.grade, detail=copy_json(known.grade.detail))
        return None

    def _grade_key(self, attempt: Attempt) -> str:
        session = self.session
        result = session.record.results[attempt.name]
        return digest([session.grading_key, result, session.experiment.roles])

    def _drop_stale_steps(self, attempt: Attempt) -> None:
        """Forget the steps that `grade` made from another answer or with other code."""
        journal = self.session.journal
        for name in grading_names(journal.steps, attempt.name):
            note = journal.steps[name]
            is_stale = self.session.rejudge or note.made.inputs != self.session.grading_key
            if is_stale or note.changes_objects:  # Such a step cannot be skipped, and is free.
                del journal.steps[name]
                del journal.record.steps[name]

    @cached_property
    def _made(self) -> Made:
        experiment = self.session.experiment
        return Made(
            experiment.inputs_key(self.session.task), experiment.code_key, experiment.version
        )

    @contextlib.asynccontextmanager
    async def _guarded(self, trace: Trace) -> AsyncGenerator[None]:
        """Run `solve` or `grade`, and note in `trace` whatever keeps it from returning."""
        try:
            yield
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            running = asyncio.current_task()
            if isinstance(error, asyncio.CancelledError) and running and running.cancelling():
                raise
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            if isinstance(error, TooLong):
                self._reopen(trace)
            if trace.is_whole and isinstance(error, JudgeFault | NoReply):
                trace.unjudged = isinstance(error, JudgeFault)
                trace.unstepped = True
            elif trace.is_whole:  # After a gap, an error is only its consequence.
                trace.note_fault(as_users_error(error))
            elif isinstance(trace.fault, GaveUp) and not isinstance(error, NoReply | TimeoutError):
                trace.fault = as_users_error(error)  # It is why a sibling was cancelled.
        await trace.settle()

    def _reopen(self, trace: Trace) -> None:
        """Forget a context overflow that the benchmark did not catch, so that it is asked again.

        An overflow that a paid reply builds on stands, or the resume might take another path.
        """
        calls = self.session.record.calls
        for name in trace.overflows or trace.answered:
            if name in calls and calls[name].overflow is not None:
                self.session.journal.add("reopened", name=name)
                trace.questions.append(Question(name, trace.answered[name]))

    def _has_begun(self, attempt: Attempt) -> bool:
        return attempt.name in self.session.record.results or attempt.scope in self._begun

    @cached_property
    def _begun(self) -> set[str]:
        """Every scope that has a call or a step in it."""
        record = self.session.record
        return {scope for name in (*record.calls, *record.steps) for scope in scopes_of(name)}


def _checked(grade: Any, benchmark: Eval) -> Grade:
    if grade is None:
        return Grade(0.0, Outcome.UNPARSED)
    given = grade if isinstance(grade, Grade) else Grade(grade)
    score = float(given.score) if hasattr(given.score, "__float__") else math.nan
    if math.isnan(score) or not (benchmark.unit or 0 <= score <= 1):
        raise ProctorError(f"`grade` gave {clip(repr(given.score), 40)}. Give 0 to 1, or None.")
    is_solved = score == 1 or bool(benchmark.unit)
    outcome = Outcome(given.outcome or (Outcome.SOLVED if is_solved else Outcome.WRONG))
    reason = None if given.reason is None else redact(str(given.reason))
    return Grade(score, outcome, reason, redact_json(given.detail))


@contextlib.contextmanager
def replaying(experiment: Experiment, **always: Any) -> Generator[Callable[..., Replay]]:
    """Yield a function that replays a task's journal offline, for code that is not async."""
    with blocking() as wait:

        def replay(task: Task[Any, Any], journal: Journal, **more: Any) -> Any:
            return wait(Replay(Session(experiment, task, journal, **always | more)).run())

        yield replay
