"""Background responses and batches, through the real SDKs."""

import json
import signal
from collections import Counter

import pytest

from tests.engine.test_kills import journals
from tests.fake import Act, error, oracle
from tests.support import KEY, PRICE, SAMPLES, finish

pytestmark = pytest.mark.grid

BATCHES = ["chat", "responses", "messages", "gemini"]
every_batch = pytest.mark.parametrize("kind", BATCHES)
every_kind = pytest.mark.parametrize("kind", [*BATCHES, "background"])


@pytest.fixture(autouse=True)
def configured(work, kind, monkeypatch):
    monkeypatch.setattr("proctor.calls.jobs.batcher.LINGER", 0.3)
    transport = (
        {"wire": "responses", "background": True}
        if kind == "background"
        else {"wire": kind, "batch": True}
    )
    work.model(stream=True, **transport)
    work.fake.script = oracle(SAMPLES)


def assert_whole(work, kind, bought=18):
    results = work.score()
    assert (results["score"], len(work.fake.answered)) == (8, bought)
    assert results["total_cost"] == pytest.approx(18 * PRICE * (1 if kind == "background" else 0.5))
    assert not list((work.out / ".proctor/jobs").iterdir())


def remote_results(fake):
    return (
        fake.files
        if fake.count("upload")
        else [job for job in fake.jobs.values() if not job.deleted]
    )


def fail(fake, word, *acts):
    queue = list(acts)
    fake.control = lambda route: queue.pop(0) if queue and word in route else None


@every_kind
def test_one_batch_carries_all_and_is_deleted_only_once_it_is_on_disk(work, kind):
    saved_first = []

    def on_delete():
        records = (work.out / ".proctor/jobs").glob("*.json")
        saved_first.append(sum("The answer" in record.read_text() for record in records))

    work.fake.on_delete = on_delete
    assert work.run().code == 0
    assert_whole(work, kind)
    assert len(work.fake.jobs) == (18 if kind == "background" else 1)
    assert not remote_results(work.fake)
    assert len(saved_first) >= len(work.fake.jobs)
    assert all(saved > (n if kind == "background" else 0) for n, saved in enumerate(saved_first))
    body = work.fake.requests[0].body
    assert not body.keys() & {"stream", "batch"}
    assert body.get("store") == (True if kind == "background" else None)


@every_kind
def test_a_killed_run_collects_the_same_jobs(work, kind):
    work.fake.jobs_end = False
    process = work.fork("run", "--config", "fake", "--parallel-attempts")

    def all_recorded():
        records = (work.out / ".proctor/jobs").glob("[!.]*.json")
        return len(work.fake.requests) == 18 and all('"id": "' in r.read_text() for r in records)

    work.fake.wait_for(all_recorded)
    process.kill()
    process.wait()
    assert "Resume to collect" in work.score()["printed"].out
    assert "0 requests" in work.run("--dry-run").out
    work.fake.jobs_end = True
    assert work.run().code == 0
    assert_whole(work, kind)
    assert work.score()["lost_calls"] == 0


@pytest.mark.parametrize("kind", BATCHES[1:])
def test_a_batch_whose_id_never_came_is_found_after_a_kill(work, kind):
    fail(work.fake, "create", Act(fault="hang"))
    process = work.fork("run", "--config", "fake")
    work.fake.wait_for(lambda: work.fake.jobs)
    process.kill()
    process.wait()
    assert work.run().code == 0
    assert_whole(work, kind)


@every_batch
def test_a_create_whose_answer_is_lost_is_not_repeated(work, kind):
    """Another experiment's batch, of the same size, is in the account too."""
    fail(work.fake, "delete", *[error(403)] * 9)
    work.run("--save_submission_dir", "other")
    work.fake.requests.clear()
    fail(work.fake, "create", Act(fault="drop"))
    assert work.run().code == 0
    assert_whole(work, kind)
    assert work.fake.count("create") == 2
    assert not work.fake.jobs["job0"].deleted


@every_kind
def test_a_create_that_was_turned_away_is_made_again(work, kind):
    fail(work.fake, "create", error(503), error(429, headers={"retry-after": "0.05"}))
    assert work.run().code == 0
    assert_whole(work, kind)


@every_kind
def test_a_failed_poll_or_download_is_repeated_and_never_the_create(work, kind):
    limited = error(429, headers={"retry-after": "0.02"})
    faults = [error(500), Act(fault="drop"), limited, error(404), Act(body=b"<html>")]
    queues = {"poll": faults * 2, "download": faults[:2]}
    work.fake.control = lambda route: (queues.get(route.split("_")[0]) or [None]).pop()
    assert work.run("--retry_attempts", 1).code == 0
    assert_whole(work, kind)
    assert not queues["poll"]


