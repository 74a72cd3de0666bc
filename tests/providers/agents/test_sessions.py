"""What holds for both agents."""

import asyncio
import fcntl
import json
import os
import signal
import time
from pathlib import Path

import pytest

from proctor.core.errors import ProctorError
from proctor.core.replies import Image, Message
from proctor.providers.base import Hung, TryAgain, Unusable
from tests.providers.agents.standins import ANSWER
from tests.support import KEY, PRICE, SHARED, finish, needs_shared

pytestmark = pytest.mark.grid

SPAWN, HANG = {"do": "spawn"}, {"do": "sleep"}


def wait_for(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def has_spawned(agent):
    return any(session["spawned"] for session in agent.seen)


def is_gone(agent, number=0):
    """Whether a session's processes have ended, and its scratch folder is removed."""
    with (agent.programs / f"seen/{number}/alive").open() as alive:
        try:
            fcntl.flock(alive, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return not any(Path("pads").iterdir())


def test_a_session_gets_the_prompt_a_scratch_folder_and_no_key_of_yours(agent, tmp_path):
    os.environ |= {"OTHER_API_KEY": "dummy-other", "https_proxy": "http://127.0.0.1:9"}
    prompt = "/é @notes\n" * 50_000
    assert agent.ask(prompt=prompt, scratchpad_root="pads").text == ANSWER
    (seen,) = agent.seen
    assert (seen["prompt"], agent.sent) == (prompt, 1)
    assert not {"OTHER_API_KEY", "FAKE_KEY", "PROCTOR_STATE_DIR", "https_proxy"} & {*seen["env"]}
    assert KEY not in str(seen)
    assert (seen["cwd"], seen["env"]["HOME"]) == ("/scratch/work", "/scratch/home")
    pads = tmp_path / "work/pads"
    assert not list(pads.iterdir())


def test_noise_floods_and_long_lines_do_no_harm(agent):
    steps = [
        {"do": "complain", "text": "x", "times": 5_000_000},
        {"do": "say", "text": "An update is available\n\n[1]"},
        {"type": "new", "text": KEY + "y" * 5_000_000},
    ]
    assert agent.ask(*steps, *agent.usual).text == ANSWER
    assert agent.raw["events"][0]["text"].startswith("[key]y")


def test_no_result_is_worth_another_try(agent):
    last_words = {"do": "complain", "text": f"lost {KEY}"}
    with pytest.raises(TryAgain, match=r"status 3 and no result: lost \[key\]"):
        agent.ask(*agent.usual[:-1], last_words, {"do": "exit", "status": 3})


@pytest.mark.parametrize(
    "text", ["#!/no/such/shell\n", "#!/bin/sh\necho error: unknown option >&2; exit 1\n"]
)
def test_a_program_that_cannot_start_is_unusable(agent, text):
    (agent.programs / agent.name).write_text(text)
    with pytest.raises(Unusable, match="Install a current version"):
        agent.ask()


def test_a_scratch_folder_that_cannot_be_made_is_unusable(codex):
    with pytest.raises(Unusable, match="Check scratchpad_root"):
        codex.ask(scratchpad_root=str(codex.programs / "codex/pads"))


def test_silence_is_a_hang_and_ends_every_process(agent):
    with pytest.raises(Hung):
        agent.ask(SPAWN, HANG, timeout=2, scratchpad_root="pads")
    assert has_spawned(agent) and is_gone(agent)


def test_time_spent_suspended_is_not_silence(codex):
    async def suspended():
        task = asyncio.create_task(codex.complete(timeout=2))
        await asyncio.to_thread(wait_for, lambda: codex.seen)
        time.sleep(2.1)
        (codex.programs / "go").touch()
        return await task

    codex.plays([{"do": "wait_for", "file": "go"}, *codex.usual])
    assert asyncio.run(suspended())[0].text == ANSWER


@pytest.mark.slow
def test_the_timeout_is_for_silence_not_for_the_session(codex):
    slowly = [{"do": "sleep", "seconds": 0.1}, {"type": "new"}] * 60
    assert codex.ask(*slowly, *codex.usual, timeout=5).text == ANSWER


def test_an_agent_that_lingers_after_its_result_is_ended(agent):
    assert agent.ask(SPAWN, *agent.usual, HANG, scratchpad_root="pads").text == ANSWER
    assert is_gone(agent)


def test_cancelling_ends_every_process(agent):
    async def cancel():
        task = asyncio.create_task(agent.complete(scratchpad_root="pads"))
        await asyncio.to_thread(wait_for, lambda: has_spawned(agent))
        task.cancel()
        await task

    agent.plays([SPAWN, HANG])
    with pytest.raises(asyncio.CancelledError):
        asyncio.run(cancel())
    assert is_gone(agent)


def test_preflight_names_the_cure_and_starts_nothing(agent):
    agent.build(timeout=5)
    with pytest.raises(ProctorError, match="Did you mean scratchpad_root"):
        agent.build(scratchpad="x")
    key = {"claude": "cli_path", "codex": "codex_cli_path"}[agent.name]
    with pytest.raises(ProctorError, match=f"{agent.name.upper()}_CLI_PATH or {key}"):
        agent.build(**{key: "/no/such/program"})
    assert not agent.seen


@needs_shared
def test_the_published_configs_run_unchanged(agent, work):
    os.environ |= {"OPENAI_API_KEY": KEY, "ANTHROPIC_API_KEY": KEY}
    entries = json.loads((SHARED / "model_configs.json").read_text())["models"]
    entries = [entry for entry in entries if entry["provider"] == agent.entry["provider"]]
    assert len(entries) == {"claude": 3, "codex": 2}[agent.name]
    work.write("models.yml", {"models": entries})
    work.write("provider_config.yml", {agent.entry["provider"]: {"base_url": work.fake.url}})
    for entry in entries:
        os.environ["PROCTOR_STATE_DIR"] += "-next"  # Or it would wait for the shared rate limit.
        flags = ("--num_attempts", 1, "--save_submission_dir", entry["name"])
        assert work.run("--task_id", "mirror", *flags, config=entry["name"]).code == 0
        assert entry["model_name"] in " ".join(agent.seen[-1]["argv"])


def test_a_killed_run_ends_its_agent_and_resumes_without_paying_twice(agent, work):
    arguments = agent.command(work, scratchpad_root="pads")
    agent.plays(agent.usual, [{"do": "call"}, SPAWN, HANG])
    process = work.fork(*arguments)
    wait_for(lambda: has_spawned(agent))
    process.kill()
    wait_for(lambda: is_gone(agent, 1))

    assert work.proctor(*arguments).code == 0
    assert (len(agent.seen), len(work.fake.requests)) == (3, 2)
    for attempt in work.attempts():
        assert attempt["answer"] == json.loads(ANSWER)
        assert attempt["metadata"]["tool_calls"][0]["output"] == "no notes"
    results = work.score()
    assert (results["total_cost"], results["lost_calls"]) == (pytest.approx(2 * PRICE), 0)
    assert not any(KEY.encode() in p.read_bytes() for p in work.path.rglob("*") if p.is_file())


def test_ctrl_c_lets_a_session_land(agent, work):
    agent.plays([{"do": "wait_for", "file": "go"}, *agent.usual])
    process = work.fork(*agent.command(work), start_new_session=True)
    wait_for(lambda: agent.seen)
    os.killpg(process.pid, signal.SIGINT)  # A terminal signals the whole group.
    next(line for line in process.stdout if "Letting" in line)
    (agent.programs / "go").touch()
    assert finish(process).code == 130
    assert [attempt is not None for attempt in work.attempts()] == [True, False]


def test_earlier_turns_are_told_to_the_session_and_images_are_refused(codex):
    roles = ("system", "user", "assistant", "user")
    messages = [Message(role=role, content=f"turn {n}") for n, role in enumerate(roles)]
    codex.plays()
    assert asyncio.run(codex.build().complete(codex.request(messages)))[0].text == ANSWER
    assert "<assistant>\nturn 2\n</assistant>\n\n<user>\nturn 3" in codex.seen[0]["prompt"]
    pictured = Message(role="user", content="See", images=(Image(data="AAAA", at=0),))
    with pytest.raises(Unusable, match="agents take no images"):
        asyncio.run(codex.build().complete(codex.request([pictured])))
    assert len(codex.seen) == 1
