"""Small files in the user's state directory, which every Proctor process reads and writes."""

import asyncio
import contextlib
import logging
import os
import zlib
from collections.abc import AsyncGenerator
from pathlib import Path

from filelock import lock_descriptor, unlock_descriptor

from proctor.core.errors import printable
from proctor.store.atomic import BINARY

LONG_WAIT = 3.0
"""Seconds after which a wait for the lock is reported. It is usually held for under 1 ms."""


class CorruptFile(Exception):
    """The file does not hold what its last writer meant to write."""


class SharedFile:
    """A file of one line, used under a lock. A checksum keeps damage from being read as data."""

    def __init__(self, path: Path) -> None:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | BINARY, 0o666)
        self._file = os.fdopen(descriptor, "r+b", buffering=0)
        self._path = path
        self._warned = False

    @contextlib.asynccontextmanager
    async def locked(self) -> AsyncGenerator[None]:
        """Hold the lock. Never await inside: it does not keep out this process's own tasks."""
        # Sum the pauses instead of reading a clock, so that time spent suspended does not count.
        waited = 0.0
        while not lock_descriptor(self._file.fileno(), blocking=False):
            if waited >= LONG_WAIT and not self._warned:
                self._warned = True
                logging.getLogger(__name__).warning(printable(self._describe_wait()))
            waited += (pause := min(0.001 + waited / 20, 0.1))
            await asyncio.sleep(pause)
        try:
            yield
        finally:
            unlock_descriptor(self._file.fileno())

    def read(self) -> bytes:
        """Return the data, which is empty if nothing was ever written. Raises CorruptFile."""
        self._file.seek(0)
        content = self._file.readall()
        checksum, _, data = content.partition(b"\n")[0].partition(b" ")
        if content and checksum != b"%08x" % zlib.crc32(data):
            raise CorruptFile
        return data

    def write(self, data: bytes) -> None:
        """Replace the line. What a longer one leaves behind it is never read."""
        self._file.seek(0)
        self._file.write(b"%08x %s\n" % (zlib.crc32(data), data))

    def close(self) -> None:
        self._file.close()

    def _describe_wait(self) -> str:
        waiting = f"Waiting for the lock on {self._path}"
        with contextlib.suppress(OSError):
            if pid := _lock_holder(self._file.fileno()):
                head, _, state = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")
                name = head.partition(b"(")[2].decode(errors="replace")
                cure = f"It is suspended: resume it with `kill -CONT {pid}`, or end it"
                cure = cure if state.startswith(b"T") else "If it is stuck, end it"
                return f"{waiting}, which process {pid} ({name}) holds. {cure}."
        return f"{waiting}. Another Proctor process holds it, and may be suspended (Ctrl-Z)."


def _lock_holder(descriptor: int) -> int | None:
    """Find the process that has locked an open file, in the table of locks that Linux keeps."""
    file = os.fstat(descriptor)
    locks = [line.split() for line in Path("/proc/locks").read_text().splitlines()]
    # Some file systems are listed under another device, so the inode alone decides there.
    held = {f[5]: int(f[4]) for f in locks if f[1] == "FLOCK" and f[5].endswith(f":{file.st_ino}")}
    exact = f"{os.major(file.st_dev):02x}:{os.minor(file.st_dev):02x}:{file.st_ino}"
    return held.get(exact) or next(iter(held.values()), None)
