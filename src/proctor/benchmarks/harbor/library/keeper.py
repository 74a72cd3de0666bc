"""A process that owns the remote sandboxes, and deletes them when Proctor ends or is killed.

Harbor cannot find a sandbox that another process started, so one that outlived its process would
be billed until the cloud's own limit. Proctor calls each one's methods through a private socket.
"""

import asyncio
import contextlib
import logging
import os
import pickle
import signal
import socket
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

from harbor.environments.factory import EnvironmentFactory

from proctor.core.errors import printable
from proctor.core.keys import redact, remember_environment

BACKLOG = 4096


class Keeper:
    """Proctor's end. The process runs for as long as it has a sandbox."""

    def __init__(self) -> None:
        self._names: set[str] = set()
        self._process: subprocess.Popen[bytes] | None = None

    async def create(self, name: str, arguments: dict[str, Any]) -> None:
        if not self._process or self._process.poll() is not None:
            self._launch()
        self._names.add(name)
        await self.call(name, "create", **arguments)

    async def call(self, name: str, method: str, /, *arguments: Any, **options: Any) -> Any:
        """Call a sandbox's method. Whatever it raises comes as a RuntimeError."""
        reader, writer = await asyncio.open_unix_connection(self._path)
        with contextlib.closing(writer):
            writer.write(pickle.dumps((name, method, arguments, options)))
            writer.write_eof()
            answer = await reader.read()
        if not answer:
            raise RuntimeError("The sandbox has been stopped.")
        value, error = pickle.loads(answer)
        if error:
            raise RuntimeError(error)
        return value

    async def delete(self, name: str) -> None:
        with contextlib.suppress(OSError, RuntimeError):  # The keeper tries again as it ends.
            await self.call(name, "delete")
        self._names.discard(name)
        if not self._names and (process := self._process):
            self._process = None
            await asyncio.to_thread(process.communicate)

    def _launch(self) -> None:
        self._path = Path(tempfile.mkdtemp(prefix="proctor-"), "keeper.sock")
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(self._path))
            listener.listen(BACKLOG)
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(listener.fileno())],
                stdin=subprocess.PIPE,  # It closes however Proctor ends.
                stdout=subprocess.DEVNULL,
                pass_fds=[listener.fileno()],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                start_new_session=True,  # Ctrl-C must not end it half way.
            )


class _Server:
    def __init__(self) -> None:
        self._sandboxes: dict[str, Any] = {}
        self._calls: dict[str, set[asyncio.Task[Any]]] = defaultdict(set)
        self._deletions: dict[str, asyncio.Task[None]] = {}

    async def serve(self, listener: socket.socket) -> None:
        path = Path(listener.getsockname())
        ended = asyncio.Event()
        loop = asyncio.get_running_loop()
        loop.add_reader(sys.stdin, ended.set)
        loop.add_signal_handler(signal.SIGTERM, ended.set)
        server = await asyncio.start_unix_server(self._answer, sock=listener, backlog=BACKLOG)
        await ended.wait()
        loop.remove_reader(sys.stdin)
        server.close()
        path.unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            path.parent.rmdir()
        names = [*self._sandboxes]
        errors = await asyncio.gather(*map(self._delete, names), return_exceptions=True)
        for name, error in zip(names, errors, strict=True):
            if error:
                warning = f"The sandbox {name} may still be running. Delete it yourself. {error}"
                print(printable(redact(warning)), file=sys.stderr)

    async def _answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(OSError, asyncio.CancelledError):
            try:
                value = await self._call(*pickle.loads(await reader.read()))
            except (Exception, SystemExit) as error:
                writer.write(pickle.dumps((None, str(error) or type(error).__name__)))
            else:
                writer.write(pickle.dumps((value, None)))
            await writer.drain()

    async def _call(self, name: str, method: str, arguments: Any, options: Any) -> Any:
        if method == "create":
            self._sandboxes[name] = EnvironmentFactory.create_environment_from_config(**options)
            return None
        if method == "delete":
            return await self._delete(name)
        call = asyncio.create_task(getattr(self._sandboxes[name], method)(*arguments, **options))
        self._calls[name].add(call)
        call.add_done_callback(self._calls[name].discard)
        return await call

    async def _delete(self, name: str) -> None:
        if name not in self._deletions:
            self._deletions[name] = asyncio.create_task(self._stop(name))
        await self._deletions[name]

    async def _stop(self, name: str) -> None:
        calls = self._calls.pop(name, set())
        for call in calls:
            call.cancel()
        await asyncio.gather(*calls, return_exceptions=True)
        try:
            await self._sandboxes[name].stop(delete=True)
            del self._sandboxes[name]
        finally:
            del self._deletions[name]


keeper = Keeper()

if __name__ == "__main__":
    remember_environment()
    errors = logging.StreamHandler()  # Most environments only log a deletion that fails.
    errors.setLevel(logging.ERROR)
    logging.getLogger("harbor").addHandler(errors)
    asyncio.run(_Server().serve(socket.socket(fileno=int(sys.argv[1]))))
