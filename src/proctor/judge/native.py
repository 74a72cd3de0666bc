"""The sandboxes that use this machine's toolchains: bubblewrap, Landlock, and none at all."""

import compileall
import contextlib
import functools
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

from proctor.core import hiding
from proctor.core.cases import SCRIPT, JudgeFault, Streams
from proctor.core.errors import last_line
from proctor.core.files import MB
from proctor.judge.languages import Language
from proctor.judge.stage import Box, Step, StepResult
from proctor.judge.toolchains import SYSTEM_PATH, on_host, own_python

# Under Landlock the sandbox has no /proc or /dev of its own, so it may read these parts of the
# host's.
HARMLESS = ["/dev/zero", "/dev/random", "/dev/urandom", "/proc/cpuinfo", "/proc/meminfo"]
HARMLESS += ["/proc/stat", "/sys/devices/system/cpu"]
SCRATCH = {"/scratch": 2048 * MB, "/dev/shm": 64 * MB}
BASE_ENVIRONMENT = {
    "LANG": "C.UTF-8",
    "PYTHONUTF8": "1",
    "PYTHONHASHSEED": "0",
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    # A pool has a process for each core, which on a large machine would pass the limit on those.
    "PYTHON_CPU_COUNT": "4",
}
# How `multiprocessing` fails under Landlock in a Python that `inside/parallel.py` does not reach.
_REFUSED = re.compile(rb'File "[^"]*/multiprocessing/.*\nPermissionError', re.DOTALL)
_NEEDS_MORE = (
    "The program uses a part of multiprocessing that cannot work under Landlock. Install "
    "bubblewrap (`apt install bubblewrap`), or give --sandbox docker or podman, and judge it again."
)

_INSIDE = Path(__file__).resolve().with_name("inside")
_BOOT = (
    "import json, sys; sys.path[0] = sys.argv[1]; from inside import supervisor; "
    "supervisor.main(int(sys.argv[2]), json.loads(sys.argv[3]))"
)
# The stack limit is raised before Python starts, since it fixes the layout of a process's memory.
_DEEP_STACK = ["/bin/sh", "-c", 'ulimit -s "$(ulimit -Hs)"; exec "$@"', "sh"]


@dataclass(frozen=True)
class Native:
    name: str

    def language(self, key: str) -> Language:
        language = on_host(key)
        if self.name == "none":
            return language
        cure = hiding.cure(hiding.exposed(_readable(language)))
        return replace(language, caveat=language.caveat + cure)

    def open(self, language: Language) -> Box:
        try:
            return NativeBox(self.name, language)
        except OSError as error:
            raise JudgeFault(
                f"The sandbox ({self.name}) did not start: {error} {language.caveat}".strip()
            ) from None