@every_kind
def test_items_that_fail_or_expire_are_retried_on_their_own(work, kind):
    answer = work.fake.script
    faults = [Act(fault="expired"), Act(fault="500") if kind == "background" else error(500)]
    work.fake.script = lambda seen: faults.pop() if faults else answer(seen)
    assert work.run().code == 0
    assert_whole(work, kind)
    assert len(work.fake.requests) == 20
    if kind != "background":
        assert [len(job.items) for job in work.fake.jobs.values()] == [18, 2]


@every_batch
def test_a_bad_setting_in_a_batch_stops_the_run_and_keeps_the_other_replies(work, kind):
    work.fake.plays(error(400, "max_tokens is too large"), Act())
    run = work.run()
    assert (run.code, len(work.fake.jobs), work.attempts().count(None)) == (1, 1, 1)
    assert "Mend that setting in the config fake" in run.err


@pytest.mark.parametrize(("kind", "status"), [("background", 403), ("chat", 500)])
def test_a_delete_that_fails_neither_stops_the_run_nor_holds_it_up(work, kind, status):
    work.fake.control = lambda route: error(status) if "delete" in route else None
    assert work.run("--max-concurrency", 4).code == 0
    assert_whole(work, kind)


@pytest.mark.parametrize("kind", ["chat", "messages"])
def test_a_download_that_lacks_replies_is_repeated(work, kind):
    fail(work.fake, "download", Act(body=b""))
    assert work.run().code == 0
    assert_whole(work, kind)


@pytest.mark.parametrize("kind", ["gemini"])
@pytest.mark.parametrize(
    "output", [{}, {"inlinedResponses": {"inlinedResponses": [{"response": {"candidates": []}}]}}]
)
def test_a_batch_whose_results_cannot_be_read_is_kept_and_not_bought_again(work, kind, output):
    work.providers(rate_limit_patience=0.1)
    body = {
        "name": "batches/job0",
        "metadata": {"state": "BATCH_STATE_SUCCEEDED", "output": output},
    }
    work.fake.control = lambda route: Act(body=body) if "poll" in route else None
    assert work.run("--retry_attempts", 2).code == 1
    assert len(remote_results(work.fake)) == len(work.fake.jobs) == 1
    fail(work.fake, "poll")
    assert work.run().code == 0
    assert_whole(work, kind)


@pytest.mark.parametrize("kind", ["gemini"])
def test_a_batch_that_fails_as_a_whole_is_not_said_to_have_expired(work, kind):
    body = {"name": "batches/job0", "metadata": {"state": "BATCH_STATE_FAILED"}}
    fail(work.fake, "poll", Act(body=body))
    assert "batches/job0 ended as FAILED" in work.run("--retry_attempts", 1).out


@pytest.mark.parametrize("kind", ["chat"])
def test_a_key_that_an_item_quotes_is_not_in_the_jobs_record(work, kind):
    records = []
    work.fake.on_delete = lambda: records.extend(
        path.read_text() for path in (work.out / ".proctor/jobs").glob("*.json")
    )
    work.fake.plays(error(401, f"Incorrect API key provided: {KEY}"))
    work.run("--limit", 1)
    assert "[key]" in records[0] and KEY not in records[0]


def leave_missing(work, route="poll", act=None):
    """Run until 404s, or another act, stop the run, and return how many replies were bought."""
    work.providers(rate_limit_patience=0.1, poll_interval=0.005)
    work.fake.control = lambda called: (act or error(404)) if route in called else None
    run = work.run("--parallel-attempts")
    assert run.code == 1 and "cannot find job" in run.err and "--abandon-jobs" in run.err
    work.providers(poll_interval=0.005)
    return len(work.fake.answered)


def lose_jobs(fake):
    fake.control = lambda route: None
    for job in fake.jobs.values():
        job.deleted = True


@every_kind
def test_a_spell_of_404s_is_waited_out_and_reported_once(work, kind):
    """Even --abandon-jobs does not give up a job that this run created."""
    work.providers(poll_interval=0.005)
    fail(work.fake, "poll", *[error(404)] * (200 if kind == "background" else 20))
    run = work.run("--abandon-jobs")
    assert (run.code, run.out.count("cannot find job")) == (0, 1)
    assert_whole(work, kind)
    assert work.score()["lost_calls"] == 0


