"""What a run does when the provider misbehaves."""

import itertools
import signal
import threading
import time
from dataclasses import replace

import pytest

from tests.fake import Act, blank, error, flaky, oracle
from tests.fake.formats import Chat, Gemini
from tests.support import KEY, PRICE, SAMPLES, every_wire, finish, plain_and_streamed

pytestmark = pytest.mark.grid

ONE = ("--task_id", "mirror", "--num_attempts", 1)


@every_wire
@plain_and_streamed
def test_with_a_third_of_requests_failing_every_attempt_arrives(work, wire, stream):
    work.model(wire=wire, stream=stream)
    work.providers(request_timeout=1)
    work.fake.script = flaky(oracle(SAMPLES))
    assert work.run().code == 0
    results = work.score()
    assert results["outcomes"]["attempts"]["solved"] == 18 < len(work.fake.requests)
    assert results["total_cost"] == pytest.approx(18 * PRICE)


@pytest.mark.parametrize(("flags", "tries"), [((), 8), (("--retry_attempts", 3), 3)])
def test_an_attempt_with_no_reply_stays_null_and_is_not_called_wrong(work, flags, tries):
    work.fake.plays(error(503, "Down for repairs"))
    run = work.run(*ONE, *flags)
    assert (run.code, len(work.fake.requests)) == (1, tries)
    assert "Down for repairs" in run.out
    assert work.submission("mirror") == [{"attempt_1": None}]
    results = work.score()
    assert results["outcomes"]["tasks"] == {
        "solved": 0,
        "errored": 1,
        "not_run": 0,
        "wrong": 0,
        "unparsed": 0,
    }
    assert results["reasons"] == {"HTTP 503: Down for repairs": 1}


def test_a_429_waits_as_told_and_uses_no_try(work):
    limited = error(429, headers={"retry-after": "0.1"})
    work.fake.plays(*[limited] * 4, Act())
    assert work.run(*ONE, "--retry_attempts", 1).code == 0
    times = [seen.at for seen in work.fake.requests]
    assert len(times) == 5
    assert all(later - earlier >= 0.1 for earlier, later in itertools.pairwise(times))


@pytest.mark.parametrize("headers", [{}, {"retry-after": "0.05"}, {"retry-after": "86400"}])
def test_patience_with_429s_runs_out(work, headers):
    work.providers(rate_limit_patience=0.3)
    work.fake.plays(error(429, headers=headers))
    run = work.run()
    assert run.code == 1
    assert "rate_limit_patience" in run.err


@pytest.mark.parametrize(
    ("act", "cure"),
    [
        (error(401, f"Incorrect API key provided: {KEY}"), "FAKE_KEY"),
        (error(429, type="insufficient_quota"), "credit"),
        (error(404), "model_name"),
    ],
)
def test_a_config_that_cannot_work_stops_at_once(work, act, cure, monkeypatch):
    monkeypatch.setattr("proctor.calls.limits.gate.FIRST_REQUEST_ALONE", 30)
    work.fake.plays(act)
    run = work.run("--data_dir", work.tasks(50), "--verbose")
    assert (run.code, len(work.fake.requests)) == (1, 1)
    assert cure in run.err
    assert KEY not in run.out + run.err
    files = [path for path in work.path.parent.rglob("*") if path.is_file()]
    assert not [path for path in files if KEY.encode() in path.read_bytes()]


def test_replies_in_flight_still_land_when_the_credit_runs_out(work):
    hold = threading.Event()

    def script(seen):
        if len(work.fake.requests) <= 3:
            return Act(hold=hold)
        threading.Timer(0.5, hold.set).start()
        return error(402)

    work.fake.script = script
    assert work.run("--data_dir", work.tasks(4), "--num_attempts", 1).code == 1
    assert sum(attempt is not None for attempt in work.attempts()) == 3


def test_a_lasting_outage_stops_the_run_and_a_resume_finishes_it(work):
    tasks = work.tasks(60)
    work.fake.plays(Act(fault="500"))
    run = work.run("--data_dir", tasks)
    assert run.code == 1
    assert "in a row failed" in run.err
    assert len(work.fake.requests) < 120  # Far from the 960 tries that were allowed.
    assert work.score()["outcomes"]["pairs"]["wrong"] == 0
    work.fake.script = oracle(tasks)
    assert work.run("--data_dir", tasks).code == 0
    assert work.score()["score"] == 60


def test_a_short_outage_is_waited_out(work):
    work.fake.plays(Act(), *[Act(fault="500")] * 9, Act())
    assert work.run("--max-concurrency", 3).code == 0


