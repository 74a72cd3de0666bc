"""What the HTTP wire formats share.

A stream is put together into the body that a plain call would have returned, so each format has
one `read`, and the log holds the same thing either way.
"""

import asyncio
import contextlib
import logging
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping, Sequence
from typing import Any, Protocol, TypeVar

import httpx2

from proctor.config.kwargs import OUTPUT_CAPS
from proctor.config.models import ModelConfig
from proctor.core.files import Json
from proctor.core.replies import Completion, Message, Usage
from proctor.providers import awake, mending, refusals, transport
from proctor.providers.base import Blank, Hung, ProviderError, RateLimited, Request, TryAgain
from proctor.providers.failures import BadBody, BadToolCall, classify, require_key

T = TypeVar("T")

# How long to wait, once a reply is whole, for the usage and the end of the stream.
TRAILER_SECONDS = 10
# The service tiers, speeds and regions that have a price of their own.
TIERS = ("priority", "flex", "fast", "ultrafast", "us")


class Assembly(Protocol):
    """Puts a stream's events together into one body."""

    @property
    def has_output(self) -> bool:
        """Whether the model has begun to answer, so that a failure from here on may be billed."""

    def add(self, event: Any) -> bool:
        """Add an event, and return whether it marks the end of the reply."""

    def body(self) -> Json: ...


