"""`proctor report`, apart from its page."""

import csv
import json
import math
import re
import shutil
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from scipy import stats

import proctor
from proctor.core.exhibits import Curve, Section
from proctor.plugin import Grade, Totals
from proctor.report.display import draw
from proctor.report.drawing import drawing
from tests.engine.test_record import ask_once, benchmark
from tests.engine.test_record import run as run_plug_in
from tests.fake import Act, oracle
from tests.fake.provider import error
from tests.report.runs import DATASET, IDS, amend_manifest, write_contest, write_manifest, write_run
from tests.support import APPS, PRICE, SAMPLES, SHARED, needs_sandbox, needs_shared


def boards(work, *flags, root="runs"):
    """Each board's runs by their path."""
    result = work.proctor("report", root, "--json", "out/r.json", *flags)
    assert result.code == 0, result.err
    found = json.loads(Path("out/r.json").read_text())["boards"]
    return {board["title"]: {run["run"]: run for run in board["runs"]} for board in found}


def rows(name):
    return list(csv.DictReader(Path(name).read_text().splitlines()))


def test_a_real_run_is_found_and_its_attempts_add_up(work):
    knows = oracle(SAMPLES)
    work.fake.script = lambda seen: knows(seen) if len(work.fake.requests) > 2 else Act("Pass.")
    work.run("--max-concurrency", 1)
    result = work.proctor("report", "--csv", "r.csv", "--attempts-csv", "a.csv")
    assert "ARC: sample/tasks, 8 tasks" in result.out
    [run], attempts = rows("r.csv"), rows("a.csv")
    assert (run["config"], run["score"], run["unparsed"]) == ("fake", "0.875", "1")
    assert [float(run["interval_low"]), float(run["interval_high"])] == work.score()["interval_95"]
    assert sum(float(a["cost"]) for a in attempts) == pytest.approx(float(run["total_cost"]))
    assert float(run["cost_per_task"]) == pytest.approx(len(attempts) * PRICE / 8)


def test_an_outage_widens_the_interval_and_is_not_a_wrong_answer(work):
    work.fake.plays(error(400, "The secret grid is bad"))
    work.run("--task_id", "mirror")
    [run] = boards(work, root="submissions")["ARC: sample/tasks"].values()
    assert (run["errored"], run["not_run"], run["wrong"], run["complete"]) == (1, 0, 0, False)
    assert (run["interval_low"], run["interval_high"], run["cost_per_task"]) == (0, 1, None)
    assert work.score()["interval_95"] == [0, 1]
    assert "secret grid" in str(run["notes"])
    files = ("--html", "r.html", "--markdown", "r.md", "--attempts-csv", "a.csv")
    assert ">= 0.0%" in work.proctor("report", "--no-transcripts", *files).out
    assert not any("secret" in Path(name).read_text() for name in files[1::2])


def test_the_frontier_takes_only_finished_runs_of_known_cost(work):
    write_run(work, "cheap", 2, 0.01)
    write_run(work, "strong", 6, 1)
    write_run(work, "wasteful", 4, 2)
    write_run(work, "unpriced", 8)
    write_run(work, "unfinished", 8, 0.001, IDS[:7])
    runs = boards(work, *DATASET)["ARC: samples"]
    assert list(runs) == ["unpriced", "unfinished", "strong", "wasteful", "cheap"]
    assert [name for name, run in runs.items() if run["on_frontier"]] == ["strong", "cheap"]
    assert (runs["unpriced"]["cost_per_task"], runs["unpriced"]["total_cost"]) == (None, None)
    assert runs["unfinished"]["cost_per_task"] == pytest.approx(0.001)
    assert boards(work, *DATASET, "--limit", 7)["ARC: samples"]["unfinished"]["complete"]
    assert "7 of 8 tasks" in work.proctor("report", "runs", *DATASET, "--limit", 7).out


