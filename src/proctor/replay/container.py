"""A container that records each action with its outcome, so that a replay does not need it."""

import base64
import hashlib
import secrets
from dataclasses import dataclass

from proctor.core.containers import (
    CONTAINER,
    LARGEST_GET,
    CommandResult,
    ContainerRef,
    ContainerSetup,
)
from proctor.core.errors import ProctorError, last_line
from proctor.core.files import MB, Json
from proctor.core.keys import redact_bytes
from proctor.replay.actions import Actions
from proctor.replay.session import Worker
from proctor.replay.steps import Step


def check_limits(name: str, memory: object, cpus: object, processes: object) -> None:
    """Refuse limits under which commands would fail, since that would look like a wrong answer."""
    if not (isinstance(memory, int | float) and memory >= MB):
        raise ProctorError(f"Give the container {name} its memory in bytes, such as 2 * 2**30.")
    if not all(isinstance(limit, int | float) and limit > 0 for limit in (cpus, processes)):
        raise ProctorError(f"The container {name} needs numbers above 0 for cpus and processes.")


@dataclass
class RecordedContainer:
    actions: Actions
    setup: ContainerSetup
    holder: str

    async def run(
        self, command: str, *, seconds: float = 120, characters: int = 16_000
    ) -> CommandResult:
        if not isinstance(command, str):
            raise ProctorError("A command is one string for bash. Join a list with `shlex.join`.")
        if seconds <= 0 or characters < 1:
            raise ProctorError("A command's seconds and characters must be above 0.")
        limits = {"seconds": seconds, "characters": characters}
        return CommandResult(**await self._take({"run": command}, limits))

    async def put(self, path: str, content: str | bytes, *, executable: bool = False) -> None:
        if isinstance(content, str):
            content = content.encode(errors="replace")
        if not isinstance(content, bytes | bytearray):
            raise ProctorError(
                f"Give `put` text or bytes for {path}, not {type(content).__name__}."
            )
        content = redact_bytes(content)
        sha256 = hashlib.sha256(content).hexdigest()
        action = {"put": str(path), "sha256": sha256, "executable": executable}
        outcome = await self._take(action, {}, content)
        if outcome["status"]:
            raise OSError(f"Cannot write {path} in the container. {last_line(outcome['output'])}")

    async def get(self, path: str, *, limit: int = MB) -> bytes | None:
        if not 0 <= limit <= LARGEST_GET:
            raise ProctorError(f"The limit of `get` can be at most {LARGEST_GET // MB} MB.")
        outcome = await self._take({"get": str(path), "limit": limit}, {})
        if outcome["status"]:
            return None
        if outcome["is_too_large"]:
            raise OSError(f"{path} has more than {limit:,} bytes. Give `get` a higher limit.")
        return base64.b64decode(outcome["base64"])

    async def _take(self, action: Json, limits: Json, content: bytes = b"") -> Json:
        ref = ContainerRef(await self._id(), self.actions.target, self.holder, self.setup)

        async def perform(worker: Worker, entry: Json) -> Json:
            return await worker.act(ref, self.actions.recorded, entry, content)

        return await self.actions.take(action, limits, perform)

    async def _id(self) -> str:
        """Return the container's id, which is on disk before the container exists."""
        name = f"{self.actions.target}/{CONTAINER}"
        setup = {**vars(self.setup)}
        del setup["dockerfile"]  # Its path differs from one machine to the next.
        del setup["starter"]
        step = Step(self.actions.scope, name, lambda: {"id": secrets.token_hex(8), "setup": setup})
        recorded = await step.value()
        if recorded["setup"] != setup:
            raise self.actions.changed(name, "has another image or other limits")
        return str(recorded["id"])
