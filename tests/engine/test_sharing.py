"""A run whose own core is the limit shares its tasks with further processes."""

import json
import os
import signal
import threading

import pytest

from proctor.running.task_queue import HAND, TaskQueue
from tests.engine.test_launcher import linux_only, workers
from tests.fake import Act
from tests.support import PRICE, ROOT, finish

TASKS = 600
EAGER = """
import sys
from proctor.commands.main import main
from proctor.core import open_files
from proctor.running import sharing
open_files.MAX_IN_FLIGHT = 50
sharing.cores = lambda: 3
sharing.BUSY = sharing.FEWEST_FINISHED = sharing.WORTHWHILE_SECONDS = 0
sharing.LOOK_SECONDS = 0.01
if __name__ == '__main__':
    sys.exit(main(sys.argv[1:]))
"""
COMMAND = ("run", "--config", "fake", "--benchmark", ROOT / "docs/examples/arithmetic.py")
COMMAND += ("--json", "ended.json")


@pytest.fixture
def start(work):
    rows = [{"id": n, "question": f"Question {n}", "answer": 4} for n in range(TASKS)]
    work.write("sums.jsonl", "\n".join(map(json.dumps, rows)))
    all_started = threading.Event()
    work.fake.plays(Act("4", hold=all_started))
    program = (work.write("eager.py", EAGER),)

    def start(*flags, data_flag="--data_dir"):
        """Start a run. The first gets no reply until it has all its processes."""
        # Not `work.fork`, whose fork server would be forked beside the run's busy threads.
        process = work.spawn(*COMMAND, data_flag, "sums.jsonl", *flags, program=program)
        work.fake.wait_for(lambda: processes(work) >= 3)
        all_started.set()
        return process

    return start


def processes(work):
    return len([*work.out.glob("**/.proctor/record/*.jsonl")])


def assert_whole(work):
    scored = work.score()
    assert scored["score"] == len({seen.prompt for seen in work.fake.requests}) == TASKS
    assert len(work.fake.requests) == TASKS
    assert scored["total_cost"] == pytest.approx(TASKS * PRICE)


def test_each_task_is_asked_once_and_the_run_reports_them_all(work, start):
    assert finish(start()).code == 0
    assert processes(work) == 3
    (ended,) = json.loads((work.path / "ended.json").read_text())["runs"]
    assert (ended["state"], ended["done"], ended["score"]) == ("done", TASKS, 1)
    assert ended["spent"] == pytest.approx(TASKS * PRICE)
    assert f"{TASKS}/{TASKS}" in work.proctor("status").out
    assert_whole(work)


def test_a_single_run_that_is_named_by_datasets_is_shared_too(work, start):
    assert finish(start(data_flag="--datasets")).code == 0
    assert processes(work) == 3
    assert len(work.fake.requests) == TASKS


@linux_only
@pytest.mark.slow
def test_a_killed_helper_leaves_figures_that_agree(work, start):
    work.providers(rate=200, period=1)
    process = start(data_flag="--datasets")
    work.fake.wait_for(lambda: len(work.fake.requests) > TASKS // 2)
    for helper in workers(process.pid):
        os.kill(helper, signal.SIGKILL)
    ended = finish(process)
    (run,) = json.loads((work.path / "ended.json").read_text())["runs"]
    assert ended.code == 1
    assert f"\n{TASKS - run['done']} tasks unfinished" in ended.out
    assert "This command spent at least" in ended.out


@pytest.mark.slow
def test_one_cap_holds_for_all_the_processes(work, start):
    capped = finish(start("--max-cost", 2))
    assert capped.code == 1 and processes(work) > 1
    assert 1.5 < len(work.fake.requests) * PRICE <= 2
    assert finish(start()).code == 0
    assert_whole(work)


@pytest.mark.slow
def test_an_interrupt_reaches_all_the_processes(work, start):
    work.providers(rate=100, period=1)
    process = start()
    process.send_signal(signal.SIGTERM)
    assert finish(process).code == 130
    assert len(work.fake.requests) < TASKS
    work.providers()
    assert finish(start()).code == 0
    assert_whole(work)


def test_each_shared_task_is_dealt_once(tmp_path):
    ids = [str(number) for number in range(3 * HAND + 5)]
    leader = TaskQueue(ids, None)
    helper = TaskQueue((), leader.share("run", tmp_path / "taken"))
    drawn = [queue.draw() for queue in (helper, leader, helper, leader, helper, leader)]
    assert drawn == [True] * 4 + [False] * 2
    assert sorted([*leader.ids, *helper.ids], key=int) == ids
    assert len(helper.ids) == 2 * HAND
