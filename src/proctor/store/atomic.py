"""Writes files so that a crash never leaves half of one."""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path

BINARY = getattr(os, "O_BINARY", 0)
APPENDING = os.O_RDWR | os.O_APPEND | os.O_CREAT


Content = str | bytes | Iterable[bytes]
"""What a file holds. A large one comes in pieces, so that it is never in memory whole."""


def pieces_of(content: Content) -> Iterable[bytes]:
    if isinstance(content, str):
        return [content.encode()]
    return [content] if isinstance(content, bytes) else content


def write_atomic(path: Path, content: Content, *, durable: bool = True) -> None:
    """Replace `path` in one step. When `durable`, the new content also survives a power cut."""
    # The name is fixed, so that a later write reuses the file that a kill left behind. Callers hold
    # a lock on `path`.
    temporary = f"{str(path).removesuffix(path.name)}.{path.name}.tmp"
    try:
        with _Opened(temporary, os.O_WRONLY | os.O_CREAT | os.O_TRUNC) as descriptor:
            for piece in pieces_of(content):
                _write(descriptor, piece)
            if durable:
                os.fsync(descriptor)
        os.replace(temporary, path)  # noqa: PTH105 (making a Path takes as long)
    except BaseException as error:
        if isinstance(error, OSError) and error.filename == temporary:
            error.filename = str(path)
        Path(temporary).unlink(missing_ok=True)
        raise
    if durable:
        sync_folder(path.parent)


def append_line(path: Path, line: str) -> None:
    """Append a line, which stays whole even if a killed writer left the last one unfinished."""
    with _Opened(path, APPENDING) as descriptor:
        _end_last_line(descriptor)
        _write(descriptor, line.encode() + b"\n")


class Appender:
    """Appends lines to a file that has no other writer. It makes the file's folder if need be."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._descriptor: int | None = None
        self._stays_open = False

    def append(self, line: str) -> None:
        try:
            _write(self._descriptor or self._open(), line.encode() + b"\n")
        except OSError:
            self._close()  # A full disk may have torn the line. The next opening ends it.
            raise
        if not self._stays_open:
            self._close()

    def __enter__(self) -> None:
        """Keep the file open between lines, until the block ends."""
        self._stays_open = True

    def __exit__(self, *exception: object) -> None:
        self._stays_open = False
        self._close()

    def _open(self) -> int:
        try:
            self._descriptor = os.open(self._path, APPENDING | BINARY, 0o666)
        except FileNotFoundError:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._descriptor = os.open(self._path, APPENDING | BINARY, 0o666)
        _end_last_line(self._descriptor)
        return self._descriptor

    def _close(self) -> None:
        if self._descriptor is not None:
            with contextlib.suppress(OSError):
                os.close(self._descriptor)
            self._descriptor = None


def _end_last_line(descriptor: int) -> None:
    if size := os.lseek(descriptor, 0, os.SEEK_END):
        os.lseek(descriptor, size - 1, os.SEEK_SET)
        if os.read(descriptor, 1) != b"\n":
            _write(descriptor, b"\n")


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

    def __init__(self, path: Path | str, flags: int) -> None:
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
