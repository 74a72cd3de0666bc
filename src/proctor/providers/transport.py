"""The connections under every SDK. They are aiohttp's, which takes a third of httpcore's CPU."""

import contextlib
import socket
import ssl
import urllib.request
from collections.abc import AsyncIterator, Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

import aiohttp
import httpx2
from aiohttp.abc import AbstractStreamWriter
from yarl import URL

from proctor.core.errors import ProctorError
from proctor.providers.base import Request

CONNECT_SECONDS = 30
"""There is no read timeout. The caller times silence, and can tell a slow reply from a dead one."""
IDLE_SECONDS = 1
"""How long an idle connection is kept.

Some servers close one after two seconds, and a request that is sent just then is a lost call.
"""
LONGEST_HEADER = 100_000
OWN_HEADERS = ("host", "content-length", "transfer-encoding", "accept-encoding", "connection")
"""The request headers that aiohttp sets itself."""


@dataclass
class Watch:
    """Sees the HTTP requests that are made for one call."""

    request: Request
    on_bytes: Callable[[], None]
    sends: int = 0
    responses: list[aiohttp.ClientResponse] = field(default_factory=list)

    async def sent(self) -> None:
        self.sends += 1
        await self.request.on_send()

    def close(self) -> None:
        """Close any response that was left open, as Gemini's SDK does when a stream fails.

        Until it is closed, the server may go on writing, and billing, a reply that nobody reads.
        """
        while self.responses:
            self.responses.pop().release()


watching: ContextVar[Watch] = ContextVar("watching")


class Connections(httpx2.AsyncBaseTransport):
    """The connections to one provider. What fails is raised as httpx's error, as SDKs expect."""

    def __init__(self, address: str) -> None:
        """Check the network's settings. Later, a bad one would pass for an outage."""
        url = URL(address)
        self._proxy = _proxy_for(url)
        self._tls = tls() if url.scheme == "https" else True

    async def send(
        self, method: str, url: URL, headers: Mapping[str, str], content: bytes
    ) -> "Response":
        """Send a request, and return once the response has begun."""
        watch = watching.get()
        if watch.sends:
            await watch.request.on_resend()
        if not content:
            await watch.sent()
        try:
            response = await self._session.request(
                method, url, headers=headers, data=_Content(content, watch) if content else None
            )
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise httpx2.ConnectError(str(error)) from error
        except aiohttp.ClientHttpProxyError as error:  # Its own text may quote a password.
            raise httpx2.ProxyError(f"The proxy answered {error.status} {error.message}") from None
        except aiohttp.ClientError as error:
            raise httpx2.NetworkError(str(error) or type(error).__name__) from error
        watch.responses.append(response)
        watch.on_bytes()
        return Response(response, watch.on_bytes)

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        url, headers = addressed(request)
        response = await self.send(request.method, url, headers, await request.aread())
        return response.for_sdk()

    async def aclose(self) -> None:
        if "_session" in vars(self):
            await self._session.close()

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        """The session is made on first use, since it needs a running event loop."""
        connector = aiohttp.TCPConnector(
            ssl=self._tls, limit=0, keepalive_timeout=IDLE_SECONDS, socket_factory=_kept_alive
        )
        return aiohttp.ClientSession(
            connector=connector,
            proxy=self._proxy,
            timeout=aiohttp.ClientTimeout(connect=CONNECT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            max_line_size=LONGEST_HEADER,
            max_field_size=LONGEST_HEADER,
        )


def addressed(request: httpx2.Request) -> tuple[URL, dict[str, str]]:
    """Return where an SDK's request goes, and its headers."""
    url = URL(str(request.url), encoded=True)
    headers = {name: value for name, value in request.headers.items() if name not in OWN_HEADERS}
    return url, headers


class Response(httpx2.AsyncByteStream):
    """A response. It reports each chunk, since the SDKs drop pings and SSE comments."""

    def __init__(self, response: aiohttp.ClientResponse, on_bytes: Callable[[], None]) -> None:
        self.status = response.status
        self._response = response
        self._on_bytes = on_bytes

    async def read(self) -> bytes:
        chunks = []
        while chunk := await self._next_chunk():
            chunks.append(chunk)
        return b"".join(chunks)

    def for_sdk(self) -> httpx2.Response:
        headers = httpx2.Headers(self._response.raw_headers)
        headers.pop("content-encoding", None)  # aiohttp has undone it.
        return httpx2.Response(self.status, headers=headers, stream=self)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        """Yield the body in chunks. The caller must not await anything else between two of them.

        If the connection breaks, aiohttp drops what is unread, which may be the end of a reply.
        """
        while chunk := await self._next_chunk():
            yield chunk

    async def aclose(self) -> None:
        self._response.release()

    async def _next_chunk(self) -> bytes:
        try:
            chunk = await self._response.content.readany()
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError) as error:
            raise httpx2.ReadError("The connection broke before the response ended") from error
        self._on_bytes()
        return chunk


class _Content(aiohttp.Payload):
    """A request's body, which reports when it has left."""

    def __init__(self, content: bytes, watch: Watch) -> None:
        super().__init__(content, content_type="application/json")
        self._content = content
        self._watch = watch

    @property
    def size(self) -> int:
        return len(self._content)

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        return self._content.decode(encoding, errors)

    async def write(self, writer: AbstractStreamWriter) -> None:
        await writer.write(self._content)
        await self._watch.sent()


def _kept_alive(address: Any) -> socket.socket:
    """Make a socket with TCP keep-alive. Routers drop an idle one, and a paid reply with it."""
    family, kind, protocol, _, _ = address
    connection = socket.socket(family, kind, protocol)
    with contextlib.suppress(OSError):
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        idle = getattr(socket, "TCP_KEEPIDLE", None) or vars(socket).get("TCP_KEEPALIVE", 0)
        connection.setsockopt(socket.IPPROTO_TCP, idle, 60)
    return connection


@cache
def tls() -> ssl.SSLContext:
    try:
        return httpx2.create_ssl_context()
    except OSError as error:
        raise ProctorError(
            f"Cannot load the certificates: {error.strerror}. Check SSL_CERT_FILE and SSL_CERT_DIR."
        ) from None


def _proxy_for(url: URL) -> URL | None:
    """Return the proxy that the environment names. aiohttp would look it up for every request."""
    proxies = urllib.request.getproxies()
    named = proxies.get(url.scheme) or proxies.get("all")
    if not named or urllib.request.proxy_bypass(f"{url.host}:{url.port}"):
        return None
    with contextlib.suppress(ValueError):  # Its text may quote a password.
        proxy = URL(named if "://" in named else f"http://{named}")
        if proxy.scheme in ("http", "https") and proxy.host:
            return proxy
    raise ProctorError(
        "Cannot use the proxy in HTTPS_PROXY, HTTP_PROXY or ALL_PROXY. Write it as "
        "http://host:port, or name the provider's host in NO_PROXY."
    )
