"""The gateway's HTTP server. Import this only to open one, since aiohttp is slow to import."""

import asyncio
import contextlib
import logging
import os
import secrets
import socket
from collections import Counter
from collections.abc import AsyncGenerator, Callable, Mapping
from typing import NoReturn

from aiohttp import web

from proctor.calls.client import ModelClient
from proctor.calls.stop import Stopped
from proctor.core.context import NoReply
from proctor.core.errors import ProctorError, clip
from proctor.core.files import MB
from proctor.core.gateway import LOOPBACK, Address, Served
from proctor.core.replies import Reply
from proctor.gateway import requests
from proctor.gateway.purchases import Books, Claim, Purchase, Purchases
from proctor.gateway.requests import Refusal
from proctor.gateway.routes import COMPLETIONS, ROUTES, route_of
from proctor.providers.relay import EVENT_STREAM, JSON, HandedBack

MAX_BODY = 100 * MB
BACKLOG = 2048
FORWARDED_HEADERS = ("anthropic-beta", "anthropic-version", "openai-beta")
"""The headers that shape a reply. No other is passed on."""
MOST_NOTICES = 20

# It would print a traceback for each client that speaks bad HTTP.
_QUIET = logging.Logger(__name__, logging.CRITICAL)


class Gateway:
    """Serves the models of some clients to another program, and records each call."""

    def __init__(
        self,
        clients: Mapping[str, ModelClient],
        books: Books,
        warn: Callable[[str], None] = lambda message: None,
    ) -> None:
        """`clients` are by role. `warn` is given each refusal or notice of the gateway's, once."""
        self.purchases = Purchases(books)
        self.refusals = Counter[str]()
        self.adds_settings = False
        """Whether each request gets its config's settings."""
        self._replies: dict[str, Reply] = {}
        self._clients = clients
        self._warn = warn
        self._key = f"sk-proctor-{secrets.token_hex(20)}"
        self._refused_call: str | None = None
        """Why a request to a model was last refused."""
        self._has_mentioned_cap = False
        self._handlers: set[asyncio.Task[object]] = set()

    @contextlib.asynccontextmanager
    async def open(self, host: str = LOOPBACK, port: int = 0) -> AsyncGenerator[Address]:
        """Serve while the block runs. Afterwards, wait for the replies in flight and keep them.

        If a request cannot be answered, as at the spend cap, its client is left waiting, the block
        is cancelled, and NoReply is raised. So the block must end its program in a `finally`.
        ProctorError is raised if all its calls were refused, since its result then means nothing.
        """
        application = web.Application(client_max_size=MAX_BODY)
        application.router.add_route("*", "/{path:.*}", self._handle)
        runner = web.AppRunner(
            application, handler_cancellation=True, access_log=None, logger=_QUIET
        )
        with _listening(host, port) as listener:
            await runner.setup()
            try:
                await web.SockSite(runner, listener, backlog=BACKLOG).start()
                async with self.purchases.failed.guard():
                    port = listener.getsockname()[1]
                    models = {role: _served(client) for role, client in self._clients.items()}
                    yield Address(host, port, self._key, models, self._replies, self._handlers)
            except Stopped:
                if not self.purchases.failed.thrown:
                    raise
            finally:
                for handler in self._handlers:
                    handler.cancel()
                await runner.cleanup()
                await self.purchases.finish()
        if self.purchases.failed.thrown:
            raise NoReply(self.purchases.reason)
        if self._refused_call and not self.purchases.has_begun:
            raise ProctorError(f"No request reached a model. {self._refused_call}")

    async def _handle(self, request: web.Request) -> web.StreamResponse:
        handler = asyncio.current_task()
        assert handler
        self._handlers.add(handler)
        try:
            return await self._route(request)
        except Refusal as refusal:
            if request.path in ROUTES:
                self._refused_call = str(refusal)
            return self._refuse(refusal)
        except (ConnectionError, web.RequestPayloadError):  # The client has left.
            raise
        except Exception as error:
            self.purchases.crash(error)
            await _until_closed()
        finally:
            self._handlers.remove(handler)

    async def _route(self, request: web.Request) -> web.StreamResponse:
        self._check_key(request)
        if (request.method, request.path) == ("GET", "/v1/models"):
            return self._models()
        route = ROUTES.get(request.path)
        if not route or request.method != "POST":
            wanted = clip(f"{request.method} {request.path}", 80)
            raise Refusal(404, "not_found", f"Proctor's gateway does not serve {wanted}.")
        try:
            asked = requests.read(route, await request.read(), self._clients)
            if self.adds_settings:
                requests.add_settings(asked)
            self._mention_missing_cap(asked)
            with self.purchases.claim(asked) as claim:
                found = self.purchases.find(asked, claim.name, _forwarded(request))
                delivery = Delivery(request, claim, bool(asked.body.get("stream")), self._replies)
                return await delivery.send(found)
        except web.HTTPRequestEntityTooLarge:
            message = f"The request is over the gateway's limit of {MAX_BODY // MB} MB."
            raise Refusal(413, "request_too_large", message) from None
        except RecursionError:
            raise Refusal(400, "invalid_json", "The request is nested too deeply.") from None

    def _mention_missing_cap(self, asked: requests.Asked) -> None:
        """Say why a small request reserves so much. The user may not know that it is sent."""
        if self._has_mentioned_cap or asked.has_output_cap or not asked.client.gate.has_hard_cap:
            return
        self._has_mentioned_cap = True
        cure = "give the config a max_output_tokens"
        if asked.route is COMPLETIONS:
            cure = "have the program send max_tokens"
        self._warn(
            "A request has no output cap, so --max-cost reserves the price of "
            f"{requests.models_cap(asked.client.config):,} tokens for it. To reserve less, {cure}."
        )

    def _check_key(self, request: web.Request) -> None:
        bearer = request.headers.get("authorization", "").rpartition(" ")[2]
        for given in (bearer, request.headers.get("x-api-key", "")):
            if secrets.compare_digest(given.encode(errors="replace"), self._key.encode()):
                return
        message = (
            "A request lacks the key that Proctor set in OPENAI_API_KEY and ANTHROPIC_API_KEY."
        )
        raise Refusal(401, "invalid_api_key", message)

    def _models(self) -> web.Response:
        """List the models, with the fields of both OpenAI's list and Anthropic's."""
        names = [*dict.fromkeys(client.config.model_name for client in self._clients.values())]
        models = [
            {"id": name, "object": "model", "created": 0, "owned_by": "proctor"}
            | {"type": "model", "display_name": name, "created_at": "1970-01-01T00:00:00Z"}
            for name in names
        ]
        page = {"has_more": False, "first_id": names[0], "last_id": names[-1]}
        return web.json_response({"object": "list", "data": models} | page)

    def _refuse(self, refusal: Refusal) -> web.Response:
        message = str(refusal)
        if message not in self.refusals and len(self.refusals) < MOST_NOTICES:
            self._warn(message)
        self.refusals[message] += 1
        error = {"type": "invalid_request_error", "code": refusal.code, "message": message}
        return web.json_response({"type": "error", "error": error}, status=refusal.status)


