"""Whole runs: the stand-in calls the gateway, which calls the fake provider."""

import json
import os

import pytest

from proctor.core.replies import Usage
from tests.fake import Act, error
from tests.providers.agents.standins import CALL, result
from tests.support import KEY, PRICE

pytestmark = pytest.mark.grid

ONCE = ("--num_attempts", 1)
CRASH = {"do": "exit", "status": 3}


def test_each_call_is_priced_by_itself_and_only_the_provider_gets_the_key(agent, work):
    tiers = [{"above": 1500, "input": 10, "output": 10}]
    prompts = iter([1000, 1000, 2000])
    work.fake.script = lambda seen: Act(usage=Usage(input=next(prompts), output=100))
    agent.plays([CALL, CALL, *agent.usual])
    command = agent.command(work, pricing={"input": 1, "output": 1, "tiers": tiers})
    assert work.proctor(*command, *ONCE).code == 0

    assert work.score()["total_cost"] == pytest.approx((1100 + 1100 + 21_000) / 1e6)
    (attempt,) = work.attempts()
    assert attempt["metadata"]["usage"]["prompt_tokens"] == 4000
    assert not attempt["metadata"].get("failed_cost")
    assert all(KEY in json.dumps(seen.headers) for seen in work.fake.requests)
    assert KEY not in str(agent.seen)


def test_the_cap_stops_a_session_and_a_resume_replays_its_calls(agent, work):
    session = [CALL] * 7 + agent.usual
    agent.plays(session, session)
    command = (*agent.command(work, context_window=500), *ONCE)
    capped = work.proctor(*command, "--max-cost", 0.03)
    assert capped.code == 1
    assert "Stopped by --max-cost" in capped.err
    paid = len(work.fake.requests) * PRICE
    assert 0 < paid <= 0.03
    assert work.score()["total_cost"] == pytest.approx(paid)
    assert set(agent.seen[0]["statuses"]) == {200}

    assert work.proctor(*command).code == 0
    assert len(work.fake.requests) == 8
    scored = work.score()
    assert (scored["total_cost"], scored["lost_calls"]) == (pytest.approx(8 * PRICE), 0)


def test_a_session_that_breaks_off_keeps_its_cost(agent, work):
    agent.plays([CALL, CALL, CRASH])
    assert work.proctor(*agent.command(work), *ONCE).code == 0
    assert len(work.fake.requests) == 3
    scored = work.score()
    assert (scored["total_cost"], scored["lost_calls"]) == (pytest.approx(3 * PRICE), 0)
    assert work.attempts()[0]["metadata"]["failed_cost"] == pytest.approx(2 * PRICE)


def test_sessions_that_all_break_off_are_on_the_bill(agent, work):
    agent.plays(*[[CALL, CRASH]] * 20)
    assert work.proctor(*agent.command(work), *ONCE).code == 1
    assert work.fake.requests
    assert work.score()["total_cost"] == pytest.approx(len(work.fake.requests) * PRICE)


def test_a_session_that_says_nothing_is_tried_again(agent, work):
    last = {"claude": result(result=""), "codex": {"type": "turn.completed"}}
    agent.plays([last[agent.name]])
    assert work.proctor(*agent.command(work), *ONCE).code == 0
    assert len(agent.seen) == 2


def test_waiting_out_a_rate_limit_is_not_a_hang(codex, work):
    acts = iter([error(429, headers={"retry-after": "4"}), Act()])
    work.fake.script = lambda seen: next(acts)
    assert work.proctor(*codex.command(work, timeout=2), *ONCE).code == 0
    assert [seen["statuses"] for seen in codex.seen] == [[200]]


def test_another_model_is_refused_and_not_bought(agent, work):
    agent.plays([CALL | {"model": "dearer"}, *agent.usual])
    assert work.proctor(*agent.command(work), *ONCE).code == 0
    assert (agent.seen[0]["statuses"], len(work.fake.requests)) == ([404, 200], 1)


def test_an_answer_that_no_call_led_to_stops_the_run(codex, work):
    refused = [CALL | {"model": "dearer"} if step == CALL else step for step in codex.usual]
    codex.plays(refused)
    run = work.proctor(*codex.command(work))
    assert (run.code, len(codex.seen)) == (1, 1)
    assert "does not serve the model dearer" in run.err


def test_a_refused_key_stops_the_run(agent, work):
    work.fake.script = lambda seen: error(401)
    run = work.proctor(*agent.command(work))
    assert run.code == 1
    assert "FAKE_KEY" in run.err
    assert len(work.fake.requests) == 1


def test_a_login_is_no_key(agent, work):
    variable = {"claude": "ANTHROPIC_API_KEY", "codex": "OPENAI_API_KEY"}[agent.name]
    os.environ.pop(variable, None)
    work.write("provider_config.yml", {agent.entry["provider"]: {"base_url": work.fake.url}})
    run = work.proctor(*agent.command(work, api_key_env=None, base_url=None))
    assert f"needs a key. Set {variable}" in run.err
    assert not agent.seen


def test_checking_a_config_goes_through_the_gateway(agent, work):
    agent.configure(work)
    checked = work.proctor("models", "check", "agent")
    assert f"1000 tokens in, 300 out: ${PRICE:.6f}" in checked.out
    assert KEY not in str(agent.seen)
    work.fake.script = lambda seen: error(401)
    assert "FAKE_KEY" in work.proctor("models", "check", "agent").err
