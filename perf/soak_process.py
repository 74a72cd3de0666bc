"""One start of a command in the soak: signals it, and watches when it has nothing left to read."""

import contextlib
import math
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tests.forked import instead_of_exec

PATIENCE = 120
MARGIN = 0.01
"""Seconds allowed for the kernel to pass a reply from one socket to the other."""


class Fault(Exception):
    """A promise was broken."""


@dataclass
class Kill:
    """The replies that a SIGKILL may have cut off."""

    since: float
    """When its victims were last seen idle."""
    models: str = "ab"
    until: float = math.inf

    def explains(self, seen: Any) -> bool:
        model = seen.body.get("model") or seen.path.partition(":")[0][-1]
        written = seen.ended or seen.at
        return model in self.models and written > self.since - MARGIN and seen.at < self.until


class Process:
    def __init__(self, command: Sequence[object]) -> None:
        arguments = ["-m", "proctor", *map(str, command)]
        self.is_matrix = "--configs" in command
        self.began = time.monotonic()
        self.output = ""
        self._idle: dict[int, float] = {}
        self._last_look: dict[int, tuple[float, list[str] | None]] = {}
        self._popen = subprocess.Popen(
            [sys.executable, *arguments],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
            **instead_of_exec(arguments),
        )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    @property
    def runners(self) -> list[int]:
        """The processes that send requests. A launcher's are the children of its fork server."""
        pid = self._popen.pid
        return (
            [w for child in _children(pid) for w in _children(child)] if self.is_matrix else [pid]
        )

    def runs_until(self, condition: Callable[[], bool]) -> bool:
        """Wait for the condition. Return False if the command ends first."""
        deadline = time.monotonic() + PATIENCE
        while self._popen.poll() is None:
            if condition():
                return True
            if time.monotonic() > deadline:
                raise Fault(f"The command hangs:\n{self.output}")
            self._look()
            time.sleep(0.008)
        return False

    def signal(self, number: int, *, group: bool = False) -> None:
        (os.killpg if group else os.kill)(self._popen.pid, number)

    def pause(self, seconds: float) -> None:
        """As Ctrl-Z does."""
        self.signal(signal.SIGSTOP, group=True)
        time.sleep(seconds)
        self.signal(signal.SIGCONT, group=True)

    def kill(self) -> Kill:
        since = min((self._idle.get(pid, self.began) for pid in self.runners), default=self.began)
        self.signal(signal.SIGKILL)
        return Kill(since)

    def kill_child(self, pid: int) -> Kill:
        """A child's open files show which model it runs. The other child may lose nothing."""
        files = []
        with contextlib.suppress(OSError):
            os.kill(pid, signal.SIGSTOP)
            files = [os.path.realpath(file) for file in Path(f"/proc/{pid}/fd").iterdir()]
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
        models = (name for name in "ab" if any(f"/out/{name}/" in file for file in files))
        return Kill(self._idle.get(pid, self.began), "".join(models))

    def finish(self) -> int:
        """Wait until the command and all that it started have ended, and return its status."""
        self._reader.join(PATIENCE)
        if self._reader.is_alive():
            raise Fault(f"The command, or a process of its own, does not end:\n{self.output}")
        return self._popen.wait()

    def close(self) -> None:
        if self._reader.is_alive():
            with contextlib.suppress(ProcessLookupError):
                self.signal(signal.SIGKILL, group=True)
        self._popen.wait()

    def _read(self) -> None:
        assert self._popen.stdout
        with self._popen.stdout as lines:
            for line in lines:
                self.output += line

    def _look(self) -> None:
        """A process is idle if its event loop waits for input and no thread ran between looks."""
        for pid in self.runners:
            now, times = time.monotonic(), _times_if_asleep(pid)
            then, before = self._last_look.get(pid, (now, None))
            if times and times == before:
                self._idle[pid] = then
            self._last_look[pid] = time.monotonic(), times


def _times_if_asleep(pid: int) -> list[str] | None:
    with contextlib.suppress(OSError):
        if "poll" in Path(f"/proc/{pid}/wchan").read_text():
            threads = sorted(Path(f"/proc/{pid}/task").iterdir())
            if all(") S " in (thread / "stat").read_text() for thread in threads):
                return [(thread / "schedstat").read_text() for thread in threads]
    return None


def _children(pid: int) -> list[int]:
    with contextlib.suppress(OSError):
        lists = Path(f"/proc/{pid}/task").glob("*/children")
        return [int(child) for listed in lists for child in listed.read_text().split()]
    return []
