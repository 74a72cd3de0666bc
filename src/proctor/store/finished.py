"""Notes on saved tasks (which are complete, and their grades), to spare later commands the work."""

import contextlib
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import BaseModel

from proctor.core.files import file_stem
from proctor.core.hashing import digest
from proctor.core.results import TaskResult
from proctor.store.atomic import append_line, write_atomic
from proctor.store.folder import Folder


@dataclass
class Finished:
    """A list of complete submissions, which a resume can skip while they are unchanged."""

    folder: Folder
    key: str | None
    """A hash of all that completeness depends on besides the submission. None disables the list."""
    _lines: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, folder: Folder, facts: object, inputs: list[Path]) -> "Finished":
        """Key the list by `facts` and `inputs`: the dataset and other paths that grading reads."""
        stamps = [_stamps(path) for path in inputs]
        return cls(folder, digest([facts, stamps]) if stamps and stamps[0] else None)

    @property
    def _path(self) -> Path:
        return self.folder.records / "finished.txt"

    def recall(self) -> set[str]:
        """Return the stems of the submissions that are as they were when found complete."""
        try:
            lines = self._path.read_text("utf-8", "replace").split("\n") if self.key else []
        except OSError:
            return set()
        by_task = {line.split(" ", 2)[-1]: line for line in lines if line}
        valid = {task: line for task, line in by_task.items() if line == self._line(task)}
        self._lines = [*valid.values()]
        return set(valid)

    def found(self, task_id: str) -> None:
        """Note a complete submission that a plan has read. Nothing is written yet."""
        self._lines += filter(None, [self._line(file_stem(task_id))])

    def write(self) -> None:
        if self._lines:
            with contextlib.suppress(OSError), self.folder.lock():
                write_atomic(self._path, "\n".join([*self._lines, ""]), durable=False)

    def add(self, task_id: str) -> None:
        """Append a complete submission to the list on disk. The caller holds the task's claim."""
        if line := self._line(file_stem(task_id)):
            with contextlib.suppress(OSError):
                append_line(self._path, line)

    def _line(self, stem: str) -> str | None:
        try:
            stat = os.stat(f"{self.folder.path}/{stem}.json")  # noqa: PTH116 (Path is slow)
        except (OSError, ValueError):
            return None
        return self.key and f"{self.key} {_stamp(stat)} {stem}"


class Graded(BaseModel, defer_build=True):
    size: int
    """The submission's size, which shows a change. Unlike its times, it survives a copy."""
    result: TaskResult


def note_grades(folder: Folder, result: TaskResult) -> None:
    """Keep a task's grades, for a report that has neither the dataset nor the benchmark's code."""
    with contextlib.suppress(OSError, ValueError):
        entry = Graded.model_construct(size=folder.file(result.id).stat().st_size, result=result)
        line = entry.model_dump_json(exclude_defaults=True, warnings=False)
        append_line(folder.records / "grades.jsonl", line)


def noted_grades(folder: Folder) -> dict[str, TaskResult]:
    """Return the grades of each task whose submission has not changed since they were noted."""
    return {result.id: result for result in each_noted(folder)}


def each_noted(folder: Folder) -> Iterator[TaskResult]:
    """Yield those grades one at a time. If a task comes twice, the later grades count."""
    with contextlib.suppress(OSError), (folder.records / "grades.jsonl").open("rb") as lines:
        for line in lines:
            with contextlib.suppress(OSError, ValueError):
                entry = Graded.model_validate(json.loads(line))
                if folder.file(entry.result.id).stat().st_size == entry.size:
                    yield entry.result


def _stamp(stat: os.stat_result) -> str:
    return f"{stat.st_size}/{stat.st_mtime_ns}/{stat.st_ctime_ns}"


def _stamps(path: Path | str, depth: int = 2) -> object:
    """Describe a file, or a folder's files down to `depth`, so that any change shows."""
    try:
        return {
            entry.name: _stamps(entry.path, depth - 1) if entry.is_dir() else _stamp(entry.stat())
            for entry in os.scandir(path)
            if not entry.name.startswith(".") and (depth > 1 or entry.is_file())
        }
    except NotADirectoryError:
        return _stamp(Path(path).stat())
    except OSError:
        return None
