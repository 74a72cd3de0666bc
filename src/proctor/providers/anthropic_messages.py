"""Anthropic's Messages API, its batches, and signing in with an identity token from AWS."""

import contextlib
from collections import defaultdict
from collections.abc import AsyncGenerator, Mapping, Sequence
from datetime import datetime
from typing import Any

import anthropic
import httpx2

from proctor.config import federation
from proctor.config.models import ModelConfig
from proctor.core.errors import clip
from proctor.core.files import Json
from proctor.core.replies import Completion, Ending, Image, Message, Thought, ToolRequest, Usage
from proctor.providers import anthropic_usage, awake, prompt_cache, schemas, tool_calls
from proctor.providers.base import ProviderError, Request, TryAgain, Unusable
from proctor.providers.failures import BadBody
from proctor.providers.jobs import Jobs, Results, json_lines
from proctor.providers.usage import nested, tokens
from proctor.providers.wire import SdkWire, body_params, joined, origin

ENDINGS: dict[str | None, Ending] = {
    "max_tokens": "truncated",
    "model_context_window_exceeded": "truncated",
    "pause_turn": "truncated",
    "server_timeout": "truncated",
    "refusal": "refused",
}
# The SDK's API version answers 400 to these settings. The older version still takes them.
SAMPLING = {"temperature", "top_p", "top_k"}
SAMPLING_VERSION = "2023-06-01"
REDACTED = "redacted_thinking"
USUAL_ORDER = ("thinking", "text", "tool_use")
BATCHES = "/v1/messages/batches"
OUTCOMES = ("succeeded", "errored", "canceled", "expired")
STATUSES = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
}
AUDIENCE = "https://api.anthropic.com"
CHECK_RULE = "Check the federation rule, its issuer, and the service account's workspace."


class MessagesAssembly:
    def __init__(self) -> None:
        self._message: Json = {}
        self._usage: Json = {}
        self._blocks: dict[int, Json] = {}
        self._places = tool_calls.BlockPlaces()
        self._pieces: dict[tuple[int, str], list[str]] = defaultdict(list)

    @property
    def has_output(self) -> bool:
        return bool(self._blocks or self._pieces)

    def add(self, event: Json) -> bool:
        match event.get("type"):
            case "content_block_delta":
                for field in ("text", "thinking", "signature", "partial_json"):
                    if piece := event["delta"].get(field):
                        place = self._places.of(event.get("index"), field == "partial_json")
                        self._pieces[place, field].append(piece)
            case "content_block_start":
                self._blocks[self._places.begin(event.get("index"))] = event["content_block"]
            case "message_start":
                self._message = event["message"]
                # The output count here is a placeholder; only a message_delta has the real one.
                self._usage = (self._message.get("usage") or {}) | {"output_tokens": None}
            case "message_delta":
                self._message |= event["delta"]
                counts = event.get("usage") or {}
                self._usage |= {key: value for key, value in counts.items() if value is not None}
                return bool(self._message.get("stop_reason"))  # A gateway may end the stream here.
        return event.get("type") == "message_stop"

    def body(self) -> Json:
        blocks = {index: dict(block) for index, block in self._blocks.items()}
        for (index, field), pieces in self._pieces.items():
            block = blocks.setdefault(index, {"type": field})
            block[field] = joined([block.get(field), *pieces])
            if field == "partial_json":
                block["input"] = tool_calls.parsed(block.pop(field))
        return self._message | {"content": list(blocks.values()), "usage": self._usage}


