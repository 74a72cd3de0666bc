"""Claude's prompt cache at each vendor, against a fake that keeps one and bills by it."""

import asyncio
import json

import pytest

from proctor.config.catalog import Catalog
from proctor.config.settings import ConfigFiles
from proctor.core.replies import Message, Usage
from proctor.providers import connect, prompt_cache
from proctor.providers.base import Request
from tests.fake import Act, error

MODELS = {
    "anthropic": {"provider": "anthropic", "model_name": "claude-new"},
    "bedrock": {"provider": "bedrock", "model_name": "us.anthropic.claude-new-v1:0"},
    "openrouter": {"provider": "openrouter", "model_name": "anthropic/claude-new"},
}
each_vendor = pytest.mark.parametrize("vendor", MODELS)
LOOP = """
from proctor.plugin import Eval

def page(number: int):
    "Read a page."
    return f"{number:03} " * 1000

class Reader(Eval):
    def tasks(self, path):
        return [("book", "Read it all.", "done")]

    async def solve(self, problem, ctx):
        return (await ctx.run_tools("read", problem, [page], max_turns=100)).text

    async def grade(self, result, answer, ctx):
        return result == answer
"""


@pytest.fixture(autouse=True)
def no_earlier_prompts():
    prompt_cache._sent_at.clear()


def asks_for_cache(seen):
    return "cache_control" in seen.body or "cachePoint" in json.dumps(seen.body)


class Cache:
    """Counts a request's tokens as the vendors do: a mark reads the longest prefix written."""

    def __init__(self):
        self.written = set()

    def usage(self, seen):
        turns = prompt_cache.unmarked(seen.body)["messages"]
        texts = tuple(map(json.dumps, turns))
        size = sum(map(len, texts)) // 4
        if not asks_for_cache(seen):
            return Usage(input=size, output=50)
        assert (
            "cache_control" in seen.body or "cachePoint" in seen.body["messages"][-1]["content"][-1]
        )
        known = [texts[:end] for end in range(len(texts) + 1) if texts[:end] in self.written]
        read = sum(map(len, known[-1])) // 4 if known else 0
        self.written.add(texts)
        return Usage(input=size, output=50, cache_read=read, cache_write=size - read)


def cost_of_a_loop(work, folder):
    cache = Cache()

    def script(seen):
        turn = len(seen.body["messages"]) // 2 + 1
        tools = [("page", {"number": turn})] if turn < 100 else []
        return Act("done", reasoning=None, tools=tools, usage=cache.usage(seen))

    work.fake.script = script
    flags = ("--benchmark", work.write("reader.py", LOOP), "--data_dir", work.write("book", ""))
    result = work.run(*flags, "--save_submission_dir", folder, "--json")
    (run,) = json.loads(result.out)["runs"]
    assert run["score"] > 0
    return run["total_cost"]


@pytest.mark.slow
@each_vendor
def test_a_loop_of_100_turns_costs_a_fraction(work, vendor):
    work.model(**MODELS[vendor], pricing={"input": 4, "output": 20})
    cached = cost_of_a_loop(work, "cached")
    work.providers(prompt_cache=False)
    plain = cost_of_a_loop(work, "plain")
    print(f"${plain:.2f} without the cache, ${cached:.2f} with it")
    assert cached < plain / 7


def send(work, *prompts):
    async def scenario():
        provider = connect(Catalog(ConfigFiles()).config("fake"))
        for prompt in prompts:
            roles = ["user", "assistant"] * len(prompt)
            messages = [Message(role=roles[n], content=text) for n, text in enumerate(prompt)]
            await provider.complete(Request(messages, 20))
        await provider.aclose()

    asyncio.run(scenario())
    return [*map(asks_for_cache, work.fake.requests)]


@each_vendor
@pytest.mark.parametrize(
    ("prompts", "cached"),
    [
        pytest.param(["a", "b", "a"], [False] * 3, id="one-shot questions"),
        pytest.param(["xya", "xyb"], [False] * 2, id="questions after an example"),
        pytest.param(["a", "abc", "abcde"], [False, True, True], id="a refinement or a game"),
        pytest.param(["abc", "cde", "efg"], [False] * 3, id="a window that slides"),
    ],
)
def test_only_a_prompt_that_will_be_extended_is_cached(work, vendor, prompts, cached):
    work.model(**MODELS[vendor])
    assert send(work, *prompts) == cached


@each_vendor
def test_turns_that_outlast_the_cache_do_not_write_to_it(work, vendor, monkeypatch):
    work.model(**MODELS[vendor])
    monkeypatch.setattr(prompt_cache, "LIFETIME", 0)
    assert send(work, "a", "abc", "abcde") == [False] * 3


@each_vendor
def test_a_server_with_no_cache_is_not_asked_again(work, vendor):
    work.model(**MODELS[vendor])
    refusal = error(400, "Extra inputs are not permitted: cache_control, cachePoint")
    work.fake.script = lambda seen: refusal if asks_for_cache(seen) else Act()
    assert send(work, "a", "abc", "abcde") == [False, True, False, False]


@pytest.mark.parametrize(
    ("provider", "model"), [("openrouter", "openai/gpt-7"), ("openai", "claude-behind-a-proxy")]
)
def test_other_chat_models_are_not_asked_to_cache(work, provider, model):
    work.model(provider=provider, model_name=model)
    assert send(work, "a", "abc") == [False, False]


@pytest.mark.parametrize("vendor", ["anthropic", "openrouter"])
def test_a_configs_own_cache_control_is_sent_as_it_is(work, vendor):
    hour = {"type": "ephemeral", "ttl": "1h"}
    work.model(**MODELS[vendor], cache_control=hour)
    send(work, "a", "abc")
    assert [seen.body["cache_control"] for seen in work.fake.requests] == [hour, hour]