def test_quick_failures_among_slow_replies_are_no_outage(work):
    """No reply comes until every attempt is in flight, and by then many calls have failed."""
    hold = threading.Event()
    tasks = work.tasks(100)
    work.providers(circuit_breaker_recovery=5)
    answer = flaky(oracle(tasks, hold=hold), faults=["500"])

    def script(seen):
        act = answer(seen)
        if (
            sum(bool(s.act and not s.act.fault) for s in work.fake.requests) + (not act.fault)
            == 100
        ):
            hold.set()
        return replace(act, hold=None) if act.fault else act

    work.fake.script = script
    assert work.run("--data_dir", tasks, "--num_attempts", 1).code == 0
    assert len(work.fake.requests) > 130


def test_a_prompt_that_is_too_long_is_not_retried_and_stops_nothing(work):
    work.fake.plays(error(400, code="context_length_exceeded"), Act())
    assert work.run().code == 1
    assert len(work.fake.requests) == 18
    assert work.attempts().count(None) == 1


def test_a_slow_reply_gets_longer_on_its_next_try(work):
    work.providers(request_timeout=0.4)
    work.fake.plays(Act(delay=0.5))
    assert work.run(*ONE).code == 0
    assert work.attempts()[0]["metadata"]["lost_calls"] == len(work.fake.requests) - 1 >= 1
    assert "may have billed" in work.score()["printed"].out


def test_a_task_timeout_keeps_what_arrived_and_spends_no_more(work):
    work.fake.plays(Act(), Act(fault="hang"))
    assert work.run("--task_id", "double_size", "--max-task-timeout", 1).code == 1
    assert [attempt is not None for attempt in work.attempts()] == [True, False, False, False]
    assert len(work.fake.requests) == 2
    (event,) = [e for e in work.log("double_size") if e.get("event") == "task_timed_out"]
    assert event["timeout_seconds"] == 1 <= round(event["elapsed_seconds"], 2)
    assert "max-task-timeout" in work.score()["printed"].out


def test_queueing_counts_against_no_timeout(work):
    work.providers(rate=1, period=1.2, request_timeout=1)
    assert work.run("--task_id", "mirror", "--max-task-timeout", 1).code == 0
    first, second = (attempt["metadata"] for attempt in work.attempts())
    assert work.fake.requests[1].at - work.fake.requests[0].at >= 1.2
    assert second["start_timestamp"] > first["end_timestamp"]
    assert work.score()["avg_duration_per_task"] < 1.2


def test_a_disk_that_takes_no_more_stops_the_buying(work):
    work.fake.script = lambda seen: (work.out / ".t000.json.tmp").symlink_to("/dev/full") or Act()
    flags = ("--data_dir", work.tasks(5), "--num_attempts", 1, "--max-concurrency", 1)
    run = work.run(*flags)
    assert (run.code, len(work.fake.requests)) == (1, 1)
    assert "No space left" in run.err
    work.fake.plays(Act())
    assert work.run(*flags).code == 0
    assert len(work.fake.requests) == 5


def test_a_whole_streamed_reply_survives_the_task_timeout(work):
    work.model(stream=True)
    work.fake.plays(Act(fault="hang_after"))
    work.run("--task_id", "mirror", "--max-task-timeout", 1)
    assert [attempt is not None for attempt in work.attempts()] == [True, False]
    assert len(work.fake.requests) == 1


def test_a_failed_call_that_reports_its_usage_is_charged(work):
    body = Chat().body(Act())
    body["choices"][0]["finish_reason"] = "error"
    work.fake.plays(Act(body=body), Act(body=body), Act())
    work.run(*ONE, "--retry_attempts", 1)
    assert work.score()["total_cost"] == pytest.approx(PRICE)
    assert "spent $0.0088" in work.run(*ONE).out
    results = work.score()
    assert (results["total_cost"], results["lost_calls"]) == (pytest.approx(3 * PRICE), 0)


def test_prompts_that_always_fail_do_not_block_the_others_for_ever(work):
    tasks = work.tasks(16)
    work.fake.script = lambda seen: Act() if "[[0, 0, 1, 5, " in seen.prompt else error(400, "Hmm")
    for _ in range(2):
        assert work.run("--data_dir", tasks, "--num_attempts", 1, "--max-concurrency", 1).code == 1
    assert work.submission("t015")[0]["attempt_1"]


def test_a_credential_in_a_header_or_late_in_a_message_reaches_no_file(work):
    work.model(extra_headers={"x-token": "Bearer header-secret"})
    work.fake.plays(error(401, "header-secret" + "." * 270 + KEY))
    assert "[key]" in work.run(*ONE).err
    files = [path for path in work.path.rglob("*.json*") if path.is_file()]
    assert len(files) == 6
    assert not [f for f in files if "header-secret" in f.read_text() or KEY[:10] in f.read_text()]


