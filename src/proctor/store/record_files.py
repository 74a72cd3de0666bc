"""The record on disk: one append-only file for each process, synced in groups.

Each line is an entry of one task, and starts with the task's id and the entry's number. A process
writes a task's entries only while it holds the task's claim, so the numbers give their order.
"""

import asyncio
import contextlib
import errno
import functools
import itertools
import json
import os
import struct
import sys
import uuid
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from operator import itemgetter
from pathlib import Path

from pydantic_core import from_json

from proctor.core.files import Json
from proctor.store.atomic import BINARY, sync_folder
from proctor.store.syncing import DISK, GroupSync

FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
RETRY_SECONDS = 0.2

_START = b'{"task": '
_AFTER_ID = b', "n": '
_PLACE = struct.Struct("=IQI")
"""Where a line lies: its file's number, its offset and its size."""


class CannotRecord(OSError):
    """The record cannot be written. Unlike an OSError of a benchmark's, this stops the run."""


def as_line(task_id: str, entry: Json) -> bytes:
    return json.dumps({"task": task_id} | entry).encode() + b"\n"


class RecordReader:
    """Finds a task's entries. It keeps only their places in memory."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._paths: list[str] = []
        self._scanned: dict[str, int] = {}
        self._places: dict[str, bytearray] = defaultdict(bytearray)
        """For each task, a `_PLACE` for each of its lines."""
        self.refresh()

    @property
    def ids(self) -> Collection[str]:
        return self._places.keys()

    def length(self, task_id: str) -> int:
        """Return how many entries a task has."""
        return len(self._places.get(task_id, b"")) // _PLACE.size

    def size(self, task_id: str) -> int:
        """Return how many bytes a task's entries take."""
        return sum(size for _, _, size in self._places_of(task_id))

    def read(self, task_id: str, since: float | None = None) -> list[Json]:
        """Return a task's entries. With `since`, only those in files written from then on."""
        if task_id not in self._places:
            return []
        lines = []
        for number, places in itertools.groupby(self._places_of(task_id), itemgetter(0)):
            with open(self._paths[number], "rb", buffering=0) as file:  # noqa: PTH123
                if since and os.fstat(file.fileno()).st_mtime < since:
                    continue
                for _, offset, size in places:
                    file.seek(offset)
                    lines.append(file.read(size))
        return sorted(filter(_is_entry, map(_parsed, lines)), key=itemgetter("n"))

    def _places_of(self, task_id: str) -> list[tuple[int, int, int]]:
        return [*_PLACE.iter_unpack(self._places.get(task_id, b""))]

    def unfailed(self, task_id: str, since: float) -> set[str]:
        """Return the requests that were sent by processes alive `since` then, and did not fail."""
        waiting = set()
        for entry in self.read(task_id, since):
            if entry.get("kind") == "sent":
                waiting.add(entry.get("request_id", ""))
            elif entry.get("kind") == "failed":
                waiting.discard(entry.get("request_id", ""))
        return waiting

    def refresh(self, but_for: str = "") -> None:
        """Find the entries added since the last look. `but_for` names a writer's team to skip."""
        try:
            files = [file for file in os.scandir(self.folder) if _is_record(file.name)]
        except (FileNotFoundError, NotADirectoryError):
            return
        for file in files:
            is_skipped = but_for and file.name.startswith(but_for)
            if not is_skipped and file.stat().st_size > self._scanned.get(file.path, 0):
                self._scan(file.path)

    def _scan(self, path: str) -> None:
        if path not in self._scanned:
            self._paths.append(path)
        number = self._paths.index(path)
        offset = self._scanned.get(path, 0)
        with open(path, "rb") as file:  # noqa: PTH123
            file.seek(offset)
            for line in file:
                if not line.endswith(b"\n"):  # It is being written, or its writer was killed.
                    break
                end = line.find(_AFTER_ID)
                if end > 0 and (task_id := _task_of(line[:end])) is not None:
                    self._places[task_id] += _PLACE.pack(number, offset, len(line))
                offset += len(line)
        self._scanned[path] = offset