def test_each_benchmark_and_dataset_has_a_board_of_its_own(work, contest):
    scores = [1200, 900, -50, 2400, 1500, 1100, 700, 1800]
    write_contest(
        work, "c", scores, n_repeated_sampling=5, n_self_refine=4, max_parallel_problems=2
    )
    write_contest(work, "d", scores[:3], test_timeout=9)
    for name, data in (("m/one", SAMPLES), ("m/two", shutil.copytree(SAMPLES, work.path / "two"))):
        write_run(work, name, 4)
        write_manifest(work, name, data, config="m")
    found = boards(work)
    assert len(found) == 3
    assert list(found["ARC: two"]) == ["m/two"]
    done, unfinished = found["CONTEST: sample/tasks"].values()
    assert (done["strategy"], unfinished["strategy"]) == ("5 candidates, self-refine 4", "")
    expected = stats.ttest_1samp(scores, 0).confidence_interval()
    assert (done["interval_low"], done["interval_high"]) == pytest.approx(tuple(expected))
    assert (done["unit"], unfinished["interval_low"]) == ("performance", None)
    printed = work.proctor("score", "--submission_dir", "runs/c").out
    assert printed.startswith("Final Score: 1193.75 (mean performance over 8 tasks)\n")
    assert (
        "none, as the run is unfinished" in work.proctor("score", "--submission_dir", "runs/d").out
    )
    assert re.search(r"1,193.8.*options: test_timeout\.", work.proctor("report", "runs").out, re.S)


def test_a_board_has_runs_on_the_same_tasks_in_whatever_order(work, contest):
    write_contest(work, "a", [1, 2], problem_ids=IDS[:2])
    write_contest(work, "b", [2, 1], problem_ids=IDS[1::-1])
    write_contest(work, "c", [3], problem_ids=IDS[:1])
    found = boards(work, "--html", "r.html")
    assert [*map(list, found.values())] == [["a", "b"], ["c"]]
    assert list(found)[1] == "CONTEST: sample/tasks (2)"
    assert "A is ahead on 0 tasks and B on 0" in work.proctor("compare", "runs/a", "runs/b").out
    assert "runs/c has 1 task of" in work.proctor("compare", "runs/a", "runs/c").err


def test_a_report_among_the_runs_is_no_run_and_hides_none(work):
    write_manifest(work, "ours")
    work.write("runs/report.json", {})
    assert "Passed over" not in work.proctor("report", "runs").out
    write_run(work, "theirs", 4)
    assert "of no known dataset: theirs." in work.proctor("report", "runs").out


def test_another_tools_run_is_matched_to_its_dataset(work):
    write_run(work, "m", 4)
    result = work.proctor("report", "runs")
    assert (result.code, "--datasets" in result.out) == (1, True)
    both = (*DATASET, f"copy={shutil.copytree(SAMPLES, work.path / 'runs/data')}")
    assert "fits samples and copy" in work.proctor("report", "runs", *both).err
    shutil.rmtree("runs/m")
    write_run(work, "m/copy", 4)
    assert boards(work, *both)["ARC: copy"]["m/copy"]["config"] == "m"


def test_a_result_tree_is_one_run(work):
    write_run(work, "m/submissions", 4)
    write_manifest(work, "m/submissions", config="m")
    work.write("runs/m/settings.json", {})
    work.write("runs/m/mirror/results/final.json", {})
    assert work.proctor("report", "runs").out.startswith("ARC: sample/tasks, 8 tasks")
    assert list(boards(work, *DATASET)["ARC: samples"]) == ["m/submissions"]
    for command in (["show"], ["score", "--submission_dir"]):
        assert "Give runs/m/submissions." in work.proctor(*command, "runs/m").err


def test_a_broken_run_is_named_and_the_rest_reported(work):
    for name in ("good", "torn", "moved"):
        write_run(work, name, 8)
        write_manifest(work, name, work.path / "gone" if name == "moved" else SAMPLES)
    work.write("runs/torn/mirror.json", "[{")
    work.write("runs/bad/.proctor/manifest.json", "{")
    result = work.proctor("report", "runs", "--html", "r.html")
    assert (result.code, "100.0%" in result.out, ">= 87.5%" in result.out) == (1, True, True)
    assert all(text in result.err for text in ("torn/mirror.json", "has gone", "bad is left out"))
    assert str(work.path) not in Path("r.html").read_text()
    assert "has gone" not in work.proctor("report", "runs", *DATASET).err


