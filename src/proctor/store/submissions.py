"""A run's submission files: a folder of them, or one file that has them all by id."""

import functools
import hashlib
import json
import math
import os
import sys
from collections.abc import Collection, Iterable
from pathlib import Path

from pydantic_core import from_json, to_json

from proctor.core.errors import ProctorError
from proctor.core.files import RESULTS, Json, file_stem, json_names, parse_json, read_text
from proctor.core.record import Submission


class SubmissionFile:
    def __init__(self, path: Path, content: bytes) -> None:
        self.path = path
        self.content = content
        self.hash = hashlib.sha256(content).hexdigest()[:16]

    def parsed(self) -> Submission:
        """Return the file's JSON, whatever its size. Raise ProctorError if it is damaged."""
        try:
            return from_json(self.content, cache_strings="keys")  # In half the time of `json`.
        except ValueError:
            text = read_text(self.path, math.inf)
            return parse_json(text, str(self.path), check_keys=False, check_depth=False)


class Submissions:
    def __init__(self, path: Path, whole: Json | None = None) -> None:
        """`whole` is the content of `path`, if that is one file with every task."""
        self.path = path
        self._whole = whole and {file_stem(task_id): saved for task_id, saved in whole.items()}
        names = json_names(path)
        names.pop(RESULTS, None)
        self._suffixes = {
            sys.intern(stem): sys.intern(name[len(stem) :]) for stem, name in names.items()
        }
        """Each file's `.json`, which may be in capitals."""

    @property
    def stems(self) -> Collection[str]:
        """The tasks that had a submission when this was opened, as `file_stem` names them."""
        return (self._suffixes if self._whole is None else self._whole).keys()

    def has(self, task_id: str) -> bool:
        return file_stem(task_id) in self.stems

    def file(self, task_id: str) -> Path:
        if self._whole is not None:
            return self.path
        return _joined(self.path, self._name(task_id))

    def _name(self, task_id: str) -> str:
        stem = file_stem(task_id)
        return stem + self._suffixes.get(stem, ".json")

    def place(self, task_id: str) -> str:
        """Name a task's submission in a message."""
        return str(self.file(task_id)) if self._whole is None else f"{self.path}, task {task_id}"

    def problem(self, task_id: str, error: ProctorError) -> str:
        """Word an error about a task's submission, so that it names the file once."""
        place = self.place(task_id)
        return str(error) if place in str(error) else f"{place}: {error}"

    def strangers(self, ids: Iterable[str]) -> list[str]:
        """Name the submissions that belong to none of these tasks."""
        others = {*self.stems}
        others.difference_update(map(file_stem, ids))
        stems = sorted(others)
        if self._whole is not None:
            return [self.place(stem) for stem in stems]
        return [str(self.path / (stem + self._suffixes[stem])) for stem in stems]

    def read(self, task_id: str) -> SubmissionFile | None:
        path = self.file(task_id)
        if self._whole is not None:
            saved = self._whole.get(file_stem(task_id))
            return None if saved is None else SubmissionFile(path, json.dumps(saved).encode())
        try:
            with path.open("rb", buffering=0) as file:
                return SubmissionFile(path, file.read())
        except FileNotFoundError:
            return None
        except OSError as error:
            raise ProctorError(f"Cannot read {path}: {error.strerror}.") from None

    def stamp(self, task_id: str) -> tuple[int, int] | None:
        """Return a submission's size and time, which show cheaply that it has not changed."""
        path = f"{self.path}/{self._name(task_id)}" if self._whole is None else self.path
        try:
            stat = os.stat(path)  # noqa: PTH116 (making a Path takes longer than this call)
        except OSError:
            return None
        return stat.st_size, stat.st_mtime_ns


@functools.lru_cache(2048)  # Making a path is slow.
def _joined(folder: Path, name: str) -> Path:
    return folder / name


def as_text(submission: Submission) -> str:
    """Format a submission as indented JSON. For grids, pydantic is 30 times as fast as `json`."""
    try:
        return to_json(submission, indent=4, ensure_ascii=True).decode() + "\n"
    except ValueError:  # Pydantic refuses half of a surrogate pair.
        return json.dumps(submission, indent=4) + "\n"
