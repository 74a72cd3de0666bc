"""The containers that one process is using, and the limit on how many run at once."""

import asyncio
import contextlib
import secrets
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field

from proctor.config.settings import Judging
from proctor.core.cases import JudgeFault
from proctor.core.containers import ContainerRef
from proctor.core.errors import ProctorError
from proctor.core.files import Json
from proctor.core.hashing import digest
from proctor.core.scopes import is_within
from proctor.judge.lasting.container import LastingContainer
from proctor.judge.lasting.engine import Engine, choose_engine
from proctor.judge.lasting.images import Images
from proctor.judge.lasting.starters import ImageStarter
from proctor.judge.lasting.uploads import Uploads
from proctor.store.folder import Folder
from proctor.store.locks import Lock
from proctor.store.slots import Slots

Guard = Callable[[], AbstractAsyncContextManager[object]]


@dataclass
class _Holding:
    """The containers of one attempt. They share a slot, so no attempt waits while it has one."""

    containers: dict[str, LastingContainer] = field(default_factory=dict)
    slot: Lock | None = None
    admission: asyncio.Lock = field(default_factory=asyncio.Lock)


class ContainerPool:
    def __init__(
        self,
        settings: Judging,
        folder: Folder | None = None,
        *,
        resumable: bool = False,
        waiting: Guard = contextlib.nullcontext,
    ) -> None:
        """Prepare a pool. `waiting` guards the wait for a slot, and may end it by raising.

        Only a run's pool is `resumable`. Any other makes containers of its own, and leaves none.
        """
        self._settings = settings
        self._folder = folder
        self._resumable = resumable
        self._waiting = waiting
        self._salt = "" if resumable else secrets.token_hex(8)
        self._images = Images()
        self._uploads = Uploads(folder.uploads if folder else None)
        self._engine: Engine | None = None
        self._choosing = asyncio.Lock()
        self._queue = asyncio.Lock()
        self._tasks: dict[str, dict[str, _Holding]] = defaultdict(lambda: defaultdict(_Holding))

    async def act(
        self,
        task_id: str,
        ref: ContainerRef,
        recorded: Callable[[], Sequence[Json]],
        entry: Json,
        content: bytes,
        note: Callable[[str], None],
    ) -> Json:
        """Take an action after all the recorded ones. Return its entry, with the outcome."""
        holding = self._tasks[task_id][ref.holder]
        async with holding.admission:
            if not holding.slot:
                async with self._waiting(), self._queue:
                    holding.slot = await Slots("#containers", self._settings.max_containers).take()
        async with self._choosing:
            if not (ref.setup.starter or self._engine):
                await self._choose_engine()
        if ref.id not in holding.containers:
            holding.containers[ref.id] = self._container(task_id, ref, [*recorded()])
        return await holding.containers[ref.id].act(entry, content, note)

    async def close(self, task_id: str, scope: str = "", keep: Collection[str] = ()) -> None:
        """Remove a task's containers, or those of one attempt. Those to `keep` are only paused."""
        for holder, holding in [*self._tasks.get(task_id, {}).items()]:
            if not is_within(holder, scope):
                continue
            for container in [*holding.containers.values()]:
                if not (self._resumable and container.ref.id in keep):
                    await container.remove()
                    del holding.containers[container.ref.id]
                elif holding.slot:
                    await container.pause()
            if holding.slot:
                holding.slot.release()
                holding.slot = None

    def forget(self, task_id: str) -> None:
        """Drop what is known of a task that has been closed, since another process may take it."""
        self._tasks.pop(task_id, None)

    async def _choose_engine(self) -> None:
        try:
            self._engine = await asyncio.to_thread(choose_engine, self._settings.container_engine)
        except ProctorError as error:
            raise JudgeFault(str(error)) from None

    def _container(self, task_id: str, ref: ContainerRef, done: list[Json]) -> LastingContainer:
        if self._folder and self._resumable:
            self._folder.uploads.mkdir(exist_ok=True)  # It shows that the run has containers.
        folder = str(self._folder.path.resolve()) if self._folder else ""
        owner = {
            # A copy of the folder has the same ids, and must not get the same containers.
            "name": f"proctor-{digest([folder, ref.id, self._salt])}",
            "folder": folder,
            "task_id": task_id,
            "scope": ref.name,
            "id": ref.id if self._resumable else "",
        }
        starter = ref.setup.starter
        if not starter:
            assert self._engine
            starter = ImageStarter(self._engine, self._images, ref.setup)
        starter.adopt(owner)
        return LastingContainer(starter, self._uploads, ref, done)