@pytest.mark.parametrize(
    "entry",
    [{}, {"wire": "responses", "background": True}]
    + [{"wire": wire, "batch": True} for wire in ("chat", "messages", "gemini")],
    ids=str,
)
def test_a_lasting_blank_reply_is_errored_and_charged_and_a_resume_asks_again(
    work, entry, monkeypatch
):
    monkeypatch.setattr("proctor.calls.jobs.batcher.LINGER", 0.01)
    work.model(**entry)
    work.fake.plays(blank())
    assert work.run(*ONE, "--retry_attempts", 2).code == 1
    assert work.score()["outcomes"]["tasks"]["errored"] == 1
    work.fake.script = oracle(SAMPLES)
    assert work.run(*ONE).code == 0
    results, bill = work.score(), (2 * 900 * 2e-6 + PRICE) / (2 if "batch" in entry else 1)
    assert (results["score"], results["lost_calls"], len(work.fake.requests)) == (1, 0, 3)
    assert results["total_cost"] == pytest.approx(bill)


def test_a_blank_reply_is_charged_at_the_bill_that_it_states(work):
    work.model(provider="openrouter")
    body = Chat().body(blank())
    body["usage"]["cost"] = 0.25
    work.fake.plays(Act(body=body), Act())
    assert work.run(*ONE).code == 0
    assert work.score()["total_cost"] == pytest.approx(0.25 + PRICE)


def test_a_plugins_blank_reply_is_retried(work):
    source = """
from proctor.plugin import SimpleProvider

class Shy(SimpleProvider):
    replies = ["", " ", "[[7]]"]

    async def reply(self, request):
        return self.replies.pop(0)
"""
    work.write("shy.py", source)
    rows = {"shy": {"api": "shy.py", "retry_backoff": 0.005}}
    work.write("provider_config.yml", rows)
    work.model(provider="shy")
    assert work.run(*ONE).code == 0
    assert work.attempts()[0]["answer"] == [[7]]


@pytest.mark.parametrize(
    "act", [error(400, "Unheard-of words"), error(500, "Unheard-of words"), blank()]
)
def test_one_task_that_always_fails_never_stops_the_others(work, act):
    work.fake.script = lambda seen: act if "[[0, 0, 0, 0, " in seen.prompt else Act()
    flags = ("--num_attempts", 15, "--retry_attempts", 2, "--max-concurrency", 1)
    run = work.run("--data_dir", work.tasks(2), *flags)
    assert (run.code, "in a row" in run.err) == (1, False)
    assert all(work.submission("t001")[0].values())


@plain_and_streamed
@pytest.mark.parametrize("fault", [error(429), error(503), Act(fault="drop")])
def test_a_gemini_reply_goes_on_from_its_last_paid_part(work, stream, fault):
    work.model(wire="gemini", stream=stream)
    if fault.fault:
        fault = replace(fault, events=[{"candidates": []}])
    parts = [Act(text, ending="continued") for text in ("", "[[4, ")]
    work.fake.plays(*parts, fault, Act("2]]"))
    assert work.run(*ONE).code == 0
    assert work.attempts()[0]["answer"] == [[4, 2]]
    first, second, failed, last = (str(seen.body) for seen in work.fake.requests)
    assert first != second != failed == last
    results = work.score()
    assert results["total_cost"] == pytest.approx(3 * PRICE)
    assert results["lost_calls"] == bool(fault.fault)


def test_a_broken_gemini_stream_goes_on_from_its_checkpoint(work):
    work.model(wire="gemini", stream=True)
    checkpoint = Gemini().body(Act("[[4, ", ending="continued"))
    del checkpoint["candidates"][0]["finishReason"]
    after = {"candidates": [{"content": {"parts": [{"text": "9"}]}}]}
    work.fake.plays(Act(events=[checkpoint, after]), Act("2]]"))
    assert work.run(*ONE).code == 0
    assert work.attempts()[0]["answer"] == [[4, 2]]


def test_the_paid_parts_of_a_gemini_reply_that_never_ends_are_charged(work):
    work.model(wire="gemini")
    work.fake.plays(Act(ending="continued"), error(503))
    assert work.run(*ONE, "--retry_attempts", 3).code == 1
    assert work.score()["total_cost"] == pytest.approx(PRICE)


@plain_and_streamed
def test_a_suspended_run_reads_the_replies_that_came_meanwhile(work, stream):
    work.model(stream=stream)
    work.providers(request_timeout=1.5)
    hold = threading.Event()
    work.fake.script = lambda seen: Act(hold=hold)
    run = work.fork("run", "--config", "fake", "--data_dir", work.tasks(3), "--max-task-timeout", 2)
    work.fake.wait_for(lambda: len(work.fake.requests) == 3)
    run.send_signal(signal.SIGSTOP)
    hold.set()
    time.sleep(2.1)
    run.send_signal(signal.SIGCONT)
    assert finish(run).code == 0
    assert (len(work.fake.requests), work.score()["lost_calls"]) == (6, 0)
