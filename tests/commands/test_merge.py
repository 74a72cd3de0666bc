"""`proctor merge`. A merged folder's cost is checked against what the fake provider has billed."""

import json
import os
import shutil
import signal
import threading
from pathlib import Path

import pytest

from tests.fake import Act, blank, error, oracle
from tests.support import APPS, PRICE, ROOT, SAMPLES, finish, needs_sandbox
from tests.test_release1 import thaw

EXAMPLES = ROOT / "docs/examples"


@pytest.fixture
def run(work):
    """Run four tasks, of two requests each, into a folder."""
    tasks = work.tasks(4)
    work.fake.script = oracle(tasks)

    def run_into(folder, *more):
        dataset = () if "--data_dir" in more else ("--data_dir", tasks)
        return work.run(*dataset, "--output_dir", folder, *more)

    return run_into


def merge(work, *sources, into="submissions"):
    before = [contents(source) for source in sources]
    result = work.proctor("merge", *sources, "--into", into, "--json")
    assert result.code == 0, result.err
    assert [contents(source) for source in sources] == before
    runs = json.loads(result.out)["runs"]
    return runs[0] | {"printed": result.err, "runs": runs}


def refusal(work, *arguments):
    result = work.proctor("merge", *arguments, "--into", "submissions")
    assert result.code
    assert not work.out.exists()
    return result.err


def contents(folder):
    return {
        p: p.is_file() and p.read_bytes() for p in Path(folder).rglob("*") if p.name != "merge.json"
    }


def assert_whole(work, run, score=4):
    """Resume, and check that the cost is the bill."""
    assert run(work.out).code == 0
    results = work.score()
    assert (results["score"], results["problems"]) == (score, [])
    assert results["total_cost"] == pytest.approx(len(work.fake.answered) * PRICE)
    return results


def killed(work, folder, *more, replies):
    """Kill a run that has so many replies, and one more request in flight."""
    script, hold, first = work.fake.script, threading.Event(), len(work.fake.requests)
    work.fake.script = lambda seen: (
        script(seen) if len(work.fake.requests) <= first + replies else Act(hold=hold)
    )
    flags = ("--data_dir", "tasks", "--output_dir", folder, "--max-concurrency", 1, *more)
    process = work.fork("run", "--config", "fake", *flags)
    work.fake.wait_for(lambda: len(work.fake.requests) > first + replies)
    assert f"A run is going on in {folder}" in work.proctor("merge", folder, "--into", "x").err
    process.kill()
    process.wait()
    work.fake.wait_for(lambda: not work.fake.in_flight)
    work.fake.script = script


def test_merged_shards_score_and_resume_as_one_run(work, run):
    for n in (1, 2, 3):
        assert run(f"s{n}", "--shard", f"{n}/3").code == 0
    merged = merge(work, "s1", "s2", "s3")
    assert "submissions: 4 of 4 tasks complete, from 3 folders. 8 replies" in merged["printed"]
    assert "done" in work.proctor("status").out
    results = assert_whole(work, run)
    assert len(work.fake.requests) == 8
    commands = [one["command"] for one in results["provenance"]["commands"]]
    assert [command.partition("--shard ")[2] for command in commands] == ["1/3", "2/3", "3/3"]
    run("whole")
    work.out = "whole"
    whole = work.score()
    for key in ("score", "total_cost", "interval_95", "outcomes", "replies", "served_by"):
        assert results[key] == whole[key]
    assert results["provenance"]["dataset_hash"] == whole["provenance"]["dataset_hash"]


def test_a_missing_shard_is_named_and_can_follow(work, run):
    for n in (1, 2, 3):
        run(f"s{n}", "--shard", f"{n}/3", "--limit", 3)
    assert "Shards missing: 2/3" in merge(work, "s1", "s3")["printed"]
    assert "incomplete" in work.proctor("status").out
    merged = merge(work, "s2")
    assert (merged["missing_shards"], merged["complete"], merged["tasks"]) == ([], 3, 3)


def test_the_same_calls_count_once_however_often_they_are_given(work, run):
    run("a", "--limit", 2)
    shutil.copytree("a", "b")
    run("b")
    merged = merge(work, "a", "b", "./a", work.path / "b")
    assert (merged["replies"], merged["duplicates"], merged["sources"][0]) == (8, 0, "a")
    before = contents(work.out)
    merge(work, "b", "a")
    assert contents(work.out) == before
    assert_whole(work, run)


