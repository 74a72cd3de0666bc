"""Real processes and real signals."""

import json
import random
import signal
import threading
import time
from collections import Counter

import pytest
from pydantic_core import SchemaValidator, core_schema

from proctor.store.folder import Folder
from proctor.store.journal import Journal
from proctor.store.record_files import RecordReader
from tests.fake import Act, oracle
from tests.support import PRICE, every_wire, finish, plain_and_streamed

pytestmark = pytest.mark.grid


def journals(work):
    files = RecordReader(Folder(work.out).record)
    return [Journal(task_id, files.read(task_id)) for task_id in files.ids]


def on_disk(work):
    """The ids of the replies that the folder holds, in its record or in submissions."""
    ids = set().union(*(journal.request_ids for journal in journals(work)))
    return ids | {attempt["metadata"]["request_id"] for attempt in work.attempts() if attempt}


def test_killed_again_and_again_it_asks_only_for_what_was_in_flight(work):
    tasks, dice, width = work.tasks(40, pairs=2), random.Random(1), 4
    work.fake.script = oracle(tasks, delay=0.02)
    command = ("run", "--config", "fake", "--data_dir", tasks, "--max-concurrency", width)
    kept, kills = set(), 6
    for _ in range(kills):
        before = len(work.fake.requests)
        target = before + dice.randint(5, 18)
        process = work.fork(*command)
        work.fake.wait_for(lambda target=target: len(work.fake.requests) >= target)
        time.sleep(dice.random() * 0.03)
        process.kill()
        assert process.wait() == -signal.SIGKILL
        work.fake.wait_for(lambda: not work.fake.in_flight)
        now = on_disk(work)
        assert now >= kept
        assert len(work.fake.requests) - before - len(now - kept) <= width
        assert work.score()["total_cost"] == pytest.approx(len(now) * PRICE)
        kept = now

    before = len(work.fake.requests)
    assert finish(work.fork(*command)).code == 0
    assert len(work.fake.requests) - before == 160 - len(kept)
    assert on_disk(work) >= kept
    results = work.score()
    assert results["outcomes"]["attempts"]["solved"] == 160
    assert results["total_cost"] == pytest.approx(160 * PRICE)
    assert len(work.fake.requests) - 160 <= results["lost_calls"] <= kills * width
    assert {journal.is_exported for journal in journals(work)} == {True}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_lets_requests_land_and_starts_none(work, number):
    hold = threading.Event()
    work.fake.plays(Act(hold=hold))
    flags = ("--data_dir", work.tasks(9), "--max-concurrency", 3)
    process = work.fork("run", "--config", "fake", *flags)
    work.fake.wait_for(lambda: work.fake.in_flight == 3)
    process.send_signal(number)
    next(line for line in process.stdout if "Letting" in line)
    hold.set()
    assert finish(process).code == 130
    assert len(work.fake.requests) == 3
    assert [attempt is not None for attempt in work.attempts()] == [True, False] * 3
    assert work.score()["outcomes"]["attempts"]["not_run"] == 15

    assert work.run(*flags).code == 0
    assert len(work.fake.requests) == 18


def test_a_second_interrupt_stops_at_once_and_still_saves(work):
    work.fake.plays(Act(), Act(fault="hang"))
    process = work.fork("run", "--config", "fake", "--task_id", "mirror")
    work.fake.wait_for(lambda: len(work.fake.requests) == 2)
    process.send_signal(signal.SIGINT)
    next(line for line in process.stdout if "Letting" in line)
    time.sleep(0.1)
    process.send_signal(signal.SIGINT)
    assert finish(process).code == 130
    assert [attempt is not None for attempt in work.attempts()] == [True, False]
    assert work.score()["lost_calls"] == 1


def kill_after_first_attempts(work, tasks, *flags):
    asked = Counter()

    def script(seen):
        asked[seen.prompt] += 1
        return Act(fault="hang" if asked[seen.prompt] == 2 else None)

    work.fake.script = script
    process = work.fork("run", "--config", "fake", "--data_dir", tasks, *flags)
    work.fake.wait_for(lambda: list(asked.values()) == [2] * len(list(tasks.iterdir())))
    process.kill()
    process.wait()


def test_a_run_that_stops_early_still_files_the_replies_of_a_killed_one(work):
    tasks = work.tasks(12)
    kill_after_first_attempts(work, tasks)
    assert work.attempts() == []
    work.fake.plays(Act(status=401, body={}))
    assert work.run("--data_dir", tasks, "--max-concurrency", 1).code == 1
    assert [attempt is not None for attempt in work.attempts()] == [True, False] * 12
    assert work.score()["total_cost"] == pytest.approx(12 * PRICE)


def test_a_torn_line_is_dropped_and_the_rest_is_kept(work):
    tasks = work.tasks(1)
    kill_after_first_attempts(work, tasks)
    for path in (*Folder(work.out).record.iterdir(), work.path / "logs/fake/t000.jsonl"):
        with path.open("a") as file:
            file.write('{"task": "t000", "n": 5, "kind": "call", "name": "pair/0/att')
    assert work.run("--data_dir", tasks).code == 0
    assert len(work.fake.requests) == 3
    last = (work.path / "logs/fake/t000.jsonl").read_text().splitlines()[-4:]
    assert json.loads(last[0])["event"] == "request_started"


def test_a_killed_overwrite_goes_on_where_it_was(work):
    tasks, redo = work.tasks(3), ("--overwrite_submission", "--no-resume")
    assert work.run("--data_dir", tasks).code == 0
    kill_after_first_attempts(work, tasks, *redo)
    assert work.run("--data_dir", tasks, *redo).code == 0
    assert len(work.fake.requests) == 6 + 6 + 3
    assert work.run("--data_dir", tasks, *redo).code == 0
    assert len(work.fake.requests) == 6 + 6 + 3 + 6
    assert len(list((work.out / ".proctor/replaced").iterdir())) == 6


@pytest.mark.slow
def test_a_closed_output_pipe_does_not_end_the_run(work):
    process = work.spawn("run", "--config", "fake", "--verbose")
    process.stdout.close()
    assert process.wait(60) == 0
    assert None not in work.attempts()


@every_wire
@plain_and_streamed
def test_each_direct_transport_resumes_after_a_kill(work, wire, stream):
    work.model(wire=wire, stream=stream)
    tasks = work.tasks(2)
    kill_after_first_attempts(work, tasks)
    assert work.run("--data_dir", tasks).code == 0
    assert (len(work.fake.answered), work.score()["total_cost"]) == (4, pytest.approx(4 * PRICE))


def in_a_finaliser():
    class Interrupted:
        def __del__(self):
            signal.raise_signal(signal.SIGINT)

    Interrupted()
    for _ in range(500):
        time.sleep(0.01)


def in_pydantic():
    class Interrupted:
        def __repr__(self):
            signal.raise_signal(signal.SIGINT)

    SchemaValidator(core_schema.literal_schema([Interrupted()]))


@pytest.mark.parametrize("ctrl_c", [in_a_finaliser, in_pydantic])
def test_ctrl_c_stops_a_starting_run_wherever_it_lands(work, monkeypatch, ctrl_c):
    def run_all(*arguments, **options):
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
        ctrl_c()

    monkeypatch.setattr("proctor.commands.run.run_all", run_all)
    ended = finish(work.fork("run", "--config", "fake"))
    assert (ended.code, ended.out) == (130, "")
