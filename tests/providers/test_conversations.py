"""Images, system messages and replayed reasoning, through the real SDKs."""

import asyncio
import base64
import json
from dataclasses import replace
from types import SimpleNamespace

import pytest

from proctor.calls.call import Call, TaskClock, Try
from proctor.calls.log import TaskLog
from proctor.calls.tokens import prompt_tokens
from proctor.config.catalog import Catalog
from proctor.config.settings import ConfigFiles
from proctor.core.replies import NO_REPLY, Completion, Image, Message
from proctor.core.thought_parts import from_parts, to_parts
from proctor.providers import connect, jobs_api
from proctor.providers.base import Request
from proctor.store.journal import Journal
from tests.benchmarks.arc.test_by_program import RIGHT, SAME, TASK
from tests.fake import Act
from tests.fake.formats import Responses
from tests.fake.pictures import picture
from tests.providers.test_wires import HELLO, complete
from tests.support import WIRES, needs_sandbox, plain_and_streamed

pytestmark = pytest.mark.grid

ENTRIES = {wire: {"wire": wire} for wire in WIRES} | {"converse": {"provider": "bedrock"}}
every_wire = pytest.mark.parametrize("wire", ENTRIES)


PNG = base64.b64encode(picture("PNG", (2000, 1000))).decode()
PICTURED = Message(
    role="user", content="See here", images=(Image(data=PNG, at=8), Image(data=PNG, at=4))
)
SIGNED = Act(text="Hi", reasoning="Hmm.", signature="ab+/cQ==")
SIGNATURE = SIGNED.signature
REPLAYED = {
    "chat": [
        {
            "role": "assistant",
            "content": "Hi",
            "reasoning_details": [
                {"type": "reasoning.text", "index": 0, "text": "Hmm.", "signature": SIGNATURE}
            ],
        }
    ],
    "responses": [
        {
            "type": "reasoning",
            "id": "rs_1",
            "summary": [{"type": "summary_text", "text": "Hmm."}],
            "encrypted_content": SIGNATURE,
        },
        {
            "type": "message",
            "id": "msg_1",
            "role": "assistant",
            "status": "completed",
            "content": [{"type": "output_text", "text": "Hi", "annotations": []}],
        },
    ],
    "messages": [
        {
            "role": "assistant",
            "content": [
                {"type": "thinking", "thinking": "Hmm.", "signature": SIGNATURE},
                {"type": "redacted_thinking", "data": "hidden"},
                {"type": "text", "text": "Hi"},
            ],
        }
    ],
    "gemini": [{"role": "model", "parts": [{"text": "Hi", "thoughtSignature": "ab-_cQ=="}]}],
    "converse": [
        {
            "role": "assistant",
            "content": [
                {"reasoningContent": {"reasoningText": {"text": "Hmm.", "signature": SIGNATURE}}},
                {"text": "Hi"},
            ],
        }
    ],
}


def turns(seen):
    return seen.body.get("messages") or seen.body.get("input") or seen.body["contents"]


def replayed(work, reply, **entry):
    """What stands between the two user turns, once the reply has been stored and read again."""
    reply = Completion.model_validate_json(reply.model_dump_json(exclude_defaults=True))
    complete(work, Act(), [*HELLO, reply.as_message(), *HELLO], **entry)
    return turns(work.fake.requests[-1])[1:-1]


@every_wire
@plain_and_streamed
def test_signed_reasoning_goes_back_as_it_came(work, wire, stream):
    reply = complete(work, SIGNED, stream=stream, **ENTRIES[wire])
    assert replayed(work, reply, **ENTRIES[wire]) == REPLAYED[wire]
    parts = json.loads(json.dumps(to_parts(reply)))
    assert [(p["part_kind"], p["content"]) for p in (parts[0], parts[-1])] == [
        ("thinking", "Hmm."),
        ("text", "Hi"),
    ]
    imported = Completion(text="Hi", thoughts=from_parts(parts))
    assert replayed(work, imported, **ENTRIES[wire]) == REPLAYED[wire]


@pytest.mark.parametrize("wire", WIRES)
def test_a_batch_keeps_the_reasoning_and_carries_it_back(work, wire):
    work.model(wire=wire, batch=True)
    work.fake.plays(SIGNED)

    async def direct(operation, action, *, creates):
        return await action(Request([], 20))

    async def batch(messages):
        config = Catalog(ConfigFiles()).config("fake")
        api = jobs_api(config, "batch")(connect(config), direct)
        job = await api.create({"item": api.wire.payload(messages)}, "tag")
        while not (results := await api.poll(job)):
            pass
        await api.wire.aclose()
        return api.read(json.loads(json.dumps(results["item"])), api.wire)

    asyncio.run(batch([PICTURED, asyncio.run(batch(HELLO)).as_message(), *HELLO]))
    assert turns(work.fake.requests[-1])[1:-1] == REPLAYED[wire]


@pytest.mark.parametrize("wire", ["responses", "messages", "gemini", "converse"])
def test_unsigned_reasoning_is_left_out(work, wire):
    reply = complete(work, Act("Hi", "Hmm."), **ENTRIES[wire])
    assert "Hmm." not in str(replayed(work, reply, **ENTRIES[wire]))


def test_a_compatible_vendor_gets_its_own_field_back_unless_its_row_says_no(work):
    reply = complete(work, Act("Hi", "Hmm."))
    plain = {"role": "assistant", "content": "Hi"}
    assert replayed(work, reply) == [plain | {"reasoning_content": "Hmm."}]
    work.providers(replay_reasoning=False)
    assert replayed(work, reply) == [plain]


