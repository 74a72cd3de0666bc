"""compare, show, validate, export, and the scorer's second looks."""

import json
import random
import re
import sys
from pathlib import Path

import pytest
from rich.console import Console
from scipy import stats

from proctor.report.names import shortened
from proctor.report.tables import progress
from proctor.store.folder import find_folders
from tests.fake import Act
from tests.report.runs import (
    HOSTILE,
    IDS,
    attempt,
    outputs,
    write_contest,
    write_manifest,
    write_run,
)
from tests.support import PRICE, PRICING, SAMPLES

DATA = ("--task_dir", SAMPLES)


def test_compare_leaves_out_what_a_run_has_not_finished(work):
    write_run(work, "a", 8, 3)
    write_manifest(work, "a")
    write_run(work, "b", 1, 2, IDS[:7])
    out = work.proctor("compare", "runs/a", "runs/b").out
    assert f"p = {stats.binomtest(6, 6).pvalue:.4f}" in out
    assert all(text in out for text in ("+85.7 points", "A / B: 1.5\n", "Left out: 1 task"))
    assert [task_id for task_id in IDS if task_id in out] == IDS[1:7]
    write_run(work, "b", 8)
    out = work.proctor("compare", "runs/a", "runs/b").out
    assert "p = 1.0000" in out and "A / B: unknown" in out
    write_run(work, "b", 7, 0.002)
    out = work.proctor("compare", "runs/a", "runs/b").out
    assert "A / B: 1,500\n" in out and re.search(r"solved +wrong +\+100\.0", out)


def test_compare_in_a_unit_and_never_across_benchmarks(work, contest):
    a, b = [1200, 900, 50, 2400, 1500], [1000, 950, 10, 2000, 1100]
    write_contest(work, "a", a, strategy="program")
    write_contest(work, "b", b, test_timeout=9)
    out, expected = work.proctor("compare", "runs/a", "runs/b").out, stats.ttest_rel(a, b)
    low, high = expected.confidence_interval()
    assert f"+198.0 performance\n95% interval: {low:+.1f} to {high:+.1f}" in out
    assert f"p = {expected.pvalue:.4f}" in out
    assert out.startswith("A: runs/a (program)\nB: runs/b\n") and "options: test_timeout" in out
    write_run(work, "arc", 4)
    write_manifest(work, "arc")
    assert "one benchmark and dataset" in work.proctor("compare", "runs/a", "runs/arc").err


def test_show_marks_the_cells_that_differ_and_keeps_a_reply_as_text(work, monkeypatch):
    run = write_run(work, "m", 7, reply="Hmm. " * 200 + HOSTILE)
    out = work.proctor("show", run, *DATA, "--failed").out
    assert [task_id for task_id in IDS if task_id in out] == IDS[7:]
    assert (out.count("1 cell differs"), len(re.findall(r"\d\*", out))) == (2, 2)
    assert "\\x1b[2J [bold]x[/]" in out and "\x1b" not in out
    assert work.proctor("show", run, *DATA, "--failed", "--full").out.count("Hmm.") == 400
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm-256color")
    coloured = work.proctor("show", run, *DATA, "--failed").out
    assert "48;5;" in coloured and "><" in coloured and "\x1b[2J" not in coloured
    monkeypatch.setenv("NO_COLOR", "1")
    plain = work.proctor("show", run, *DATA, "--failed").out
    assert "48;5;" not in plain and re.search(r"\d\*", plain)


def test_show_draws_a_bare_task_and_every_kind_of_exhibit(work, contest):
    assert "Example 1" in work.proctor("show", *DATA, "--task_id", "mirror").out
    write_contest(work, "c", [1200])
    out = work.proctor("show", "runs/c", "--limit", 1).out
    assert all(text in out for text in ("Pack the boxes", "1,200", "failed", "accepted", "main()"))
    assert "\x1b" not in out


def test_validate_names_each_fault(work):
    run = write_run(work, "m", 4)
    assert work.proctor("validate", run, *DATA).code == 0
    (run / "mirror.json").unlink()
    work.write("runs/m/gravity.json", [{"attempt_1": None, "attempt_2": None}])
    work.write("runs/m/join_dots.json", {"train": []})
    work.write("runs/m/stranger.json", [])
    result = work.proctor("validate", run, *DATA)
    assert (result.code, "5 of 8 tasks complete" in result.out) == (1, True)
    faults = ("submission: mirror", "missing: gravity", "join_dots.json: Not an", "stranger.json")
    assert all(fault in result.err for fault in faults)
    assert work.proctor("export", run, *DATA).code == 1
    assert not Path("submission.json").exists()


