"""The vendors' SDKs as clients of the gateway, with the fake as the provider."""

import itertools
import json
import threading

import anthropic
import httpx2
import openai
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from proctor.core.replies import Usage
from tests.fake import Act, blank, error
from tests.fake.formats import Chat
from tests.fake.http import server_sent
from tests.support import KEY, PRICE, finish, plain_and_streamed

pytestmark = [
    pytest.mark.grid,
    pytest.mark.filterwarnings("ignore:deprecated"),  # The SDK says so of Completions.
]

HELLO = [{"role": "user", "content": "Hello"}]
every_api = pytest.mark.parametrize("api", ["chat", "completions", "responses", "messages"])


def ask(held, api="chat", stream=False, **more):
    """Ask through the API's own SDK, and return the reply's text."""
    more = {"model": "fake-1", "stream": stream} | more
    match api:
        case "chat":
            reply = held.openai().chat.completions.create(**{"messages": HELLO} | more)
            if stream:
                return "".join(c.delta.content or "" for chunk in reply for c in chunk.choices)
            return reply.choices[0].message.content
        case "completions":
            reply = held.openai().completions.create(prompt="Hello", **more)
            return "".join(
                c.text for chunk in (reply if stream else [reply]) for c in chunk.choices
            )
        case "responses":
            reply = held.openai().responses.create(input=HELLO, **more)
            return "".join(getattr(e, "delta", "") for e in reply) if stream else reply.output_text
    reply = held.anthropic().messages.create(messages=HELLO, max_tokens=500, **more)
    parts = [getattr(event, "delta", None) for event in reply] if stream else reply.content
    return "".join(getattr(part, "text", "") for part in parts)


def speak(work, api):
    work.model(wire="messages" if api == "messages" else "chat")


def numbered(fake):
    numbers = itertools.count(1)
    fake.script = lambda seen: Act(f"Reply é {next(numbers)}")


def figures(work):
    (run,) = json.loads(work.proctor("status", "--json").out)["runs"]
    return run


@every_api
@plain_and_streamed
def test_a_repeated_request_gets_new_replies_and_a_second_run_replays_them(work, hold, api, stream):
    speak(work, api)
    numbered(work.fake)
    held = hold()
    assert [ask(held, api, stream) for _ in range(2)] == ["Reply é 1", "Reply é 2"]
    assert "Bought 2 calls for $0.0088, and replayed 0." in held.end().out

    held = hold()
    assert [ask(held, api, stream) for _ in range(3)] == [f"Reply é {n}" for n in (1, 2, 3)]
    ended = held.end()
    assert ended.code == 0
    assert "Bought 1 call for $0.0044, and replayed 2." in ended.out
    assert len(work.fake.requests) == 3
    assert all(KEY in str(seen.headers) for seen in work.fake.requests)
    assert figures(work)["total_cost"] == pytest.approx(3 * PRICE)


def post(held, body, path="/chat/completions", **headers):
    content = body if isinstance(body, bytes) else json.dumps({"model": "fake-1"} | body)
    headers = {"authorization": f"Bearer {held.env['OPENAI_API_KEY']}"} | headers
    url = held.env["OPENAI_BASE_URL"] + path
    return httpx2.post(url, content=content, headers=headers, timeout=60)


def recorded(work):
    return "".join(path.read_text() for path in work.out.glob("wrap/.proctor/record/*"))


def test_bodies_and_the_headers_that_shape_a_reply_pass_through(work, hold):
    work.model(wire="messages", temperature=0.5)
    usage = '"usage": {"input_tokens": 5, "output_tokens": 2}'
    reply = f'{{ "novel":1.50, "content": [{{"type": "text", "text": "é"}}], {usage} }}'.encode()
    work.fake.plays(Act(body=reply))
    marked = {"type": "text", "text": "Hi", "cache_control": {"type": "ephemeral"}}
    body = {"max_tokens": 9, "novel": [1], "messages": [{"role": "user", "content": [marked]}]}
    held = hold()
    headers = {"anthropic-beta": "one,two", "anthropic-version": "2023-06-01", "cookie": "a=b"}
    assert post(held, body, "/messages?beta=true", **headers).content == reply
    (seen,) = work.fake.requests
    assert seen.body == {"model": "fake-1"} | body
    assert [seen.headers.get(name) for name in headers] == ["one,two", "2023-06-01", None]
    assert held.env["OPENAI_API_KEY"] not in str(seen.headers)
    assert "does not add its temperature" in held.end().out
    assert post(hold(), body | {"metadata": {"user_id": "new"}}, "/messages").content == reply
    assert len(work.fake.requests) == 1


def test_a_stream_is_priced_and_its_usage_is_shown_only_if_it_was_asked_for(work, hold):
    held = hold()
    events = [*map(server_sent, Chat().events(Act()))]
    body = {"messages": HELLO, "stream": True}
    assert post(held, body).content == b"".join([*events[:-2], events[-1]])
    asking = body | {"stream_options": {"include_usage": True}}
    assert post(held, asking).content == b"".join(events)
    assert [seen.body for seen in work.fake.requests] == [{"model": "fake-1"} | asking] * 2
    assert "Bought 2 calls for $0.0088" in held.end().out


