"""A place in an attempt, from which calls and steps take their names."""

import asyncio
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, replace
from typing import Any, Self

from proctor.core.cases import JudgeFault
from proctor.core.errors import ProctorError
from proctor.core.hashing import digest
from proctor.core.reads import watching
from proctor.replay.session import Session, Trace, replies_seen


@dataclass(frozen=True)
class Scope:
    session: Session
    trace: Trace
    prefix: str
    graded: Callable[[], str] | None = None
    """While grading, this hashes the result that is being graded. Only a step needs that."""

    @property
    def may_work(self) -> bool:
        """Whether steps may run. Those of `solve` lead to calls, so they run only in a run."""
        return bool(self.trace.buyer or (self.graded and self.session.worker))

    def within(self, name: str) -> Self:
        return replace(self, prefix=self.full_name(name))

    def full_name(self, name: str) -> str:
        if self.prefix and name != "":
            return f"{self.prefix}/{name}"
        return self.prefix or str(name)

    def step_name(self, name: str) -> str:
        """Return a step's full name. In grading, it includes the result and the replies so far.

        So a step that was worked out from one result, or one grader, is never reused for another.
        """
        if self.graded:
            return f"{self.full_name(name)}@{self.graded()}{replies_seen.get()}"
        return self.full_name(name)

    def note_replies(self, calls: object) -> None:
        """While grading, make the names of later steps depend on these calls."""
        if self.graded:
            replies_seen.set(digest([replies_seen.get(), calls]))

    async def once(self, key: str, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Do the work once for all who need it. Cancelling the caller does not cancel the work."""
        owner, task = self.session.started.get(key, (None, None))
        if not task or (task.done() and owner is self.trace):  # The benchmark is trying again.
            with watching(None):
                task = self.trace.start(work())
            self.session.started[key] = self.trace, task
        try:
            with self.trace.waiting():
                await asyncio.shield(task)
        except JudgeFault as fault:
            self.session.judge_fault = fault
            raise
        except ProctorError as error:
            raise self.trace.note_fault(error) from None