class Messages(SdkWire):
    assembly = MessagesAssembly
    path = "/v1/messages"
    client: anthropic.AsyncAnthropic
    stream_class = anthropic.AsyncStream[object]

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        self._params = body_params(config, "max_tokens")
        headers = {}
        if betas := self._params.pop("betas", None):
            headers["anthropic-beta"] = betas if isinstance(betas, str) else ",".join(betas)
        if SAMPLING & self._params.keys():
            headers["anthropic-version"] = SAMPLING_VERSION
        prefix = "beta." if betas else ""
        self.plain_operation = f"{prefix}messages.create"
        self.stream_operation = f"{prefix}messages.stream"
        self._federated = config.is_federated
        self._refusals = 0
        self.client = anthropic.AsyncAnthropic(
            api_key=None if self._federated else config.api_key() or "none",
            credentials=_credentials() if self._federated else None,
            base_url=config.url and config.url.removesuffix("/v1"),
            **self.client_options(headers),
        )

    @contextlib.asynccontextmanager
    async def exchange(self, request: Request) -> AsyncGenerator[awake.Timeout]:
        """Retry the first 401 of a federated sign-in, with a new token."""
        refusals_before = self._refusals
        client = self.client
        try:
            async with super().exchange(request) as silence:
                yield silence
        except Unusable as error:
            if not self._federated or error.details.get("status_code") != 401:
                raise
            self._refusals += 1
            if client is self.client:
                # Older SDKs keep a refused token when their retries are off. A copy has none.
                self.client = client.copy(credentials=client.credentials, base_url=client.base_url)
            if refusals_before:
                raise
            raise TryAgain("The access token was refused", details=error.details) from error
        self._refusals = 0

    def failure(self, error: Exception) -> ProviderError:
        return _sign_in_failure(error) or super().failure(error)

    def payload(self, messages: Sequence[Message]) -> Json:
        turns = [*map(_turn, tool_calls.grouped(messages))]
        payload: Json = {"model": self.config.model_name, "messages": turns, **self._params}
        payload = prompt_cache.marked(payload, messages, self.config)
        if tools := self.config.function_tools:
            ours = [
                {"name": t.name, "description": t.description, "input_schema": t.parameters}
                for t in tools
            ]
            payload["tools"] = tool_calls.beside(payload.get("tools"), ours)
        if schema := self.config.output_schema:
            if schemas.spares_tools(self.config) and (adapted := schemas.for_anthropic(schema)):
                wanted = {"format": {"type": "json_schema", "schema": adapted}}
                payload["output_config"] = (payload.get("output_config") or {}) | wanted
            else:
                messages = schemas.in_words(schema, messages)
        if system := joined([m.content for m in messages if m.role == "system"], "\n\n"):
            payload["system"] = system
        return payload | ({"stream": True} if self.streams else {})

    def read(self, body: Json) -> Completion:
        if body.get("content") is None:
            raise BadBody("The response holds no content", body)
        reason = body.get("stop_reason")
        if reason == "schema_enforcement_failed":  # Anthropic says to discard such a reply.
            raise BadBody(f"The provider broke off the reply ({reason})", body)
        text, thinking = (
            [block.get(kind) for block in body["content"] if block.get("type") == kind]
            for kind in ("text", "thinking")
        )
        explanation = (body.get("stop_details") or {}).get("explanation")
        return Completion(
            text=joined([joined(text), explanation], "\n"),
            reasoning=joined(thinking, "\n\n") or None,
            thoughts=tuple(filter(None, map(_thought, body["content"]))),
            tool_requests=_requests(body["content"]),
            ending=ENDINGS.get(reason, "complete"),
            finish_reason=reason,
        )

    def origin(self, body: Json) -> Json:
        tiers = (nested(body, "usage", key) for key in ("service_tier", "speed", "inference_geo"))
        source = origin(body.get("model"), None, *tiers)
        source["tiers"] += anthropic_usage.advisor_tiers(body.get("usage"), self.config)
        return source

    def usage(self, body: Json) -> Usage | None:
        return anthropic_usage.total(body.get("usage"))

    def billed(self, body: Json) -> float | None:
        if (stated := super().billed(body)) is not None:
            return stated
        return anthropic_usage.bill(body.get("usage"), self.config, self.origin(body)["tiers"])


def _thought(block: Json) -> Thought | None:
    """Return the thinking to send back. A cut-off block has no signature, and would be refused."""
    if block.get("type") == REDACTED:
        return Thought(id=REDACTED, signature=block.get("data"))
    if block.get("type") == "thinking" and block.get("signature"):
        return Thought(content=joined([block.get("thinking")]), signature=block["signature"])
    return None


def _requests(blocks: list[Json]) -> tuple[ToolRequest, ...]:
    blocks = [b for b in blocks if b.get("type") != "text" or joined([b.get("text")]).strip()]
    kinds = ["thinking" if block.get("type") == REDACTED else block.get("type") for block in blocks]
    whole = tool_calls.verbatim("content", blocks, kinds, USUAL_ORDER)
    calls = [block for block in blocks if block.get("type") == "tool_use"]
    return tuple(
        tool_calls.tool_request(c.get("id"), c["name"], c.get("input"), whole if place == 0 else {})
        for place, c in enumerate(calls)
    )


def _turn(messages: list[Message]) -> Json:
    first = messages[0]
    blocks = [block for message in messages for block in _blocks(message)]
    if blocks == [{"type": "text", "text": first.content}]:
        return first.plain
    return {"role": "user" if first.role == "tool" else first.role, "content": blocks}


def _blocks(message: Message) -> list[Json]:
    if message.role == "tool":
        result = {"type": "tool_result", "tool_use_id": tool_calls.answered(message).id}
        return [result | {"content": tool_calls.result_text(message), "is_error": message.is_error}]
    calls = [*map(_block, message.tool_requests)]
    if whole := tool_calls.kept_verbatim("content", message):
        # Keep a call's other fields: they name the caller if the provider's own code made it.
        return [b | calls.pop(0) if b.get("type") == "tool_use" else b for b in whole]
    signed = [thought for thought in message.thoughts if thought.signature]
    return [*map(_block, [*signed, *tool_calls.said(message)]), *calls]