def test_commentary_keeps_its_place_between_reasoning_items(work):
    body = Responses().body(SIGNED)
    thought, answer = body["output"]
    thought["summary"] *= 2
    remark = answer | {"id": "msg_0", "phase": "commentary"}
    body["output"] = [thought, remark, thought | {"id": "rs_2"}, answer, thought | {"id": "rs_3"}]
    reply = complete(work, Act(body=body), wire="responses")
    items = replayed(work, reply, wire="responses")
    assert [item["id"] for item in items] == ["rs_1", "msg_0", "rs_2", "msg_1"]
    assert (items[0]["summary"], items[1]["phase"]) == (thought["summary"], "commentary")


@pytest.mark.parametrize(
    ("text", "ending", "said"), [(" \n", "truncated", NO_REPLY), ("No.", "refused", "No.")]
)
def test_an_empty_or_refused_reply_is_a_plain_turn(work, text, ending, said):
    reply = complete(work, Act(text, signature=SIGNATURE, ending=ending), wire="messages")
    assert replayed(work, reply, wire="messages") == [{"role": "assistant", "content": said}]


@every_wire
def test_images_stand_in_their_places_after_the_system_message(work, wire):
    complete(work, Act(), [Message(role="system", content="Be brief."), PICTURED], **ENTRIES[wire])
    (seen,) = work.fake.requests
    turn = turns(seen)[-1]
    parts = turn.get("content") or turn["parts"]
    assert [part.get("text") or PNG in str(part) for part in parts] == ["See ", True, "here", True]
    apart = seen.body.get("system") or seen.body.get("systemInstruction")
    assert "Be brief." in str(turns(seen)[0] if wire in ("chat", "responses") else apart)


@every_wire
@pytest.mark.parametrize("kind", ["jpeg", "webp"])
def test_an_image_is_sent_as_what_it_is(work, wire, kind):
    message = Message(role="user", content="See", images=[picture(kind)])
    complete(work, Act(), [message], **ENTRIES[wire])
    sent = json.dumps(work.fake.requests[0].body)
    assert f"image/{kind}" in sent or f'"format": "{kind}"' in sent
    assert "png" not in sent


@every_wire
def test_the_log_names_an_image_without_repeating_it(work, wire):
    work.model(**ENTRIES[wire])
    payload = connect(Catalog(ConfigFiles()).config("fake")).payload([PICTURED])
    log = TaskLog(work.path / "log", "run", {}, str, print)
    call = Call("name", [PICTURED], {}, Journal("t"), log, TaskClock(None), None)
    Try(call, SimpleNamespace(operation="operation")).started(payload)
    assert log.path.read_text().count(f"[PNG, {len(base64.b64decode(PNG)):,} bytes]") == 2
    assert PNG in json.dumps(payload)


def test_the_bound_on_a_prompt_covers_images_and_thoughts(work):
    assert prompt_tokens([PICTURED]) > 2 * 2000 * 1000 / 750
    reply = complete(work, Act("Hi", signature="A" * 5000), wire="responses")
    assert prompt_tokens([reply.as_message()]) > 5000


@pytest.mark.parametrize("include", [None, ["reasoning.encrypted_content"]])
def test_a_background_request_never_asks_for_encrypted_reasoning(work, include):
    work.model(wire="responses", background=True, reasoning={"effort": "low"}, include=include)
    assert "include" not in connect(Catalog(ConfigFiles()).config("fake")).payload(HELLO)


def test_reasoning_that_stays_at_the_provider_records_its_size_once(work):
    body = Responses().body(Act()) | {"background": True}
    body["output"][:1] = [{"type": "reasoning", "id": name} for name in ("rs_1", "rs_2")]
    reply = complete(work, Act(body=body), wire="responses")
    assert [t.details.get("stored_tokens") for t in reply.thoughts] == [200, 0, None]


@needs_sandbox
class TestBackgroundRefinement:
    @pytest.fixture(autouse=True)
    def configured(self, work):
        work.model(wire="responses", background=True)
        work.write("tasks/t.json", TASK)
        self.same, self.right = (replace(act, signature=SIGNATURE) for act in (SAME, RIGHT))

    def refine(self, work):
        flags = ("--strategy", "program", "--n_self_refine", 3, "--retry_attempts", 1)
        return work.run("--data_dir", "tasks", *flags).code

    def ids_sent(self, work):
        return [item["id"] for item in turns(work.fake.requests[-1]) if "id" in item]

    def test_stored_reasoning_goes_back_by_id_and_is_deleted_with_the_task(self, work):
        work.fake.plays(self.same, self.same, self.right)
        assert self.refine(work) == 0
        assert self.ids_sent(work)[-2:] == ["rs_job1", "msg_1"]
        assert [job.deleted for job in work.fake.jobs.values()] == [True] * 3

    @pytest.mark.parametrize("meanwhile", ["nothing", "expired", "streamed"])
    def test_a_resume_uses_the_stored_reasoning_if_it_can(self, work, meanwhile):
        work.fake.plays(self.same, Act(fault="error"), self.right)
        assert self.refine(work) == 1
        assert not work.fake.jobs["job0"].deleted
        work.fake.jobs["job0"].deleted = meanwhile == "expired"
        if meanwhile == "streamed":
            work.model(wire="responses", stream=True)
        assert self.refine(work) == 0
        assert self.ids_sent(work) == (["rs_job0", "msg_1"] if meanwhile == "nothing" else [])
        assert "def transform(grid): return grid" in str(turns(work.fake.requests[-1]))
        assert (len(work.fake.requests), work.score()["score"]) == (3, 1)
