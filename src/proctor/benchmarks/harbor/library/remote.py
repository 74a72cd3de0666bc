"""Harbor's other environments, such as Daytona, Modal and Kubernetes, through its own factory."""

import asyncio
import base64
import contextlib
import math
import secrets
import shlex
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from harbor.environments.base import BaseEnvironment
from harbor.environments.factory import EnvironmentFactory
from harbor.models.trial.config import EnvironmentConfig
from harbor.models.trial.paths import TrialPaths

from proctor.benchmarks.harbor.library.keeper import keeper
from proctor.benchmarks.harbor.library.sandboxes import (
    bash,
    one_line,
    set_up,
    shared,
    switch_network,
)
from proctor.benchmarks.harbor.options import HarborOptions, pairs
from proctor.core.containers import Found
from proctor.core.errors import UsageError, suggest
from proctor.judge.containers import PATIENCE
from proctor.judge.lasting.engine import NOTES, EngineFault

LONGEST_INLINE = 16_000
"""Bytes of input that go in a command. More are uploaded."""
INPUT = "/.proctor/input"
ANSWER = "proctor-answer:"
"""Sets a program's output apart from what a cloud's shell may print first."""
WAITS = (0, 1, 2, 4, 8, 15)
"""Seconds before each try to reach a sandbox. One that answers none of them is lost."""


def check(tasks: Sequence[Any], options: HarborOptions) -> None:
    """Raise if the environment lacks its SDK, credentials or options, or cannot run a task."""
    config = _config(options)
    EnvironmentFactory.run_preflight(config.type, config.import_path, config.kwargs)
    with tempfile.TemporaryDirectory(prefix="proctor-") as scratch:
        for task in tasks:
            EnvironmentFactory.create_environment_from_config(
                config,
                environment_dir=task.paths.environment_dir,
                environment_name=task.short_name,
                session_id=_new_name(),
                trial_paths=TrialPaths(trial_dir=Path(scratch)),
                task_env_config=task.config.environment,
            )


def _config(options: HarborOptions) -> Any:
    name = options.environment
    given = pairs(options.environment_option)
    if ":" in name:
        return EnvironmentConfig(import_path=name, kwargs=given)
    if name not in (known := EnvironmentFactory.registered_names()):
        raise UsageError(f"Harbor has no environment {name}. {suggest(name, known)}")
    return EnvironmentConfig(type=name, kwargs=given)


def _new_name() -> str:
    return f"proctor-{secrets.token_hex(8)}"


def _in_keeper(method: str) -> Any:
    async def call(self: "RemoteSandbox", *arguments: Any, **options: Any) -> Any:
        return await self.call(method, *arguments, **options)

    return call


class RemoteSandbox(BaseEnvironment):
    """Stands for an environment that the keeper holds. Each start makes a new one."""

    has_other_containers = False
    """Harbor has no general way to see their state."""

    def __init__(self, **arguments: Any) -> None:
        self.shared = shared.get()
        self.name = ""
        self._arguments = {"config": _config(self.shared.options), **arguments}
        self._arguments.pop("persistent_env", None)
        self._arguments.pop("logger", None)
        self._unstarted = EnvironmentFactory.create_environment_from_config(**self._arguments)
        super().__init__(**arguments)

    def starter(self) -> "RemoteStarter":
        return RemoteStarter(self)

    def type(self) -> Any:
        return self._unstarted.type()

    @property
    def capabilities(self) -> Any:
        return self._unstarted.capabilities.model_copy(update={"mounted": False})

    def _validate_definition(self) -> None:
        """The environment itself has done this."""

    async def start(self, force_build: bool) -> None:
        await self.stop(delete=True)
        self.name = _new_name()
        await keeper.create(self.name, self._arguments | {"session_id": self.name})
        await self.call("start", force_build=force_build)

    async def stop(self, delete: bool) -> None:
        if name := self.name:
            self.name = ""
            await keeper.delete(name)

    async def call(self, method: str, /, *arguments: Any, **options: Any) -> Any:
        return await keeper.call(self.name, method, *arguments, **options)

    async def exec(
        self,
        command: str,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        timeout_sec: int | None = None,
        user: str | int | None = None,
    ) -> Any:
        how = {"cwd": cwd, "env": self._merge_env(env), "user": self._resolve_user(user)}
        return await self.call("exec", command, timeout_sec=timeout_sec, **how)

    upload_file = _in_keeper("upload_file")
    upload_dir = _in_keeper("upload_dir")
    download_file = _in_keeper("download_file")
    download_dir = _in_keeper("download_dir")
    service_exec = _in_keeper("service_exec")
    service_download_file = _in_keeper("service_download_file")
    service_download_dir = _in_keeper("service_download_dir")
    stop_service = _in_keeper("stop_service")
    _apply_network_policy = _in_keeper("set_network_policy")


