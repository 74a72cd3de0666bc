"""A provider that answers at once and takes little CPU, as a server on another machine would.

The tests' fake provider takes as much CPU as a harness does. On few cores, it would slow down the
harness that can use them all.
"""

import asyncio
import contextlib
import json
import re
import threading
from collections.abc import Generator
from dataclasses import dataclass

from tests.fake import Act
from tests.fake.formats import Chat
from tests.fake.provider import UNCUT

_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)
_BODY = json.dumps(Chat().body(Act("42", reasoning=None, usage=UNCUT))).encode()
_HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n"


@dataclass
class QuickServer:
    url: str = ""
    answered: int = 0


class _Connection(asyncio.Protocol):
    def __init__(self, server: QuickServer) -> None:
        self._server = server
        self._received = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.Transport)
        self._transport = transport

    def data_received(self, data: bytes) -> None:
        self._received += data
        head, _, content = self._received.partition(b"\r\n\r\n")
        length = _LENGTH.search(head)
        if content and length and len(content) == int(length[1]):
            self._received = b""
            self._server.answered += bool(json.loads(content)["messages"])
            self._transport.write(_HEAD % len(_BODY) + _BODY)


@contextlib.contextmanager
def quick_server() -> Generator[QuickServer]:
    """Serve Chat Completions on a free loopback port, in a thread."""
    quick = QuickServer()
    with contextlib.closing(asyncio.new_event_loop()) as loop:
        opening = loop.create_server(lambda: _Connection(quick), "127.0.0.1", 0, backlog=2048)
        with contextlib.closing(loop.run_until_complete(opening)) as server:
            quick.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
            thread = threading.Thread(target=loop.run_forever)
            thread.start()
            try:
                yield quick
            finally:
                loop.call_soon_threadsafe(loop.stop)
                thread.join()