@pytest.mark.parametrize(
    ("kind", "route", "status"),
    [(kind, "poll", 404) for kind in (*BATCHES, "background")]
    + [("chat", "download", 404), ("messages", "download", 410)],
)
def test_404s_that_last_stop_the_run_and_a_resume_collects_the_job(work, kind, route, status):
    leave_missing(work, route, error(status))
    fail(work.fake, route, *[error(status)] * 7)
    assert work.run().code == 0
    assert_whole(work, kind)
    assert work.score()["lost_calls"] == 0


@every_batch
@pytest.mark.parametrize("route", ["list", "poll"])
def test_404s_while_a_batch_with_no_id_is_looked_for_do_not_buy_it_again(work, kind, route):
    work.providers(poll_interval=0.005)
    queues = {"create": [Act(fault="drop")], route: [error(404)] * 10}
    work.fake.control = lambda called: (queues.get(called.split("_")[0]) or [None]).pop()
    assert work.run().code == 0
    assert_whole(work, kind)
    assert not queues[route]


@every_kind
def test_abandon_jobs_asks_again_for_a_lost_job_and_counts_its_calls(work, kind):
    bought = leave_missing(work)
    lose_jobs(work.fake)
    assert work.run("--abandon-jobs").code == 0
    assert_whole(work, kind, bought=bought + 18)
    assert work.score()["lost_calls"] == bought > 0


@pytest.mark.parametrize("kind", ["messages"])
@pytest.mark.parametrize("flags", [(), ("--abandon-jobs",)])
def test_a_job_whose_poll_always_gives_500_is_bought_again_only_on_request(work, kind, flags):
    work.providers(rate_limit_patience=0.1, poll_interval=0.005)
    work.fake.control = lambda called: (
        error(500) if "poll" in called and len(work.fake.jobs) == 1 else None
    )
    assert "Wait for the outage to end" in work.run().err
    assert (work.run(*flags).code, len(work.fake.answered)) == ((0, 36) if flags else (1, 18))
    assert work.score()["lost_calls"] == (18 if flags else 0)


@pytest.mark.parametrize("kind", ["messages"])
def test_abandon_jobs_keeps_a_job_while_the_provider_cannot_be_reached(work, kind):
    leave_missing(work)
    work.providers(rate_limit_patience=0.1, poll_interval=0.005)
    # aiohttp itself repeats a dropped GET once, and the last run's poll may arrive late.
    # Even a 503 that follows is no sign of a lost job.
    faults = iter([Act(fault="drop")] * 4)
    work.fake.control = lambda called: next(faults, error(503)) if "poll" in called else None
    assert (work.run("--abandon-jobs").code, len(work.fake.answered)) == (1, 18)


@pytest.mark.parametrize(
    ("kind", "route", "body"),
    [
        ("chat", "poll", {"status": "completed", "request_counts": {"completed": 18}}),
        ("chat", "download", b""),
        ("messages", "download", b""),
        ("gemini", "poll", {"metadata": {"state": "BATCH_STATE_SUCCEEDED"}}),
    ],
)
@pytest.mark.parametrize("for_good", [False, True])
def test_results_that_are_left_out_are_bought_again_only_on_request(
    work, kind, route, body, for_good
):
    assert leave_missing(work, route, Act(body=body)) == 18
    assert remote_results(work.fake)
    work.fake.control = lambda called: (
        Act(body=body) if for_good and route in called and len(work.fake.jobs) == 1 else None
    )
    assert work.run("--abandon-jobs").code == 0
    assert_whole(work, kind, bought=36 if for_good else 18)
    assert work.score()["lost_calls"] == (18 if for_good else 0)


@pytest.mark.parametrize("kind", ["gemini"])
def test_a_batch_that_expires_with_no_reply_is_sent_again(work, kind):
    answer = work.fake.script
    work.fake.script = lambda seen: answer(seen) if work.fake.jobs else Act(fault="expired")
    assert work.run().code == 0
    assert_whole(work, kind)
    assert len(work.fake.jobs) == 2


@pytest.mark.parametrize("kind", ["gemini"])
def test_abandon_jobs_still_collects_a_job_that_is_there(work, kind):
    leave_missing(work)
    fail(work.fake, "poll", *[error(404)] * 3)
    assert work.run("--abandon-jobs").code == 0
    assert_whole(work, kind)


