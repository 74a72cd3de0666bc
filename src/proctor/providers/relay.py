"""Sends another program's request as it is, and keeps the reply as it came."""

import asyncio
import contextlib
import json
import re
from collections.abc import AsyncGenerator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import httpx2

from proctor.core.files import Json
from proctor.core.replies import Completion, Message
from proctor.providers import awake
from proctor.providers.base import Blank, ProviderError, Rejected, Request, Unusable
from proctor.providers.failures import BadBody, BadToolCall, classify
from proctor.providers.wire import TRAILER_SECONDS, Assembly, SdkWire, counted_as_try

JSON = "application/json"
EVENT_STREAM = "text/event-stream"
DONE = {"type": "[DONE]"}
BAD_REQUEST = (400, 413, 422)

_EVENT_END = re.compile(rb"\r\n\r\n|\n\n|\r\r")
_DATA = re.compile(r"(?:^|(?<=\r))data: ?([^\r\n]*)", re.MULTILINE)


class HandedBack(Rejected):
    """The provider refused the request itself, so its answer goes back to the program."""

    status: int
    content_type: str
    text: str


@dataclass
class Relay:
    """The provider of one call. It makes one request at a time, with no retries."""

    wire: SdkWire
    body: Json
    content: bytes
    """The body, as it is sent."""
    headers: Mapping[str, str]
    added: Sequence[str]
    """The keys that Proctor has added to the body."""
    choices: int
    """How many replies the request asks for."""
    events: list[str] = field(default_factory=list)
    """The start of this try's stream, which may be forwarded. A try that fails gets a new list."""
    changed: asyncio.Event = field(default_factory=asyncio.Event)
    """Set whenever `events` grows or is replaced."""
    is_paid_for: bool = False
    """Whether a try is in flight, or has succeeded."""

    @property
    def streams(self) -> bool:
        return bool(self.body.get("stream"))

    @property
    def operation(self) -> str:
        return self.wire.stream_operation if self.streams else self.wire.plain_operation

    def payload(self, messages: Sequence[Message]) -> Json:
        return self.body

    async def complete(self, request: Request) -> tuple[Completion, Json]:
        assembly = self.wire.assembly()
        received: list[str] = []
        self.is_paid_for = True
        try:
            body = await self._fetch(request, assembly, received)
            completion = self._read(body, begun=assembly.has_output)
        except ProviderError as error:
            self.is_paid_for = False
            error.maybe_billed |= assembly.has_output
            if handed_back := self._handed_back(error, "".join(received)):
                raise handed_back from error
            self.events = []
            self.changed.set()
            if assembly.has_output:
                raise counted_as_try(error) from error.__cause__
            raise
        return completion.model_copy(update={"raw": "".join(received)}), body

    async def aclose(self) -> None:
        """The wire is shared, and its owner closes it."""

    async def _fetch(self, request: Request, assembly: Assembly, received: list[str]) -> Any:
        """Return the reply's body, and put its text in `received`."""
        async with self.wire.exchange(request) as silence:
            if not self.streams:
                content = await self.wire.post_bytes(self.content, self.headers)
                received.append(content.decode(errors="replace"))
                return json.loads(received[0])
            response = await self.wire.open_bytes(self.content, self.headers)
            async with contextlib.aclosing(_events(response)) as events:
                await self._forward(events, assembly, received)
                # The reply is whole and paid for. Nothing that goes wrong from here on may lose it.
                silence.cancel()
                with contextlib.suppress(Exception):
                    async with awake.Timeout(min(request.timeout, TRAILER_SECONDS)):
                        async for event in events:
                            self._add(event, assembly, received)
            return assembly.body()

    async def _forward(
        self, events: AsyncGenerator[str], assembly: Assembly, received: list[str]
    ) -> None:
        """Read a stream up to its terminal marker, and offer what comes before that.

        Nothing is offered until the model has begun, so that an early failure is retried unseen.
        """
        async for event in events:
            if self._add(event, assembly, received):
                return
            if assembly.has_output:
                self.events += received[len(self.events) :]
                self.changed.set()
        raise BadBody("The stream ended before its terminal marker", assembly.body())

    def _add(self, event: str, assembly: Assembly, received: list[str]) -> bool:
        """Take in one event, and return whether it ends the reply."""
        data = "\n".join(_DATA.findall(event))
        if not data or event.startswith("event: ping"):
            received.append(event)
            return False
        chunk = dict(DONE) if data.startswith("[DONE]") else json.loads(data)
        is_only_usage = chunk.get("usage") and not (chunk.get("choices") or chunk.get("error"))
        if not (is_only_usage and "stream_options" in self.added):
            received.append(event)
        if chunk.get("type") == "error" and "error" in chunk:
            raise BadBody("The stream reported an error", chunk)
        has_failed = bool(chunk.get("error"))
        has_ended = assembly.add(chunk)
        # An assembly follows only the first of several replies.
        return has_ended and (self.choices == 1 or has_failed or chunk == DONE)

    def _read(self, body: Any, *, begun: bool) -> Completion:
        """Read what the record needs of a reply. Even an empty one is for the program to judge."""
        try:
            completion = self.wire.completion(body, begun=begun)
        except Blank as blank:
            fields = self.wire.origin(body) | {"usage": blank.usage, "billed": blank.billed}
            completion = Completion(text="", **fields)
        update: Json = {"thoughts": ()}  # The program sends them back itself.
        if self.body.get("tools") and not completion.bad_call:
            update["tool_requests"] = self.wire.read(body).tool_requests
        return completion.model_copy(update=update)

    def _handed_back(self, error: ProviderError, received: str) -> HandedBack | None:
        """Return the answer for the program, if the error is about its own request."""
        cause = error.__cause__
        response = getattr(cause, "response", None)
        if isinstance(cause, Exception) and isinstance(response, httpx2.Response):
            # The wire's own verdict may be a cure for a config, which the request did not use.
            verdict = classify(cause, self.wire.config)
            status = response.status_code
            content_type = response.headers.get("content-type", JSON)
            received = response.text
        else:
            verdict = error
            status = 200
            content_type = EVENT_STREAM if self.streams else JSON
        is_setting = isinstance(verdict, Unusable) and verdict.is_about_setting
        is_refusal = isinstance(verdict, Rejected | BadToolCall)
        if not (is_refusal or (is_setting and status in (200, *BAD_REQUEST))):
            return None
        if is_setting and any(key in received for key in self.added):
            return None
        said = str(verdict).partition(" Mend that setting")[0]
        handed_back = HandedBack(said)
        vars(handed_back).update(vars(error))
        handed_back.status = status
        handed_back.content_type = content_type
        handed_back.text = self.wire.config.redact(received)
        return handed_back


async def _events(response: httpx2.Response) -> AsyncGenerator[str]:
    """Yield each server-sent event as it came, with the blank line that ends it."""
    pending = b""
    async for chunk in response.aiter_bytes():
        searched = max(len(pending) - 3, 0)
        pending += chunk
        start = 0
        for end in _EVENT_END.finditer(pending, searched):
            yield pending[start : end.end()].decode(errors="replace")
            start = end.end()
        pending = pending[start:]
    if pending:
        yield pending.decode(errors="replace")
