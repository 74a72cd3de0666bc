"""Docker's and Podman's commands, as far as the two agree."""

import asyncio
import contextlib
import json
import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from subprocess import PIPE

from proctor.core.cases import JudgeFault
from proctor.core.containers import MOST_OUTPUT, ContainerSetup
from proctor.core.errors import ProctorError, last_line
from proctor.core.files import MB
from proctor.judge.containers import ENGINES, NO_PROXIES, PATIENCE, engine_trouble

LABEL = "proctor.container"
"""The label that marks a container as Proctor's. Its value says whose it is, in JSON."""
ULIMITS = ["--ulimit=nofile=4096:4096", "--ulimit=nproc=4096:4096"]
"""The engines' own defaults differ, and may be more than the user is allowed."""
NOTES_SIZE = 32 * MB
BUILD_SECONDS = 3600
NOTES = "/.proctor/notes"
OUTPUTS = "/.proctor/outputs"
TMPFS = [f"{NOTES}:mode=1777,size={NOTES_SIZE}", f"{OUTPUTS}:mode=1777,size={MOST_OUTPUT}"]
SUPERVISOR = (Path(__file__).parent / "supervisor.sh").read_text()


class EngineFault(JudgeFault):
    """The engine, or a container, did not do what was asked."""


@dataclass(frozen=True)
class Labelled:
    """One of Proctor's containers, as an engine lists it."""

    engine: "Engine"
    name: str
    state: str
    folder: str
    """The run's folder, or "" if it has none."""
    task_id: str
    scope: str
    id: str
    """Its id in the record, or "" if it was made only for a regrade."""
    started: str
    """When it last started, in the engine's own format."""
    exit_code: int
    """0 while it runs."""
    restarts: int
    """How often the engine has restarted it, by the container's own policy."""


@dataclass(frozen=True)
class Engine:
    name: str

    async def start(
        self, name: str, image: str, setup: ContainerSetup, owner: Mapping[str, str]
    ) -> None:
        memory = setup.memory + MOST_OUTPUT + NOTES_SIZE  # Files in a tmpfs count as memory.
        spare = 8  # For the two scripts.
        options = f"""--detach --pull never --name {name} --hostname sandbox --init=false
            --cap-drop NET_RAW --security-opt no-new-privileges --stop-signal SIGKILL
            --log-driver none --no-healthcheck --entrypoint /bin/bash
            --cpus {setup.cpus} --memory {memory} --memory-swap {memory}
            --pids-limit {setup.processes + spare}""".split()
        options += [f"--tmpfs={mount}" for mount in TMPFS]
        options += [*ULIMITS, *NO_PROXIES, f"--label={LABEL}={json.dumps(owner)}"]
        if not setup.network:
            options.append("--network=none")
        await self.call("run", *options, "--", image, "-c", SUPERVISOR)

    async def state(self, name: str) -> str | None:
        """Return a word such as `running` or `paused`, or None if the container is gone."""
        found = await self.containers(f"--filter=name={name}")
        return next((one.state for one in found if one.name == name), None)

    async def containers(self, *filters: str) -> list[Labelled]:
        """List Proctor's containers, and no others."""
        ids = await self.call("ps", "--all", "--quiet", f"--filter=label={LABEL}", *filters)
        if not ids.strip():
            return []
        # One of them may be removed meanwhile, and the rest are still described.
        described = await self.call("container", "inspect", *ids.decode().split(), may_fail=True)
        found = []
        for facts in json.loads(described or "[]"):
            # A container that the user made from a commit of Proctor's has the label too.
            name = facts["Name"].lstrip("/")
            with contextlib.suppress(ValueError, TypeError):
                one = json.loads(facts["Config"]["Labels"][LABEL])
                labelled = Labelled(
                    self,
                    state=facts["State"]["Status"],
                    started=facts["State"]["StartedAt"],
                    exit_code=facts["State"]["ExitCode"],
                    restarts=facts["RestartCount"],
                    **one,
                )
                if labelled.name == name:
                    found.append(labelled)
        return found

    async def remove(self, name: str) -> None:
        try:
            await self.call("rm", "--force", "--volumes", name)
        except EngineFault:
            if await self.state(name):
                raise

    async def has_image(self, image: str) -> bool:
        with contextlib.suppress(EngineFault):
            await self.call("image", "inspect", "--", image)
            return True
        return False

    async def build(self, dockerfile: Path, tag: str) -> None:
        options = [*ULIMITS, "--force-rm", f"--tag={tag}", f"--file={dockerfile}"]
        await self.call("build", *options, str(dockerfile.parent), seconds=BUILD_SECONDS)

    async def call(
        self, *arguments: str, given: bytes = b"", seconds: float = PATIENCE, may_fail: bool = False
    ) -> bytes:
        """Run one of the engine's commands, and return what it prints."""
        title = f"`{self.name} {arguments[0]}`"
        try:
            process = await asyncio.create_subprocess_exec(
                self.name,
                *arguments,
                stdin=PIPE,
                stdout=PIPE,
                stderr=PIPE,
                cwd=tempfile.gettempdir(),  # Podman drops a file there when memory runs out.
                start_new_session=True,  # Ctrl-C must not end it half way.
            )
        except OSError as error:
            raise EngineFault(f"{title} could not start: {error.strerror}.") from None
        try:
            async with asyncio.timeout(seconds):
                # Before Python 3.12, an empty input is never closed.
                if not given and process.stdin:
                    process.stdin.close()
                printed, said = await process.communicate(given or None)
        except TimeoutError:
            raise EngineFault(f"{title} did not answer in {seconds:g} s.") from None
        finally:
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    process.kill()
                await process.wait()
        if process.returncode and not may_fail:
            cause = last_line(said.decode(errors="replace")) or f"status {process.returncode}"
            raise EngineFault(f"{title} failed: {cause}")
        return printed


def installed_engines() -> list[Engine]:
    return [Engine(name) for name in ENGINES if shutil.which(name)]


def choose_engine(wanted: str) -> Engine:
    """Return the engine of that name, or for `auto` the first that works. Raise if none does."""
    engines = installed_engines() if wanted == "auto" else [Engine(wanted)]
    troubles = []
    for engine in engines:
        if not (trouble := engine_trouble(engine.name)):
            return engine
        troubles.append(trouble)
    cause = " ".join(troubles) or f"Install Docker or Podman (`{ENGINES['podman']}`)."
    raise ProctorError(f"This benchmark runs containers. {cause}")
