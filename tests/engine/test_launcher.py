"""Real processes that share one ledger, as the server sees them."""

import os
import signal
import threading
import time
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest

from proctor.calls.limits import ledger
from proctor.calls.limits.pace import Pace
from proctor.core.replies import Usage
from proctor.store.folder import Folder
from tests.fake import Act, error, oracle
from tests.support import ROOT, finish

linux_only = pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="needs /proc")


def matrix(work, configs, *flags, tasks=6, fresh=False, **options):
    for name in configs:
        if name not in work.models:
            work.model(name, model_name=name)
    dataset = f"v1/eval={work.tasks(tasks)}"
    arguments = ("--configs", *configs, "--datasets", dataset, *flags)
    start = work.spawn if fresh else work.fork
    return start(*arguments, program=[ROOT / "cli/run_configs.py"], **options)


def alone(work, name, *flags):
    work.model(name, model_name=name)
    return work.fork("run", "--config", name, "--save_submission_dir", name, *flags)


def models(requests):
    return Counter(seen.body["model"] for seen in requests)


def family(pid):
    threads = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(child) for thread in threads for child in thread.read_text().split()]
    return {child: family(child) for child in children}


def workers(pid):
    """The launcher's grandchildren, by way of the fork server."""
    return [worker for below in family(pid).values() for worker in below]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def test_a_matrix_writes_the_usual_layout_and_ends_with_its_scores(work):
    first, second = work.tasks(3, "first"), work.tasks(2, "second")
    work.model("other", wire="gemini")
    work.fake.script = oracle(first)
    datasets = ("--datasets", f"v1/eval={first}", f"v2={second}")
    flags = ("--configs", "fake", "other", *datasets, "--save_submission_root", "all")
    result = finish(work.spawn("run", *flags, "--num_attempts", 1, "--logs-base-dir", "log"))
    assert result.code == 0
    for config in ("fake", "other"):
        assert (work.path / f"all/{config}/v1/eval/t002.json").exists()
        assert (work.path / f"log/{config}/v2/t001.jsonl").exists()
    table = [" ".join(line.split()) for line in result.out.splitlines()]
    assert "v1/eval" + " 100.0% (43.9-100.0%), $0.0132" * 2 in table
    assert "total cost $0.0220 $0.0220" in table
    shown = [" ".join(line.split()) for line in work.proctor("status", "all").out.splitlines()]
    assert "other/v1/eval done 3/3 100.0% 43.9-100.0% $0.0132" in shown
    assert "all $0.0440" in shown


@linux_only
def test_processes_share_the_rate_fairly_however_they_were_started(work, monkeypatch):
    """The ledger's clock moves on by one turn whenever all three processes wait for it."""
    enqueue = Pace.enqueue

    def noting(pace, waiter, load, back_in, limit):
        enqueue(pace, waiter, load, back_in, limit)
        if len(pace.queue) == 3:
            work.write(f"all-wait/{pace.used(limit).requests}", "")

    def clock():
        return 0.021 * len(list(work.path.glob("turns/*")))

    monkeypatch.setattr(Pace, "enqueue", noting)
    monkeypatch.setattr(ledger, "time", SimpleNamespace(monotonic=clock))
    work.providers(rate=5000, period=100, capacity=1)
    requests = work.fake.requests
    work.fake.script = lambda seen: error(500) if len(requests) in (2, 3, 4) else Act()
    work.model("c", model_name="c")
    matrix(work, ["a", "b"], tasks=4)
    alone(work, "c", "--data_dir", "tasks")
    for turn in range(1, 23):
        work.fake.wait_for((work.path / f"all-wait/{turn}").exists)
        work.fake.wait_for(lambda turn=turn: len(requests) >= turn)
        assert len(requests) == turn, "a request, such as a retry, did not wait for its turn"
        work.write(f"turns/{turn}", "")
    names = [seen.body["model"] for seen in requests[1:22]]
    assert sorted(names[:3]) == ["a", "b", "c"]
    assert names == names[:3] * 7


def test_another_endpoint_or_an_own_limit_is_another_budget(work):
    work.providers(rate=1, period=3600)
    work.model("b", model_name="b", rate_limit={"rate": 1, "period": 3600})
    work.model("c", model_name="c", base_url=f"{work.fake.url}/elsewhere")
    process = matrix(work, ["a", "b", "c", "d"])
    work.fake.wait_for(lambda: len(work.fake.requests) == 3)
    time.sleep(0.5)
    process.terminate()
    assert finish(process).code == 130
    assert set(models(work.fake.requests).elements()) in ({"a", "b", "c"}, {"b", "c", "d"})
    assert len(work.fake.requests) == 3


