"""What a benchmark can do with a container, and what the record knows of one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from pydantic import BaseModel

from proctor.core.files import MB
from proctor.core.record import Record

CONTAINER = "#container"
"""The name, below a container's own, of the step that holds its id."""
MOST_OUTPUT = 64 * MB
"""How much of one command's output a container holds. The rest is thrown away."""
LARGEST_GET = 16 * MB


class CommandResult(BaseModel, defer_build=True):
    output: str
    """Standard output and standard error together. A long one has lost its middle."""
    status: int
    """The exit status."""
    timed_out: bool = False


class Container(Protocol):
    """A container that lasts until its attempt is graded. It does one thing at a time."""

    async def run(
        self, command: str, *, seconds: float = 120, characters: int = 16_000
    ) -> CommandResult:
        """Run a command in a new bash for up to `seconds`, and keep `characters` of its output."""

    async def put(self, path: str, content: str | bytes, *, executable: bool = False) -> None:
        """Write a file, and make its folders. Raise OSError if the container refuses it."""

    async def get(self, path: str, *, limit: int = MB) -> bytes | None:
        """Read a file, or return None if there is none. Raise OSError if it is over `limit`."""


Found = Literal["running", "damaged", "gone"]


class Starter(Protocol):
    """Starts one container, here or in a cloud, and runs programs in it. Proctor keeps its record.

    A method that fails raises `EngineFault`.
    """

    def adopt(self, owner: Mapping[str, str]) -> None:
        """Take the container's name, and what else its label must say."""

    async def start(self) -> None:
        """Start the container afresh, with supervisor.sh running in it."""

    async def wake(self) -> Found:
        """Find the container, and undo `pause`. It is damaged if it has lost its processes."""

    async def prepare(self, command: str) -> None:
        """Do what a command needs done outside the container. A rebuild calls this again."""

    async def execute(self, program: Sequence[str], given: bytes, seconds: float) -> bytes:
        """Run a program with `given` as its input, and return its output. It must succeed."""

    async def pause(self) -> None:
        """Keep the container for a resume, or else remove it."""

    async def remove(self) -> None:
        """Remove all that `start` made."""


@dataclass(frozen=True)
class ContainerSetup:
    """What a container starts with. See `Context.container`."""

    image: str | None
    dockerfile: Path | None
    memory: int
    cpus: float
    processes: int
    network: bool
    starter: Starter | None = field(default=None, compare=False)


@dataclass(frozen=True)
class ContainerRef:
    """Says which container an action is for."""

    id: str
    """Random, and recorded before the container is made. A restarted attempt gets another."""
    name: str
    """The benchmark's name for it, with the scope in front."""
    holder: str
    """The attempt whose end frees it, or "" if it is held until the task ends."""
    setup: ContainerSetup


def container_ids(record: Record) -> set[str]:
    """Return the id of each container that a task's attempts have, or once had."""
    return {step["id"] for name, step in record.steps.items() if name.endswith(f"/{CONTAINER}")}