def test_a_stream_arrives_as_it_comes_and_is_recorded_before_its_end(work, hold):
    work.fake.plays(Act("First and last", reasoning=None, drip=0.3))
    stream = hold().openai().chat.completions.create(model="fake-1", messages=HELLO, stream=True)
    for chunk in stream:
        if chunk.choices and chunk.choices[0].delta.content == "First a":
            assert work.fake.in_flight == 1
        if chunk.choices and chunk.choices[0].finish_reason:
            break
    (call,) = [e for e in map(json.loads, recorded(work).splitlines()) if e["kind"] == "call"]
    assert call["call"]["reply"]["raw"].endswith("data: [DONE]\n\n")
    assert sum(call["call"]["reply"]["cost"].values()) == pytest.approx(PRICE)


def test_a_stream_of_several_replies_is_whole_only_at_its_end(work, hold):
    events = Chat().events(Act("One", reasoning=None))
    second = {"choices": [{"index": 1, "delta": {"content": "Two"}}]}
    whole = [*events[:-2], second, *events[-2:]]
    work.fake.plays(Act(events=whole[:-3], drip=0.05), Act(events=whole))
    held = hold()
    with pytest.raises(httpx2.TransportError):
        post(held, {"messages": HELLO, "stream": True, "n": 2})
    assert b"Two" in post(held, {"messages": HELLO, "stream": True, "n": 2}).content


@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
def test_a_broken_stream_never_looks_whole_and_the_retry_gets_a_whole_one(work, hold, api):
    speak(work, api)
    held = hold()
    for fault in ("drop", "cut", "error"):
        work.fake.plays(Act("Half", fault=fault, drip=0.05), Act("Whole"))
        with pytest.raises((httpx2.TransportError, openai.APIError, anthropic.APIError)):
            ask(held, api, stream=True)
        assert ask(held, api, stream=True) == "Whole"
    assert len(work.fake.requests) == 6
    ended = held.end()
    assert "for $0.0132 + 3 lost calls" in ended.out
    assert "went on without" not in ended.out


@plain_and_streamed
def test_rate_limits_and_outages_are_waited_out_unseen(work, hold, stream):
    limited = error(429, "Slow down", {"retry-after": "0.02"})
    early = Act(events=[Chat().error(stream=True)]) if stream else Act(fault="drop")
    work.fake.plays(limited, *[Act(fault="500")] * 10, Act(fault="html"), early, Act("At last"))
    assert ask(hold(), stream=stream) == "At last"


@plain_and_streamed
def test_a_client_that_leaves_gets_the_same_reply_on_its_retry(work, hold, stream):
    release = threading.Event()
    work.fake.plays(Act("Kept", hold=release), Act("New"))
    held = hold()
    for _ in range(2):
        with pytest.raises(openai.APITimeoutError):
            ask(held, stream=stream, timeout=0.5)
    work.fake.wait_for(lambda: work.fake.requests)
    release.set()
    work.fake.wait_for(lambda: "Kept" in recorded(work))
    assert [ask(held, stream=stream) for _ in range(2)] == ["Kept", "New"]
    assert "Bought 2 calls for $0.0088, and replayed 0" in held.end().out


def test_a_reply_in_flight_when_the_command_ends_is_kept(work, hold):
    work.fake.plays(Act("Late", delay=1.5))
    held = hold()
    with pytest.raises(openai.APITimeoutError):
        ask(held, timeout=0.5)
    assert "went on without the reply to 1 request" in held.end().out
    assert ask(hold()) == "Late"
    assert len(work.fake.requests) == 1


def test_a_clients_own_mistakes_and_empty_replies_go_back_as_they_came(work, hold):
    held = hold()
    mistakes = [
        error(400, "Unsupported parameter: 'top_k'", param="top_k"),
        error(400, "This model's maximum context length is 8 tokens"),
        error(422, "No idea"),
    ]
    for mistake in mistakes * 3:
        work.fake.plays(mistake)
        answer = post(
            held, {"messages": [{"role": "user", "content": str(work.fake.requests)[-9:]}]}
        )
        assert (answer.status_code, answer.json()) == (mistake.status, mistake.body)
    work.fake.plays(error(400, f"Odd header {KEY}"))
    assert post(held, {"messages": HELLO}).json()["error"]["message"] == "Odd header [key]"
    work.fake.plays(blank())
    assert ask(held) == ""
    assert len(work.fake.requests) == 11
    assert held.end().code == 0