class RemoteStarter:
    """Lets `ctx.container` use a remote sandbox. A resume never finds one, and so rebuilds it."""

    def __init__(self, sandbox: RemoteSandbox) -> None:
        self._sandbox = sandbox
        self._prompt = b""

    def adopt(self, owner: Mapping[str, str]) -> None:
        self._sandbox.shared.owner = owner

    async def start(self) -> None:
        try:
            await set_up(self._sandbox)
            host = await self._ask("echo ${HOSTNAME%%.*}", PATIENCE)
        except EngineFault:
            await self.remove()
            raise
        self._prompt = f"@{host.strip()}:".encode()

    async def wake(self) -> Found:
        if not self._sandbox.name:
            return "gone"
        for seconds in WAITS:
            await asyncio.sleep(seconds)
            with contextlib.suppress(EngineFault):
                probe = f"cat /proc/$(< {NOTES}/supervisor)/comm 2> /dev/null; true"
                name = await self._ask(probe, PATIENCE)
                return "running" if name.strip() == "proctor" else "damaged"
        return "gone"

    async def prepare(self, command: str) -> None:
        await switch_network(self._sandbox, command)

    async def execute(self, program: Sequence[str], given: bytes, seconds: float) -> bytes:
        """Harbor's `exec` has no input and returns text, so both ways go in Base64."""
        if len(given) > LONGEST_INLINE:
            await self._upload(given)
            source = f"cat {INPUT}"
        else:
            source = f"base64 -d <<< '{base64.b64encode(given).decode()}'"
        answer = await self._ask(f"{source} | {shlex.join(program)} | base64", seconds)
        try:
            output = base64.b64decode(answer)
        except ValueError:
            raise EngineFault("The sandbox's answer could not be read.") from None
        # The shell's prompt shows the host's name, which a rebuilt sandbox would not have.
        return output.replace(self._prompt, b"@sandbox:")

    async def pause(self) -> None:
        await self.remove()  # It would be billed, and a resume could not find it.

    async def remove(self) -> None:
        await self._sandbox.stop(delete=True)

    async def _ask(self, script: str, seconds: float) -> str:
        """Return a script's whole output."""
        marked = f"set -o pipefail; echo {ANSWER}; {script} && echo {ANSWER}"
        try:
            async with asyncio.timeout(seconds):
                said = await bash(
                    self._sandbox, marked, user="root", timeout_sec=math.ceil(seconds)
                )
        except (RuntimeError, OSError) as error:
            raise EngineFault(f"The sandbox failed: {one_line(error)}") from None
        parts = said.split(ANSWER)
        if len(parts) < 3:
            raise EngineFault("The sandbox's answer was cut short.")
        return parts[-2]

    async def _upload(self, content: bytes) -> None:
        with tempfile.NamedTemporaryFile(prefix="proctor-") as file:
            file.write(content)
            file.flush()
            try:
                await self._sandbox.upload_file(Path(file.name), INPUT)
            except (RuntimeError, OSError) as error:
                raise EngineFault(f"An upload failed: {one_line(error)}") from None
