"""Waits for a program, holds it to its allowance, and leaves none of its processes behind."""

import contextlib
import os
import select
import signal
import sys
from typing import Any

from .limits import Stopwatch

POLL = 0.02
MAX_FILES = 20_000

_TICK = os.sysconf("SC_CLK_TCK")
_PAGE = os.sysconf("SC_PAGE_SIZE")


def watch(pid: int, allowance: dict[str, Any], folders: list[str], host: int) -> dict[str, Any]:
    """Wait for a run and measure it. End it if `host` can be read, which means the host is gone."""
    clock = Stopwatch()
    ended = _exit_descriptor(pid)
    used = {"cpu": 0.0, "memory": 0.0, "stopped": 0.0}
    broke = None
    while not broke:
        ready = select.select([host, *ended], [], [], POLL if ended else 0.002)[0]
        threads = _schedule(pid, pid)  # This is gone once the program is reaped.
        reaped, status, usage = os.wait4(pid, os.WNOHANG)
        if reaped:
            clock.read(threads, usage.ru_utime + usage.ru_stime)
            broke = "suspended" if clock.suspended else None
            break
        family = _descendants()
        now = _measure(family) | {"disk": _disk(folders, family)}
        for member in family:
            threads |= _schedule(member, *map(int, _list(f"/proc/{member}/task")))
        clock.read(threads, now["cpu"])
        used = {name: max(amount, now[name]) for name, amount in used.items()}
        over = (n for n in ("processes", "memory", "disk", "cpu") if now[n] > allowance[n])
        broke = "host" if host in ready else next(over, clock.broke(allowance["wall"]))
    else:
        signal_all(pid, signal.SIGKILL)
        _, status, usage = os.wait4(pid, 0)
    for descriptor in ended:
        os.close(descriptor)
    cpu = usage.ru_utime + usage.ru_stime + _reap_all(pid)
    clock.count(cpu)
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {
        "status": os.waitstatus_to_exitcode(status),
        "cpu": max(cpu, used["cpu"]),
        **clock.facts(),
        "memory": max(peak, int(used["memory"])),
        "broke": broke,
        "stopped": bool(used["stopped"]),
    }


def _exit_descriptor(pid: int) -> list[int]:
    try:
        return [os.pidfd_open(pid)]
    except (AttributeError, OSError):  # Not Linux, or older than 5.3.
        return []


def _read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.readall()
    except OSError:  # The process has just ended.
        return b""


def _list(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:  # The process has just ended.
        return []


def _schedule(pid: int, *threads: int) -> dict[int, tuple[float, float]]:
    """Return each thread's seconds on a core, and its seconds spent waiting for one."""
    rows = {n: _read(f"/proc/{pid}/task/{n}/schedstat").split() for n in threads}
    return {n: (int(row[0]) / 1e9, int(row[1]) / 1e9) for n, row in rows.items() if row}


def _descendants() -> list[int]:
    family = [os.getpid()]
    if family == [1]:
        return [int(name) for name in os.listdir("/proc") if name.isdigit() and name != "1"]
    for pid in family:
        for thread in _list(f"/proc/{pid}/task"):
            family += map(int, _read(f"/proc/{pid}/task/{thread}/children").split())
    return family[1:]


def _stat(pid: int) -> list[bytes]:
    """Return the fields after the name in a process's stat file, or [] if the process is gone."""
    return _read(f"/proc/{pid}/stat").rpartition(b")")[2].split()


def _measure(family: list[int], *, shares_pages: bool = True) -> dict[str, float]:
    """Without `shares_pages`, which is slow, a page counts once for each process that has it."""
    owners = family
    shares = {}
    if shares_pages and len(family) > 1:
        owners = [pid for pid in family if not _uses_parents_memory(pid)]
        shares = {pid: _share(pid) for pid in owners}
    # When a fork ends, the others' shares grow, so its own share must not be added too. Its size
    # is 0 by then. That is why sizes are read last, and no process counts for more than its size.
    rows = {pid: row for pid in family if (row := _stat(pid))}
    sizes = {pid: int(rows[pid][21]) * _PAGE for pid in owners if pid in rows}
    return {
        "cpu": sum(int(ticks) for row in rows.values() for ticks in row[11:15]) / _TICK,
        "stopped": any(row[0] == b"T" for row in rows.values()),
        "processes": sum(int(row[17]) for row in rows.values()),
        "memory": sum(min(shares.get(pid) or size, size) for pid, size in sizes.items()),
    }


def _uses_parents_memory(pid: int) -> bool:
    """Return whether a process runs in its parent's memory, which must be counted only once.

    A subprocess does so from vfork until exec.
    """
    from . import kernel  # Only Linux gets here, since no other system lists a family.

    try:
        return bool(row := _stat(pid)) and kernel.same_memory(pid, int(row[1]))
    except OSError:
        return False


def _share(pid: int) -> int:
    """Resident bytes, with each shared page divided among its processes; 0 if that is hidden."""
    fields = _read(f"/proc/{pid}/smaps_rollup").partition(b"\nPss:")[2].split()
    return int(fields[0]) * 1024 if fields else 0


def _disk(folders: list[str], family: list[int]) -> float:
    """Return the bytes in use, including those of files that are deleted but still open."""
    if os.getpid() != 1:
        return _named_bytes(folders) + _deleted_bytes(os.stat(folders[0]).st_dev, family)
    systems = [os.statvfs(folder) for folder in folders]  # Each is a file system of our own.
    if sum(each.f_files - each.f_ffree for each in systems) > MAX_FILES:
        return float("inf")
    return sum((each.f_blocks - each.f_bfree) * each.f_frsize for each in systems)


def _deleted_bytes(device: int, family: list[int]) -> int:
    sizes = {}
    for pid in family:
        for descriptor in _list(f"/proc/{pid}/fd"):
            with contextlib.suppress(OSError):
                file = os.stat(f"/proc/{pid}/fd/{descriptor}")
                if file.st_dev == device and not file.st_nlink:
                    sizes[file.st_ino] = file.st_blocks * 512
    return sum(sizes.values())


def _named_bytes(folders: list[str]) -> float:
    total = 0
    files = 0
    folders = list(folders)
    for folder in folders:
        try:
            for entry in os.scandir(folder):
                if (files := files + 1) > MAX_FILES:
                    return float("inf")
                total += entry.stat(follow_symlinks=False).st_blocks * 512
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
        except (FileNotFoundError, NotADirectoryError):  # It has just been removed.
            continue
        except OSError:  # What cannot be measured could hold anything.
            return float("inf")
    return total


def signal_all(leader: int, number: int) -> None:
    """Signal a run's first process and all its descendants."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        # Outside a pid namespace of our own, -1 would mean all of the user's processes.
        os.kill(-1 if os.getpid() == 1 else -leader, number)
    if os.getpid() != 1:
        for pid in _descendants():  # With no sandbox, they can leave the process group.
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)


def _reap_all(leader: int) -> float:
    """Kill and reap the orphans that this process has adopted, and return their CPU time."""
    cpu = 0.0
    with contextlib.suppress(ChildProcessError):
        while True:
            pid, _, usage = os.wait4(-1, os.WNOHANG)
            if not pid:
                signal_all(leader, signal.SIGKILL)
                usage = os.wait4(-1, 0)[2]
            cpu += usage.ru_utime + usage.ru_stime
    return cpu
