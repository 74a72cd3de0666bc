"""What Chat Completions and Responses share: the OpenAI SDK's client, and batches."""

import asyncio
import contextlib
import json
import os
import re
from collections.abc import AsyncGenerator, Mapping
from typing import Any

import httpx2
import openai
from pydantic_core import to_json
from yarl import URL

from proctor.config.models import ModelConfig
from proctor.config.pricing import WEB_SEARCH
from proctor.core.files import Json
from proctor.providers import transport
from proctor.providers.base import ProviderError, Rejected, Unusable
from proctor.providers.jobs import EVERY_ITEM, Jobs, MissingResults, Results, json_lines
from proctor.providers.usage import nested, tokens
from proctor.providers.wire import SdkWire

DONE = {"type": "[DONE]"}
HAS_RESULTS = ("completed", "expired", "cancelled")
SMALLER = "Lower batch_size in provider_config.yml, or run fewer tasks with --max-concurrency."
NEEDS_RESPONSES = re.compile(r"v1/responses|Responses API|not a chat model", re.IGNORECASE)


class OpenAIWire(SdkWire):
    client: openai.AsyncOpenAI
    stream_class = openai.AsyncStream[object]

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config)
        suffix = config.endpoint.model_suffix
        self.model = config.model_name.removesuffix(suffix) + suffix
        key = config.api_key() or "none"
        options = self.client_options(_withheld(config))
        self.client = openai.AsyncOpenAI(api_key=key, base_url=config.url, **options)
        self._address: tuple[URL, dict[str, str]] | None = None
        self._addressing = asyncio.Lock()

    async def post(self, payload: Json, path: str | None = None) -> Any:
        if path:
            return await super().post(payload, path)
        content = await self.post_bytes(to_json(payload), {})
        try:
            return json.loads(content)
        except ValueError:
            return content.decode(errors="replace")

    async def post_bytes(self, content: bytes, headers: Mapping[str, str]) -> bytes:
        """Send an unstreamed request directly, with the URL and headers that the SDK would use.

        The SDK would work out the same address and headers for each request, and that takes four
        times the CPU of sending it. Against a quick server, it would be half of the whole run.
        """
        url, usual_headers = self._address or await self._find_address()
        own_headers = {name.lower(): value for name, value in headers.items()}
        response = await self.connections.send("POST", url, usual_headers | own_headers, content)
        if response.status >= 300:
            await self._rehearse(response.for_sdk())  # The SDK raises its error for this response.
        return await response.read()

    async def _find_address(self) -> tuple[URL, dict[str, str]]:
        async with self._addressing:
            if not self._address:
                request = await self._rehearse(httpx2.Response(200))
                self._address = transport.addressed(request)
        return self._address

    async def _rehearse(self, response: httpx2.Response) -> httpx2.Request:
        """Run the SDK's `post` against a canned response. Return the request that it built."""
        stand_in = httpx2.AsyncClient(transport=httpx2.MockTransport(lambda _: response))
        client = self.client.with_options(http_client=stand_in)
        await client.post(self.path, body={}, cast_to=httpx2.Response)
        return response.request

    async def events(self, payload: Json) -> AsyncGenerator[Any]:
        """Yield a stream's events, and DONE for `[DONE]`.

        The SDK's own reader hides `[DONE]`, so a whole stream would look cut off. It also fails on
        a ping, and drops the usage in a chunk that has an error.
        """
        async with await self.open_stream(payload) as stream:
            response = stream.response
            response.headers["content-type"] = "text/event-stream"  # Some servers mislabel it.
            source: Any = aiter(httpx2.EventSource(response, max_event_size=None))
            async with contextlib.aclosing(source):
                async for event in source:
                    if event.data.startswith("[DONE]"):
                        yield DONE
                    elif event.data and event.event != "ping":
                        yield _unless_only_an_error(event.json(), response.request)

    def billed(self, body: Json) -> float | None:
        """Add the fee for the web searches that OpenAI ran for a response."""
        output = body.get("output")
        if self.config.provider not in ("openai", "azure") or not isinstance(output, list):
            return super().billed(body)
        stated = tokens(body, "tool_usage", "web_search", "num_requests")
        searches = stated or sum(map(_is_search, output))
        if not searches:
            return super().billed(body)
        cost = self.config.cost(self.usage(body), self.config.job_kind, self.origin(body)["tiers"])
        return cost.total + searches * WEB_SEARCH if cost and cost.total else None

    def failure(self, error: Exception) -> ProviderError:
        """Classify an error, and name the cure if the model needs the Responses API."""
        failure = super().failure(error)
        is_refusal = isinstance(failure, Rejected | Unusable)
        if not is_refusal or self.config.api_type == "responses":
            return failure
        if not NEEDS_RESPONSES.search(str(error)):
            return failure
        return Unusable(
            f"{self.config.model_name} refuses this request on Chat Completions. Set api_type: "
            f"responses in the config {self.config.name}, or add --set api_type=responses.",
            details=failure.details,
        )