@pytest.mark.parametrize(
    ("flags", "cure"),
    [
        (["nowhere"], "no folder nowhere"),
        (["runs", "--datasets", "samples"], "NAME=PATH"),
        (["runs", "--datasets", "a=.", "a=runs"], "names a twice"),
        (["runs", "--csv", "runs"], "a file of its own"),
        (["runs", "--csv", "x", "--json", "x"], "a file of its own"),
        (["runs", "--json", "runs/m/mirror.json"], "outside the run"),
    ],
)
def test_bad_input_gets_a_cure(work, flags, cure):
    write_manifest(work, "m")
    result = work.proctor("report", *flags)
    assert result.code and cure in result.err


def test_names_stay_text_in_every_format(work):
    names = ["=1+1", " @SUM(A1)", "-2", "a|b <img src=x> *c* _d_ [e](f) `g`", "\x1b[2J[red]"]
    for n, name in enumerate(names):
        write_run(work, str(n), 8 - n, ids=IDS[:7])
        write_manifest(work, str(n), config=name)
    printed = work.proctor("report", "runs", "--csv", "r.csv", "--markdown", "r.md").out
    assert "\\x1b[2J[red]" in printed and "\x1b" not in printed
    assert [row["config"] for row in rows("r.csv")][:4] == [f"'{n}" for n in names[:3]] + names[3:4]
    shown = MarkdownIt().enable("table").render(Path("r.md").read_text())
    assert "<td>a|b &lt;img src=x&gt; *c* _d_ [e](f) `g`</td>" in shown
    assert "<img" not in shown


def test_only_what_is_worth_saying_is_said_of_attempts(work):
    work.write("runs/m/mirror.json", [{"attempt_1": None}])
    write_manifest(work, "m")
    printed = work.proctor("score", "--submission_dir", "runs/m").out
    assert "counting 2 attempts a pair" in printed and "fewer than" not in printed
    printed = work.proctor("score", "--submission_dir", "runs/m", "--num_attempts", 1).out
    assert "95% interval" in printed and "counting" not in printed


def test_every_report_names_the_overrides_and_an_early_stop(work):
    why = "A was ahead after 6 tasks."
    for name, solved in (("a", 6), ("b", 0)):
        write_run(work, name, solved, ids=IDS[:6])
        write_manifest(work, name)
        amend_manifest(work, name, stopped_early=why, overrides={"temperature": 0.3})
    files = ("--csv", "r.csv", "--markdown", "r.md", "--json", "r.json", "--html", "r.html")
    texts = [
        work.proctor("report", "runs", *files).out,
        work.proctor("compare", "runs/a", "runs/b").out,
        *(Path(name).read_text() for name in files[1::2]),
    ]
    assert all(why in text and "temperature=0.3" in text for text in texts)
    assert texts[1].count(why) == 1 and "overstate" in texts[1]
    work.out = "runs/a"
    results = work.score()
    assert results["stopped_early"] == why and why in results["printed"].out


def test_the_score_over_the_answered_tasks_stands_beside_the_lower_bound(work):
    work.fake.script = oracle(work.tasks(5))
    # Right twice, wrong twice, right and then an error, and then errors alone.
    down = error(400, "Down")
    knows, turns = work.fake.script, iter([None, None, Act("[[9]]"), Act("[[9]]"), None])
    work.fake.script = lambda seen: next(turns, down) or knows(seen)
    work.run("--data_dir", "tasks", "--max-concurrency", 1)
    results = work.score()
    assert (results["accuracy"], results["answered_tasks"], results["answered_score"]) == (
        0.4,
        2,
        0.5,
    )
    assert "Over the 2 answered tasks alone: 50.00%" in results["printed"].out
    report = work.proctor("report", "--json")
    assert re.search(r"answered.*>= 40.0% .* 50.0% of 2 ", report.err, re.S)
    assert json.loads(report.out)["boards"][0]["runs"][0]["answered_score"] == 0.5
    work.fake.script = knows
    work.run("--data_dir", "tasks")
    assert "answered" not in work.score()["printed"].out + work.proctor("report").out


