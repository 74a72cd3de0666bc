"""Keeps a run within the free disk space."""

import asyncio
import contextlib
import os
import shutil
import tempfile
from pathlib import Path

from proctor.calls.stop import Stop, Stopped
from proctor.core.files import MB

SPARE = 8 * MB
"""Bytes to leave free. A spare file holds as many again, in case another program fills the disk."""
BYTES_PER_TOKEN = 16
"""Four bytes in each of four copies: the record's text and thoughts, log and submission."""


class Disk:
    """Lets a reply be bought only while there is room to save it and all others in flight."""

    def __init__(self, folder: Path, stop: Stop) -> None:
        self._folder = folder
        self._stop = stop
        self._reserved = 0
        self._freed = asyncio.Event()
        self._spare_file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 (see `release`)
        with contextlib.suppress(OSError, AttributeError):  # macOS and Windows go without.
            os.posix_fallocate(self._spare_file.fileno(), 0, SPARE)

    async def reserve(self, tokens: int) -> None:
        """Reserve room for a reply, or wait for it: most replies are far below their cap."""
        size = tokens * BYTES_PER_TOKEN
        while shutil.disk_usage(self._folder).free < SPARE + self._reserved + size:
            if not self._reserved:
                self._stop.because(f"The disk that holds {self._folder} is full. Free some space.")
                raise Stopped
            self._freed.clear()
            await self._freed.wait()
        self._reserved += size

    def give_back(self, tokens: int) -> None:
        self._reserved -= tokens * BYTES_PER_TOKEN
        self._freed.set()

    def release(self) -> None:
        """Free the spare file's space."""
        self._spare_file.close()
