"""The Linux calls that Python does not wrap: Landlock, seccomp, capabilities and kcmp."""

import ctypes
import errno
import os
import stat
import struct
from collections.abc import Iterable, Mapping

_libc = ctypes.CDLL(None, use_errno=True)

DUMPABLE = 4
_SECCOMP = 22
SUBREAPER = 36
_NO_NEW_PRIVILEGES = 38
_CREATE_RULESET = 444
_ADD_RULE = 445
_RESTRICT_SELF = 446

_EXECUTE = 1
_WRITE = 2
_READ = 4
_LIST = 8
_TRUNCATE = 1 << 14
_MAKE_DEVICE = 1 << 6 | 1 << 11

_MACHINES = {"x86_64": (0xC000003E, 0), "aarch64": (0xC00000B7, 1)}
# Each system call's number on the machines above, in that order.
Calls = Mapping[str, tuple[int | None, int | None]]

_KCMP = (312, 272)
_KCMP_VM = 1

# These calls make things that outlive a process or that no limit counts, or reach into other
# processes.
DENIED: Calls = {
    "shmget": (29, 194),
    "shmat": (30, 196),
    "shmctl": (31, 195),
    "semget": (64, 190),
    "semop": (65, 193),
    "semctl": (66, 191),
    "semtimedop": (220, 192),
    "msgget": (68, 186),
    "msgsnd": (69, 189),
    "msgrcv": (70, 188),
    "msgctl": (71, 187),
    "mq_open": (240, 180),
    "mq_unlink": (241, 181),
    "add_key": (248, 217),
    "request_key": (249, 218),
    "keyctl": (250, 219),
    "memfd_create": (319, 279),
    "ptrace": (101, 117),
    "syslog": (103, 116),
    "mount": (165, 40),
    "fsopen": (430, 430),
    "unshare": (272, 97),
    "perf_event_open": (298, 241),
    "bpf": (321, 280),
    "userfaultfd": (323, 282),
    "io_uring_setup": (425, 425),
}
# These calls could slow the supervisor, and so later programs. Runtimes expect them to succeed, so
# they return success and do nothing.
IGNORED: Calls = {
    "setpriority": (141, 140),
    "sched_setparam": (142, 118),
    "sched_setscheduler": (144, 119),
    "sched_setaffinity": (203, 122),
    "ioprio_set": (251, 30),
    "sched_setattr": (314, 274),
}
# Sockets and leaving the process group, which namespaces would confine and Landlock does not.
DENIED_ON_HOST: Calls = {"socket": (41, 198), "setsid": (112, 157)}
# Landlock guards a file's content, but not its mode, owner, times or attributes.
IGNORED_ON_HOST: Calls = {
    "setpgid": (109, 154),
    "chmod": (90, None),
    "fchmod": (91, 52),
    "fchmodat": (268, 53),
    "fchmodat2": (452, 452),
    "chown": (92, None),
    "fchown": (93, 55),
    "lchown": (94, None),
    "fchownat": (260, 54),
    "utime": (132, None),
    "utimes": (235, None),
    "futimesat": (261, None),
    "utimensat": (280, 88),
    "setxattr": (188, 5),
    "lsetxattr": (189, 6),
    "fsetxattr": (190, 7),
    "removexattr": (197, 14),
    "lremovexattr": (198, 15),
    "fremovexattr": (199, 16),
    "setxattrat": (463, 463),
    "removexattrat": (466, 466),
    "file_setattr": (469, 469),
    "truncate": (76, 45),
}
_PRLIMIT = (302, 261)
_SOCKETPAIR = (53, 199)
# These calls send a signal, or have the kernel send one later.
SIGNALLING: Calls = {
    "kill": (62, 129),
    "tkill": (200, 130),
    "tgkill": (234, 131),
    "rt_sigqueueinfo": (129, 138),
    "rt_tgsigqueueinfo": (297, 240),
    "pidfd_send_signal": (424, 424),
    "timer_create": (222, 107),
    "setrlimit": (160, 164),
    "prlimit64": _PRLIMIT,
    "prctl": (157, 167),
}
# These can send a signal too, through a file or a terminal. Runtimes expect them to succeed.
SIGNALLING_BY_FILE: Calls = {"fcntl": (72, 25), "ioctl": (16, 29)}


def _machine() -> tuple[int, int]:
    """Return this machine's architecture code, and its column in the tables of system calls."""
    if (machine := os.uname().machine) not in _MACHINES:
        raise OSError(f"there is no table of system calls for {machine}")
    return _MACHINES[machine]


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def _syscall(*arguments: int | bytes) -> int:
    words = (ctypes.c_long(word) if isinstance(word, int) else word for word in arguments)
    return _checked(_libc.syscall(*words))


def prctl(option: int, value: int, data: int | bytes = 0) -> None:
    third = ctypes.c_long(data) if isinstance(data, int) else data
    _checked(_libc.prctl(option, ctypes.c_long(value), third, *[ctypes.c_long(0)] * 2))