def test_tokens_are_booked_by_estimate_and_settled_by_usage(work):
    """An estimate is some 900 tokens, so one fits at a time; settled, all twelve fit."""
    work.providers(rate=1000, period=600, capacity=1000, tokens=1500)
    work.fake.plays(Act(usage=Usage(input=30, output=10), delay=0.03))
    assert finish(matrix(work, ["a", "b"], tasks=3)).code == 0
    work.fake.plays(Act(usage=Usage(input=1000, output=10)))
    process = alone(work, "c", "--data_dir", "tasks")
    work.fake.wait_for(lambda: len(work.fake.requests) == 13)
    time.sleep(0.7)
    process.terminate()
    assert (finish(process).code, len(work.fake.requests)) == (130, 13)


def test_a_429_pauses_every_process_and_lowers_the_pace(work):
    work.providers(rate=20, period=1)

    def script(seen):
        refused = any(s.act and s.act.status == 429 for s in work.fake.requests)
        if len(models(work.fake.requests)) == 2 and not refused:
            return error(429, headers={"retry-after": "1"})
        return Act()

    work.fake.script = script
    assert finish(matrix(work, ["a", "b"], tasks=10)).code == 0
    (refusal,) = [seen.at for seen in work.fake.requests if seen.act.status == 429]
    later = [seen.at - refusal for seen in work.fake.requests if seen.at > refusal + 0.3]
    assert min(later) >= 1
    assert later[10] - later[0] > 0.6


def test_max_concurrency_holds_across_processes_and_is_shared(work):
    work.fake.plays(Act(delay=0.05))
    cap = ("--max-concurrency", 3)
    work.model("c", model_name="c")
    processes = [matrix(work, ["a", "b"], *cap, tasks=20), alone(work, "c", *cap, "--limit", 4)]
    assert [finish(process).code for process in processes] == [0, 0]
    assert work.fake.most_in_flight == 3
    ours = [seen for seen in work.fake.requests if seen.body["model"] != "c"]
    assert min(models(ours[:50])[name] for name in "ab") >= 8


def test_a_killed_holder_frees_its_slots_and_claims(work):
    work.fake.plays(Act(fault="hang"))
    flags = ("--max-concurrency", 2, "--limit", 3)
    first = alone(work, "a", *flags)
    work.fake.wait_for(lambda: work.fake.in_flight == 2)
    work.fake.plays(Act())
    second = alone(work, "a", *flags)
    work.fake.wait_for(lambda: len(Folder(work.path / "a").live_runs()) == 2)
    assert len(work.fake.requests) == 2
    first.kill()
    assert finish(second).code == 0


@pytest.mark.parametrize("damage", [lambda data: data[:20], lambda data: b"\xff" * 99])
def test_a_torn_ledger_is_taken_as_a_full_window(work, damage):
    work.providers(rate=2, period=1, capacity=2)
    work.run("--task_id", "mirror")
    (file,) = (work.path.parent / "state").glob("*/ledger-1/*")
    file.write_bytes(damage(file.read_bytes()))
    torn = time.monotonic()
    assert work.run("--task_id", "gravity").code == 0
    assert work.fake.requests[2].at >= torn + 1


@pytest.mark.parametrize("jump", [-1e6, 1e6])
def test_a_change_of_the_date_changes_nothing(work, jump, monkeypatch):
    work.providers(rate=2, period=1, capacity=2)
    began = time.monotonic()
    work.run("--task_id", "mirror")
    monkeypatch.setattr(time, "time", lambda real=time.time: real() + jump)
    assert work.run("--task_id", "gravity").code == 0
    assert work.fake.requests[2].at >= began + 1


def test_the_same_run_started_twice_shares_the_tasks(work):
    work.providers(rate=40, period=1)
    work.fake.plays(Act(delay=0.05))
    twins = [matrix(work, ["a"], tasks=50) for _ in range(2)]
    assert [finish(process).code for process in twins] == [0, 0]
    assert set(Counter(seen.prompt for seen in work.fake.requests).values()) == {2}
    assert len(work.fake.requests) == 100
    assert len({work.log(f"t{n:03}", "a/v1/eval")[0]["run_id"] for n in range(50)}) == 2


def test_a_live_run_keeps_another_config_out_of_its_folder(work):
    work.fake.plays(Act(fault="hang"))
    work.fork("run", "--config", "fake", "--limit", 1)
    work.fake.wait_for(lambda: work.fake.in_flight)
    assert "config was fake" in work.run(config="search-baseline").err