class Wire(ABC):
    assembly: type[Assembly]
    plain_operation: str
    stream_operation: str

    def __init__(self, config: ModelConfig) -> None:
        self.config = config
        self.streams = bool(config.kwargs.get("stream")) and not config.job_kind
        self.connections = transport.Connections(config.url or "")
        self.http = httpx2.AsyncClient(transport=self.connections, timeout=None)
        self._terms = refusals.Terms(self.streams, config.default_cap)
        """What the server is known to take, or else what the config asks for."""

    @abstractmethod
    def payload(self, messages: Sequence[Message]) -> Json: ...

    @abstractmethod
    async def post(self, payload: Json) -> Any: ...

    @abstractmethod
    def events(self, payload: Json) -> AsyncGenerator[Any]: ...

    @abstractmethod
    def read(self, body: Json) -> Completion:
        """Read the reply, without its usage. Raise BadBody if the body holds none."""

    @abstractmethod
    def usage(self, body: Json) -> Usage | None: ...

    def origin(self, body: Json) -> Json:
        """Return the body's `model`, `fingerprint` and `tiers`. By default, from OpenAI's keys."""
        return origin(body.get("model"), body.get("system_fingerprint"), body.get("service_tier"))

    @property
    def operation(self) -> str:
        return self.stream_operation if self.streams else self.plain_operation

    async def complete(self, request: Request) -> tuple[Completion, Json]:
        assembly = self.assembly()
        payload = request.payload or self.payload(request.messages)
        try:
            body = await self.fetch(payload, request, assembly)
        except BadToolCall as error:
            return self.refused_call(error), error.details
        return self.completion(body, begun=assembly.has_output), body

    def refused_call(self, error: BadToolCall) -> Completion:
        """Return the reply that an error about the model's own tool call stands for."""
        usage = error.usage or (None if error.maybe_billed else Usage())
        reply = error.as_reply(usage).model_copy(update={"billed": error.billed})
        return mending.mended(reply, self.config)

    async def fetch(self, payload: Json, request: Request, assembly: Assembly) -> Any:
        """Return the body of a reply. A stream is put together in `assembly`."""

        async def send(sent: Json, terms: refusals.Terms, is_repeat: bool) -> Any:
            if is_repeat:
                await request.on_refusal()
            return await self._send_once(sent, request, assembly, streams=terms.streams)

        return await self.past_refusals(payload, send)

    async def past_refusals(
        self, payload: Json, send: Callable[[Json, refusals.Terms, bool], Awaitable[T]]
    ) -> T:
        """Send a payload. If a setting that Proctor added is refused, amend that and send again.

        `send` gets the amended payload, its terms, and whether an earlier one was refused.
        """
        terms = first_terms = self._terms
        while True:
            sent = refusals.amended(payload, terms, self.config)
            try:
                outcome = await send(sent, terms, terms != first_terms)
                break
            except ProviderError as error:
                if not (next_terms := refusals.after(error, sent, terms, self.config)):
                    raise
            terms = next_terms
        if terms != first_terms:
            self._remember(terms)
        return outcome

    def is_refusal(self, error: ProviderError, payload: Json) -> bool:
        """Return whether an error refuses a setting that Proctor added to this payload."""
        first_terms = refusals.Terms(self.streams, self.config.default_cap)
        return refusals.after(error, payload, first_terms, self.config) is not None

    def _remember(self, terms: refusals.Terms) -> None:
        """Keep terms that the server took, so that later requests are not refused first."""
        known = self._terms
        cap = known.cap if terms.for_this_prompt else terms.cap
        self._terms = refusals.Terms(terms.streams, cap, terms.caches)
        if cap and known.cap and cap < known.cap:
            # Some servers show that a reply was cut off only by its having reached the cap.
            defaults = self.config.defaults
            lowered = {name: cap for name in OUTPUT_CAPS if name in defaults}
            self.config = self.config.with_defaults(defaults | lowered)
            warning = "%s: the server refused an output cap of %s tokens, so %s is sent."
            logging.getLogger(__name__).warning(warning, self.config.name, known.cap, cap)

    async def _send_once(
        self, payload: Json, request: Request, assembly: Assembly, *, streams: bool
    ) -> Any:
        try:
            async with self.exchange(request) as silence:
                if streams:
                    return await self._assemble(payload, assembly, silence, request.timeout)
                return await self.post(payload)
        except ProviderError as error:
            if not assembly.has_output:
                raise
            error.maybe_billed = True
            raise counted_as_try(error) from error.__cause__

    @contextlib.asynccontextmanager
    async def exchange(self, request: Request) -> AsyncGenerator[awake.Timeout]:
        """Time a call to the server, and let nothing but a ProviderError out."""
        try:
            async with awake.Timeout(request.timeout) as silence:
                watch = transport.Watch(request, on_bytes=silence.restart)
                token = transport.watching.set(watch)
                yield silence
        except ProviderError:
            raise
        except Exception as error:
            if silence.expired():
                message = f"The server sent nothing for {request.timeout:g} s"
                raise Hung(message, maybe_billed=watch.sends > 0) from None
            failure = self.failure(error)
            # The request never left, or it failed after a first part was delivered.
            if watch.sends != 1:
                failure.maybe_billed = watch.sends > 1
            raise failure from error
        finally:
            transport.watching.reset(token)
            watch.close()

    def failure(self, error: Exception) -> ProviderError:
        return classify(error, self.config)

    def completion(self, body: Any, *, begun: bool = False) -> Completion:
        """Read a body with status 200. If it holds no reply, raise an error that has its cost.

        `begun` says that a stream had sent some output before this body ended it.
        """
        if not isinstance(body, dict):
            bad_body = BadBody("The response is not the JSON object that the API promises", body)
            raise classify(bad_body, self.config)
        usage = self.usage(body)
        billed = self.billed(body)
        source = self.origin(body)
        try:
            fields = source | {"usage": usage, "billed": billed}
            if billed is not None and self._stated_bill(body) is None:
                cost = self.config.cost(usage, self.config.job_kind, source["tiers"])
                fields["fees"] = billed - cost.total if cost else 0.0
            if not (completion := self.read(body).model_copy(update=fields)).is_blank:
                return mending.mended(completion, self.config)
            failure: ProviderError = Blank()
        except ProviderError as error:
            failure = error
        except BadBody as error:
            failure = classify(error, self.config)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            bad_body = BadBody(f"The response has an unexpected shape: {error!r}", body)
            failure = classify(bad_body, self.config)
        failure.details.setdefault("body", body)
        failure.usage = usage
        failure.billed = billed
        failure.tiers = source["tiers"]
        failure.maybe_billed |= begun
        if isinstance(failure, BadToolCall):
            return self.refused_call(failure)
        if begun or failure.usage or self.config.job_kind == "batch":
            failure = counted_as_try(failure)
        raise failure

    def billed(self, body: Json) -> float | None:
        """Return the reply's cost, if that does not follow from its token counts."""
        return self._stated_bill(body)

    def _stated_bill(self, body: Json) -> float | None:
        endpoint = self.config.endpoint
        usage = body.get("usage")
        # With the user's own key at the vendor behind it, a router's bill is only its fee.
        if not isinstance(usage, dict) or usage.get("is_byok"):
            return None
        bill = usage.get(endpoint.bill_field)
        return bill * endpoint.bill_unit if isinstance(bill, int | float) else None

    async def _assemble(
        self, payload: Json, assembly: Assembly, silence: awake.Timeout, timeout: float
    ) -> Json:
        async with contextlib.aclosing(self.events(payload)) as events:
            async for event in events:
                if assembly.add(event):
                    break
            else:
                raise BadBody("The stream ended before its terminal marker", assembly.body())
            # The reply is whole and paid for. Nothing that goes wrong from here on may lose it.
            silence.cancel()
            with contextlib.suppress(Exception, asyncio.CancelledError):
                async with awake.Timeout(min(timeout, TRAILER_SECONDS)):
                    async for event in events:
                        assembly.add(event)
        return assembly.body()

    async def aclose(self) -> None:
        await self.http.aclose()