def test_a_task_bought_on_two_machines_is_charged_twice_and_scored_once(work, run):
    run("a", "--limit", 3)
    run("b", "--shard", "1/1")
    merged = merge(work, "a", "b")
    assert (merged["duplicates"], merged["duplicate_cost"]) == (6, pytest.approx(6 * PRICE))
    merge(work, "b", "a", into="reversed")
    assert work.attempts() == work.attempts(work.path / "reversed")
    kept = "".join(map(str, contents(work.out).values()))
    for attempt in work.attempts(work.path / "a") + work.attempts(work.path / "b"):
        assert kept.count(f'"request_id": "{attempt["metadata"]["request_id"]}",\\n') == 1
    results = assert_whole(work, run)
    assert (results["replies"], results["total_attempts"]) == (14, 8)
    assert "6 replies charged but not counted" in results["printed"].out
    assert merge(work, "a", "b", "reversed")["replies"] == 14
    assert assert_whole(work, run)["duplicate_replies"] == 6


def test_journals_come_along_and_a_later_copy_replaces_an_earlier(work, run):
    killed(work, "a", "--shard", "1/2", replies=3)
    run("b", "--shard", "2/2")
    merged = merge(work, "a", "b")
    assert (merged["complete"], merged["replies"]) == (3, 7)
    shutil.copytree(work.out, "early")
    assert assert_whole(work, run)["lost_calls"] == 1
    assert len(work.fake.answered) == 8
    assert merge(work, "a", "b")["duplicates"] == 0
    assert assert_whole(work, run)["lost_calls"] == 1
    merge(work, "submissions", into="early")
    work.out = "early"
    assert assert_whole(work, run)["lost_calls"] == 1


def test_an_unfinished_copy_gives_way_and_is_still_charged(work, run):
    killed(work, "a", replies=1)
    merge(work, "a")
    run("b")
    assert merge(work, "b")["duplicates"] == 1
    assert assert_whole(work, run)["lost_calls"] == 1
    assert len(work.fake.answered) == 9


def test_a_billed_failure_counts_once_before_and_after_a_reply_takes_it_on(work, run):
    script = work.fake.script
    work.fake.plays(blank())
    assert run("a", "--task_id", "t000", "--retry_attempts", 1).code == 1
    failures = merge(work, "a")["cost"]
    assert failures == pytest.approx(2 * 900 * 2e-6)
    work.fake.script = script
    work.fake.script = lambda seen: blank() if len(work.fake.requests) == 3 else script(seen)
    run("b", "--max-concurrency", 1)  # It has a failure of its own, of the same call.
    assert merge(work, "a", "b", into="both")["cost"] == pytest.approx(1.5 * failures + 8 * PRICE)
    run(work.out)
    merge(work, "a")
    assert work.score()["total_cost"] == pytest.approx(failures + 8 * PRICE)


@pytest.mark.parametrize(
    ("failure", "cost", "lost"), [(blank(), 900 * 2e-6, 0), (Act(fault="cut"), 0, 1)]
)
def test_a_failure_that_two_resumed_copies_share_counts_once(work, run, failure, cost, lost):
    script = work.fake.script
    one_task = ("--task_id", "t000", "--retry_attempts", 1)
    work.fake.plays(failure)
    assert run("a", *one_task).code == 1
    shutil.copytree("a", "b")
    work.fake.script = script
    assert run("a", *one_task).code == run("b", *one_task).code == 0
    bill = pytest.approx(2 * cost + 4 * PRICE)
    assert merge(work, "a", "b", into="both")["cost"] == bill
    assert merge(work, "b")["cost"] == pytest.approx(2 * cost + 2 * PRICE)
    assert merge(work, "both")["cost"] == merge(work, "a")["cost"] == bill
    results = work.score("--task_id", "t000")
    assert (results["total_cost"], results["lost_calls"]) == (bill, 2 * lost)


