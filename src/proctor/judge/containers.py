"""The sandbox that uses an image's toolchains, through Docker or Podman.

This is the host's side of container.sh. Nothing is mounted: files and measurements go through one
pair of pipes.
"""

import contextlib
import io
import math
import os
import re
import secrets
import select
import shlex
import shutil
import signal
import subprocess
import tarfile
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

from proctor.core.cases import SCRIPT, Allowance, JudgeFault, Streams
from proctor.core.errors import ProctorError, clip, last_line
from proctor.core.files import MB
from proctor.judge.inside.limits import Stopwatch, data_backstop
from proctor.judge.languages import IN_IMAGES, Language, known
from proctor.judge.native import BASE_ENVIRONMENT
from proctor.judge.stage import BUILD, Box, Step, StepResult

ENGINES = {"docker": "apt install docker.io", "podman": "apt install podman"}
PUBLISHED = "docker.io/yimjk/ale-bench:{language}-{version}"
SCRIPT_IMAGE = "202301/python"
"""The published image that `script` programs run in. It has Python 3.11 and NumPy."""
PATIENCE = 120
"""Seconds that Docker or Podman may take for anything other than running the program."""
POLL = 0.03
RUN_SCRIPT = (
    f"import os; os.cpu_count = lambda: {BASE_ENVIRONMENT['PYTHON_CPU_COUNT']}; "
    "import sys; sys.path[0] = '/tmp/judge'; from inside import script; script.main(sys.argv[1:])"
)

_HERE = Path(__file__).parent
_SCRIPT_FILES = [f"inside/{name}.py" for name in ("__init__", "script", "statuses", "values")]
# A process run from a file that cannot be read hides its descriptors, even from the same user.
_BOOT = 'install -m 111 "$BASH" /tmp/supervisor && exec /tmp/supervisor -c "$0"'
_BRIDGE = "cat <&0 > /tmp/judge/input & cat /tmp/judge/output; kill $!; wait"
# Both engines copy these variables into a container by default, and they may hold a password.
_PROXIES = [f"{name}_proxy" for name in ("http", "https", "ftp", "all", "no")]
NO_PROXIES = [f"--env={name}=" for lower in _PROXIES for name in (lower, lower.upper())]
_Bridge = subprocess.Popen[bytes] | None


@dataclass(frozen=True)
class Containers:
    name: str
    image: str = PUBLISHED
    reuse: bool = False

    def language(self, key: str) -> Language:
        language = IN_IMAGES[known(key)]
        image = self._image(key)
        if _error_of(self.name, "image", "inspect", "--", image):
            raise ProctorError(
                engine_trouble(self.name)
                or f"{self.name} does not have the image {image}. Run `{self.name} pull {image}`, "
                "or name another with --judge-image."
            )
        if key == SCRIPT:
            python = "python3.11" if "{language}" in self.image else "python3"
            run = [python, "-B", "-c", RUN_SCRIPT, language.source]
            return replace(language, run=run, survey=f"{python} --version")
        return language.using(language.tools)

    def open(self, language: Language) -> Box:
        return ContainerBox(self.name, self._image(language.key), language, reuse=self.reuse)

    def _image(self, key: str) -> str:
        version, _, name = (SCRIPT_IMAGE if key == SCRIPT else key).partition("/")
        return self.image.replace("{language}", name).replace("{version}", version)


def engine_trouble(engine: str) -> str | None:
    """Return why an engine cannot run containers, with the cure, or None if it can."""
    if not shutil.which(engine):
        return f"{engine} is not on PATH. Install it (`{ENGINES[engine]}`)."
    if said := _error_of(engine, "info"):
        return f"{engine} does not work: {said} Start it, and check that `{engine} info` works."
    return None