def test_the_attempts_can_have_their_answers_and_replies(work):
    grid = "[[1,2],[3,4]]"
    texts = [
        f'=HYPERLINK("x")\n\x1b[2J,"\n{grid}',
        "\uff1d1 " + "\U0001f600" * 20_000 + " The end.",
    ]
    work.fake.plays(*map(Act, texts))
    work.run("--task_id", "mirror")
    flags = ("report", "--task_id", "mirror", "--attempts-csv", "-", "--with-replies")
    first, second = csv.DictReader(work.proctor(*flags).out.splitlines(keepends=True))
    assert (first["answer"], second["answer"]) == (grid, "")
    assert first["reply"] == "'" + texts[0].replace("\x1b", "\\x1b")
    assert second["reply"].startswith("'\uff1d1") and second["reply"].endswith("The end.")
    assert len(second["reply"].encode("utf-16-le")) < 2 * 32_767
    assert "reply" not in work.proctor(*flags[:-1]).out
    assert work.proctor(*flags, "--no-transcripts").code == 2
    [task] = json.loads(work.proctor("show", work.out, "--limit", 1, "--json").out)["tasks"]
    assert [attempt["reply"] for attempt in task["attempts"]] == texts


@pytest.mark.slow
@needs_shared
def test_published_runs(work):
    data = f"v1={SHARED / 'v1/public_eval'}"
    runs = boards(work, "--datasets", data, root=SHARED / "runs")["ARC: v1"]
    o3 = runs["o3_low.submission.json"]
    assert (len(runs), o3["score"], o3["total_cost"]) == (9, 331 / 400, None)


@pytest.mark.parametrize("tasks", [8, 7], ids=["finished", "unfinished"])
def test_markdown_has_each_figure_under_its_heading(work, tasks):
    write_run(work, "model", 4, 0.25, IDS[:tasks])
    lines = work.proctor("report", "runs", *DATASET, "--markdown", "-").out.splitlines()
    headings, _, row = (line.strip("| ").split(" | ") for line in lines if line.startswith("|"))
    cells = dict(zip(headings, row, strict=True))
    assert (cells["cost/task"], cells["done"]) == (r"\$0.2500", f"{tasks}/8")


def test_a_grades_own_reason_is_not_taken_for_a_missing_answer(work):
    async def grade(self, result, answer, ctx):
        return Grade(1, reason="solved")

    assert "no answer" not in repr(run_plug_in(benchmark(ask_once, grade)).score())


def test_a_curve_with_an_infinite_value_is_drawn_as_a_failed_step(capsys):
    draw(drawing(Section("Loss", [Curve("By step", [1.0, math.inf])]), colour=False, full=False))
    assert re.search(r"0 #+ 1\n +1 +failed", capsys.readouterr().out)


def test_one_vote_is_labelled_in_the_singular(work):
    scores = run_plug_in(benchmark(ask_once), strategy="vote", votes=1).score()
    assert scores.figures["labels"] == ["vote", "1 vote"]


def test_a_run_that_lacks_attempts_is_not_compared_on_its_successes_alone(work):
    for name in "ab":
        write_run(work, name, 4, 0.1)
        write_manifest(work, name)
    for task_id in IDS[2:7]:  # Two of these are solved, and three are not.
        pairs = json.loads(Path(f"runs/b/{task_id}.json").read_text())
        work.write(f"runs/b/{task_id}.json", [pair | {"attempt_2": None} for pair in pairs])
    found = json.loads(work.proctor("compare", "runs/a", "runs/b", "--json").out)
    assert (found["tasks"], found["difference"], found["cost_ratio"]) == (3, 0, pytest.approx(1))


def test_a_run_that_skips_needless_attempts_keeps_its_successes(work):
    work.out = write_run(work, "thrifty", 4)
    for task_id in IDS[:4]:
        pairs = work.submission(task_id)
        work.write(work.out / f"{task_id}.json", [{"attempt_1": p["attempt_1"]} for p in pairs])
    results = work.score("--task_dir", SAMPLES)
    assert (results["accuracy"], results["answered_score"]) == (0.5, 0.5)
    (work.out / f"{IDS[-1]}.json").unlink()
    results = work.score("--task_dir", SAMPLES)
    assert (results["answered_tasks"], results["answered_score"]) == (7, pytest.approx(4 / 7))


