"""Locks that the operating system frees the moment that their holder dies."""

import contextlib
import os
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from filelock import lock_descriptor


@dataclass(frozen=True)
class Lock:
    """A held lock. Releasing it deletes its file, so that a finished run leaves none behind."""

    path: Path
    descriptor: int

    @classmethod
    def attempt(cls, path: Path) -> Self | None:
        """Take the lock without waiting. Return None if it is held."""
        while True:
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
            if not lock_descriptor(descriptor, blocking=False):
                os.close(descriptor)
                return None
            # The last holder may have removed the file between our open and our lock.
            with contextlib.suppress(FileNotFoundError):
                if os.path.samestat(os.fstat(descriptor), path.stat()):
                    return cls(path, descriptor)
            os.close(descriptor)

    @classmethod
    def wait(cls, path: Path) -> Self:
        while not (lock := cls.attempt(path)):
            time.sleep(0.01)
        return lock

    def release(self) -> None:
        with contextlib.suppress(OSError):  # Windows cannot remove an open file.
            self.path.unlink()
        os.close(self.descriptor)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()


def is_held(path: Path) -> bool:
    """Whether a living process holds the lock. It creates and removes nothing."""
    try:
        with path.open("rb") as file:
            return not lock_descriptor(file.fileno(), blocking=False)
    except OSError:
        return False
