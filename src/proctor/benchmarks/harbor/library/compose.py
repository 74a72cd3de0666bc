"""Harbor's Docker and Podman environments, with Proctor's labels and no unnamed variable."""

import json
import os
import sys
import tempfile
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from harbor.environments.definition import should_use_prebuilt_docker_image
from harbor.environments.docker.docker import DockerEnvironment
from harbor.environments.podman import PodmanEnvironment
from pydantic import BaseModel

from proctor.benchmarks.harbor.library.sandboxes import TRY, set_up, shared, switch_network
from proctor.core.containers import Found
from proctor.core.files import Json
from proctor.core.schema import read_yaml, validate
from proctor.judge.lasting.engine import LABEL, NOTES, TMPFS, Engine, Labelled, choose_engine
from proctor.judge.lasting.starters import EngineStarter

ENGINE_VARIABLES = (
    *("PATH", "HOME", "TMPDIR", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME", "XDG_DATA_HOME"),
    *("DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_CERT_PATH", "DOCKER_TLS_VERIFY", "CONTAINER_HOST"),
    *("CONTAINERS_CONF", "CONTAINERS_STORAGE_CONF", "CONTAINERS_REGISTRIES_CONF"),
    *("DBUS_SESSION_BUS_ADDRESS", "REGISTRY_AUTH_FILE"),
)
"""What Compose needs in order to find its engine. A compose file can read these, and no others."""
GATEWAY_FOLDER = "/.proctor/gateway"
SERVICES = f"{NOTES}/services"
"""When each of the task's other containers started. It lasts as long as the main one's state."""
KILLED = 128
"""An exit status above this comes from a signal."""


@cache
def engine_for(wanted: str) -> str:
    # podman-compose is installed beside this Python, whose environment need not be active.
    os.environ["PATH"] += os.pathsep + str(Path(sys.executable).parent)
    return choose_engine(wanted).name


class ComposeFile(BaseModel):
    services: dict[str, Json | None] | None = None


def services_in(path: Path) -> Json:
    """Return what a compose file says of each container."""
    document = read_yaml(path) or {}
    return validate(ComposeFile, document, str(path)).services or {}


class DockerSandbox(DockerEnvironment):
    """A trial's containers. A separate verifier gets an instance of its own."""

    def __init__(self, **arguments: Any) -> None:
        self.shared = shared.get()
        self.engine = Engine(self.type().value)
        self._suffix = self.shared.suffix
        self._overlay: Path | None = None
        self._scratch = tempfile.TemporaryDirectory(prefix="proctor-")
        if "__verifier__" in arguments["session_id"]:
            self._suffix += "-verifier"
        super().__init__(**arguments)
        self.services: dict[str, Any] = {"main": {}}
        """What the task's compose file says of each container."""
        for path in self._user_compose_paths():
            self.services |= services_in(path)
        for service, definition in [*self.services.items()]:
            if service != "main" and (definition or {}).get("profiles"):  # Compose skips it.
                del self.services[service]
        if self._enable_egress_control:
            self.services[self._EGRESS_CONTROL_SERVICE_NAME] = {}

    def starter(self) -> "ComposeStarter":
        return ComposeStarter(self)

    @property
    def has_other_containers(self) -> bool:
        return len(self.services) > 1

    async def discard_if_damaged(self) -> None:
        """Remove the main container if another was removed, killed or restarted from outside."""
        for now, started in await self.other_containers():
            if not now or now.exit_code > KILLED or (now.started != started and not now.restarts):
                await self.engine.remove(self.container_name("main"))
                return

    async def other_containers(self) -> list[tuple[Labelled | None, str | None]]:
        """List each of the other containers as it is now, with the time noted for its start."""
        main = self.container_name("main")
        noted = await self.engine.call("exec", main, "cat", SERVICES, may_fail=True)
        times = dict(line.split(" ", 1) for line in noted.decode().splitlines())
        return [(now, times.get(name)) for name, now in (await self._find_others()).items()]

    async def note_other_containers(self) -> None:
        found = await self._find_others()
        lines = "".join(f"{name} {now.started}\n" for name, now in found.items() if now)
        main = self.container_name("main")
        saving = f'printf %s "$0" > {SERVICES}'
        await self.engine.call("exec", "--user=0", main, "bash", "-c", saving, lines)

    async def _find_others(self) -> dict[str, Labelled | None]:
        found = {one.name: one for one in await self.engine.containers()}
        names = [self.container_name(service) for service in self.services if service != "main"]
        return {name: found.get(name) for name in names}

    def container_name(self, service: str) -> str:
        given = (self.services[service] or {}).get("container_name")
        if given and service != "main":  # The task may reach it by that name.
            return str(given)
        return f"{self.session_id}_{service}_1"  # Harbor finds a container by this ending.

    def label(self) -> str:
        """Name and label the containers for their owner. Return the main one's name."""
        owner = self.shared.owner
        self.session_id = owner["name"] + self._suffix
        overlay: dict[str, Any] = {}
        for service in self.services:
            name = self.container_name(service)
            label = json.dumps({**owner, "name": name}).replace("$", "$$")
            overlay[service] = {
                "container_name": name,
                "labels": {LABEL: label},
                "stop_signal": "SIGKILL",
            }
        overlay["main"]["tmpfs"] = TMPFS
        if self.shared.gateway_folder and not self._suffix:
            overlay["main"]["volumes"] = [f"{self.shared.gateway_folder}:{GATEWAY_FOLDER}:ro,z"]
        main = self.services["main"] or {}
        shares_network = self._enable_egress_control or ":" in main.get("network_mode", "")
        if not (shares_network or "hostname" in main):
            overlay["main"]["hostname"] = "sandbox"  # The prompt shows it, so it must not vary.
        self._overlay = Path(self._scratch.name, "proctor.json")
        self._overlay.write_text(json.dumps({"services": overlay}))
        self._use_prebuilt = should_use_prebuilt_docker_image(
            self.environment_dir, docker_image=self.task_env_config.docker_image, force_build=False
        )
        return self.container_name("main")

    async def start(self, force_build: bool) -> None:
        self.label()
        await super().start(force_build)

    @property
    def _docker_compose_paths(self) -> list[Path]:
        return [*super()._docker_compose_paths, *filter(None, [self._overlay])]

    def _compose_env_vars(self, include_os_env: bool = True) -> dict[str, str]:
        variables = {name: os.environ[name] for name in ENGINE_VARIABLES if name in os.environ}
        variables |= self.shared.variables
        return {**variables, **super()._compose_env_vars(include_os_env=False)}


class PodmanSandbox(DockerSandbox, PodmanEnvironment):
    pass


SANDBOXES = {"docker": DockerSandbox, "podman": PodmanSandbox}


class ComposeStarter(EngineStarter):
    """Lets `ctx.container` start and remove a task's containers through Harbor."""

    exec_options = ("--user=0",)

    def __init__(self, sandbox: DockerSandbox) -> None:
        super().__init__(sandbox.engine)
        self._sandbox = sandbox

    def adopt(self, owner: Mapping[str, str]) -> None:
        self._sandbox.shared.owner = owner
        self.name = self._sandbox.label()

    async def start(self) -> None:
        if not self._sandbox.shared.is_resumable:
            await self._remove_earlier_tries()
        await set_up(self._sandbox)
        if self._sandbox.has_other_containers:
            await self._sandbox.note_other_containers()

    async def wake(self) -> Found:
        found = await super().wake()
        if found == "running" and self._sandbox.has_other_containers:
            for now, started in await self._sandbox.other_containers():
                if not now or now.started != started or now.exit_code:
                    return "damaged"
        return found

    async def prepare(self, command: str) -> None:
        await switch_network(self._sandbox, command)

    async def remove(self) -> None:
        await super().remove()
        await self._sandbox.stop(delete=True)

    async def _remove_earlier_tries(self) -> None:
        owner = self._sandbox.shared.owner
        attempt = owner["scope"].partition(TRY)[0]
        for one in await self.engine.containers():
            is_same_task = (one.folder, one.task_id) == (owner["folder"], owner["task_id"])
            if is_same_task and one.scope.startswith(attempt + TRY):
                await one.engine.remove(one.name)
