"""The index of graded tasks. It is only a cache: it spares a command the replay of the record."""

import contextlib
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import TypeAdapter
from pydantic_core import from_json

from proctor.core.hashing import content_hash, digest, digest_text
from proctor.core.results import TaskResult
from proctor.core.tasks import Dataset, TaskList
from proctor.core.version import __version__
from proctor.store.atomic import append_line, write_atomic
from proctor.store.records import Records

DEPTH = 4
"""How deep in a dataset's folder a change is looked for."""

_RESULT = TypeAdapter(TaskResult)
_BEFORE_RESULT = b', "result": '


class Head(NamedTuple):
    """What a task's result was worked out from."""

    task: str
    key: str
    length: int
    """How many entries the task had in the record."""
    size: int
    time: int
    """The submission's size and time."""
    complete: bool


class Index:
    def __init__(self, records: Records, dataset: Dataset) -> None:
        self._records = records
        self._dataset = dataset
        self._path = records.folder.own / "index.jsonl"

    @cached_property
    def _key(self) -> str:
        experiment = self._records.experiment
        paths = [value for _, value in experiment.benchmark.options if isinstance(value, Path)]
        if not isinstance(self._dataset, TaskList):
            paths.append(self._dataset.path)
        skipped = str(self._records.folder.path.resolve())
        facts = [__version__, experiment.code_key, experiment.method, experiment.roles]
        return digest([facts, [stamps(path.resolve(), skipped) for path in paths]])

    def key(self, task_id: str) -> str:
        """Hash all that a task's result depends on, besides its record."""
        if not isinstance(self._dataset, TaskList):
            return self._key
        task = self._dataset.load(task_id)
        answer = content_hash(task.answer)  # `answer_digest` would stay in memory for every task.
        return digest_text(f"{self._key} {task.digest} {answer}")

    def add(self, result: TaskResult, length: int) -> None:
        """Note a task's result, once its submission is written."""
        with contextlib.suppress(OSError, ValueError):
            size, time = self._records.submissions.stamp(result.id) or (-1, -1)
            head = Head(result.id, self.key(result.id), length, size, time, result.complete)
            plain = _RESULT.dump_json(result, exclude_defaults=True, warnings=False).decode()
            append_line(self._path, f'{{"head": {json.dumps(head)}, "result": {plain}}}')

    def complete(self) -> set[str]:
        """Return the tasks that are known to be complete, and to have their submissions."""
        heads = (head for head, _ in self._current(self._is_valid))
        return {sys.intern(head.task) for head in heads if head.complete}

    def results(self) -> Iterator[TaskResult]:
        """Yield the results that still hold."""
        return _parsed(self._current(self._is_valid))

    def last_results(self) -> Iterator[TaskResult]:
        """Yield the results as they were when the run wrote them, whatever has changed since."""
        yield from _parsed(self._current(self._fits_submission))
        for size, result in self._records.old.grades() if self._records.old else ():
            with contextlib.suppress(ValueError):
                parsed = _RESULT.validate_python(result)
                if (self._records.submissions.stamp(parsed.id) or (-1,))[0] == size:
                    yield parsed

    def compact(self) -> None:
        """Drop the lines that later ones have superseded, if they are most of the file."""
        with contextlib.suppress(OSError):
            latest = self._latest()
            with self._path.open("rb") as lines:
                if sum(1 for _ in lines) <= 2 * len(latest):
                    return
            kept = b"".join(line for _, line in self._current(lambda head: True))
            write_atomic(self._path, kept.decode(), durable=False)

    def _fits_submission(self, head: Head) -> bool:
        size, _ = self._records.submissions.stamp(head.task) or (-1, -1)
        return head.size == size

    def _is_valid(self, head: Head) -> bool:
        if head.task not in self._ids or head.length != self._records.files.length(head.task):
            return False
        stamp = self._records.submissions.stamp(head.task) or (-1, -1)
        return (head.size, head.time) == stamp and head.key == self.key(head.task)

    @cached_property
    def _ids(self) -> set[str]:
        return {*self._dataset.ids}

    def _current(self, is_wanted: Callable[[Head], bool]) -> Iterator[tuple[Head, bytes]]:
        """Yield each task's latest line, if it is wanted."""
        latest = self._latest()
        for number, head, line in self._lines():
            if latest.get(head.task) == number and is_wanted(head):
                yield head, line

    def _latest(self) -> dict[str, int]:
        return {sys.intern(head.task): number for number, head, _ in self._lines()}

    def _lines(self) -> Iterator[tuple[int, Head, bytes]]:
        with contextlib.suppress(OSError), self._path.open("rb") as lines:
            for number, line in enumerate(lines):
                try:
                    head = Head(*from_json(line[len('{"head": ') : line.index(_BEFORE_RESULT)]))
                except (ValueError, TypeError):
                    continue
                if line.endswith(b"}\n") and isinstance(head.task, str):
                    yield number, head, line


def _parsed(lines: Iterable[tuple[Head, bytes]]) -> Iterator[TaskResult]:
    for _, line in lines:
        start = line.index(_BEFORE_RESULT) + len(_BEFORE_RESULT)
        try:
            yield _RESULT.validate_json(line[start : -len("}\n")])
        except ValueError:
            continue


def stamps(path: Path | str, skipped: str, depth: int = DEPTH) -> Any:
    """Describe a file, or the files in a folder but for `skipped`, so that any change shows."""
    try:
        entries = [e for e in os.scandir(path) if e.name[0] != "." and e.path != skipped]
        found = {entry.name: _stamp(entry.stat()) for entry in entries if entry.is_file()}
        if depth > 1:
            folders = (entry for entry in entries if entry.is_dir())
            found |= {entry.name: stamps(entry.path, skipped, depth - 1) for entry in folders}
    except NotADirectoryError:
        return _stamp(Path(path).stat())
    except OSError:
        return None
    return found


def _stamp(stat: os.stat_result) -> str:
    return f"{stat.st_size}/{stat.st_mtime_ns}/{stat.st_ctime_ns}"
