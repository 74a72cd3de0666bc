"""CPU for each chunk of 200 streams at once, beside each SDK's own typed stream."""

import argparse
import sys

from perf.bench import Bench, bench, report
from tests.fake import Act
from tests.fake.formats import format_of
from tests.fake.http import Repeated
from tests.fake.provider import UNCUT

STREAMS = 200
TYPED = f"""
import asyncio, sys
{{}}

async def read():
    return len([None async for _ in await {{}}])

async def main():
    await asyncio.gather(*(read() for _ in range({STREAMS})))

asyncio.run(main())
"""
OPENAI = "import openai; client = openai.AsyncOpenAI(base_url=sys.argv[1], api_key='none')"
HELLO = "model='m', messages=[{'role': 'user', 'content': 'Hello'}], stream=True"
# For each: its route, its keys in models.yml, a chunk as the vendor sends it, and the SDK's way.
WIRES = {
    "Chat Completions": (
        "/chat/completions",
        {"provider": "openai"},
        {"id": "chat-1", "object": "chat.completion.chunk", "created": 1, "model": "m"}
        | {"choices": [{"index": 0, "delta": {"content": " so"}, "finish_reason": None}]},
        TYPED.format(OPENAI, f"client.chat.completions.create({HELLO})"),
    ),
    "Responses": (
        "/responses",
        {"provider": "openai", "api_type": "responses"},
        {"type": "response.output_text.delta", "item_id": "msg_1", "output_index": 0}
        | {"content_index": 0, "delta": " so", "logprobs": [], "sequence_number": 1},
        TYPED.format(OPENAI, f"client.responses.create({HELLO.replace('messages', 'input')})"),
    ),
    "Anthropic": (
        "/messages",
        {"provider": "anthropic"},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": " so"}},
        TYPED.format(
            "import anthropic\n"
            "client = anthropic.AsyncAnthropic(base_url=sys.argv[1], api_key='none')",
            f"client.messages.create({HELLO}, max_tokens=1000)",
        ),
    ),
    "Gemini": (
        ":streamGenerateContent",
        {"provider": "gemini"},
        {"candidates": [{"content": {"role": "model", "parts": [{"text": " so"}]}}]}
        | {"usageMetadata": {"promptTokenCount": 9, "totalTokenCount": 9}, "modelVersion": "m"},
        TYPED.format(
            "import httpx2; from google import genai\n"
            "http = httpx2.AsyncClient(timeout=None, limits=httpx2.Limits(max_connections=None))\n"
            "options = {'base_url': sys.argv[1], 'httpx_async_client': http}\n"
            "client = genai.Client(vertexai=False, api_key='none', http_options=options)",
            "client.aio.models.generate_content_stream("
            "model='m', contents='Hello', config={'max_output_tokens': 1000})",
        ),
    ),
}


def cpu(b: Bench, wire: str, chunks: int) -> tuple[float, float]:
    """Of a whole Proctor run, and of the SDK."""
    route, entry, chunk, typed = WIRES[wire]
    events = format_of(route).events(Act(reasoning=None, usage=UNCUT))
    opening = 3 if wire == "Anthropic" else 1
    b.fake.plays(Act(events=[*events[:opening], Repeated(chunk, chunks), *events[opening:]]))
    b.configs(1, entry | {"stream": True})
    ours = b.run("tasks", "--parallel-attempts")
    return ours.cpu_seconds, b.python("-c", typed, b.fake.url).cpu_seconds


def compare(wire: str, chunks: int | None) -> bool:
    chunks = chunks or (125 if wire == "Gemini" else 500)  # Its SDK is four times as slow.
    with bench(reply_seconds=0) as b:
        b.dataset("tasks", STREAMS // 2)
        pairs = zip(cpu(b, wire, chunks), cpu(b, wire, 0), strict=True)
        ours, typed = ((full - empty) / STREAMS / chunks * 1e6 for full, empty in pairs)
    figure = f"{ours:.0f} us a chunk, {ours / typed:.2f}x the SDK's {typed:.0f} (1x wanted)"
    return report(f"{STREAMS} streams of {chunks:,} chunks, {wire}", figure, met=ours <= typed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chunks", type=int, help="in a stream; 20000 takes minutes a wire")
    parser.add_argument("--wire", choices=WIRES, action="append")
    options = parser.parse_args()
    met = [compare(wire, options.chunks) for wire in options.wire or WIRES]
    sys.exit(not all(met))
