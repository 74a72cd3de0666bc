"""Notes the files that a benchmark reads, such as a prompt's text, so that an edit is noticed."""

import contextlib
import functools
import hashlib
import os
import sys
import time
from collections.abc import Generator, Iterable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from proctor.core.code import is_library
from proctor.core.hashing import digest
from proctor.core.keys import redact, remember_environment

LARGE = 2**20
"""A file with more bytes than this is known by its size and time, and not by its content."""
_SYSTEM = ("/proc/", "/sys/", "/dev/fd/", "/dev/stdin/", "/etc/")
_WRITING = os.O_WRONLY | os.O_RDWR


@dataclass
class Reads:
    """The files that have been read under `watching`. Those that the run made are left out."""

    files: dict[str, str | None] = field(default_factory=dict)
    """Each file's hash when it was first read, or None if it turned out to be no input."""
    ignored: tuple[str, ...] = ()
    """Paths that are checked in another way, such as the dataset."""
    unsaved: list[str] = field(default_factory=list)
    since: float = field(default_factory=time.time)

    def add(self, files: Mapping[str, str | None]) -> None:
        self.files.update(files)
        self.unsaved += files

    def add_variables(self, names: Iterable[str]) -> None:
        """Watch environment variables as if each were a file called `$NAME`."""
        self.add({f"${name}": hash_file(f"${name}") or "unset" for name in sorted(names)})

    def opened(self, name: str, *, for_writing: bool) -> None:
        path = os.path.abspath(name)  # noqa: PTH100 (this runs for every file that is opened)
        if for_writing and self.files.get(path):
            self.add({path: None})
        if path in self.files or not self._may_be_input(path):
            return
        self.files[path] = None
        with contextlib.suppress(OSError), watching(None):
            is_input = not for_writing and Path(path).stat().st_mtime < self.since
            if is_input and (content := hash_file(path)):
                self.add({path: content})

    def _may_be_input(self, path: str) -> bool:
        is_hidden = f"{os.sep}." in path  # Such as .env, a cache or a virtual environment.
        is_code = path.endswith((".py", ".pyc")) or is_library(path)
        is_ignored = f"{path}{os.sep}".startswith(_SYSTEM + self.ignored)
        return not (is_hidden or is_code or is_ignored)


_watcher: ContextVar[Reads | None] = ContextVar("watcher", default=None)


@contextlib.contextmanager
def watching(reads: Reads | None) -> Generator[None]:
    """Note in `reads` what this block opens, in the tasks that it starts too. None stops that."""
    _listen()
    token = _watcher.set(reads)
    try:
        yield
    finally:
        _watcher.reset(token)


def edited(files: Mapping[str, str | None]) -> dict[str, str]:
    """Return today's hash of each file that has changed. One that is gone has not changed."""
    now = {path: hash_file(path) for path, was in files.items() if was}
    return {path: content for path, content in now.items() if content and content != files[path]}


def hash_file(name: str) -> str | None:
    """Hash a file or a `$VARIABLE`. Return None if it is not there, or is a key."""
    if name.startswith("$"):
        value = os.environ.get(name[1:])
        remember_environment()
        return digest(value) if value is not None and redact(value) == value else None
    path = Path(name)
    try:
        if not path.is_file():
            return None
        stat = path.stat()
        if stat.st_size > LARGE:
            return f"{stat.st_size}/{stat.st_mtime_ns}"
        return hashlib.sha256(path.read_bytes()).hexdigest()[:16]
    except (OSError, ValueError):
        return None


@functools.cache
def _listen() -> None:
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and (reads := _watcher.get()):
        name, _, flags = arguments
        if not isinstance(name, int):
            reads.opened(os.fsdecode(name), for_writing=bool(flags & _WRITING))
