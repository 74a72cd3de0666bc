"""Runs cells of Python in one child of the supervisor, which is paused between cells.

A request's input is the code, and its output allowance is the number of characters to keep. The
child holds no descriptor that leads to the host, so nothing that it writes can confuse the host.
"""

import ast
import codecs
import contextlib
import ctypes
import io
import json
import linecache
import os
import random
import select
import signal
import socket
import sys
import time
import traceback
import types
from typing import Any, NoReturn

from . import watch
from .children import Confine, receive, start_child
from .limits import STARVED
from .statuses import NO_MEMORY, RAISED

_PARENT_DEATH_SIGNAL = 1
_STATUSES = {b"done": 0, b"raised": RAISED}


def serve(host: socket.socket, first: Any, folders: list[str], work: str, confine: Confine) -> None:
    """Answer requests until the child ends or breaks a limit, or the host is gone."""
    os.mkdir(work)
    child = _Child(first[0], folders, work, confine)
    received = first
    signal.signal(signal.SIGPIPE, signal.SIG_IGN)  # The child or the host may end at any time.
    try:
        while received:
            request, descriptors = received
            output = _Clipped(request["allowance"]["output"])
            facts = child.run(descriptors[0], request["allowance"], output, host.fileno())
            with open(descriptors[1], "wb", closefd=False) as stream:
                stream.write(output.text().encode())
            for descriptor in descriptors:
                os.close(descriptor)
            host.sendall(json.dumps(facts).encode() + b"\n")
            if facts["broke"]:
                break
            child.rest(host.fileno())
            received = receive(host)
    finally:
        watch._reap_all(child.pid)