class Delivery:
    """Sends one client its answer. The end of a reply goes out only once the reply is synced."""

    def __init__(
        self, request: web.Request, claim: Claim, streams: bool, replies: dict[str, Reply]
    ) -> None:
        self._replies = replies
        self._request = request
        self._claim = claim
        self._content_type = EVENT_STREAM if streams else JSON
        self._response = web.StreamResponse(headers={"Content-Type": self._content_type})
        self._sent = 0
        """How many characters the client has had."""

    async def send(self, found: Reply | Purchase) -> web.StreamResponse:
        answer = await self._follow(found) if isinstance(found, Purchase) else found
        if answer is None:
            await _until_closed()
        if isinstance(answer, HandedBack):
            return await self._end(answer.text, answer.status, answer.content_type)
        assert answer.raw is not None
        self._replies[self._claim.name] = answer
        response = await self._end(answer.raw, 200, self._content_type)
        self._claim.is_delivered = True
        return response

    async def _follow(self, purchase: Purchase) -> Reply | HandedBack | None:
        """Forward a stream's events as they come, and return how the purchase ends."""
        relay = purchase.relay
        events = relay.events
        forwarded = 0
        while True:
            relay.changed.clear()
            if purchase.task.done() and not purchase.task.result():
                return None
            if relay.events is not events and self._sent:
                self._break_off()
            events = relay.events
            if purchase.task.done():
                return purchase.task.result()
            if text := "".join(events[forwarded:]):
                forwarded = len(events)
                self._sent += len(text)
                await self._response.prepare(self._request)
                await self._response.write(text.encode())
            await relay.changed.wait()

    def _break_off(self) -> NoReturn:
        """Drop the connection, so that half a reply cannot pass for a whole one."""
        if transport := self._request.transport:
            transport.abort()
        raise asyncio.CancelledError

    async def _end(self, text: str, status: int, content_type: str) -> web.StreamResponse:
        rest = text[self._sent :].encode()
        if self._sent:
            await self._response.write_eof(rest)
            return self._response
        response = web.Response(body=rest, status=status, headers={"Content-Type": content_type})
        await response.prepare(self._request)
        await response.write_eof()
        return response


async def _until_closed() -> NoReturn:
    """Leave a client waiting until its program is stopped. An error would be scored as wrong."""
    while True:
        await asyncio.Event().wait()


def _served(client: ModelClient) -> Served:
    route = route_of(client.config)
    path = route.path if route else None
    return Served(client.config.model_name, path, client.config.context_window)


def _forwarded(request: web.Request) -> dict[str, str]:
    present = (name for name in FORWARDED_HEADERS if name in request.headers)
    return {name: ",".join(request.headers.getall(name)) for name in present}


def _listening(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=BACKLOG)
    except OSError as error:
        problem = os.strerror(error.errno) if error.errno and error.errno > 0 else "Unknown address"
        raise ProctorError(
            f"The gateway cannot listen on {host}, port {port}: {problem}. Choose another."
        ) from None
