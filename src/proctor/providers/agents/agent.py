"""What the agents share: a scratch folder and a process for each request, and its errors."""

import asyncio
import contextlib
import json
import os
import re
import shutil
import sys
import tempfile
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Generic, TypeVar

from pydantic import AfterValidator

from proctor.config.models import ModelConfig
from proctor.core.errors import ProctorError, clip
from proctor.core.files import MB, Json
from proctor.core.gateway import Address
from proctor.core.replies import Completion, Message
from proctor.core.schema import Strict, validate
from proctor.providers import awake
from proctor.providers.agents import confinement
from proctor.providers.agents import reaper as reaper
from proctor.providers.base import Hung, ProviderError, Request, TryAgain, Unusable
from proctor.providers.failures import diagnose

# The variables that an agent needs to start. The others may hold keys.
INHERITED = ("PATH", "LD_LIBRARY_PATH", "LANG", "LC_ALL")
PATIENCE_MS = 24 * 60 * 60 * 1000
"""How long a program waits for the gateway, which has the timeouts and waits out rate limits."""
LONGEST_LINE = 256 * MB
STDERR_KEPT = 4096
EXIT_SECONDS = 5
# Without this, an agent may well put its answer in a file.
INSTRUCTION = (
    "Only your last message is read, so give your whole answer there. "
    "The current folder is yours for rough work. Nothing outside it belongs to the task."
)
CONTINUE = "You are the assistant in the conversation below. Answer the user's last turn."

# The agent runs in another folder, where a relative path would mean something else.
Absolute = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]
STATUS = re.compile(r'(?:status"?|API Error):? ?([45]\d\d)\b')


@dataclass(frozen=True)
class Scratch:
    root: Path

    @property
    def work(self) -> Path:
        return self.root / "work"

    @property
    def home(self) -> Path:
        """An empty home, so that the agent finds no settings, MCP servers or logins."""
        return self.root / "home"

    @property
    def tmp(self) -> Path:
        return self.root / "tmp"


INSIDE = Scratch(confinement.SCRATCH)
"""The scratch folder as the program sees it."""


@contextlib.contextmanager
def scratch_folder(parent: Path | None) -> Iterator[Scratch]:
    if parent:
        parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(
        prefix="proctor-", dir=parent, ignore_cleanup_errors=True
    ) as name:
        scratch = Scratch(Path(name).resolve())
        for folder in (scratch.work, scratch.home, scratch.tmp):
            folder.mkdir()
        yield scratch


class Session:
    """An agent's process. It reads text, and writes one JSON event on each line."""

    def __init__(self, scratch: Scratch, request: Request, redact: Callable[[str], str]) -> None:
        self.scratch = scratch
        self._timeout = request.timeout
        self._was_calling = request.was_calling
        self._redact = redact
        self._stderr = b""

    @contextlib.asynccontextmanager
    async def running(
        self, command: Sequence[str], variables: Mapping[str, str]
    ) -> AsyncIterator[None]:
        inherited = {name: value for name, value in os.environ.items() if name in INHERITED}
        folders = {"HOME": str(INSIDE.home), "TMPDIR": str(INSIDE.tmp)}
        theirs, ours = os.pipe()
        with os.fdopen(theirs, "rb"), os.fdopen(ours, "wb") as parent_pipe:
            self._process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-IS", reaper.__file__, str(theirs), self.scratch.root),
                *confinement.wrapper(command[0], self.scratch.root),
                *command,
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.PIPE,
                cwd=self.scratch.work,
                env={**inherited, **folders, **variables},
                pass_fds=[theirs],
                start_new_session=True,  # Out of reach of the terminal's Ctrl-C.
                limit=LONGEST_LINE,
            )
            assert self._process.stdin and self._process.stdout and self._process.stderr
            self.stdin = self._process.stdin
            self._stdout = self._process.stdout
            self._draining = asyncio.create_task(self._drain(self._process.stderr))
            try:
                yield
            finally:
                parent_pipe.close()
                self.stdin.close()
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._process.wait(), EXIT_SECONDS)
                self._draining.cancel()

    async def next_event(self) -> Json:
        """Return the next event. Callers stop at the result, so an end of output is an error."""
        while line := await self._next_line():
            with contextlib.suppress(ValueError):  # Launchers print notices of their own.
                event = json.loads(self._redact(line.decode(errors="replace")))
                if isinstance(event, dict):
                    return event
        raise await self._why_it_ended()

    async def _next_line(self) -> bytes:
        while True:
            with contextlib.suppress(TimeoutError):
                async with awake.Timeout(self._timeout):
                    if not (line := await self._stdout.readline()):
                        await self._process.wait()
                    return line
            if not self._was_calling():
                raise Hung(f"The agent was silent for {self._timeout:g} s")

    async def _drain(self, stderr: asyncio.StreamReader) -> None:
        while chunk := await stderr.read(MB):
            self._stderr = (self._stderr + chunk)[-STDERR_KEPT:]

    async def _why_it_ended(self) -> ProviderError:
        status = await self._process.wait()
        await self._draining
        stderr = self._redact(self._stderr.decode(errors="replace"))
        said = clip(stderr[-300:]) or "no explanation"
        details = {"exit_status": status, "stderr": stderr}
        bad_flag = "unexpected argument" in stderr or "unknown option" in stderr
        if status == reaper.CANNOT_START or bad_flag or stderr.startswith("bwrap: "):
            message = (
                f"The agent cannot start: {said}. Install a current version of it, and name the "
                "program itself, since a wrapper script cannot reach it from the sandbox."
            )
            return Unusable(message, details=details)
        if "is no longer supported" in stderr:  # Such as Codex's approval policy `untrusted`.
            message = f"The agent refuses a setting: {said}. Take it out of the config."
            return Unusable(message, details=details)
        message = f"The agent ended with status {status} and no result: {said}"
        return TryAgain(message, details=details)