class SdkWire(Wire):
    """Calls OpenAI's or Anthropic's SDK by `post`, which takes any parameter and is quickest."""

    path: str
    client: Any
    stream_class: type

    def client_options(self, headers: Json) -> Json:
        options: Json = self.config.kwargs
        return {
            "default_headers": headers | (options.get("extra_headers") or {}),
            "default_query": options.get("extra_query"),
            "http_client": self.http,
            "max_retries": 0,
            "timeout": None,
        }

    async def get(self, path: str, key: str = "status") -> Json:
        return require_key(key, await self.client.get(path, cast_to=object))

    async def post(self, payload: Json, path: str | None = None) -> Any:
        return await self.client.post(path or self.path, body=payload, cast_to=object)

    async def post_bytes(self, content: bytes, headers: Mapping[str, str]) -> bytes:
        """Send the model a request that is JSON already, and return the whole response."""
        response = await self.open_bytes(content, headers)
        return await response.aread()

    async def open_bytes(self, content: bytes, headers: Mapping[str, str]) -> httpx2.Response:
        """Like `post_bytes`, but return once the response has begun."""
        response: httpx2.Response = await self.client.post(
            self.path,
            content=content,
            options={"headers": {"Content-Type": "application/json", **headers}},
            cast_to=httpx2.Response,
            stream=True,
        )
        return response

    async def open_stream(self, payload: Json) -> Any:
        return await self.client.post(
            self.path, body=payload, cast_to=object, stream=True, stream_cls=self.stream_class
        )

    async def events(self, payload: Json) -> AsyncGenerator[Any]:
        async with await self.open_stream(payload) as stream:
            async for event in stream:
                yield event


def counted_as_try(error: ProviderError) -> ProviderError:
    """Make a rate limit use up a try. Endless retries are safe only if they are free and paced."""
    if not isinstance(error, RateLimited):
        return error
    counted = TryAgain(str(error))
    vars(counted).update(vars(error))
    return counted


def origin(model: object, fingerprint: object, *tiers: object) -> Json:
    """Build the fields of a Completion that say what answered. The values may be of any type."""
    return {
        "model": model if model and isinstance(model, str) else None,
        "fingerprint": fingerprint if fingerprint and isinstance(fingerprint, str) else None,
        "tiers": tuple(tier for tier in TIERS if tier in tiers),
    }


def body_params(config: ModelConfig, cap: str | None = None) -> Json:
    """Return the config's part of a request body, with the output cap under the name `cap`."""
    return {cap if cap and key in OUTPUT_CAPS else key: value for key, value in config.body.items()}


def joined(pieces: Sequence[str | None], separator: str = "") -> str:
    """Join text, mending a character that was split between two pieces or left in half."""
    text = separator.join(filter(None, pieces))
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