def test_a_reply_that_a_resumed_copy_took_for_lost_is_charged(work, run):
    script = work.fake.script

    def copy_first(seen):
        if len(work.fake.requests) == 1:
            shutil.copytree("a", "b")
        return script(seen)

    work.fake.script = copy_first
    for folder in "ab":
        assert run(folder, "--task_id", "t000", "--max-concurrency", 1).code == 0
    for first, second in ("ab", "ba"):  # In a tie, the copy that was merged first is kept.
        merge(work, first, into=f"{first}-kept")
        assert merge(work, second, into=f"{first}-kept")["cost"] == pytest.approx(4 * PRICE)


def test_a_pending_batch_is_collected_from_the_merged_folder(work, run, monkeypatch):
    monkeypatch.setattr("proctor.calls.jobs.batcher.LINGER", 0.2)
    work.model(wire="messages", batch=True)
    run("done", "--limit", 1)
    work.fake.jobs_end = False
    process = work.fork("run", "--config", "fake", "--data_dir", "tasks", "--output_dir", "waits")
    jobs = work.path / "waits/.proctor/jobs"
    work.fake.wait_for(lambda: any('"id": "' in f.read_text() for f in jobs.glob("[!.]*.json")))
    process.kill()
    process.wait()
    merged = merge(work, "waits", "done")
    assert (merged["pending"], merged["uncollected"]) == (6, 2)
    work.fake.jobs_end = True
    assert run(work.out).code == 0
    results = work.score()
    assert (results["score"], results["lost_calls"], len(work.fake.requests)) == (4, 2, 10)
    assert results["total_cost"] == pytest.approx(8 * PRICE / 2)


@pytest.mark.slow
def test_a_kill_after_any_write_loses_nothing_and_blocks_a_resume(work, run, monkeypatch):
    script = work.fake.script
    work.fake.script = lambda seen: script(seen) if len(work.fake.requests) % 2 else error(400)
    run("start", "--limit", 3, "--max-concurrency", 1)
    work.fake.script = script
    run("a", "--limit", 2)
    run("b", "--shard", "1/1")
    command = ("merge", "a", "b", "--into", "submissions")
    replace = os.replace
    for last in range(1, 100):
        shutil.rmtree(work.out, ignore_errors=True)
        shutil.copytree("start", work.out)
        writes = iter(range(1, 100))

        def dying(temporary, path, writes=writes, last=last):
            replace(temporary, path)
            if next(writes) == last:
                os.kill(os.getpid(), signal.SIGKILL)

        with monkeypatch.context() as patch:
            patch.setattr(os, "replace", dying)
            if finish(work.fork(*command)).code == 0:
                break
        assert "has not finished" in run(work.out).err
        assert "has not finished" in work.proctor("score", "--submission_dir", work.out).err
        merge(work, "a", "b")
        assert assert_whole(work, run)["replies"] == 15
    assert last > 15


@pytest.mark.parametrize(
    ("model", "flags", "named"),
    [
        ({"temperature": 0.7}, (), "temperature is unset in the first and 0.7 in the second"),
        ({"model_name": "fake-2"}, (), "model_name is fake-1 in the first and fake-2"),
        ({}, ("--prompt-template", "own.txt"), "prompt is "),
        ({}, ("--num_attempts", 1), "--num_attempts is 2 in the first and 1"),
        ({}, ("--data_dir", "more"), "only one's dataset has 1 task (t004)"),
        ({}, ("--data_dir", "changed"), "b was made with another dataset: its task t00"),
    ],
    ids=range(6),
)
def test_different_experiments_are_refused_by_what_differs(work, run, model, flags, named):
    work.write("own.txt", "{training_examples}{test_input}")
    work.fake.plays(Act())
    work.tasks(5, "more")
    work.tasks(4, "changed", pairs=2)
    run("a", "--shard", "1/2")
    work.model(**model)
    run("b", "--shard", "2/2", *flags)
    assert named in refusal(work, "a", "b")


def test_what_cannot_be_merged_is_refused_before_anything_is_written(work, run):
    run("a")
    run("root/fake/set")
    assert "no run in or below tasks" in refusal(work, "a", "tasks")
    assert "Name the folders" in refusal(work)
    assert "a is one run, and root is a folder of runs" in refusal(work, "root", "a")
    for into, complaint in (
        ("a", "change the source"),
        ("a/b", "change"),
        ("tasks", "other files"),
    ):
        assert complaint in work.proctor("merge", "a", "--into", into).err
    shutil.rmtree("a/.proctor/record")
    work.write("a/t003.json", '[{"attempt_1"')
    assert "a/t003.json" in refusal(work, "a")


