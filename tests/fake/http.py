"""Just enough of an HTTP/1.1 server to misbehave in ways that a real one would not allow."""

import asyncio
import contextlib
import json
import threading
import time
from dataclasses import dataclass
from typing import NamedTuple


class Repeated(NamedTuple):
    """Many chunks, at little cost to the server."""

    event: dict
    times: int


def server_sent(event):
    name = f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""
    return f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()


@dataclass
class Exchange:
    at: float
    method: str
    path: str
    headers: dict
    content: bytes
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    def _head(self, status, headers):
        lines = [f"HTTP/1.1 {status} Status", *(f"{k}: {v}" for k, v in headers.items()), "", ""]
        self.writer.write("\r\n".join(lines).encode())

    def respond(self, body, status=200, headers=None, *, cut=False):
        is_json = not isinstance(body, bytes)
        data = json.dumps(body).encode() if is_json else body
        kind = "application/json" if is_json else "text/html"
        self._head(status, {"content-type": kind, "content-length": len(data), **(headers or {})})
        self.writer.write(data[: len(data) // 2] if cut else data)
        if cut:
            self.drop()

    def begin_stream(self, kind="text/event-stream"):
        self._head(200, {"content-type": kind, "transfer-encoding": "chunked"})

    def send_event(self, event):
        event, times = event if isinstance(event, Repeated) else (event, 1)
        data = event if isinstance(event, bytes) else server_sent(event)
        self.writer.write(b"%x\r\n%s\r\n" % (len(data), data) * times)

    def end_stream(self):
        self.writer.write(b"0\r\n\r\n")

    def drop(self):
        self.writer.close()

    async def hang(self):
        await self.reader.read()

    @property
    def client_left(self):
        return self.reader.at_eof() or self.writer.is_closing()


class Server:
    """Serves `self.handle` on a free loopback port, in a thread."""

    tls = None

    def __enter__(self):
        ready = threading.Event()
        self._thread = threading.Thread(target=asyncio.run, args=[self._serve(ready)], daemon=True)
        self._thread.start()
        ready.wait()
        return self

    def __exit__(self, *exception):
        self._loop.call_soon_threadsafe(self._closing.set)
        self._thread.join()

    async def _serve(self, ready):
        self._loop, self._closing = asyncio.get_running_loop(), asyncio.Event()
        server = await asyncio.start_server(
            self._connection, "127.0.0.1", 0, backlog=2048, ssl=self.tls
        )
        scheme = "https" if self.tls else "http"
        self.url = f"{scheme}://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        ready.set()
        await self._closing.wait()
        server.close()

    async def _connection(self, reader, writer):
        gone = (asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError)
        with contextlib.suppress(*gone), contextlib.closing(writer):
            while not writer.is_closing():
                first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
                headers = {k.lower(): v.strip() for k, _, v in (x.partition(":") for x in lines)}
                content = await reader.readexactly(int(headers.get("content-length", 0)))
                method, path, _ = first.split()
                await self.handle(
                    Exchange(time.monotonic(), method, path, headers, content, reader, writer)
                )
                await writer.drain()