@pytest.mark.parametrize("kind", ["messages"])
@pytest.mark.parametrize(("days", "code", "bought"), [(44, 1, 18), (46, 0, 36)])
def test_a_missing_job_is_given_up_only_past_every_vendors_retention(work, days, code, bought):
    leave_missing(work)
    lose_jobs(work.fake)
    (file,) = (work.out / ".proctor/jobs").glob("*.json")
    record = json.loads(file.read_text())
    work.write(file, record | {"created": record["created"] - days * 24 * 3600})
    work.providers(rate_limit_patience=0.1, poll_interval=0.005)
    assert (work.run().code, len(work.fake.answered)) == (code, bought)


@pytest.mark.parametrize("kind", ["messages"])
class TestAnyBatch:
    def test_size_limits_split_it(self, work, kind, monkeypatch):
        work.providers(batch_size=8)
        work.run()
        assert sorted(len(job.items) for job in work.fake.jobs.values()) == [2, 8, 8]
        work.fake.jobs.clear()
        monkeypatch.setattr("proctor.providers.anthropic_messages.Batches.max_bytes", 4000)
        assert work.run("--num_attempts", 3).code == 0
        assert len(work.fake.jobs) > 2
        assert max(len(str(job.request)) for job in work.fake.jobs.values()) <= 4000

    def test_an_interrupt_leaves_it_to_a_resume_even_of_some_tasks_with_batch_off(self, work, kind):
        work.fake.jobs_end = False
        process = work.fork("run", "--config", "fake")
        work.fake.wait_for(lambda: work.fake.count("poll"))
        process.send_signal(signal.SIGINT)
        assert finish(process).code == 130
        work.fake.jobs_end = True
        work.model(wire=kind, temperature=1)
        assert "another experiment" in work.run().err
        work.model(wire=kind)
        assert work.run("--limit", 2).code == 0
        assert not remote_results(work.fake)
        assert work.run().code == 0
        assert_whole(work, kind)

    def test_a_revoked_key_or_a_timeout_leaves_it_to_be_collected(self, work, kind):
        fail(work.fake, "poll", error(401))
        assert "FAKE_KEY" in work.run().err
        work.fake.jobs_end = False
        assert work.run("--max-task-timeout", 0.2).code == 1
        assert sum(bool(journal.bill.jobs) for journal in journals(work)) == 8
        work.fake.jobs_end = True
        assert work.run().code == 0
        assert_whole(work, kind)

    def test_the_spend_cap_is_at_batch_prices_and_waits_for_what_it_bought(self, work, kind):
        work.model(wire=kind, batch=True, pricing={"input": 0, "output": 10_000}, max_tokens=300)
        assert work.run("--max-cost", 7).code == 1
        assert (len(work.fake.requests), work.score()["total_cost"]) == (4, 6)


@pytest.mark.parametrize("kind", ["background"])
def test_polls_count_against_the_rate_limit(work, kind):
    """The 20 polls and deletions follow the first request, and do not fit in one period."""
    work.providers(rate=15, period=1, capacity=15)
    assert work.run("--limit", 4).code == 0
    times, routes = zip(*work.fake.calls, strict=True)
    assert sorted(Counter(routes).values()) == [10, 10, 10]
    assert times[-1] >= times[0] + 1


@pytest.mark.parametrize("kind", ["chat"])
@pytest.mark.parametrize(
    ("entry", "cure"),
    [
        ({"background": True}, "api_type: responses"),
        ({"provider": "groq", "batch": True}, "batch_price"),
    ],
)
def test_a_mode_that_the_provider_lacks_is_refused(work, kind, entry, cure):
    work.model(**entry)
    assert cure in work.run().err


@pytest.mark.parametrize(
    ("kind", "route", "status", "words"),
    [
        ("chat", "upload", 400, "files.create failed: HTTP 400"),
        ("messages", "create", 413, "Lower batch_size"),
    ],
)
def test_a_call_that_is_refused_for_good_is_not_repeated(work, kind, route, status, words):
    work.fake.control = lambda called: error(status) if route in called else None
    run = work.run("--data_dir", work.tasks(1))
    assert (run.code, work.fake.count(route)) == (1, 1)
    assert words in run.err


@pytest.mark.parametrize("kind", ["chat"])
def test_an_outage_during_an_upload_stops_the_run_and_blames_no_setting(work, kind):
    work.providers(rate_limit_patience=0.1, poll_interval=0.005)
    work.fake.control = lambda called: error(503)
    run = work.run()
    assert run.code == 1 and "HTTP 503 from files.create" in run.err
    assert "base_url" not in run.out + run.err
    work.fake.control = lambda called: None
    assert (work.run().code, len(work.fake.answered), work.score()["lost_calls"]) == (0, 18, 0)