class _Clipped:
    """Keeps the start and the end of a stream of any length."""

    def __init__(self, length: int) -> None:
        self._length = length
        self._left_out = 0
        self._kept = ""
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def add(self, data: bytes) -> None:
        text = self._kept + self._decoder.decode(data, not data)
        half = self._length // 2
        extra = max(len(text) - self._length, 0)
        self._kept = text[:half] + text[half + extra :]
        self._left_out += extra

    def text(self) -> str:
        self.add(b"")
        note = f"\n[{self._left_out:,} characters left out]\n" if self._left_out else ""
        return self._kept[: self._length // 2] + note + self._kept[self._length // 2 :]


class _Child:
    """The supervisor's end of the process that runs the cells."""

    def __init__(
        self, request: dict[str, Any], folders: list[str], work: str, confine: Confine
    ) -> None:
        self._folders = folders
        self._cpu = 0.0
        self._woke = False
        self._channel, theirs = socket.socketpair()
        self._channel.setblocking(False)
        self._printed, writer = os.pipe()  # The writer stays open here, so reads never meet an end.
        allowance = request["allowance"]
        for_life = request | {"allowance": allowance | {"cpu": 10**6, "output": allowance["disk"]}}
        with theirs, open(os.devnull) as nothing:
            streams = [nothing.fileno(), writer, writer, theirs.fileno()]
            self.pid, errors = start_child(for_life, streams, work, confine, _run_cells)
        self._fault = os.read(errors, 4096).decode(errors="replace")

    def run(
        self, code: int, allowance: dict[str, Any], output: _Clipped, host: int
    ) -> dict[str, Any]:
        """Run a cell, and return its measurements. Unless `broke` is None, the child is dead."""
        facts = {"status": 0, "cpu": 0.0, "wall": 0.0, "memory": 0, "broke": "exit"}
        try:
            socket.send_fds(self._channel, [b"\n"], [code])
        except OSError:  # It has ended since the last cell.
            watch.signal_all(self.pid, signal.SIGKILL)
            status = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
            if status == -signal.SIGKILL and not self._woke:
                self._fault = "the code, as something on this machine had killed its process"
            return facts | {"status": status, "fault": self._fault}
        watch.signal_all(self.pid, signal.SIGCONT)
        facts |= self._watch(allowance, output, host)
        watch.signal_all(self.pid, signal.SIGKILL if facts["broke"] else signal.SIGSTOP)
        for _ in range(16):  # A pipe holds a megabyte at most.
            if select.select([self._printed], [], [], 0)[0]:
                output.add(os.read(self._printed, 2**16))
        return facts | {"fault": self._fault}

    def rest(self, host: int) -> None:
        """Wait for the host. Kill the child if it wakes itself meanwhile, as no limit applies."""
        self._cpu = _cpu_so_far()
        while not select.select([host], [], [], 1)[0]:
            if _cpu_so_far() > self._cpu + 0.5:
                self._woke = True
                watch.signal_all(self.pid, signal.SIGKILL)

    def _watch(self, allowance: dict[str, Any], output: _Clipped, host: int) -> dict[str, Any]:
        sources = [host, self._printed, self._channel.fileno()]
        reply = b""
        measured = time.monotonic()
        elapsed = 0.0
        asleep = 0.0
        while True:
            ready = select.select(sources, [], [], watch.POLL)[0]
            if host in ready:
                return {"broke": "host"}
            if self._printed in ready:
                output.add(os.read(self._printed, 2**16))
            if self._channel.fileno() in ready:
                with contextlib.suppress(ConnectionError):
                    reply = self._channel.recv(64)
                sources.pop()
            if not reply and time.monotonic() - measured < watch.POLL:
                continue
            reaped, status = os.waitpid(self.pid, os.WNOHANG)
            if reaped:
                return {"broke": "exit", "status": os.waitstatus_to_exitcode(status)}
            # A longer gap means that this machine was busy or suspended.
            gap = min(time.monotonic() - measured, 0.1)
            measured = time.monotonic()
            elapsed = elapsed + gap
            asleep = asleep + (0 if _wants_a_core() else gap)
            used = self._usage(allowance["memory"])
            used |= {"cpu": used["cpu"] - self._cpu, "wall": max(asleep, elapsed / STARVED)}
            for limit in ("processes", "memory", "disk", "cpu", "wall"):
                if used[limit] > allowance[limit]:
                    return {"broke": limit}
            if reply in _STATUSES:
                return {"broke": None, "status": _STATUSES[reply]}
            if reply:
                return {"broke": "channel"}

    def _usage(self, most_memory: int) -> dict[str, float]:
        family = watch._descendants()
        used = watch._measure(family, shares_pages=False)
        if used["memory"] > most_memory:
            used = watch._measure(family)
        return used | {"disk": watch._disk(self._folders, family)}


def _cpu_so_far() -> float:
    return watch._measure(watch._descendants(), shares_pages=False)["cpu"]


def _wants_a_core() -> bool:
    """Return whether any thread in the sandbox is running or waiting to run."""
    threads = (n for pid in watch._descendants() for n in watch._list(f"/proc/{pid}/task"))
    return any(watch._stat(int(thread))[:1] == [b"R"] for thread in threads)


def _run_cells(_: list[str], descriptor: int) -> NoReturn:
    """Run each cell that the supervisor sends. This is the child."""
    channel = socket.socket(fileno=descriptor)
    pid = os.getpid()
    libc = ctypes.CDLL(None)
    channel.set_inheritable(False)
    if sys.platform == "linux":
        libc.prctl(_PARENT_DEATH_SIGNAL, ctypes.c_long(signal.SIGKILL))
    # NumPy draws its seeds from here, so it is repeatable without being imported in advance.
    vars(random)["_urandom"] = random.Random(0).randbytes
    sys.setrecursionlimit(10_000)
    sys.argv = [""]
    sys.path.append("")
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    number = 0
    while received := socket.recv_fds(channel, 1, 1)[1]:
        with open(received[0], encoding="utf-8") as file:
            source = file.read()
        sys.stdout = _unbuffered(1)
        sys.stderr = _unbuffered(2)
        number += 1
        reply = _run_cell(source, f"<cell {number}>", vars(main))
        libc.fflush(None)
        if os.getpid() != pid:  # The cell forked, and this is the copy.
            break
        channel.sendall(reply)
    os._exit(0)


def _unbuffered(descriptor: int) -> io.TextIOWrapper:
    """Open a stream that keeps its order with other writers, and loses nothing to a kill."""
    raw = io.FileIO(descriptor, "w", closefd=False)
    return io.TextIOWrapper(raw, "utf-8", "backslashreplace", write_through=True)


def _run_cell(source: str, name: str, names: dict[str, Any]) -> bytes:
    linecache.cache[name] = (len(source), None, f"{source}\n".splitlines(keepends=True), name)
    try:
        body = ast.parse(source, name).body
        last = body.pop() if body and isinstance(body[-1], ast.Expr) else None
        exec(compile(ast.Module(body, []), name, "exec"), names)
        if isinstance(last, ast.Expr):
            value = eval(compile(ast.Expression(last.value), name, "eval"), names)
            if value is not None:
                print(repr(value), file=_unbuffered(1))
    except SystemExit as exit:
        if not isinstance(exit.code, int | None):
            print(exit.code, file=_unbuffered(2))
            os._exit(1)
        os._exit((exit.code or 0) % 256)
    except MemoryError:
        os._exit(NO_MEMORY)
    except BaseException as error:
        trace = error.__traceback__
        while trace and not trace.tb_frame.f_code.co_filename.startswith("<cell"):
            trace = trace.tb_next
        traceback.print_exception(type(error), error, trace, limit=-8, file=_unbuffered(2))
        return b"raised"
    return b"done"