def _error_of(*command: str) -> str | None:
    try:
        ran = subprocess.run(command, input=b"", capture_output=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    return (clip(ran.stderr.decode(errors="replace")) or "it failed.") if ran.returncode else None


class ContainerBox:
    """Runs each step in a new container or, with `reuse`, in the last one if its limits match."""

    def __init__(self, engine: str, image: str, language: Language, *, reuse: bool) -> None:
        self._engine = engine
        self._image = image
        self._language = language
        self._reuse = reuse
        self._container: _Container | None = None
        self._interrupted = False

    def run(self, step: Step) -> StepResult:
        if step.muted:
            step = _muted(step)
        # A compiler writes to the image's own project, so its container cannot be reused.
        writable = step.allowance == BUILD or self._language.writes_to_image
        archive = _archive(step, self._language, writable=writable)
        options = _limits(step.allowance, len(archive)) + ([] if writable else ["--read-only"])
        if self._container and self._container.options != options:
            self.close()
        try:
            self._container = self._container or _Container(self._engine, self._image, options)
            if self._interrupted:
                raise OSError("the judge was stopped")
            return replace(self._container.run(step, archive), muted=step.muted)
        except (OSError, ValueError) as error:
            said = self._container and self._container.last_error()
            raise JudgeFault(f"{self._engine} failed in {self._image}: {said or error}") from None
        finally:
            if writable or not self._reuse:
                self.close()

    def interrupt(self) -> None:
        self._interrupted = True
        if container := self._container:
            container.close_input()

    def close(self) -> None:
        container = self._container
        self._container = None
        if container:
            container.close()


class _Container:
    def __init__(self, engine: str, image: str, options: list[str]) -> None:
        self.options = options
        self._engine = engine
        self._name = f"proctor-{secrets.token_hex(8)}"
        self._unread = bytearray()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        command = f"""{engine} run --rm --interactive --pull never --name {self._name}
            --network none --cap-drop ALL --security-opt no-new-privileges --init=false
            --log-driver none --workdir / --entrypoint /bin/bash""".split()
        command += NO_PROXIES
        supervisor = (_HERE / "container.sh").read_text()
        self._process = subprocess.Popen(
            [*command, *options, "--", image, "-c", _BOOT, supervisor],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            cwd=tempfile.gettempdir(),  # Podman drops a file there when memory runs out.
            start_new_session=True,  # It must outlive a killed Proctor in order to clean up.
        )
        assert self._process.stdin and self._process.stdout
        self._requests = self._process.stdin
        self._replies = self._process.stdout
        os.set_blocking(self._requests.fileno(), False)

    def run(self, step: Step, archive: bytes) -> StepResult:
        self._send(b"%d\n%b" % (len(archive), archive))
        enforced_before, cpu_before = self._counters()
        with self._bridged(step.given) as bridge:
            status, clock = self._watch(step.allowance.wall, bridge)
            if bridge and status is not None:  # The program's last output may be on its way.
                with contextlib.suppress(subprocess.TimeoutExpired):
                    bridge.wait(5)
            self._send(b"stop\n")
        while self._line() != "facts":
            pass
        enforced, cpu = self._counters()
        report = self._line()
        disk = int(self._line().split()[0]) * 1024
        stdout, stderr = map(self._take, [int(self._line()), int(self._line())])
        if signalled := re.match(r"Command terminated by signal (\d\d?) ", report):
            status = -int(signalled[1]) if status == 128 + int(signalled[1]) else status
        peak = re.search(r"(\d+)$", report)
        newly = {event.partition("=")[0] for event in enforced - enforced_before}
        over = {
            "memory": "oom_kill" in newly,
            "processes": "max" in newly,
            "disk": disk > step.allowance.disk + len(archive),
        }
        late = clock.broke(step.allowance.wall) if status is None or clock.suspended else None
        broke = next((name for name in over if over[name]), late)
        memory = int(peak[1]) * 1024 if peak else 0
        status = -signal.SIGKILL if status is None else status
        cpu -= cpu_before
        clock.count(cpu)
        return StepResult(
            status, cpu, clock.wall, memory, broke, stdout, stderr, clock.waited, clock.starved
        )

    def close_input(self) -> None:
        self._requests.close()

    def last_error(self) -> str:
        self._log.seek(0)
        return last_line(self._log.read().decode(errors="replace"))

    def close(self) -> None:
        self.close_input()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(10)
        if self._process.returncode != 0:
            remove = [self._engine, "rm", "--force", self._name]
            with contextlib.suppress(OSError, subprocess.TimeoutExpired):
                subprocess.run(remove, input=b"", capture_output=True, timeout=PATIENCE)
            self._process.kill()
            self._process.wait()
        self._replies.close()
        self._log.close()

    @contextlib.contextmanager
    def _bridged(self, given: bytes | Streams) -> Iterator[_Bridge]:
        """Join the streams to two named pipes in the container, through a second connection."""
        if not isinstance(given, Streams):
            yield None
            return
        command = [self._engine, "exec", "--interactive", self._name, "/bin/bash", "-c", _BRIDGE]
        with subprocess.Popen(
            command,
            stdin=given.stdin,
            stdout=given.stdout,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        ) as bridge:
            try:
                yield bridge
            finally:
                bridge.kill()

    def _watch(self, seconds: float, bridge: _Bridge) -> tuple[int | None, Stopwatch]:
        """Return the exit status, which is None if the run was cut short, and its times."""
        deadline = time.monotonic() + PATIENCE
        while self._next_status() != ["started"]:
            if time.monotonic() > deadline or (bridge and bridge.poll()):
                raise OSError("the program's streams could not be connected")
        clock = Stopwatch()
        while True:
            word, *rest = self._next_status()
            rows = (map(int, thread.split(":")) for thread in rest if word == "queued")
            clock.read({thread: (ran / 1e9, waited / 1e9) for thread, ran, waited in rows})
            if word == "done" or clock.broke(seconds):
                return int(rest[0]) if word == "done" else None, clock

    def _next_status(self) -> list[str]:
        if not (self._unread or _is_ready(self._replies, select.POLLIN, POLL)):
            self._send(b"?\n")
        return self._line().split()

    def _counters(self) -> tuple[set[str], float]:
        """Read which limits the kernel has enforced, and the CPU time of ended processes."""
        enforced = self._line()
        _ = self._line()
        children = self._line()
        times = re.findall(r"(\d+)m([\d.]+)s", children)
        return set(enforced.split()), sum(60 * int(m) + float(s) for m, s in times)

    def _send(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            if not _is_ready(self._requests, select.POLLOUT, PATIENCE):
                raise OSError("the container does not read its input")
            rest = rest[self._requests.write(rest) or 0 :]

    def _receive(self) -> None:
        ready = _is_ready(self._replies, select.POLLIN, PATIENCE)
        if not (data := self._replies.read(MB) if ready else b""):
            raise OSError("the container ended" if ready else "the container does not answer")
        self._unread += data

    def _take(self, size: int) -> bytes:
        while len(self._unread) < size:
            self._receive()
        taken = bytes(self._unread[:size])
        del self._unread[:size]
        return taken

    def _line(self) -> str:
        while b"\n" not in self._unread:
            self._receive()
        return self._take(self._unread.index(b"\n") + 1)[:-1].decode(errors="replace")


def _muted(step: Step) -> Step:
    """Keep a step from sending signals. In an image with no Perl, it ends at once with an error."""
    from proctor.judge.inside.kernel import muting_command  # It cannot be imported on Windows.

    try:
        return replace(step, command=[*muting_command(), *step.command])
    except OSError:  # The numbers of this machine's system calls are not known.
        return replace(step, muted=False)


def _is_ready(pipe: IO[bytes], event: int, seconds: float) -> bool:
    waiting = select.poll()
    waiting.register(pipe, event)
    return bool(waiting.poll(seconds * 1000))


def _limits(allowance: Allowance, archive: int) -> list[str]:
    # /tmp also holds the program's streams, and its size counts as memory.
    space = allowance.disk + 2 * allowance.output + (archive // (16 * MB) + 2) * 16 * MB
    memory = allowance.memory + space
    spare = 8  # For the supervisor, GNU time and the bridge.
    return f"""--cpus 1 --memory {memory} --memory-swap {memory}
        --pids-limit {allowance.processes + spare} --tmpfs /tmp:exec,mode=1777,size={space}
        --ulimit nofile=1024:1024 --ulimit nproc=4096:4096""".split()


def _archive(step: Step, language: Language, *, writable: bool) -> bytes:
    """Pack a step's files, input, command and limits into the archive that container.sh reads."""
    interactive = isinstance(step.given, Streams)
    allowance = step.allowance
    environment = {**BASE_ENVIRONMENT, "TMPDIR": "/tmp", **language.environment}
    folders = environment.pop("PATH", None)
    output = "/tmp/judge/output" if interactive else "/dev/fd/3"
    settings = [
        f"export {shlex.join(f'{name}={value}' for name, value in environment.items())}",
        f"export PATH={folders}:$IMAGE_PATH" if folders else "",
        f"in_workdir={'yes' if writable else ''} output={output}",
        "mkfifo /tmp/judge/input /tmp/judge/output" if interactive else "",
        f"limits=(--core=0 --fsize={allowance.output + 1} --cpu={math.ceil(allowance.cpu + 0.1)}",
        f"--data={data_backstop(allowance.memory)})",
        f"set -- {shlex.join(step.command)}",
    ]
    files = {f"work/{name}": content for name, content in step.files.items()}
    files["judge/step"] = "\n".join(settings).encode()
    if isinstance(step.given, bytes):
        files["judge/input"] = step.given
    if language.key == SCRIPT:
        files |= {f"judge/{name}": (_HERE / name).read_bytes() for name in _SCRIPT_FILES}
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            member.mode = 0o755
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()