def _is_record(name: str) -> bool:
    return name.endswith(".jsonl") and not name.startswith(".")


def _parsed(line: bytes) -> Json:
    """Parse a line. It has no fields if it is damaged, as after a power cut before a sync."""
    try:
        entry: Json = from_json(line)
    except ValueError:  # `json` is slower, and takes deeper values and halves of surrogate pairs.
        try:
            entry = json.loads(line)
        except ValueError:
            return {}
    return entry


def _is_entry(entry: Json) -> bool:
    """Return whether the fields that order and name an entry are undamaged."""
    return isinstance(entry.get("n"), int) and isinstance(entry.get("name", ""), str)


@functools.lru_cache(4096)  # A task's lines lie near each other.
def _task_of(head: bytes) -> str | None:
    """Return the id in the start of a line."""
    quoted = head[len(_START) :]
    if not (head.startswith(_START) and quoted.startswith(b'"')):
        return None
    try:
        return sys.intern(json.loads(quoted) if b"\\" in quoted else quoted[1:-1].decode())
    except ValueError:
        return None


class RecordWriter:
    """This process's file. It stays open, so that renaming the folder loses nothing.

    What does not fit on the disk is held in memory, and `sync` waits until it does.
    """

    def __init__(
        self, folder: Path, on_full: Callable[[OSError], bool] | None = None, team: str = ""
    ) -> None:
        """`on_full` is called when the disk is found full, and says whether to wait for room.

        The file's name starts with `team`, which is the same for the processes that share a run.
        """
        name = uuid.uuid4().hex
        self.team = team or name
        self.path = folder / (f"{team}-{name}.jsonl" if team else f"{name}.jsonl")
        self._on_full = on_full
        self._descriptor: int | None = None
        self._held = bytearray()
        self._appended = 0
        self._synced = 0
        self._group = GroupSync(self._sync_group)

    def append(self, line: bytes) -> None:
        """Add a line. Once this returns it survives a kill, unless the disk is full."""
        self._held += line
        self._appended += 1
        self._write()

    async def sync(self) -> None:
        """Return once all that was appended would survive a power cut."""
        if self._synced < self._appended:
            await self._group.wait()

    def close(self) -> None:
        if self._descriptor is not None:
            with contextlib.suppress(OSError):
                os.fsync(self._descriptor)
            os.close(self._descriptor)
            self._descriptor = None

    async def _sync_group(self) -> None:
        while not self._write():
            await asyncio.sleep(RETRY_SECONDS)
        written = self._appended
        assert self._descriptor is not None
        try:
            await DISK.run(os.fsync, self._descriptor)
        except OSError as error:
            raise CannotRecord(error.errno, error.strerror, str(self.path)) from error
        self._synced = written

    def _write(self) -> bool:
        """Write what is held, and return whether it all fitted."""
        try:
            if self._descriptor is None:
                flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | BINARY
                self._descriptor = os.open(self.path, flags, 0o666)
                sync_folder(self.path.parent)
            while self._held:
                del self._held[: os.write(self._descriptor, self._held)]
        except OSError as error:
            error.filename = str(self.path)
            if not (error.errno in FULL and self._on_full and self._on_full(error)):
                raise CannotRecord(error.errno, error.strerror, error.filename) from error
        return not self._held


def write_whole(folder: Path, lines: Iterable[bytes]) -> None:
    """Add a file that is either wholly there or not at all, as a merge or a migration needs."""
    temporary = folder / ".whole.tmp"
    with temporary.open("wb") as file:
        file.writelines(lines)
        is_empty = not file.tell()
        file.flush()
        os.fsync(file.fileno())
    if is_empty:
        temporary.unlink()
    else:
        temporary.replace(folder / f"{uuid.uuid4().hex}.jsonl")
        sync_folder(folder)
