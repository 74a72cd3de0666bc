"""Tool calls and structured replies on every wire format, through the real SDKs."""

import asyncio
import json
from dataclasses import replace
from typing import Annotated, Any, Literal

import botocore.session
import pytest
from anthropic.types.message_create_params import MessageCreateParamsBase
from botocore.validate import validate_parameters
from google.genai import types
from openai.types.chat.completion_create_params import CompletionCreateParamsBase
from openai.types.responses.response_create_params import ResponseCreateParamsBase
from pydantic import BaseModel, Field, RootModel, TypeAdapter

from proctor.config.catalog import Catalog
from proctor.config.settings import ConfigFiles
from proctor.core.errors import ProctorError
from proctor.core.replies import Completion, Message, ToolSpec, Usage
from proctor.providers import check, connect, jobs_api, schemas
from proctor.providers.base import ProviderError, Request, TryAgain
from tests.fake import Act
from tests.fake.formats import Chat, Gemini, Messages, Responses
from tests.providers.test_conversations import ENTRIES, SIGNATURE, every_wire, turns
from tests.providers.test_wires import HELLO
from tests.support import WIRES, plain_and_streamed

NUMBERS = {"first_term": {"type": "integer"}, "secondTerm": {"type": ["integer", "null"]}}
ADD = ToolSpec(name="add", description="Add.", parameters={"type": "object", "properties": NUMBERS})
CALLS = [("add", {"first_term": 1, "secondTerm": None}), ("add", {})]
ASKS = Act(text="", reasoning="Hmm.", signature=SIGNATURE, tools=CALLS)
SDK_TYPES = {
    "chat": CompletionCreateParamsBase,
    "responses": ResponseCreateParamsBase,
    "messages": MessageCreateParamsBase,
}
ADAPTERS = {}


class Reason(BaseModel):
    kind: Literal["fact"]
    title: str = "none"


class Verdict(BaseModel):
    score: Annotated[int, Field(ge=0, le=5)]
    reason: Annotated[Reason, Field(description="Why.")]
    note: str | None = None


class Tree(BaseModel):
    children: list["Tree"]


class Tally(BaseModel):
    counts: dict[str, int]


def ask(work, act, messages=HELLO, offer=(ADD,), shape=None, **entry):
    """Make one call, as a job if the config says so, and return the reply as it is stored."""
    work.model(**entry)
    work.fake.plays(act)
    schema = shape and shape.model_json_schema()
    config = Catalog(ConfigFiles()).config("fake").offering(offer, schema)
    check(config)
    reply = asyncio.run(call(config, messages))
    return Completion.model_validate_json(reply.model_dump_json(exclude_defaults=True))


async def call(config, messages):
    async def direct(operation, action, *, creates):
        return await action(Request([], 20))

    provider = connect(config)
    try:
        if not config.job_kind:
            return (await provider.complete(Request(messages, 300)))[0]
        api = jobs_api(config, config.job_kind)(provider, direct)
        job = await api.create({"item": provider.payload(messages)}, "tag")
        return api.read(*(await api.poll(job)).values(), api.wire)
    finally:
        await provider.aclose()


def answer(reply, texts=("3", "Failed")):
    results = [
        Message(role="tool", content=text, answers=request, is_error=text == "Failed")
        for request, text in zip(reply.tool_requests, texts, strict=False)
    ]
    return [*HELLO, reply.as_message(), *results]


def listed(value):
    """Run the checks that pydantic puts off for an Iterable."""
    if isinstance(value, dict):
        return {key: listed(inner) for key, inner in value.items()}
    is_many = isinstance(value, list) or hasattr(value, "__next__")
    return [*map(listed, value)] if is_many else value


def check_against_sdk(wire, body):
    if wire == "converse":
        shape = botocore.session.get_session().get_service_model("bedrock-runtime")
        validate_parameters(body | {"modelId": "m"}, shape.shape_for("ConverseRequest"))
    elif wire == "gemini":
        for kind, key in ((types.Content, "contents"), (types.Tool, "tools")):
            TypeAdapter(list[kind]).validate_json(json.dumps(body[key]))
        types.GenerationConfig.model_validate(body["generationConfig"])
    else:
        adapter = ADAPTERS.get(wire) or ADAPTERS.setdefault(wire, TypeAdapter(SDK_TYPES[wire]))
        body = {key: value for key, value in body.items() if key != "stream"}
        for turn in body.get("messages", ()):
            turn.pop("reasoning_details", None)  # OpenRouter's addition.
        # Validation drops a key that the SDK does not know, so equality shows that there is none.
        assert listed(adapter.validate_python(body)) == body


