"""Writes files so that a crash never leaves half of one."""

import contextlib
import os
from collections.abc import Generator
from pathlib import Path

BINARY = getattr(os, "O_BINARY", 0)


def write_atomic(path: Path, text: str | bytes, *, durable: bool = True) -> None:
    """Replace `path` in one step. When `durable`, the new content also survives a power cut."""
    with replacing(path, text) as temporary:
        if durable:
            sync_file(temporary)
    if durable:
        sync_folder(path.parent)


@contextlib.contextmanager
def replacing(path: Path, text: str | bytes) -> Generator[Path]:
    """Write a temporary file, yield it to be synced, and then move it to `path`."""
    # The name is fixed, so that a later write reuses the file that a kill left behind. Callers hold
    # a lock on `path`.
    temporary = path.with_name(f".{path.name}.tmp")
    try:
        with _Opened(temporary, os.O_WRONLY | os.O_CREAT | os.O_TRUNC) as descriptor:
            _write(descriptor, text.encode() if isinstance(text, str) else text)
        yield temporary
        temporary.replace(path)
    except BaseException as error:
        if isinstance(error, OSError) and error.filename in (temporary, str(temporary)):
            error.filename = str(path)
        temporary.unlink(missing_ok=True)
        raise


def append_line(path: Path, line: str, *, may_be_torn: bool = True) -> None:
    """Append a line, which stays whole even if a killed writer left the last one unfinished."""
    with _Opened(path, os.O_RDWR | os.O_APPEND | os.O_CREAT) as descriptor:
        torn = False
        if may_be_torn and (size := os.lseek(descriptor, 0, os.SEEK_END)):
            os.lseek(descriptor, size - 1, os.SEEK_SET)
            torn = os.read(descriptor, 1) != b"\n"
        _write(descriptor, b"\n" * torn + line.encode() + b"\n")


class Appender:
    """Appends to a file that has no other writer, so its end needs checking only once."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._is_whole = False

    def append(self, line: str) -> None:
        may_be_torn = not self._is_whole
        self._is_whole = False  # A full disk may tear this line.
        try:
            append_line(self._path, line, may_be_torn=may_be_torn)
        except FileNotFoundError:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            append_line(self._path, line)
        self._is_whole = True


def sync_file(path: Path) -> None:
    with _Opened(path, os.O_WRONLY | os.O_APPEND) as descriptor:
        os.fsync(descriptor)


def sync_folder(path: Path) -> None:
    # Windows and some network mounts cannot sync a folder.
    with contextlib.suppress(OSError), _Opened(path, os.O_RDONLY) as descriptor:
        os.fsync(descriptor)


class _Opened:
    """An open file descriptor.

    Python's file objects make twice the system calls, and each call gives up the GIL.
    """

    def __init__(self, path: Path, flags: int) -> None:
        self._path = path
        self._descriptor = os.open(path, flags | BINARY, 0o666)

    def __enter__(self) -> int:
        return self._descriptor

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, OSError) and not error.filename:  # A write names no file.
            error.filename = str(self._path)
        os.close(self._descriptor)


def _write(descriptor: int, data: bytes) -> None:
    while data:
        data = data[os.write(descriptor, data) :]