def test_one_childs_failure_leaves_the_others_running(work):
    work.fake.script = lambda seen: error(401) if seen.body["model"] == "a" else Act(delay=0.1)
    result = finish(matrix(work, ["a", "b"], "--max-concurrency", 2))
    assert result.code == 1
    assert "[a/v1/eval] HTTP 401" in result.out
    assert models(work.fake.answered) == {"b": 12}


@linux_only
def test_a_killed_child_is_reported_and_the_others_finish(work):
    hold = threading.Event()
    work.fake.plays(Act(hold=hold))
    process = matrix(work, ["a", "b"], tasks=2)
    work.fake.wait_for(lambda: work.fake.in_flight == 4)
    os.kill(workers(process.pid)[0], signal.SIGKILL)
    work.fake.wait_for(lambda: work.fake.in_flight == 2)
    hold.set()
    result = finish(process)
    assert (result.code, len(work.fake.answered)) == (1, 4)
    assert " killed " in result.out
    assert " killed " in work.proctor("status").out


@pytest.mark.slow
@linux_only
def test_no_child_outlives_a_killed_launcher_and_none_loses_a_reply(work):
    asked = Counter()

    def script(seen):
        asked[seen.body["model"], seen.prompt] += 1
        return Act(fault="hang" if asked[seen.body["model"], seen.prompt] == 2 else None)

    work.fake.script = script
    process = matrix(work, ["a", "b"], tasks=2, fresh=True)
    work.fake.wait_for(lambda: len(work.fake.requests) == 8)
    everyone = [*family(process.pid), *workers(process.pid)]
    assert len(workers(process.pid)) == 2
    process.kill()
    work.fake.wait_for(lambda: not any(map(is_running, everyone)))
    assert finish(matrix(work, ["a", "b"], tasks=2)).code == 0
    assert len(work.fake.requests) == 12


@pytest.mark.slow
@pytest.mark.parametrize("second", [False, True])
def test_ctrl_c_reaches_the_whole_group_and_counts_once(work, second):
    hold = threading.Event()
    work.fake.plays(Act(hold=hold))
    process = matrix(work, ["a", "b"], tasks=2, fresh=not second, start_new_session=True)
    work.fake.wait_for(lambda: work.fake.in_flight == 4)
    os.killpg(process.pid, signal.SIGINT)
    next(line for line in process.stdout if "Letting" in line)
    time.sleep(0.3)
    if second:
        os.killpg(process.pid, signal.SIGINT)
    else:
        hold.set()
    assert (finish(process).code, len(work.fake.requests)) == (130, 4)
    saved = work.attempts(work.out / "a/v1/eval") + work.attempts(work.out / "b/v1/eval")
    assert sum(attempt is not None for attempt in saved) == (0 if second else 4)


def test_every_line_is_prefixed_however_long(work):
    work.fake.plays(Act("x" * 2_000_000 + "\x1b[2J"))
    result = finish(matrix(work, ["a", "b"], "--print_submission", tasks=1))
    long = [line for line in result.out.splitlines() if "xxx" in line]
    assert sorted(line.split()[0] for line in long) == ["[a/v1/eval]"] * 2 + ["[b/v1/eval]"] * 2
    assert all(line.count("x") == 2_000_000 for line in long)
    assert "\x1b" not in result.out


def test_a_wait_too_long_to_sit_out_stops_the_run_and_holds_up_no_other(work):
    work.fake.plays(error(429, headers={"retry-after": "3600"}), Act())
    assert work.run().code == 1
    assert work.run().code == 0


def test_a_process_with_few_slots_does_not_block_one_with_more(work):
    work.fake.script = lambda seen: Act(fault="hang" if seen.body["model"] == "a" else None)
    alone(work, "a", "--max-concurrency", 1)
    work.fake.wait_for(lambda: work.fake.in_flight)
    assert work.run("--max-concurrency", 4).code == 0


def test_a_narrower_run_in_the_same_folder_does_not_change_the_score(work):
    hold = threading.Event()
    work.fake.script = oracle(work.tasks(4), hold=hold)
    whole = matrix(work, ["a"], tasks=4)
    work.fake.wait_for(lambda: work.fake.in_flight == 4)
    part = matrix(work, ["a"], "--limit", 1, tasks=4)
    work.fake.wait_for(lambda: Folder(work.out / "a/v1/eval").manifest().selection)
    assert " 0/4 " in work.proctor("status").out
    hold.set()
    assert "4/4 100.0%" in " ".join(finish(whole).out.split())
    assert "1/1 of 4 100.0%" in " ".join(finish(part).out.split())