def round_trip(work, wire, act=ASKS, **entry):
    entry |= ENTRIES[wire]
    reply = ask(work, act, shape=Verdict, **entry)
    assert (reply.ending, reply.text, reply.usage.output) == ("complete", act.text, 300)
    assert [(r.name, json.loads(r.arguments)) for r in reply.tool_requests] == CALLS
    assert ask(work, Act("Done"), answer(reply), shape=Verdict, **entry).text == "Done"
    seen = work.fake.requests[-1]
    assert (seen.prompt, seen.tool_results) == ("Hello", ["3", "Failed"])
    sent = json.dumps(seen.body)
    assert json.dumps(NUMBERS) in sent
    assert "Why." in sent
    assert sent.count("secondTerm") == 2
    assert sent.count("cQ==") == (act.signature is not None and "background" not in entry)
    check_against_sdk(wire, seen.body)
    return seen


@every_wire
@plain_and_streamed
class TestEveryFormat:
    @pytest.mark.parametrize(
        "act", [ASKS, Act("Adding.", None, tools=CALLS)], ids=["signed", "not"]
    )
    def test_parallel_calls_go_round(self, work, wire, stream, act):
        assert act.text in str(turns(round_trip(work, wire, act, stream=stream)))

    def test_a_reply_cut_off_in_a_call_has_no_requests(self, work, wire, stream):
        act = replace(ASKS, tools=[CALLS[0], ("add", '{"first_te')], ending="truncated")
        reply = ask(work, act, stream=stream, **ENTRIES[wire])
        assert (reply.ending, reply.tool_requests, reply.usage.output) == ("truncated", (), 300)

    @pytest.mark.parametrize("broken", ['{"a":', '{"a": NaN}', "[1]"])
    def test_broken_arguments_are_kept_and_can_be_answered(self, work, wire, stream, broken):
        reply = ask(work, Act("", tools=[("add", broken)]), stream=stream, **ENTRIES[wire])
        assert [request.name for request in reply.tool_requests] == ["add"]
        if wire != "gemini" and (stream or "NaN" not in broken):
            assert reply.tool_requests[0].arguments == broken
        if wire != "gemini" or "NaN" not in broken:
            assert ask(work, Act("Done"), answer(reply), **ENTRIES[wire]).text == "Done"


@pytest.mark.parametrize("wire", WIRES)
def test_a_batch_carries_tools_and_a_schema(work, wire):
    round_trip(work, wire, batch=True)


@pytest.mark.parametrize("expired", [False, True])
def test_a_background_call_keeps_its_id_only_beside_its_stored_reasoning(work, expired):
    seen = round_trip(work, "responses", background=True)
    assert turns(seen)[2]["id"] == "rs_job0"
    reply = ask(work, ASKS, wire="responses", background=True)
    work.fake.jobs["job2"].deleted = expired
    ask(work, Act(), answer(reply), wire="responses", background=True)
    assert sum("id" in item for item in turns(work.fake.requests[-1])) == (0 if expired else 3)


@every_wire
def test_the_fake_refuses_a_missing_result_or_signature(work, wire):
    reply = ask(work, ASKS, **ENTRIES[wire])
    with pytest.raises(ProviderError, match="followed by results"):
        ask(work, Act(), answer(reply)[:-1], **ENTRIES[wire])
    bare = tuple(request.model_copy(update={"details": {}}) for request in reply.tool_requests)
    unsigned = answer(Completion(text="", tool_requests=bare))
    if wire != "responses":  # OpenAI takes a call that has neither its item's id nor reasoning.
        with pytest.raises(ProviderError, match="missing its signature"):
            ask(work, Act(), unsigned, **ENTRIES[wire])


@every_wire
def test_a_conversation_goes_on_after_the_tools_are_withdrawn(work, wire):
    history = answer(ask(work, ASKS, **ENTRIES[wire]), ["", "Failed"])
    history.append(Message(role="user", content="Now answer."))
    reply = ask(work, replace(ASKS, text="Done"), history, offer=(), **ENTRIES[wire])
    assert (reply.text, reply.tool_requests) == ("Done", ())
    assert work.fake.requests[-1].prompt.endswith("Now answer.")
    assert "Failed" in str(turns(work.fake.requests[-1]))