def test_a_damaged_submission_is_merged_from_its_record(work, run):
    run("a")
    whole = Path("a/t003.json").read_bytes()
    work.write("a/t003.json", '[{"attempt_1"')
    merge(work, "a")
    assert (work.out / "t003.json").read_bytes() == whole
    assert_whole(work, run)


def test_a_dataset_that_lies_elsewhere_on_this_machine(work, run):
    run("a")
    work.write("a/notes.json", {})
    Path("tasks").rename("here")
    assert "Name a copy with --task_dir" in refusal(work, "a")
    assert "has other tasks" in refusal(work, "a", "--task_dir", SAMPLES)
    merged = work.proctor("merge", "a", "--into", work.out, "--task_dir", "here")
    assert "Left out, as they belong to no task of the dataset: a/notes.json" in merged.out
    assert work.score()["score"] == 4


def test_a_plug_in_with_another_grader_is_another_experiment(work):
    work.fake.plays(Act("PASS"))
    work.model("other")
    essays = ("--benchmark", EXAMPLES / "essays.py", "--data_dir", EXAMPLES / "essays.jsonl")
    for folder, shard, grader in (
        ("a", "1/2", "fake"),
        ("b", "2/2", "other"),
        ("c", "1/1", "fake"),
    ):
        work.run(*essays, "--output_dir", folder, "--shard", shard, "--role", f"grader={grader}")
    assert "the role grader, config is fake in the first and other" in refusal(work, "a", "b")
    cost = merge(work, "a", "c")["cost"]
    results = work.score()
    assert results["total_cost"] == results["grading_cost"] == pytest.approx(cost / 2)
    assert results["duplicate_replies"] > 0


def test_the_paths_of_another_machine_give_way_to_those_that_work_here(work):
    work.fake.plays(Act("1"))
    for n, place in enumerate(("there", "here"), 1):
        shutil.copytree(EXAMPLES, place)
        own = ("--benchmark", f"{place}/arithmetic.py", "--data_dir", f"{place}/arithmetic.jsonl")
        assert work.run(*own, "--shard", f"{n}/2", "--output_dir", f"s{n}").code == 0
    shutil.rmtree("there")
    asked = merge(work, "s1", "s2")["replies"]
    assert (work.score()["replies"], work.score()["amendments"]) == (asked, [])
    assert (work.run(*own).code, len(work.fake.requests)) == (0, asked)


@pytest.mark.slow
@needs_sandbox
def test_the_roots_of_a_matrix(work):
    work.model("other")
    matrix = (
        "run",
        "--configs",
        "fake",
        "other",
        "--datasets",
        f"v1/arc={SAMPLES}",
        f"apps={APPS}",
    )
    for n in (1, 2):
        shard = finish(work.fork(*matrix, "--shard", f"{n}/2", "--save_submission_root", f"m{n}"))
        assert (shard.code, f"proctor merge m{n} " in shard.out) == (0, True)
    runs, asked = merge(work, "m1", "m2")["runs"], len(work.fake.requests)
    assert [r["folder"] for r in runs if r["complete"] == r["tasks"]] == [
        f"submissions/{config}/{name}"
        for config in ("fake", "other")
        for name in ("apps", "v1/arc")
    ]
    assert sum(r["cost"] for r in runs) == pytest.approx(asked * PRICE)
    assert (finish(work.fork(*matrix)).code, len(work.fake.requests)) == (0, asked)


@pytest.mark.slow
@needs_sandbox
@pytest.mark.parametrize("kind", ["arc", "resampled", "program", "apps", "ale"])
def test_release_1_runs_of_every_layout_add_up(work, kind):
    costs = []
    for name in ("killed", "outage", "finished"):
        thaw(work, f"{kind}-{name}")
        costs.append((results := work.score())["total_cost"])
        shutil.copytree(work.out.rename(name), f"{name}-again")
    for sources in (("killed", "outage"), ("finished", "killed-again", "finished-again")):
        assert work.proctor("merge", *sources, "--into", work.out).code == 0
    merged = work.score()
    assert (merged["score"], merged["total_cost"]) == (results["score"], pytest.approx(sum(costs)))