def _unless_only_an_error(chunk: Any, request: httpx2.Request) -> Any:
    """Return a stream's chunk, or raise the error that it holds in place of any reply."""
    error = nested(chunk, "error")
    if error and not (chunk.get("usage") or chunk.get("choices")):
        raise openai.APIError(str(nested(error, "message") or error), request, body=error)
    return chunk


def _is_search(item: object) -> bool:
    """Return whether an item of a response is a web search. Opening a page is free."""
    is_call = nested(item, "type") == "web_search_call"
    return is_call and nested(item, "action", "type") in ("search", None)


def _withheld(config: ModelConfig) -> Json:
    """Return headers that stop the SDK from sending OPENAI_* variables to other vendors."""
    if config.provider == "openai" and not config.base_url:
        return {}
    custom = os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()
    names = [line.partition(":")[0].strip() for line in custom if ":" in line]
    headers: Json = dict.fromkeys(["OpenAI-Organization", "OpenAI-Project", *names], openai.omit)
    return headers | {"Authorization": f"Bearer {config.api_key() or 'none'}"}


class Batches(Jobs[OpenAIWire]):
    operation = "batches.create"
    max_items = 50_000
    max_bytes = 190_000_000

    async def create(self, payloads: Mapping[str, Json], tag: str) -> str:
        client = self.wire.client
        url = f"/v1{self.wire.path}"
        lines = "".join(
            json.dumps({"custom_id": item, "method": "POST", "url": url, "body": payload}) + "\n"
            for item, payload in payloads.items()
        )

        async def upload() -> str:
            file = (f"{tag}.jsonl", lines.encode())
            return (await client.files.create(file=file, purpose="batch")).id

        body = {
            "input_file_id": await self.call("files.create", upload),
            "endpoint": url,
            "completion_window": "24h",
            "metadata": {"proctor": tag},
        }
        return await self.start(self.wire.post, body, "/batches")

    async def find(self, tag: str, size: int, since: float) -> list[str]:
        path = "/batches?limit=100"
        while True:
            page = await self.call("batches.list", self.wire.get, path, "data")
            batches = page["data"]
            ours = [b["id"] for b in batches if (b.get("metadata") or {}).get("proctor") == tag]
            if ours or not page.get("has_more") or batches[-1]["created_at"] < since:
                return ours
            path = f"/batches?limit=100&after={batches[-1]['id']}"

    async def poll(self, job: str) -> Results | None:
        batch = await self.call("batches.retrieve", self._checked_batch, job)
        if batch["status"] == "failed":
            error = ((batch.get("errors") or {}).get("data") or [{}])[0]
            if error.get("code") == "token_limit_exceeded":
                error["message"] = f"{error.get('message')} {SMALLER}"
            return {EVERY_ITEM: {"status": 400, "body": {"error": error}}}
        if batch["status"] not in HAS_RESULTS:
            return None
        results = {}
        replies = tokens(batch, "request_counts", "completed")
        for kind, at_least in (("error", 0), ("output", replies)):
            if not (file := batch.get(f"{kind}_file_id")):
                continue
            for line in await self.call("files.content", self._download, file, at_least):
                response = line.get("response") or {"status_code": 500, "body": line}
                status = response["status_code"]
                body = response["body"]
                results[line["custom_id"]] = {"status": status, "body": body}
        return results

    async def delete(self, job: str) -> None:
        """Delete the batch's files. The batch itself cannot be deleted, and holds no content."""
        batch = await self.call("batches.retrieve", self.wire.get, f"/batches/{job}")
        for kind in ("output", "error", "input"):
            if file := batch.get(f"{kind}_file_id"):
                await self.call("files.delete", self.wire.client.files.delete, file)

    async def _checked_batch(self, job: str) -> Json:
        """Fetch a batch, and raise MissingResults if it has replies but no output file.

        Otherwise its requests would look unanswered, and would be bought again.
        """
        batch = await self.wire.get(f"/batches/{job}")
        replies = tokens(batch, "request_counts", "completed")
        if replies and batch["status"] in HAS_RESULTS and not batch.get("output_file_id"):
            raise MissingResults("The batch has ended with replies, but names no output file")
        return batch

    async def _download(self, file: str, at_least: int) -> list[Any]:
        return json_lines((await self.wire.client.files.content(file)).content, at_least)