@pytest.mark.parametrize(
    ("wire", "entry", "flag"),
    [
        ("messages", {}, '"is_error": true'),
        ("gemini", {}, '{"error": "Failed"}'),
        ("converse", {"model_name": "us.anthropic.claude"}, '"status": "error"'),
    ],
)
def test_a_failed_call_is_flagged_where_the_api_has_a_flag(work, wire, entry, flag):
    assert json.dumps(round_trip(work, wire, **entry).body).count(flag) == 1


@pytest.mark.parametrize(
    ("wire", "own"),
    [
        ("chat", {"tools": [{"type": "browser_search"}]}),
        ("responses", {"tools": [{"type": "web_search"}], "text": {"verbosity": "low"}}),
        ("messages", {"tools": [{"name": "web_search"}], "output_config": {"effort": "low"}}),
        ("gemini", {"tools": [{"google_search": {}}]}),
        ("converse", {"toolConfig": {"tools": [{"systemTool": {"name": "search"}}]}}),
    ],
)
def test_the_configs_own_tools_and_settings_stay(work, wire, own):
    ask(work, Act(), shape=Verdict, **ENTRIES[wire], **own)
    body = work.fake.requests[0].body
    theirs, ours = body.get("toolConfig", body)["tools"]
    assert "search" in str(theirs).lower()
    assert "add" in str(ours)
    assert ("'low'" in str(body)) == ("'low'" in str(own))


def test_a_turn_with_a_server_side_tool_goes_back_whole(work):
    body = Messages().body(ASKS)
    body["content"].insert(1, {"type": "server_tool_use", "id": "s", "name": "web", "input": {}})
    ask(work, Act(), answer(ask(work, Act(body=body), wire="messages")), wire="messages")
    assert turns(work.fake.requests[-1])[1]["content"] == body["content"]

    body = Responses().body(ASKS)
    body["output"].insert(1, {"type": "web_search_call", "id": "ws_1"})
    ask(work, Act(), answer(ask(work, Act(body=body), wire="responses")), wire="responses")
    assert turns(work.fake.requests[-1])[1:-2] == body["output"]

    body = Gemini().body(replace(ASKS, reasoning=None, signature="ab-_cQ=="))
    parts = body["candidates"][0]["content"]["parts"]
    parts.insert(0, {"executableCode": {"code": "1"}, "thoughtSignature": "cd-_cQ=="})
    for act in (Act(body=body), Act(events=[body])):
        reply = ask(work, act, wire="gemini", stream=bool(act.events))
        ask(work, Act(), answer(reply), wire="gemini")
        assert turns(work.fake.requests[-1])[1]["parts"] == parts


@pytest.mark.parametrize("given", [None, "same"])
def test_calls_without_an_id_of_their_own_get_one(work, given):
    body = Gemini().body(ASKS)
    for part in body["candidates"][0]["content"]["parts"][1:]:
        part["functionCall"]["id"] = given
    reply = ask(work, Act(body=body), wire="gemini")
    assert len({request.id for request in reply.tool_requests} - {""}) == 2
    assert ask(work, Act("Done"), answer(reply), wire="gemini").text == "Done"


def test_a_stream_whose_calls_share_an_index_keeps_them_and_their_signatures_apart(work):
    calls = Chat().body(Act(tools=CALLS))["choices"][0]["message"]["tool_calls"]
    calls[0]["extra_content"] = {"google": {"thought_signature": SIGNATURE}}
    events = [{"choices": [{"delta": {"tool_calls": [c | {"index": 0}]}}]} for c in calls]
    ask(work, Act(), answer(ask(work, Act(events=[*events, "[DONE]"]), stream=True)))
    assert turns(work.fake.requests[-1])[1]["tool_calls"] == calls


def test_a_gateway_may_leave_the_calls_out_of_the_last_event(work):
    events = Responses().events(ASKS)
    events[-1]["response"]["output"] = []
    assert len(ask(work, Act(events=events), wire="responses", stream=True).tool_requests) == 2


def test_a_broken_call_at_the_cap_is_truncated_whatever_the_server_says(work):
    reply = ask(work, Act("", tools=[("add", '{"a')], usage=Usage(input=9, output=500)))
    assert (reply.ending, reply.tool_requests) == ("truncated", ())


