"""A task, and the datasets that hold tasks."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

from proctor.core.errors import ProctorError
from proctor.core.hashing import content_hash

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
    columns: Mapping[str, Any] = field(default_factory=dict, compare=False)
    """The row's other columns, for `--group-by`. An edit to them changes no reply or grade."""

    @cached_property
    def answer_digest(self) -> str:
        """A hash of the answer, so that a grade by an older one is not reused."""
        return content_hash(self.answer)


class Dataset(Protocol):
    @property
    def path(self) -> Path: ...

    @property
    def ids(self) -> Sequence[str]: ...

    def load(self, task_id: str) -> Task[Any, Any]:
        """Return a task. Raise ProctorError if it is damaged."""


class Curated:
    """What a dataset may add to `Dataset`, by inheriting from this class."""

    group_by: str | None = None
    """The column that scores are grouped by when the user names none."""

    @property
    def superseded_ids(self) -> Sequence[str]:
        """The old versions of tasks, which run and count only if the user names them."""
        return ()

    def select(self, ids: list[str]) -> list[str]:
        """Narrow the tasks by the benchmark's own options."""
        return ids

    def where_is(self, task_id: str) -> str | None:
        """Tell a user where to get a task that the dataset lacks."""
        return None


def curated(dataset: Dataset) -> Curated:
    return dataset if isinstance(dataset, Curated) else Curated()


class TaskList(Curated):
    """A dataset that is held in memory."""

    def __init__(
        self, path: Path, tasks: Iterable[Task[Any, Any]], group_by: str | None = None
    ) -> None:
        self.path = path
        self.group_by = group_by
        self._tasks: dict[str, Task[Any, Any]] = {}
        for task in tasks:
            if self._tasks.setdefault(task.id, task) is not task:
                raise ProctorError(f"{path}: two tasks have the id {task.id}. Change one.")
        if not self._tasks:
            raise ProctorError(f"{path} holds no task. Check the path.")
        # The record, the manifest and the results intern their ids too, so each is held once.
        self.ids = [sys.intern(str(task_id)) for task_id in self._tasks]

    def load(self, task_id: str) -> Task[Any, Any]:
        return self._tasks[task_id]


class NoAnswers(ProctorError):
    """The task cannot be scored, because the dataset withholds its answers."""
