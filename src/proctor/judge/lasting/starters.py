"""Starts a container on Docker or Podman, and runs programs in it. See `Starter`."""

import contextlib
from collections.abc import Mapping, Sequence

from proctor.core.containers import ContainerSetup, Found
from proctor.judge.lasting.engine import Engine, EngineFault
from proctor.judge.lasting.images import Images


class EngineStarter:
    """All but the start itself, which may be another tool's."""

    exec_options: Sequence[str] = ()

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.name = ""

    async def wake(self) -> Found:
        state = await self.engine.state(self.name)
        if not state:
            return "gone"
        if state == "paused":
            await self.engine.call("unpause", self.name)
        elif state != "running":
            return "damaged"
        return "running"

    async def prepare(self, command: str) -> None:
        pass

    async def execute(self, program: Sequence[str], given: bytes, seconds: float) -> bytes:
        options = ["--interactive", *self.exec_options]
        return await self.engine.call(
            "exec", *options, self.name, *program, given=given, seconds=seconds
        )

    async def pause(self) -> None:
        """Freeze its processes. Where the engine cannot, they go on running."""
        with contextlib.suppress(EngineFault):
            await self.engine.call("pause", self.name)

    async def remove(self) -> None:
        await self.engine.remove(self.name)


class ImageStarter(EngineStarter):
    def __init__(self, engine: Engine, images: Images, setup: ContainerSetup) -> None:
        super().__init__(engine)
        self._images = images
        self._setup = setup
        self._owner: Mapping[str, str] = {}

    def adopt(self, owner: Mapping[str, str]) -> None:
        self._owner = owner
        self.name = owner["name"]

    async def start(self) -> None:
        image = await self._images.name(self.engine, self._setup)
        await self.engine.start(self.name, image, self._setup, self._owner)
