"""The grades that a run noted, in place of a benchmark or dataset that cannot be loaded."""

import contextlib
from pathlib import Path
from typing import Any

from proctor.config.registry import benchmarks
from proctor.core.benchmark import Context, Dataset, Eval, SampledOptions, Task
from proctor.core.errors import ProctorError
from proctor.core.exhibits import Section
from proctor.core.record import Submission
from proctor.core.results import AttemptResult, Outcome, TaskResult
from proctor.store.finished import noted_grades
from proctor.store.folder import Folder
from proctor.store.manifest import Manifest, Table


class Noted(Eval):
    """Stands in for both the benchmark and its dataset, using the grades that the run noted."""

    def __init__(self, folder: Folder, manifest: Manifest, table: Table, cause: str) -> None:
        super().__init__(SampledOptions())
        self.name, self.part, self.unit = manifest.benchmark, table.part, table.unit
        self.path, self.ids, self.labels = Path(manifest.dataset_path), table.ids, table.labels
        self.cause = cause
        file = Path(str(manifest.method.get("benchmark")))
        self.is_here = self.path.exists() and (file.is_file() or self.name in benchmarks())
        """Whether the benchmark and the data both exist, so that the user can fix `cause`."""
        self.note = (
            "These grades were noted during the run, as its benchmark or data does not load."
        )
        self._table, self._hashes, self._grades = table, manifest.task_hashes, noted_grades(folder)

    @property
    def attempts_per_part(self) -> int:
        return self._table.attempts_per_part

    def superseded_ids(self, dataset: Dataset) -> list[str]:
        return self._table.superseded_ids

    def load(self, task_id: str) -> Task[None, None]:
        return Task(task_id, None, None, self._hashes.get(task_id, ""))

    def result(self, task_id: str, saved: Submission) -> TaskResult:
        if saved is None:
            return TaskResult(task_id, 0.0, [[AttemptResult("", Outcome.NOT_RUN)]])
        if task_id not in self._grades:
            raise ProctorError(f"The run noted no grades for this file. {self.cause}")
        return self._grades[task_id]

    def describe(
        self, task: Task[Any, Any], saved: Submission, result: TaskResult
    ) -> list[Section]:
        with contextlib.suppress(ProctorError):  # The file has a layout of its own.
            return super().describe(task, saved, result)
        return []

    async def solve(self, problem: None, ctx: Context) -> None:
        raise ProctorError(self.cause)

    async def grade(self, result: Any, answer: None, ctx: Context) -> None:
        raise ProctorError(self.cause)