def _block(part: Thought | ToolRequest | Image | str) -> Json:
    match part:
        case ToolRequest():
            given = tool_calls.arguments_object(part)
            return {"type": "tool_use", "id": part.id, "name": part.name, "input": given}
        case Thought() if part.id == REDACTED:
            return {"type": REDACTED, "data": part.signature}
        case Thought():
            return {"type": "thinking", "thinking": part.content, "signature": part.signature}
        case Image():
            source = {"type": "base64", "media_type": part.media_type, "data": part.data}
            return {"type": "image", "source": source}
    return {"type": "text", "text": part}


class Batches(Jobs[Messages]):
    operation = "messages.batches.create"
    max_items = 100_000
    max_bytes = 240_000_000

    async def create(self, payloads: Mapping[str, Json], tag: str) -> str:
        body = {"requests": [{"custom_id": item, "params": p} for item, p in payloads.items()]}
        return await self.start(self.wire.post, body, BATCHES)

    async def find(self, tag: str, size: int, since: float) -> list[str]:
        """List every batch of the right size and age, since Anthropic's batches have no label."""
        found: list[str] = []
        path = f"{BATCHES}?limit=100"
        while True:
            page = await self.call("messages.batches.list", self.wire.get, path, "data")
            recent = [
                batch
                for batch in page["data"]
                if datetime.fromisoformat(batch["created_at"]).timestamp() >= since
            ]
            found += [b["id"] for b in recent if sum(b["request_counts"].values()) == size]
            if not page.get("has_more") or len(recent) < len(page["data"]):
                return found[::-1]
            path = f"{BATCHES}?limit=100&after_id={recent[-1]['id']}"

    async def poll(self, job: str) -> Results | None:
        path = f"{BATCHES}/{job}"
        state = "processing_status"
        batch = await self.call("messages.batches.retrieve", self.wire.get, path, state)
        if batch[state] != "ended":
            return None
        results: Results = {}
        size = sum(tokens(batch, "request_counts", kind) for kind in OUTCOMES)
        for line in await self.call("messages.batches.results", self._download, path, size):
            match line["result"]:
                case {"type": "succeeded", "message": message}:
                    results[line["custom_id"]] = {"status": 200, "body": message}
                case {"type": "errored", "error": error}:
                    status = STATUSES.get(error.get("error", error).get("type"), 500)
                    results[line["custom_id"]] = {"status": status, "body": error}
                case result:
                    body = {"error": {"message": f"The batch's request was {result['type']}"}}
                    results[line["custom_id"]] = {"status": 408, "body": body}
        return results

    async def delete(self, job: str) -> None:
        await self.call("messages.batches.delete", self.wire.client.messages.batches.delete, job)

    async def _download(self, path: str, at_least: int) -> list[Any]:
        """Fetch results by path, since `results_url` would bypass a gateway in `base_url`."""
        response = await self.wire.client.get(f"{path}/results", cast_to=httpx2.Response)
        return json_lines(response.content, at_least)


def _credentials() -> anthropic.WorkloadIdentityCredentials:
    """Sign in with an identity token from AWS. The SDK caches and renews the access token."""
    ids: Json = federation.identifiers()
    return anthropic.WorkloadIdentityCredentials(identity_token_provider=_identity_token, **ids)


def _identity_token() -> str:
    """Get an identity token from AWS. The SDK calls this in a thread, for each sign-in."""
    import boto3
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        sts = boto3.Session().client("sts", region_name="us-east-1")
        token = sts.get_web_identity_token(
            Audience=[AUDIENCE], SigningAlgorithm="RS256", DurationSeconds=900
        )
    except (BotoCoreError, ClientError) as error:
        raise Unusable(
            f"Cannot sign in: AWS gave no identity token ({clip(str(error))}). Check the AWS "
            "credentials, outbound federation and the role's sts:GetWebIdentityToken permission."
        ) from None
    return str(token["WebIdentityToken"])


def _sign_in_failure(error: BaseException) -> ProviderError | None:
    """Explain a failed sign-in. The SDK wraps `_identity_token`'s error as a connection error."""
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, Unusable):
            return Unusable(str(cause))
        cause = cause.__cause__
    if not isinstance(error, anthropic.WorkloadIdentityError):
        return None
    said = f"Cannot sign in: {clip(str(error)).rstrip('.')}."
    status = error.status_code or 0
    if isinstance(error, anthropic.APIConnectionError) or status in (408, 429) or status >= 500:
        return TryAgain(said)
    return Unusable(f"{said} {CHECK_RULE}")