class Settings(Strict):
    scratchpad_root: Absolute | None = None
    timeout: float | None = None


S = TypeVar("S", bound=Settings)


class Agent(ABC, Generic[S]):
    def __init__(self, config: ModelConfig, settings: type[S]) -> None:
        self.config = config
        self.settings = validate(settings, config.kwargs, config.name)

    @abstractmethod
    async def converse(
        self, session: Session, gateway: Address, prompt: str, events: list[Json]
    ) -> Completion:
        """Run the program to its result, and add to `events` what is worth logging."""

    def payload(self, messages: Sequence[Message]) -> Json:
        prompt = transcript(messages)
        fixed = {"model": self.config.model_name, "instruction": INSTRUCTION, "prompt": prompt}
        return fixed | self.settings.model_dump(mode="json", exclude_none=True)

    async def complete(self, request: Request) -> tuple[Completion, Json]:
        if any(message.images for message in request.messages):
            raise Unusable(
                f"{self.config.name} is an agent, and agents take no images. "
                "Run without images, or choose another config."
            )
        assert request.gateway, "An agent is asked through an AgentClient."
        await request.on_send()
        prompt = transcript(request.messages)
        events: list[Json] = []
        try:
            with scratch_folder(self.settings.scratchpad_root) as scratch:
                session = Session(scratch, request, self.config.redact)
                completion = await self.converse(session, request.gateway, prompt, events)
            return completion, {"events": events}
        except ProviderError as error:
            error.details["events"] = events
            raise
        except OSError as error:
            raise Unusable(
                f"Cannot start the agent: {self.config.redact(str(error))}. "
                f"Check scratchpad_root of {self.config.name}, or lower --max-concurrency."
            ) from error
        except Exception as error:  # The SDK raises bare Exceptions, and events change shape.
            message = f"Cannot read the agent's output: {clip(self.config.redact(repr(error)))}"
            raise TryAgain(message, details={"events": events}) from error

    async def aclose(self) -> None:
        """Each session cleans up after itself."""


def transcript(messages: Sequence[Message]) -> str:
    """Write the conversation as one prompt, since each request starts a new session."""
    if all(message.role != "assistant" for message in messages):
        return "\n\n".join(message.content for message in messages)
    turns = [f"<{m.role}>\n{m.content}\n</{m.role}>" for m in messages]
    return "\n\n".join([CONTINUE, *turns])


def find_program(name: str, cure: str) -> str:
    if not (found := shutil.which(os.path.expanduser(name))):  # noqa: PTH111 (Path drops "./")
        raise ProctorError(f"Cannot find the program {name}, or it is not executable. {cure}")
    return str(Path(found).resolve())


def explain(said: str, config: ModelConfig, status: int | None = None) -> ProviderError:
    """Say what a failed session means. Agents reword the API's errors, and may drop the status."""
    if not status and (stated := STATUS.search(said)):
        status = int(stated[1])
    return diagnose(status or 200, {"message": said}, {}, config)
