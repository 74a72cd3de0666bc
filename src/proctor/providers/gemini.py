"""The Gemini API."""

import base64
import re
from collections.abc import AsyncGenerator, Sequence
from itertools import chain, groupby
from typing import Any

import httpx2
from google import genai
from google.genai import types

from proctor.config.models import ModelConfig
from proctor.core.errors import ProctorError, clip
from proctor.core.files import Json
from proctor.core.replies import Completion, Ending, Image, Message, Thought, ToolRequest, Usage
from proctor.core.schema import validate
from proctor.providers import schemas, tool_calls, transport
from proctor.providers.base import ProviderError, Request, TryAgain, Unusable
from proctor.providers.failures import BadBody, bad_call_ending
from proctor.providers.usage import nested, tokens
from proctor.providers.wire import Wire, body_params, joined, origin

BLOCKS = ("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "LANGUAGE")
ENDINGS: dict[str, Ending] = dict.fromkeys((*BLOCKS, "ESCALATION"), "refused")
ENDINGS |= {"STOP": "complete", "MAX_TOKENS": "truncated", "CONTINUATION": "truncated"}
TOKEN = "continuation_token"
USAGE = "usage_metadata"
SIGNATURE = "thought_signature"
CALL = "function_call"
USUAL_ORDER = ("text", CALL)
BEFORE_GEMINI_3 = re.compile(r"gemini-[12]\.")


class GeminiAssembly:
    def __init__(self) -> None:
        self.checkpoint: Json | None = None
        """The body as it stood at the last continuation token."""
        self._model: str | None = None
        self._terminal = types.GenerateContentResponse()
        self._usage: types.GenerateContentResponseUsageMetadata | None = None
        self._texts: dict[bool, list[str | None]] = {True: [], False: []}
        self._signatures: dict[bool, Json] = {True: {}, False: {}}
        self._tool_parts: list[Json] = []

    @property
    def has_output(self) -> bool:
        return any(self._texts.values()) or bool(self._tool_parts)

    def add(self, event: types.GenerateContentResponse) -> bool:
        self._model = event.model_version or self._model
        self._usage = event.usage_metadata or self._usage
        candidate = event.candidates[0] if event.candidates else None
        for part in (candidate and candidate.content and candidate.content.parts) or ():
            if part.function_call or part.tool_call or part.tool_response or _is_code(part):
                self._tool_parts.append(part.model_dump(mode="json", exclude_none=True))
                continue
            self._texts[bool(part.thought)].append(part.text)
            if part.thought_signature:
                signature = base64.b64encode(part.thought_signature).decode()
                self._signatures[bool(part.thought)] = {SIGNATURE: signature}
        blocked = event.prompt_feedback and event.prompt_feedback.block_reason
        token = candidate and candidate.continuation_token
        terminal = bool(blocked or (candidate and candidate.finish_reason))
        if terminal or token:
            self._terminal = event
        if token:
            self.checkpoint = self.body()
        return terminal

    def body(self) -> Json:
        latest = {USAGE: self._usage, "model_version": self._model}
        body = as_json(self._terminal.model_copy(update=latest))
        parts = [
            {"text": joined(texts), "thought": thought} | self._signatures[thought]
            for thought, texts in self._texts.items()
            if texts
        ]
        candidate = _candidate(body) | {"content": {"parts": parts + self._tool_parts}}
        if self.checkpoint:
            candidate.setdefault(TOKEN, _candidate(self.checkpoint)[TOKEN])
        return body | {"candidates": [candidate]}


class Gemini(Wire):
    assembly = GeminiAssembly
    plain_operation = "models.generate_content"
    stream_operation = "models.generate_content_stream"

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        options: Json = config.kwargs
        extra_body = options.get("extra_body") or {}
        if extra_body and config.job_kind:
            raise ProctorError(f"Config {config.name}: a Gemini batch cannot carry extra_body.")
        params = body_params(config, "max_output_tokens")
        self._params = {key: value for key, value in params.items() if key not in extra_body}
        # The SDK adds the version itself. Preview models exist only on v1beta, which has them all.
        url, version = re.findall(r"^(.*?)(?:/(v1(?:alpha|beta)?))?$", config.url or "")[0]
        version = self._params.pop("api_version", version or "v1beta")
        # The engine runs the tools, so the SDK's own calling loop must not.
        self._params["automatic_function_calling"] = {"disable": True}
        validate(types.GenerateContentConfig, self._params, f"Config {config.name}")
        http_options = types.HttpOptions(
            base_url=url,
            api_version=version,
            headers=options.get("extra_headers"),
            extra_body=extra_body or None,
            httpx_async_client=self.http,
            # Otherwise the SDK loads the certificates twice more, for clients that go unused.
            client_args={"verify": transport.tls()},
            async_client_args={"ssl": transport.tls()},
            retry_options=types.HttpRetryOptions(attempts=1),
        )
        self.http.event_hooks["response"].append(_drop_comments)
        key = config.api_key() or "none"
        self.client = genai.Client(vertexai=False, api_key=key, http_options=http_options)

    def payload(self, messages: Sequence[Message]) -> Json:
        config: Json = dict(self._params)
        if tools := self.config.function_tools:
            ours = [
                {"name": t.name, "description": t.description}
                | {"parameters_json_schema": t.parameters}
                for t in tools
            ]
            declared = [{"function_declarations": ours}]
            config["tools"] = tool_calls.beside(config.get("tools"), declared)
        if schema := self.config.output_schema:
            # Older models refuse a JSON reply together with tools.
            if config.get("tools") and BEFORE_GEMINI_3.search(self.config.model_name):
                messages = schemas.in_words(schema, messages)
            else:
                config.pop("response_schema", None)
                config["response_mime_type"] = "application/json"
                config["response_json_schema"] = schemas.for_gemini(schema)
        if system := joined([m.content for m in messages if m.role == "system"], "\n\n"):
            config["system_instruction"] = system
        # A turn of function responses may hold nothing else.
        by_role = (groupby(turn, lambda m: m.role) for turn in tool_calls.grouped(messages))
        contents = [
            {
                "role": "model" if role == "assistant" else "user",
                "parts": [part for message in turn for part in _parts(message)],
            }
            for role, turn in chain.from_iterable(by_role)
        ]
        return {"model": self.config.model_name, "contents": contents, "config": config}

    async def complete(self, request: Request) -> tuple[Completion, Json]:
        """Follow a long reply's continuations. After a failure, the next try goes on from there.

        The SDK can follow them too, but it drops the paid parts when a later request fails.
        """
        parts = request.partial
        try:
            last = await self._last_part(request)
            body = _merged([*parts, last])
            return self.completion(body), body
        except ProviderError as error:
            # The engine takes a reported usage as the try's whole cost. If this failure's cost is
            # unknown, the paid parts are left to be charged with a later try.
            if parts and (error.usage or not error.maybe_billed):
                paid = _merged(parts)
                error.usage = error.usage or self.usage(paid)
                error.tiers = error.tiers or self.origin(paid)["tiers"]
                for part in parts:
                    part.pop(USAGE, None)
            raise

    async def _last_part(self, request: Request) -> Json:
        """Ask until the reply ends. The parts before the last are added to `request.partial`."""
        payload = request.payload or self.payload(request.messages)
        parts = request.partial
        follows = self._params.get("automatic_continuation") is not False
        while True:
            token = _candidate(parts[-1])[TOKEN] if parts else None
            config = payload["config"] | {"automatic_continuation": False, TOKEN: token}
            assembly = GeminiAssembly()
            try:
                body: Json = await self.fetch(payload | {"config": config}, request, assembly)
            except ProviderError:
                if follows and assembly.checkpoint:
                    parts.append(assembly.checkpoint)
                raise
            end = _candidate(body)
            unfinished = end.get("finish_reason") in (None, "CONTINUATION")
            if not (follows and unfinished and end.get(TOKEN, token) != token):
                return body
            parts.append(body)
            try:
                await request.on_resend()
            # The run is stopping, but the paid parts must still be charged.
            except Exception as error:
                raise TryAgain("The run stopped before the reply was whole") from error

    async def post(self, payload: Json) -> Json:
        return as_json(await self.client.aio.models.generate_content(**payload))

    async def events(self, payload: Json) -> AsyncGenerator[Any]:
        async for chunk in await self.client.aio.models.generate_content_stream(**payload):
            yield chunk

    def read(self, body: Json) -> Completion:
        candidate = _candidate(body)
        blocked = body.get("prompt_feedback", {}).get("block_reason")
        reason = blocked or candidate.get("finish_reason")
        if reason == "PUP_LIMITED_DISABLED":
            raise Unusable(
                f"Google has limited or disabled the account under its Prohibited Use Policy "
                f"({reason}). Contact Google, or use another account's key."
            )
        parts = candidate.get("content", {}).get("parts", [])
        text = joined([part.get("text") for part in parts if not part.get("thought")])
        thoughts = joined([part.get("text") for part in parts if part.get("thought")])
        ending: Ending = "refused" if blocked else ENDINGS.get(reason or "", "truncated")
        if bad_call := bad_call_ending(reason):
            bad_call = joined([bad_call, clip(candidate.get("finish_message", ""), 2000)], " ")
            ending = "complete"
        elif not reason or not (blocked or text or reason in ENDINGS):
            raise BadBody(f"The response holds no finished candidate ({reason})", body)
        return Completion(
            text=text,
            reasoning_summary=thoughts or None,
            thoughts=_thoughts(parts),
            tool_requests=_requests(parts),
            bad_call=bad_call,
            ending=ending,
            finish_reason=reason,
        )

    def origin(self, body: Json) -> Json:
        return origin(body.get("model_version"), None, nested(body, USAGE, "service_tier"))

    def usage(self, body: Json) -> Usage | None:
        usage: Any = body.get(USAGE)
        if not tokens(usage, "prompt_token_count"):
            return None
        thoughts = tokens(usage, "thoughts_token_count")
        return Usage(
            input=tokens(usage, "prompt_token_count")
            + tokens(usage, "tool_use_prompt_token_count"),
            output=tokens(usage, "candidates_token_count") + thoughts,
            reasoning=thoughts,
            cache_read=tokens(usage, "cached_content_token_count"),
        )


async def _drop_comments(response: httpx2.Response) -> None:
    """Remove SSE comments, which gateways send as keep-alives and the SDK cannot parse."""
    read = response.aiter_bytes

    async def without_comments() -> AsyncGenerator[bytes]:
        rest = b""
        async for chunk in read():
            *lines, rest = (rest + chunk).split(b"\n")
            yield b"".join(line + b"\n" for line in lines if not line.startswith(b":"))
        yield rest

    if response.headers.get("content-type", "").startswith("text/event-stream"):
        vars(response)["aiter_bytes"] = without_comments


def _candidate(body: Json) -> Json:
    first: Json = (body.get("candidates") or [{}])[0]
    return first


def _merged(bodies: list[Json]) -> Json:
    """Merge the bodies of a reply that took several requests, and add up their usage."""
    if len(bodies) == 1:
        return bodies[0]
    parts = [part for body in bodies for part in nested(_candidate(body), "content", "parts") or ()]
    usage: Json = {}
    for body in bodies:
        for key, value in body.get(USAGE, {}).items():
            usage[key] = value + usage.get(key, 0) if isinstance(value, int) else value
    candidate = _candidate(bodies[-1]) | {"content": {"parts": parts}}
    return bodies[-1] | {"candidates": [candidate], USAGE: usage}


def _thoughts(parts: list[Json]) -> tuple[Thought, ...]:
    """Return the signed parts, which a later turn sends back. Unsigned summaries are left out."""
    return tuple(
        Thought(
            kind="thinking" if part.get("thought") else "text",
            content=joined([part.get("text")]) if part.get("thought") else "",
            details=_signature(part),
        )
        for part in parts
        if part.get(SIGNATURE) and CALL not in part
    )


def _signature(part: Json) -> Json:
    """Return the part's signature, if any. The SDK writes bytes in base64's URL alphabet."""
    signature = part.get(SIGNATURE, "").replace("-", "+").replace("_", "/")
    return {SIGNATURE: signature} if signature else {}


def _is_code(part: types.Part) -> bool:
    return bool(part.executable_code or part.code_execution_result)


def _requests(parts: list[Json]) -> tuple[ToolRequest, ...]:
    parts = [part for part in parts if part.get("text") != "" or part.get(SIGNATURE)]
    kinds = [next((kind for kind in USUAL_ORDER if kind in part), None) for part in parts]
    whole = tool_calls.verbatim("parts", parts, kinds, USUAL_ORDER)
    calls = [(part[CALL], _signature(part)) for part in parts if CALL in part]
    return tuple(
        tool_calls.tool_request(
            call.get("id"),
            call["name"],
            call.get("args"),
            signature | (whole if place == 0 else {}),
        )
        for place, (call, signature) in enumerate(calls)
    )


def _call(request: ToolRequest) -> Json:
    call = {"id": request.id, "name": request.name, "args": tool_calls.arguments_object(request)}
    signed = {SIGNATURE: request.details[SIGNATURE]} if SIGNATURE in request.details else {}
    if tool_calls.REBUILT in request.details:
        signed = {SIGNATURE: tool_calls.NO_SIGNATURE}
    return {CALL: call} | signed


def _parts(message: Message) -> list[Json]:
    if message.role == "tool":
        request = tool_calls.answered(message)
        result = {"error" if message.is_error else "output": message.content}
        return [{"function_response": {"id": request.id, "name": request.name, "response": result}}]
    calls = [*map(_call, message.tool_requests)]
    if whole := tool_calls.kept_verbatim("parts", message):
        return [calls.pop(0) if CALL in part else part for part in whole]
    thinking: list[Json] = []
    marks: Json = {}
    for thought in message.thoughts:
        signed = {SIGNATURE: thought.details[SIGNATURE]} if SIGNATURE in thought.details else {}
        if thought.kind == "text":
            marks |= signed
        elif signed:
            thinking.append({"text": thought.content, "thought": True} | signed)
    said = [
        {"inline_data": {"mime_type": part.media_type, "data": part.data}}
        if isinstance(part, Image)
        else {"text": part} | marks
        for part in (message.parts if marks else tool_calls.said(message))
    ]
    return thinking + said + calls


def as_json(response: types.GenerateContentResponse) -> Json:
    added_by_sdk = {"sdk_http_response", "parsed"}
    return response.model_dump(mode="json", exclude_none=True, exclude=added_by_sdk)