def test_export_is_strict_scores_the_same_and_needs_no_answers(work):
    run = write_run(work, "m", 4, ids=IDS[:6])
    as_text = [[str(cell) for cell in row] for row in outputs("mirror")[0]]
    work.write("runs/m/mirror.json", [{"attempt_1": [[1], [2, 33]], "attempt_2": as_text}])
    tasks = {i: json.loads((SAMPLES / f"{i}.json").read_text()) for i in IDS}
    for task in tasks.values():
        task["test"] = [{"input": pair["input"]} for pair in task["test"]]
    hidden = ("--task_dir", work.write("arc-agi_test_challenges.json", tasks))
    assert "5 attempts had no valid grid" in work.proctor("export", run, *hidden).out
    written = json.loads(Path("submission.json").read_text())
    assert list(written) == IDS
    assert written["mirror"] == [{"attempt_1": [[0, 0], [0, 0]], "attempt_2": outputs("mirror")[0]}]
    assert "Answer" in work.proctor("show", run, *hidden).out
    for work.out in (run, "submission.json"):
        assert work.score(*DATA)["score"] == 5
    assert work.proctor("export", run, *DATA, "--output", run / "mirror.json").code == 2


def test_reparse_reads_stored_replies_again_but_not_drafts(work):
    for task_id, failure in (("mirror", "unparsed"), ("gravity", "truncated")):
        made = attempt([], reply=f"It is {outputs(task_id)[0]}", failure=failure)
        work.write(f"submissions/{task_id}.json", [{"attempt_1": made}])
    work.write("submissions/join_dots.json", [{"attempt_1": outputs("join_dots")[0]}])
    before = work.attempts()
    results = work.score(*DATA, "--reparse")
    assert (results["score"], work.score(*DATA)["score"], work.attempts()) == (2, 1, before)
    assert "As stored, the score is 12.5%" in results["amendments"][0]


def test_reprice_uses_todays_prices_and_sends_nothing(work):
    work.fake.plays(Act("No grid."), Act(), Act(usage=None))
    work.run("--task_id", "mirror", "--resample-unparsed")
    before, asked = work.attempts(), len(work.fake.requests)
    work.model(pricing={key: rate * 3 for key, rate in PRICING.items() if key != "date"})
    results = work.score("--reprice")
    assert results["total_cost"] == pytest.approx(2 * 3 * PRICE)
    assert results["replies_with_unknown_cost"] == 1
    assert (work.attempts(), len(work.fake.requests)) == (before, asked)


def test_reprice_charges_reasoning_that_is_outside_the_completion(work):
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1600}
    work.out = write_run(work, "m", 8, 9, ["mirror"], usage=usage)
    refused = work.proctor("score", "--submission_dir", work.out, *DATA, "--reprice")
    assert "--reprice CONFIG" in refused.err
    assert work.score(*DATA, "--reprice", "fake")["total_cost"] == pytest.approx(2 * 0.008)


def test_names_can_be_told_apart_at_80_columns(work, monkeypatch):
    names = [f"claude-sonnet-4-5-20250929-thinking-{k}k-temperature-1" for k in (16, 32)]
    for name in names:
        work.model(name, pricing=None)
        folder = f"submissions/{name}/arc-agi-1/evaluation"
        work.run("--max-tasks-per-run", 1, "--save_submission_dir", folder, config=name)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("TERM", "dumb")
    status, report = work.proctor("status", "--once").out, work.proctor("report").out
    console = Console(width=80, record=True)
    console.print(progress({name: f.status() for name, f in find_folders(work.out).items()}))
    for table in (status, console.export_text()):
        assert re.findall(r"(?m)^claude\S*(\d\dk)\S* +\w", table) == ["16k", "32k"]
    tables = report.partition(f"\n{names[0]}\n")[0].splitlines()
    assert max(map(len, tables)) <= 80 and "…" not in report
    assert report.count("\nrun ") == 2 and "not run" in report and "errored" not in report
    assert re.findall(r"\d\dk", "".join(line.partition(" ")[0] for line in tables))[:2] == [
        "16k",
        "32k",
    ]


def test_shortened_names_stay_distinct():
    dice = random.Random(0)
    for _ in range(300):
        words = ("a", "bb", "-", "/", "=", "1", ".", " ", "long" * 5)
        names = tuple({"".join(dice.choices(words, k=dice.randrange(12))) for _ in range(6)})
        assert len({*shortened(names, dice.randrange(30)).values()}) == len(names)
