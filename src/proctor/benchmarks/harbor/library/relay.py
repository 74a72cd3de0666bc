"""Stands between an agent and its gateway, and passes no request once its allowance is used.

An agent in a container reaches it through a socket file. So the container needs no network for its
model, and the gateway listens on no network.
"""

import asyncio
import contextlib
import shlex
import tempfile
from collections.abc import AsyncGenerator
from contextvars import ContextVar
from dataclasses import dataclass, replace
from pathlib import Path

from proctor.benchmarks.harbor.library import sandboxes
from proctor.benchmarks.harbor.library.allowance import Allowance, allowance
from proctor.benchmarks.harbor.library.compose import GATEWAY_FOLDER
from proctor.core.gateway import LOOPBACK, Address

SOCKET = "gateway.sock"
PORT = 47813
_SCRIPT = (Path(__file__).parent / "forward.pl").read_text()
FORWARD = f"perl -e {shlex.quote(_SCRIPT)} {GATEWAY_FOLDER}/{SOCKET} {PORT}"
"""The command that offers the gateway on a container's loopback."""


@dataclass
class Relay:
    allowance: Allowance
    was_refused: bool = False
    """Whether a request came after the attempt had reached its cost."""

    async def serve(self, reader: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        address = self.allowance.address
        with contextlib.closing(client), contextlib.suppress(OSError):
            answers, gateway = await asyncio.open_connection(address.host, address.port)
            passing = asyncio.create_task(_pass_answers(answers, client))
            try:
                while data := await reader.read(2**16):
                    if self.allowance.is_spent:
                        self.was_refused = True
                    if self.was_refused or self.allowance.is_late:
                        return
                    gateway.write(data)
                    await gateway.drain()
            finally:
                passing.cancel()
                gateway.close()


async def _pass_answers(answers: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
    with contextlib.closing(client), contextlib.suppress(OSError):
        while data := await answers.read(2**16):
            client.write(data)
            await client.drain()


relay: ContextVar[Relay] = ContextVar("relay")


@contextlib.asynccontextmanager
async def relaying(*, is_inside: bool) -> AsyncGenerator[Address]:
    """Yield the gateway's address as the agent sees it, in the container or on this machine."""
    shared = sandboxes.shared.get()
    address = allowance.get().address
    relay.set(Relay(allowance.get()))
    shared.variables[sandboxes.GATEWAY_KEY] = address.key
    with tempfile.TemporaryDirectory(prefix="proctor-") as private:
        if is_inside:
            shared.gateway_folder = Path(private, "gateway")
            shared.gateway_folder.mkdir(mode=0o755)
            path = shared.gateway_folder / SOCKET
            server = await asyncio.start_unix_server(relay.get().serve, path)
            path.chmod(0o666)  # The agent may be any user.
            port = PORT
        else:
            server = await asyncio.start_server(relay.get().serve, LOOPBACK)
            port = server.sockets[0].getsockname()[1]
        with contextlib.closing(server):
            yield replace(address, host=LOOPBACK, port=port)