def same_memory(first: int, second: int) -> bool:
    """Return whether two processes have one address space. Raise OSError if kcmp fails."""
    _, column = _machine()
    return _syscall(_KCMP[column], first, second, _KCMP_VM, 0, 0) == 0


def drop_privileges() -> None:
    """Drop every capability. Neither being root nor a setuid program brings one back."""
    prctl(_NO_NEW_PRIVILEGES, 1)
    header = ctypes.create_string_buffer(struct.pack("Ii", 0x20080522, 0))
    _checked(_libc.capset(header, bytes(24)))


class Filter:
    """A seccomp filter. It refuses every call of another architecture, whose numbers differ."""

    def __init__(self, denied: Calls, ignored: Calls, *, datagrams: bool = True) -> None:
        architecture, column = _machine()
        load = 0x20
        equal = 0x15
        at_least = 0x35
        give = 0x06
        allow = (give, 0, 0, 0x7FFF0000)
        answer = 0x00050000
        deny = (give, 0, 0, answer | errno.EPERM)
        ignore = (give, 0, 0, answer)
        steps = [(load, 0, 0, 4), (equal, 1, 0, architecture), deny]
        steps += [(load, 0, 0, 0), (at_least, 0, 1, 0x40000000), deny]
        for calls, action in ((denied, deny), (ignored, ignore)):
            for numbers in calls.values():
                if (number := numbers[column]) is not None:
                    steps += [(equal, 0, 1, number), action]
        if not datagrams:  # Only the types of stream (1) and of packets in sequence (5) are left.
            mask = 0x54
            steps += [(equal, 0, 5, _SOCKETPAIR[column]), (load, 0, 0, 24), (mask, 0, 0, 0b1011)]
            steps += [(equal, 1, 0, 1), deny, allow]
        # A process may change its own resource limits, and no other's.
        steps += [(equal, 0, 3, _PRLIMIT[column]), (load, 0, 0, 16), (equal, 1, 0, 0), deny, allow]
        self.code = b"".join(struct.pack("HBBI", *step) for step in steps)
        self._buffer = ctypes.create_string_buffer(self.code)
        self._header = struct.pack("HP", len(steps), ctypes.addressof(self._buffer))

    def apply(self) -> None:
        prctl(_SECCOMP, 2, self._header)


def muting_command() -> list[str]:
    """Return a command that runs its arguments so that they cannot send a signal.

    It is for a container's image, which is likelier to have Perl than Python.
    """
    _, column = _machine()
    script = f"""
        my $code = pack "H*", shift;
        my $header = pack "S x6 P", length($code) / 8, $code;
        syscall({SIGNALLING["prctl"][column]}, {_SECCOMP}, 2, $header) == 0 and exec @ARGV;
        exit 1
    """
    code = Filter({**DENIED, **SIGNALLING}, SIGNALLING_BY_FILE).code
    return ["perl", "-e", script, code.hex()]


class Landlock:
    def __init__(
        self, readable: Iterable[str], writable: Iterable[str], hidden: Iterable[str]
    ) -> None:
        version = _syscall(_CREATE_RULESET, 0, 0, 1)
        rights = (1 << (13 + sum(version >= since for since in (2, 3, 5)))) - 1
        scopes = 3 if version >= 6 else 0  # Signals, and abstract sockets.
        self._ruleset = _syscall(_CREATE_RULESET, struct.pack("QQQ", rights, 0, scopes), 24, 0)
        self._hidden = {os.path.realpath(path) for path in hidden}
        for path in readable:
            self._allow_reading(os.path.realpath(path))
        for path in writable:
            self._allow(path, rights & ~_MAKE_DEVICE)

    def _allow_reading(self, path: str) -> None:
        """Allow all of a real path that is not hidden.

        Landlock has no rule that denies, so a folder that holds something hidden is allowed entry
        by entry. Links are passed over, since what they lead to has its own rule or none.
        """
        if any(f"{path}/".startswith(f"{hidden}/") for hidden in self._hidden):
            return
        if not any(hidden.startswith(f"{path}/") for hidden in self._hidden):
            self._allow(path, _EXECUTE | _READ | _LIST)
            return
        entries = list(os.scandir(path))
        # Python lists a folder to import from it. This right also shows the names of all below.
        if any(entry.name.endswith((".py", ".so")) for entry in entries):
            self._allow(path, _LIST)
        for entry in entries:
            if not entry.is_symlink():
                self._allow_reading(entry.path)

    def _allow(self, path: str, rights: int) -> None:
        descriptor = os.open(path, os.O_PATH)
        if not stat.S_ISDIR(os.fstat(descriptor).st_mode):
            rights &= _EXECUTE | _WRITE | _READ | _TRUNCATE
        _syscall(_ADD_RULE, self._ruleset, 1, struct.pack("=Qi", rights, descriptor), 0)
        os.close(descriptor)

    def apply(self) -> None:
        _syscall(_RESTRICT_SELF, self._ruleset, 0)