def test_what_the_gateway_refuses_reaches_no_provider(work, hold):
    work.model("other", model_name="fake-2")
    held = hold()
    with pytest.raises(openai.NotFoundError, match="the model fake-2, only fake-1"):
        ask(held, model="fake-2")
    with pytest.raises(openai.AuthenticationError):
        held.openai(api_key=KEY).models.list()
    with pytest.raises(anthropic.BadRequestError, match="does not translate"):
        ask(held, "messages")
    assert post(held, {"input": "Hi"}, "/embeddings").status_code == 404
    assert post(held, {"input": "Hi", "background": True}, "/responses").status_code == 400
    for bad in (b"{", b"[]", b"[" * 100_000):
        assert post(held, bad).status_code == 400
    assert [model.id for model in held.openai().models.list()] == ["fake-1"]
    assert [model.id for model in held.anthropic().models.list()] == ["fake-1"]
    assert not work.fake.requests
    ended = held.end()
    assert "does not serve the model fake-2" in ended.out
    assert (ended.code, "No request reached a model" in ended.out) == (1, True)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 5) | st.floats() | st.sampled_from(["", "é\ud800"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["type", "role", "content", "effort"]), inner, max_size=3)
    ),
    max_leaves=6,
)
KEYS = (
    "messages input prompt system n max_tokens tools stream stream_options reasoning service_tier"
)


@pytest.mark.slow
def test_a_body_of_any_shape_is_left_for_the_provider_to_judge(work, hold):
    bodies = []

    async def refuse(exchange):
        bodies.append(exchange.content)
        exchange.respond({"error": {"message": "Malformed"}}, 400)

    work.fake.handle = refuse
    held = hold("--max-cost", 1000)
    paths = st.sampled_from(["/chat/completions", "/completions", "/responses"])

    @settings(max_examples=60)
    @given(st.dictionaries(st.sampled_from(KEYS.split()), JSON, max_size=5), paths)
    def check(body, path):
        assert post(held, body, path).json() == {"error": {"message": "Malformed"}}

    check()
    assert bodies
    assert held.end().code == 0


def test_each_model_has_its_own_price_and_may_be_named_by_its_config(work, hold):
    work.model("dear", "messages", model_name="fake-2", pricing={"input": 1000, "output": 0})
    work.fake.plays(Act(usage=Usage(input=1000, output=300)))
    held = hold("--configs", "fake", "dear")
    ask(held)
    ask(held, "messages", model="dear")
    assert [seen.body["model"] for seen in work.fake.requests] == ["fake-1", "fake-2"]
    held.end()
    assert figures(work)["total_cost"] == pytest.approx(1.005)


def test_under_a_cap_a_request_gets_the_configs_output_cap_if_it_has_none(work, hold):
    held = hold("--max-cost", 1)
    tools = [{"type": "function", "function": {"name": "look"}}]
    ask(held, tools=tools)
    ask(held, max_tokens=7)
    ask(held, "responses")
    caps = [{k: v for k, v in s.body.items() if k.startswith("max")} for s in work.fake.requests]
    assert caps == [{"max_completion_tokens": 500}, {"max_tokens": 7}, {"max_output_tokens": 500}]


def test_under_a_cap_the_user_is_told_once_of_requests_with_no_output_cap(work, hold):
    work.model(max_tokens=None)
    held = hold("--max-cost", 100)
    ask(held, max_tokens=7)
    assert "no output cap" not in held.end().out
    held = hold("--max-cost", 100)
    ask(held)
    ask(held, "responses")
    assert held.end().out.count("no output cap, so --max-cost reserves the price of 128,000") == 1


@pytest.mark.parametrize(
    ("more", "said"),
    [
        ({}, "the next request could cost $1.2"),
        ({"max_tokens": 20_000, "n": 6}, "the next request could cost $1.2"),
        ({"max_tokens": 5, "previous_response_id": "r"}, "the next request could cost $2.1"),
        ({"max_tokens": 5, "tools": [{"type": "web_search"}]}, "Take out tools"),
    ],
    ids=["the model's limit", "several replies", "stored input", "a billed tool"],
)
def test_a_request_whose_worst_case_does_not_fit_is_never_sent_or_answered(work, hold, more, said):
    work.model(max_tokens=None)
    held = hold("--max-cost", 1)
    with pytest.raises(httpx2.TransportError):
        post(held, {"messages": HELLO, "service_tier": "default"} | more)
    ended = finish(held.process)
    assert (ended.code, work.fake.requests) == (1, [])
    assert said in ended.out


def test_disk_use_grows_with_a_conversations_new_text(work, hold):
    work.fake.plays(Act(reasoning=None, usage=Usage(input=50, output=5)))
    client = hold().openai()
    turns = []
    sizes = []
    for number in range(60):
        turns.append({"role": "user", "content": f"Turn {number}. " + "word " * 1000})
        reply = client.chat.completions.create(model="fake-1", messages=turns)
        turns.append({"role": "assistant", "content": reply.choices[0].message.content})
        sizes.append(sum(path.stat().st_size for path in work.out.rglob("*.jsonl")))
    assert sizes[59] - sizes[39] < 1.1 * (sizes[39] - sizes[19]) < 20 * 20_000