@every_wire
def test_a_stream_that_breaks_in_a_call_may_be_billed(work, wire):
    with pytest.raises(TryAgain) as caught:
        ask(work, Act("", None, tools=CALLS, fault="error"), stream=True, **ENTRIES[wire])
    assert caught.value.maybe_billed


def test_llama_cpp_gets_the_fields_that_it_needs_over_responses(work):
    history = [*HELLO, Message(role="assistant", content="Hi"), *HELLO]
    ask(work, Act(), history, (), shape=Verdict, wire="responses", provider="llama.cpp")
    body = work.fake.requests[0].body
    assert body["input"][1] == {"type": "message", "role": "assistant", "content": "Hi"}
    assert body["response_format"]["json_schema"]["schema"] == body["text"]["format"]["schema"]


class TestSchemas:
    def test_openai_gets_closed_objects_with_every_field_required(self):
        adapted = schemas.for_openai(Verdict.model_json_schema())
        root = adapted["schema"]
        assert adapted["strict"]
        for node in (root, root["$defs"]["Reason"]):
            assert (node["additionalProperties"], node["required"]) == (
                False,
                [*node["properties"]],
            )
        reference = {"description": "Why.", "anyOf": [{"$ref": "#/$defs/Reason"}]}
        assert root["properties"]["reason"] == reference
        assert root["properties"]["score"]["maximum"] == 5
        assert "default" not in root["properties"]["note"]
        assert schemas.for_openai(Tree.model_json_schema())["schema"]["type"] == "object"

    def test_anthropic_gets_bounds_in_words_and_keeps_optional_fields(self):
        root = schemas.for_anthropic(Verdict.model_json_schema())
        score = root["properties"]["score"]
        assert "maximum" not in score
        assert json.loads(score["description"]) == {"minimum": 0, "maximum": 5}
        assert root["required"] == ["score", "reason"]

    def test_gemini_gets_an_enum_for_a_constant_and_keeps_dictionaries(self):
        reason = schemas.for_gemini(Reason.model_json_schema())
        assert reason["properties"]["kind"]["enum"] == ["fact"]
        assert schemas.for_gemini(Tally.model_json_schema()) == Tally.model_json_schema()

    @pytest.mark.parametrize("kind", [dict[str, int], dict, Any, list, tuple[int, str]])
    def test_what_strict_decoding_cannot_follow_is_never_narrowed(self, kind):
        class Loose(BaseModel):
            field: kind

        schema = Loose.model_json_schema()
        assert schemas.for_openai(schema) == {"name": "reply", "schema": schema, "strict": False}
        assert schemas.for_anthropic(schema) is None

    @pytest.mark.parametrize(
        ("entry", "shape"),
        [
            ({"wire": "messages"}, Tree),
            ({"provider": "bedrock"}, Tally),
            ({"wire": "responses"}, RootModel[list[int]]),
            ({"response_format": {"type": "json_object"}}, Verdict),
            ({"wire": "gemini", "model_name": "gemini-2.5-pro"}, Verdict),
        ],
    )
    def test_a_schema_that_cannot_be_enforced_is_asked_for_in_words(self, work, entry, shape):
        ask(
            work, Act(), [Message(role="system", content="Be brief."), *HELLO], shape=shape, **entry
        )
        sent = json.dumps(work.fake.requests[0].body)
        assert "Be brief.\\n\\nGive your final answer as JSON" in sent
        assert json.dumps(json.dumps(shape.model_json_schema()))[1:-1] in sent
        assert '"json_schema"' not in sent
        assert "application/json" not in sent


PLUGIN = """
from proctor.providers.plugin import SimpleProvider

class Own(SimpleProvider):
    {}
    async def reply(self, request):
        return "Hi"
"""


@pytest.mark.parametrize("api", ["replay", "codex", "claude-agent", "own.py"])
def test_a_provider_without_tools_is_refused(work, api):
    work.write("own.py", PLUGIN.format(""))
    work.write("provider_config.yml", f"other: {{api: {api}}}")
    with pytest.raises(ProctorError, match="other cannot call tools"):
        ask(work, Act(), provider="other")


def test_a_plug_in_may_take_tools_and_needs_nothing_for_a_schema(work):
    for api, line, tools in (("able.py", "supports_tools = True", [ADD]), ("plain.py", "", [])):
        work.write(api, PLUGIN.format(line))
        work.write("provider_config.yml", f"other: {{api: {api}}}")
        assert ask(work, Act(), offer=tools, shape=Verdict, provider="other").text == "Hi"