class NativeBox:
    """The host's side of a supervisor. Streams are anonymous files, passed over a socket."""

    def __init__(self, mode: str, language: Language) -> None:
        _compile(_INSIDE)
        python = own_python()[0]
        readable = _readable(language)
        hidden = hiding.exposed(readable)
        self._mode = mode
        wrapper = _bubblewrap(readable, hidden) if mode == "bubblewrap" else []
        self._scratch = None if wrapper else tempfile.mkdtemp(prefix="proctor-box-")
        setup = {
            "mode": mode,
            "numpy": language.paths[0] if language.key == SCRIPT else None,
            "scratch": [self._scratch] if self._scratch else [*SCRATCH],
            "readable": readable + [path for path in HARMLESS if Path(path).exists()],
            "hidden": hidden,
        }
        home = self._scratch or "/scratch"
        environment = {"PATH": os.pathsep.join(SYSTEM_PATH), "HOME": home, "TMPDIR": home}
        self._log = _anonymous()
        self._program: object = None
        self._loaded: list[IO[bytes]] = []
        self._socket, theirs = socket.socketpair()
        self._replies = self._socket.makefile("rb")
        boot = [python, "-S", "-B", "-c", _BOOT, str(_INSIDE.parent), str(theirs.fileno())]
        with theirs:
            self._process = subprocess.Popen(
                [*wrapper, *_DEEP_STACK, *boot, json.dumps(setup)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=self._log,
                pass_fds=[theirs.fileno()],
                cwd="/",
                env={**environment, **BASE_ENVIRONMENT, **language.environment},
                start_new_session=True,
            )
        try:
            self._reply()
        except OSError:
            self.close()
            raise

    def run(self, step: Step) -> StepResult:
        given = step.given
        sizes = {name: len(content) for name, content in step.files.items()}
        request: dict[str, object] = {"command": step.command, "files": sizes}
        request |= {"allowance": vars(step.allowance)}
        request["muted"] = muted = step.muted and sys.platform == "linux"
        try:
            self._load(step)
            if isinstance(given, Streams):  # The sandbox's user must be able to open /dev/stdin.
                os.fchmod(given.stdin, 0o604)
                os.fchmod(given.stdout, 0o602)
            content = b"" if isinstance(given, Streams) else given
            with _anonymous(content) as stdin, _anonymous() as stdout, _anonymous() as stderr:
                ends = given if isinstance(given, Streams) else (stdin.fileno(), stdout.fileno())
                self._send(request, [*ends, stderr.fileno(), *(f.fileno() for f in self._loaded)])
                facts = self._reply()
                outputs = [_content(file) for file in (stdout, stderr)]
        except OSError as error:
            raise JudgeFault(f"The sandbox failed: {error}") from None
        if (fault := facts.pop("fault")) or facts["broke"] == "host":
            raise JudgeFault(f"The sandbox could not run {fault or 'the program to its end'}.")
        was_refused = (
            self._mode == "landlock" and facts["status"] and _REFUSED.search(outputs[1][-4000:])
        )
        if facts.pop("unsupported", False) or was_refused:
            raise JudgeFault(_NEEDS_MORE)
        return StepResult(**facts, stdout=outputs[0], stderr=outputs[1], muted=muted)

    def interrupt(self) -> None:
        if self._socket.fileno() >= 0:
            self._socket.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self.interrupt()  # A forked child's copy of the socket would keep the supervisor alive.
        self._replies.close()
        self._socket.close()
        try:
            self._process.wait(5)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        for file in (self._log, *self._loaded):
            file.close()
        if self._scratch:
            shutil.rmtree(self._scratch, ignore_errors=True)

    def _load(self, step: Step) -> None:
        """Keep a program's bytecode cache and files for as long as its cases follow each other."""
        if self._program != (step.command, step.files):
            for file in self._loaded:
                file.close()
            self._loaded = [_anonymous(), _anonymous(b"".join(step.files.values()))]
            self._program = (step.command, step.files)

    def _send(self, request: object, descriptors: list[int]) -> None:
        line = json.dumps(request).encode() + b"\n"
        if rest := line[socket.send_fds(self._socket, [line], descriptors) :]:
            self._socket.sendall(rest)

    def _reply(self) -> Any:
        try:
            line = self._replies.readline()
        except ConnectionError:
            line = b""
        if not line.endswith(b"\n"):
            said = last_line(_content(self._log).decode(errors="replace"))
            raise OSError(said or "its supervisor died")
        return json.loads(line)


@functools.cache
def _compile(folder: Path) -> None:
    """Write the supervisor's bytecode. It cannot do so itself, so each box would compile it."""
    compileall.compile_dir(folder, quiet=2, optimize=0)


def _readable(language: Language) -> list[str]:
    wanted = [*hiding.SYSTEM, *own_python()[1], *language.paths, str(_INSIDE)]
    return [path for path in dict.fromkeys(wanted) if os.path.exists(path)]  # noqa: PTH110


def _bubblewrap(readable: list[str], hidden: list[str]) -> list[str]:
    if not (program := shutil.which("bwrap")):
        raise OSError("bwrap is not installed")
    command = [program, "--die-with-parent", "--new-session", "--as-pid-1", "--cap-drop", "ALL"]
    if os.getuid():
        command += ["--unshare-all"]
    else:  # Root is exempt from some limits, so the supervisor switches to another user.
        command += [f"--unshare-{space}" for space in ("ipc", "pid", "net", "uts", "cgroup-try")]
        command += ["--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"]
    command += ["--hostname", "sandbox", "--proc", "/proc", "--dev", "/dev"]
    for folder, size in SCRATCH.items():
        command += ["--perms", "1777", "--size", str(size), "--tmpfs", folder]
    parents = sorted({str(parent) for path in readable for parent in Path(path).parents[:-1]})
    if "/tmp" not in parents:
        command += ["--symlink", "/scratch", "/tmp"]
    for parent in parents:  # If bwrap made these itself, only their owner could enter them.
        command += ["--dir", parent]
    for path in readable:
        command += ["--ro-bind", path, path]
    command += hiding.masks(hidden)
    return [*command, "--remount-ro", "/dev", "--remount-ro", "/"]


def _anonymous(content: bytes = b"") -> IO[bytes]:
    if hasattr(os, "memfd_create"):
        file: IO[bytes] = os.fdopen(os.memfd_create("proctor"), "r+b")
    else:
        file = tempfile.TemporaryFile()  # noqa: SIM115
    if content:
        file.write(content)
        file.seek(0)
    return file


def _content(file: IO[bytes]) -> bytes:
    return os.pread(file.fileno(), os.fstat(file.fileno()).st_size, 0)
