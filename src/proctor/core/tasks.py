"""A task, and the datasets that hold tasks."""

import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

from proctor.core.errors import ProctorError
from proctor.core.hashing import fingerprint

P = TypeVar("P")
A = TypeVar("A")


@dataclass(frozen=True)
class Task(Generic[P, A]):
    id: str
    problem: P
    """What the model may see."""
    answer: A
    """What only grading may see."""
    digest: str
    """A hash of the problem, so that replies to an older version of the task are not reused."""

    def matches(self, recorded: str | None) -> bool:
        """Compare with a recorded digest. Format 1 lacks the images' hash, which follows a `+`."""
        return recorded in (None, self.digest, self.digest.partition("+")[0])


class Dataset(Protocol):
    @property
    def path(self) -> Path: ...

    @property
    def ids(self) -> Sequence[str]: ...

    def load(self, task_id: str) -> Task[Any, Any]:
        """Return a task. Raise ProctorError if it is damaged."""


class TaskList:
    """A dataset that is held in memory."""

    def __init__(self, path: Path, tasks: Iterable[Task[Any, Any]]) -> None:
        self.path = path
        self._tasks: dict[str, Task[Any, Any]] = {}
        for task in tasks:
            if self._tasks.setdefault(task.id, task) is not task:
                raise ProctorError(f"{path}: two tasks have the id {task.id}. Change one.")
        if not self._tasks:
            raise ProctorError(f"{path} holds no task. Check the path.")
        self.ids = list(self._tasks)

    def load(self, task_id: str) -> Task[Any, Any]:
        return self._tasks[task_id]

    @cached_property
    def fingerprint(self) -> str | None:
        """A hash of the problems and their answers, or None if an answer cannot be hashed."""
        with contextlib.suppress(RecursionError, OSError, TypeError, ValueError):
            return fingerprint([(t.id, t.digest, t.answer) for t in self._tasks.values()])
        return None


class NoAnswers(ProctorError):
    """The task cannot be scored, because the dataset withholds its answers."""