def test_a_run_with_no_second_attempts_at_all_has_no_answered_tasks(work):
    work.out = write_run(work, "halved", 4)
    for task_id in IDS:
        pairs = work.submission(task_id)
        work.write(work.out / f"{task_id}.json", [{"attempt_1": p["attempt_1"]} for p in pairs])
    assert work.score("--task_dir", SAMPLES)["answered_tasks"] == 0


def test_every_output_keeps_the_cost_of_grading_apart(work, capsys):
    async def grade(self, result, answer, ctx):
        return bool(await ctx.gather(ctx.ask("one", result), ctx.ask("two", result)))

    results = run_plug_in(benchmark(ask_once, grade)).score().figures
    capsys.readouterr()
    status = work.proctor("status", "out", "--json")
    report = work.proctor("report", "out", "--json")
    rows = json.loads(status.out)["runs"] + json.loads(report.out)["boards"][0]["runs"]
    for row in (results, *rows):
        assert (row["total_cost"], row["grading_cost"]) == pytest.approx((PRICE, 2 * PRICE))
    assert "$0.0044 + $0.0088 grading" in status.err
    assert "Grading cost a further $0.0088" in report.err


def test_status_has_the_whole_cost_after_a_narrower_command(work):
    work.run("--limit", 3)
    work.run("--task_id", IDS[-1])
    [row] = json.loads(work.proctor("status", "--json").out)["runs"]
    assert (row["tasks"], row["done"]) == (4, 4)
    assert row["total_cost"] == pytest.approx(len(work.fake.answered) * PRICE)


def test_a_lost_call_is_named_beside_the_cost(work):
    work.fake.plays(Act(fault="drop"), Act())
    assert "Cost: $0.0088 + 1 lost call." in work.run("--task_id", "mirror").out
    assert "$0.0088 + 1 lost call" in work.proctor("status").out


@pytest.mark.parametrize(
    "flags",
    [
        ("--shuffle", "--limit", 3),
        pytest.param(("--data_dir", APPS, "--difficulty", "introductory"), marks=needs_sandbox),
    ],
)
def test_the_next_command_scores_the_tasks_that_were_run(work, flags):
    printed = work.run(*flags).out
    tasks, command = re.search(r"on (\d+) of \d+ tasks\..*\nNext: proctor (.*)", printed).groups()
    scored = work.proctor(*command.split()).out
    assert f"/{tasks})" in scored.splitlines()[0] and "Incomplete" not in scored


def test_the_share_of_empty_answers_is_of_the_attempts_that_count(work):
    work.fake.plays(Act("No grid."))
    work.run("--task_id", "mirror")
    printed = work.score("--task_id", "mirror", "--num_attempts", 1)["printed"].out
    assert "Total Attempts: 2 (100.00% with an empty answer)" in printed


def test_a_failing_sum_up_is_named_for_repeats_too(work):
    kind = benchmark(ask_once, sum_up=lambda self, tasks: 1 / 0)
    proctor.run_matrix(["fake"], {"here": "."}, benchmark=kind, repeats=2)
    for folder in ("submissions/fake/here", "submissions/fake/here/repeat-1"):
        [problem] = proctor.score(folder, benchmark=kind).problems
        assert "ZeroDivisionError" in problem


def test_repeats_keep_each_ones_own_figures(work):
    kind = benchmark(ask_once, sum_up=lambda self, tasks: Totals({"own": len(tasks)}))
    proctor.run_matrix(["fake"], {"here": "."}, benchmark=kind, repeats=2)
    scores = proctor.score("submissions/fake/here")
    assert scores.figures["each_repeat"] == [{"repeat": n, "mean": 1, "own": 1} for n in (1, 2)]
    assert [row["repeat"] for row in scores.attempt_rows()] == [1, 2]
