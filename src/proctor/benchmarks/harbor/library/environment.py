"""The environment that Harbor's agent and verifier see. It answers from the record if it can."""

import asyncio
import base64
import contextlib
import io
import itertools
import re
import secrets
import shlex
import shutil
import tarfile
import tempfile
from collections.abc import Awaitable, Callable, Generator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

from harbor.environments.base import BaseEnvironment, ExecResult
from harbor.trial.errors import AgentTimeoutError, VerifierTimeoutError

from proctor.benchmarks.harbor.library.sandboxes import GATEWAY_KEY, NETWORK
from proctor.core.containers import CommandResult
from proctor.core.context import Context, NoReply
from proctor.core.errors import ProctorError
from proctor.core.files import MB, Json
from proctor.core.keys import redact_bytes
from proctor.judge.lasting.engine import NOTES

AGENT_LOGS = "/logs/agent"
UPLOAD = "/.proctor/upload.tar"
LONGEST_OUTPUT = 2_000_000
LARGEST_RECORDED_FILE = MB
PASTE_NAME = re.compile(r"(runtime-(?:tmux-)?paste-)[0-9a-f]{32}")
"""Terminus pastes a long text through a file with a random name, which a replay would not match."""
AS_USER = """\
case $user in
    root | 0 | 0:0) exec bash -c "$command" ;;
esac
while IFS=: read -r name _ id _ _ home _; do
    [[ ${user%:*} == "$name" || ${user%:*} == "$id" ]] && export HOME=$home
done < /etc/passwd
exec "$(PATH=$PATH:/usr/sbin:/sbin type -P chroot)" --userspec="$user" --skip-chdir / \
bash -c "$command"
"""


