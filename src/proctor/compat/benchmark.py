"""Release 1's base class for a benchmark. A new one should subclass `Eval`."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from proctor.compat.adapter import Adapter, Context
from proctor.compat.adapter import Method as Method
from proctor.core.benchmark import Dataset, Question, Task, Totals
from proctor.core.cases import Referee, Toolchain
from proctor.core.exhibits import Section
from proctor.core.files import Json
from proctor.core.record import Origin, Submission
from proctor.core.results import TaskResult


class Benchmark(ABC):
    """A benchmark that keeps its own submission file.

    In each method, `saved` is the task's submission so far, or None. Raise ProctorError if it is
    malformed.
    """

    name: ClassVar[str]
    part: ClassVar[str] = "sample"
    """What a separately scored part of a task is called."""
    unit: ClassVar[str | None] = None
    """What a task's score measures, unless that is a share between 0 and 1."""
    options: ClassVar[frozenset[str] | None] = None
    """The fields of `Method` that the benchmark uses. None stands for all."""

    def __init__(self, method: Method) -> None:
        self.method = method

    @classmethod
    def recognises(cls, path: Path) -> bool:
        """Tell, by a quick look, whether the dataset is this benchmark's."""
        return False

    @property
    def identity(self) -> Json:
        """The benchmark's settings that change the output, such as the prompt's hash."""
        return {}

    @property
    def attempts(self) -> int:
        """How many attempts at a part can earn credit."""
        return 1

    @property
    def languages(self) -> Sequence[str]:
        """The languages that the judge must be able to run before any money is spent."""
        return ()

    @abstractmethod
    def open(self, path: Path) -> Dataset: ...

    def prepare(
        self, dataset: Dataset, ids: Sequence[str], toolchains: Mapping[str, Toolchain]
    ) -> None:
        """Called before anything is asked or judged. Raises ProctorError to refuse the run."""
        return

    @abstractmethod
    def questions(self, task: Task[Any, Any], saved: Submission) -> list[Question]:
        """Return the questions that are left to ask."""

    def is_judged(self, task: Task[Any, Any], saved: Submission) -> bool:
        """Whether every program in the submission has verdicts that still hold."""
        return True

    def is_complete(self, task: Task[Any, Any], saved: Submission) -> bool:
        return not self.questions(task, saved) and self.is_judged(task, saved)

    @abstractmethod
    def origins(self, saved: Submission) -> list[Origin]:
        """Return the origin of each reply in the submission."""

    @abstractmethod
    async def solve(self, task: Task[Any, Any], saved: Submission, ctx: Context) -> Submission:
        """Add what is missing from `saved`. After a crash this runs again from the top."""

    async def judge(
        self, task: Task[Any, Any], saved: Submission, referee: Referee, *, again: bool = False
    ) -> Submission:
        """Return a copy with the missing verdicts added or, if `again`, with all of them redone."""
        return saved

    def reparse(self, task: Task[Any, Any], saved: Submission) -> Submission:
        """Return a copy with each answer parsed again from its reply."""
        return saved

    @abstractmethod
    def score(self, task: Task[Any, Any], saved: Submission) -> TaskResult:
        """Score the task from its submission alone, without running anything."""

    def sum_up(self, tasks: Sequence[TaskResult]) -> Totals:
        return Totals()

    def describe(self, task: Task[Any, Any], saved: Submission) -> list[Section]:
        return []

    @classmethod
    def _as_eval(cls, values: Mapping[str, Any]) -> Adapter:
        heeded = {*(Method.model_fields if cls.options is None else cls.options)}
        heeded |= {"parallel_attempts", "retry_attempts", "difficulty"}
        return Adapter(cls(Method.read({name: values[name] for name in heeded & values.keys()})))