class RecordedEnvironment(BaseEnvironment):
    """Runs each command and upload in a `ctx.container`, and makes each other use a step."""

    def __init__(self, sandbox: Any, ctx: Context) -> None:
        self._sandbox = sandbox
        self._ctx = ctx
        self._box = ctx.container("box", starter=sandbox.starter())
        self._steps = itertools.count(1)
        self._fetches = 0
        self._trial_task = asyncio.current_task()
        self.phase = "setup"
        self.drops_output = False
        self.uses_in_flight = 0
        self.failure: BaseException | None = None
        """What stopped the trial. Harbor catches errors and goes on, and would score the rest."""
        super().__init__(
            environment_dir=sandbox.environment_dir,
            environment_name=sandbox.environment_name,
            session_id=sandbox.session_id,
            trial_paths=sandbox.trial_paths,
            task_env_config=sandbox.task_env_config,
            logger=sandbox.logger,
            network_policy=sandbox.network_policy,
        )

    def type(self) -> Any:
        return self._sandbox.type()

    @property
    def capabilities(self) -> Any:
        return self._sandbox.capabilities.model_copy(update={"mounted": False})

    def _validate_definition(self) -> None:
        """The sandbox has done this."""

    async def start(self, force_build: bool) -> None:
        """The container starts at the first action that the record lacks."""

    async def stop(self, delete: bool) -> None:
        """The container is removed once the attempt is graded."""

    async def run_healthcheck(self, healthcheck: Any = None) -> None:
        if healthcheck:  # A step's. The task's own is part of starting the container.
            await super().run_healthcheck(healthcheck)

    async def exec(
        self,
        command: str,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        timeout_sec: float | None = None,
        user: str | int | None = None,
    ) -> Any:
        limit = self._sandbox.shared.seconds
        seconds = min(timeout_sec or limit, limit)
        lines = self._exports(self._merge_env(env) or {})
        if not self._sandbox.shared.is_resumable:
            lines.append(f"echo $$ > {NOTES}/group")
        elif self.drops_output:
            lines.append("exec &> /dev/null")
        if folder := cwd or self.task_env_config.workdir:
            lines.append(f"cd {shlex.quote(folder)} || exit")
        user = self._resolve_user(user)
        lines.append(
            f"user=$(< {NOTES}/user)" if user is None else f"user={shlex.quote(str(user))}"
        )
        lines.append("command=" + self._quote(PASTE_NAME.sub(r"\1text", command)))
        with self._guarded():
            script = "\n".join([*lines, AS_USER])
            ran = await self._box.run(script, seconds=seconds, characters=LONGEST_OUTPUT)
        if ran.timed_out:
            errors = {"agent": AgentTimeoutError, "verifier": VerifierTimeoutError}
            error = errors.get(self.phase, RuntimeError) if seconds == limit else RuntimeError
            raise error(f"A command took over {seconds:g} s.")
        stderr = None
        if ran.status and self.phase == "setup":  # Harbor's errors quote only this.
            stderr = ran.output[-300:]
        return ExecResult(stdout=ran.output or None, stderr=stderr, return_code=ran.status)

    async def pause(self, seconds: float) -> None:
        """Wait in the container, so that a replay skips the wait and a rebuild repeats it."""
        if seconds > 0:
            with self._guarded():
                await self._box.run(f"sleep {seconds:.3f}", seconds=seconds + 60)

    async def kill_command(self) -> None:
        """End the running command of an agent that cannot be resumed."""
        with contextlib.suppress(Exception):  # If the sandbox is lost, that command says so.
            await self._sandbox.exec(f"kill -KILL -- -$(< {NOTES}/group)", user="root")

    async def check_services(self) -> None:
        """Rebuild the task's containers if one has lost its state, since the tests may need it."""
        if self._sandbox.has_other_containers:
            await self.step(self._sandbox.discard_if_damaged)

    async def wake(self) -> None:
        """Have the container running and at the end of its record, even in a replay."""
        await self._run_unreplayed(":")

    async def step(
        self, work: Callable[[], Awaitable[Any]], name: str = "", *, needs_container: bool = True
    ) -> Any:
        """Use Harbor's own environment once, when the container is known to match its record."""

        async def checked() -> Any:
            if needs_container or not self._sandbox.shared.owner:
                await self.wake()
            return await work()

        with self._guarded():
            return await self._ctx.step(f"use/{name or next(self._steps)}", checked)

    async def _apply_network_policy(self, network_policy: Any) -> None:
        with self._guarded():  # As a command, it has its place in a rebuild.
            await self._box.run(NETWORK + network_policy.model_dump_json())

    async def upload_file(self, source_path: Path | str, target_path: str) -> None:
        if not self._sandbox.shared.is_resumable:  # An agent's config may hold the gateway's key.
            await self.step(lambda: self._sandbox.upload_file(source_path, target_path))
            return
        target = PurePosixPath(target_path)
        await self._upload({target.name: Path(source_path)}, str(target.parent))

    async def upload_dir(self, source_dir: Path | str, target_dir: str) -> None:
        source = Path(source_dir)
        if target_dir == AGENT_LOGS:  # They hold times, so a replay would upload other bytes.
            if any(source.iterdir()):
                await self.step(lambda: self._sandbox.upload_dir(source, target_dir))
            return
        files = {path.relative_to(source).as_posix(): path for path in sorted(source.rglob("*"))}
        await self._upload(files, target_dir)

    async def download_file(self, source_path: str, target_path: Path | str) -> None:
        await self.service_download_file(source_path, target_path)

    async def download_dir(self, source_dir: str, target_dir: Path | str) -> None:
        # The logs of an agent on the host are there already.
        if source_dir != AGENT_LOGS or not self._sandbox.shared.is_resumable:
            await self.service_download_dir(source_dir, target_dir)

    async def service_download_file(
        self, source_path: str, target_path: Path | str, *, service: str | None = None
    ) -> None:
        target = Path(target_path)

        async def fetch(folder: Path) -> None:
            path = folder / target.name
            await self._sandbox.service_download_file(source_path, path, service=service)

        if not (source_path.startswith(AGENT_LOGS) and self._sandbox.shared.is_resumable):
            await self._download(fetch, target.parent, ["-f", source_path], service)

    async def service_download_dir(
        self, source_dir: str, target_dir: Path | str, *, service: str | None = None
    ) -> None:
        async def fetch(folder: Path) -> None:
            await self._sandbox.service_download_dir(source_dir, folder, service=service)

        await self._download(fetch, Path(target_dir), ["-d", source_dir], service)

    async def service_exec(self, command: str, *, service: str | None = None, **how: Any) -> Any:
        if service in (None, "main"):
            return await self.exec(command, **how)

        async def run() -> Any:
            return (await self._sandbox.service_exec(command, service=service, **how)).model_dump()

        return ExecResult(**await self.step(run))

    async def stop_service(self, service: str) -> None:
        """The main container goes on running, since it holds the proof of its state."""

    def _exports(self, variables: Mapping[str, str]) -> list[str]:
        """Return the lines that set variables. They hold no value of the user's."""
        named = {value: name for name, value in self._sandbox.shared.variables.items()}
        lines = []
        for key, value in variables.items():
            if value in named:
                lines.append(f'export {shlex.quote(key)}="$(< {NOTES}/named-{named[value]})"')
            else:
                lines.append(f"export {self._quote(f'{key}={value}')}")
        return lines

    def _quote(self, text: str) -> str:
        """Quote text for the shell, which reads the gateway's key from its file."""
        key = self._sandbox.shared.variables.get(GATEWAY_KEY)
        parts = text.split(key) if key else [text]
        return f'"$(< {NOTES}/named-{GATEWAY_KEY})"'.join(map(shlex.quote, parts))

    async def _upload(self, files: Mapping[str, Path], folder: str) -> None:
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w") as archive:
            for name, path in files.items():
                archive.add(path, name, recursive=False, filter=_without_owner_and_time)
        target = shlex.quote(folder)
        with self._guarded():
            await self._box.put(UPLOAD, packed.getvalue())
            ran = await self._box.run(
                f"mkdir -p {target} && tar -xmf {UPLOAD} -C {target}; rm {UPLOAD}"
            )
        if ran.output:
            raise RuntimeError(f"Files could not be copied to {folder}. {ran.output}")

    async def _download(
        self,
        fetch: Callable[[Path], Awaitable[None]],
        target: Path,
        test: list[str],
        service: str | None,
    ) -> None:
        """Copy files out. Small ones, such as rewards, are recorded for a replay.

        A failure is recorded only if the shell's `test` shows that there is nothing to copy.
        """
        fetches = self._fetches

        async def copy() -> Json:
            self._fetches += 1
            with tempfile.TemporaryDirectory(dir=self.trial_paths.trial_dir) as folder:
                try:
                    await fetch(Path(folder))
                except Exception as error:
                    if await self._succeeds(shlex.join(["test", *test]), service):
                        raise ProctorError(f"{test[1]} could not be copied: {error}") from None
                    return {"error": str(error)}
                files = _contents(Path(folder))
                shutil.copytree(folder, target, dirs_exist_ok=True)
            return {"files": files} if self._sandbox.shared.is_resumable else {}

        copied = await self.step(copy)
        if self._fetches == fetches and None in copied.get("files", {}).values():
            copied = await self.step(copy, f"again/{secrets.token_hex(8)}")
        if "error" in copied:
            raise RuntimeError(copied["error"])
        if self._fetches == fetches:  # The record has answered.
            for name, content in copied["files"].items():
                (target / name).parent.mkdir(parents=True, exist_ok=True)
                (target / name).write_bytes(base64.b64decode(content))

    async def _succeeds(self, command: str, service: str | None) -> bool:
        if self.is_main_service(service):
            return not (await self._run_unreplayed(command)).status
        return not (await self._sandbox.service_exec(command, service=service)).return_code

    async def _run_unreplayed(self, command: str) -> CommandResult:
        async def run() -> Json:
            return (await self._box.run(command)).model_dump()

        with self._guarded():
            return CommandResult(**await self._ctx.step(f"now/{secrets.token_hex(8)}", run))

    @contextlib.contextmanager
    def _guarded(self) -> Generator[None]:
        if self._trial_task and self._trial_task.cancelling():
            raise asyncio.CancelledError  # What Harbor does on its way out, a resume would not.
        if self.failure:
            raise NoReply
        self.uses_in_flight += 1
        try:
            yield
        except BaseException as error:
            self.failure = error
            raise
        finally:
            self.uses_in_flight -= 1


def _without_owner_and_time(member: tarfile.TarInfo) -> tarfile.TarInfo:
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0)


def _contents(folder: Path) -> dict[str, str | None]:
    """Encode a folder's small files. Delete its links, which could point to the user's files."""
    files: dict[str, str | None] = {}
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder).as_posix()
        if path.is_symlink() or not (path.is_file() or path.is_dir()):
            path.unlink()
        elif path.is_file() and path.stat().st_size > LARGEST_RECORDED_FILE:
            files[name] = None
        elif path.is_file():
            files[name] = base64.b64encode(redact_bytes(path.read_bytes())).decode()
    return files
