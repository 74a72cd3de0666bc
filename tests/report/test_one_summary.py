"""Every output gives the same figures, and says when a run is unfinished or still running."""

import csv
import json
import re
import threading
from pathlib import Path

import pytest
from playwright.sync_api import expect

import proctor
from proctor.scoring.card import told_apart
from tests.fake import Act
from tests.record.quiz import Quiz, asking, row
from tests.report.runs import IDS, attempt, outputs, write_manifest, write_run
from tests.report.test_repeats import write_repeats
from tests.support import PRICE, finish


@pytest.fixture
def quiz(work):
    """Eight sums, of which the model gets the even ones right."""
    made = Quiz(work, tasks=8)
    made.write(asking('"Guess."'))
    return made


def opened(work, page, root, place=""):
    assert work.proctor("report", root, "--html", "r.html").code == 0
    page.goto(Path("r.html").resolve().as_uri() + place)
    page.wait_for_selector("#count:not(:empty)")


def split(line, separator):
    return [text.strip().replace("≥", ">=") for text in re.split(separator, line.strip(" |"))]


CASES = {
    # The commands, then the score, done, out of, solved and wrong.
    "finished": ([()], 0.5, 8, 8, 4, 4),
    "unfinished": ([("--max-tasks-per-run", 3)], 0.25, 3, 8, 2, 1),
    "repeated": ([("--repeats", 2)], 0.5, 16, 16, 8, 8),
    "more repeats": (
        [("--repeats", 2), ("--repeats", 3, "--max-tasks-per-run", 1)],
        *(9 / 24, 17, 24, 9, 8),
    ),
    "partial": ([("--limit", 5)], 0.6, 5, 5, 3, 2),
}


@pytest.mark.parametrize("case", CASES)
def test_every_output_has_the_same_figures(work, quiz, page, monkeypatch, case):
    commands, score, done, to_do, solved, wrong = CASES[case]
    monkeypatch.setenv("COLUMNS", "250")
    for flags in commands:
        finish(quiz.start(*flags))
    is_final = done == to_do
    files = ("--csv", "r.csv", "--markdown", "r.md", "--card", "card.md", "--json", "r.json")
    printed = work.proctor("report", "submissions", *files).out.splitlines()

    [run] = json.loads(Path("r.json").read_text())["boards"][0]["runs"]
    assert (run["score"], run["total_cost"]) == pytest.approx((score, done * PRICE))
    assert (run["done"], run["complete"], run["running"]) == (done, is_final, False)
    assert (run["solved"], run["wrong"], run["not_run"]) == (solved, wrong, to_do - done)
    [line] = csv.DictReader(Path("r.csv").read_text().splitlines())
    assert line == {name: "" if run[name] is None else str(run[name]) for name in line}

    heads, _, cells = (split(text, r"\|") for text in Path("r.md").read_text().splitlines()[2:5])
    shown = dict(zip(heads, [text.replace("\\", "") for text in cells], strict=True))
    assert shown["score"] == ("" if is_final else ">= ") + f"{score:.1%}"
    assert shown["95% interval"] == f"{run['interval_low'] * 100:.1f}-{run['interval_high']:.1%}"
    assert shown["done"] == f"{done}/{to_do}"
    assert shown["cost/task"] == f"${run['cost_per_task']:.4f}" == f"${PRICE:.4f}"
    assert shown["tokens/task"] == f"{run['tokens_per_task']:,.0f}"
    for name in ("wrong", "unparsed", "errored", "not run"):
        assert shown[name] == str(run[name.replace(" ", "_")])
    assert " ".join(shown.values()) in [" ".join(text.split()) for text in printed]

    card = Path("card.md").read_text().replace("≥", ">=").replace("\\", "")
    assert f"{shown['score']} ({shown['95% interval']})" in card
    assert f"${done * PRICE:.4f}" in card
    assert (f"unfinished: {done} of {to_do} done" in card) != is_final

    opened(work, page, "submissions")
    drawn = page.locator(".ranks tbody tr")
    expect(drawn.locator(".score")).to_have_text(shown["score"].replace(">=", "≥"))
    asides = [f"{n} {shown[n]}" for n in ("run sd", "answered") if n in shown]
    expect(drawn.locator(".interval")).to_have_text("".join([shown["95% interval"], *asides]))
    for name in ("cost/task", "tokens/task", "time/task", "done"):
        expect(drawn.locator(f"[data-label='{name}']")).to_have_text(shown[name])
    failures = [f"{shown[n]} {n}" for n in ("wrong", "not run") if shown[n] != "0"]
    expect(drawn.locator(".pill")).to_have_text(failures)

    work.out = next(Path("submissions").rglob("repeat-1"), Path("submissions/x")).parent
    scored = work.score()
    assert (scored["accuracy"], scored["total_cost"]) == pytest.approx((score, done * PRICE))
    assert scored["interval_95"] == pytest.approx([run["interval_low"], run["interval_high"]])
    assert (scored["done"], scored["complete"]) == (done, is_final)
    assert all(run[name] == number for name, number in scored["outcomes"]["tasks"].items())
    assert ("The score is not final" in scored["printed"].out) != is_final

    each = json.loads(work.proctor("status", "submissions", "--json").out)["runs"]
    assert sum(one["done"] for one in each) == done
    assert sum(one["score"] for one in each) / len(each) == pytest.approx(score)
    assert sum(one["total_cost"] for one in each) == pytest.approx(done * PRICE)
    assert all(one["state"] == "done" for one in each) == is_final


def test_a_solved_task_that_lacks_an_attempt_is_not_done_anywhere(work):
    write_run(work, "m", 4, 0.5, IDS[:6])
    write_manifest(work, "m")
    pairs = [{"attempt_1": attempt(grid, 0.1)} for grid in outputs(IDS[0])]
    work.write(f"runs/m/{IDS[0]}.json", pairs)
    assert "5/8" in work.proctor("report", "runs").out
    assert json.loads(work.proctor("validate", "runs/m", "--json").out)["complete"] == 5


def test_a_repeat_that_never_ran_is_neither_a_zero_nor_hidden(work, page):
    a = write_repeats(work, "a", [6, 6])
    write_repeats(work, "a", [1], IDS[:2], first=3)
    b = write_repeats(work, "b", [2])
    opened(work, page, "runs", "#a=a/set/repeat-1&b=b/set/repeat-1")
    printed = work.proctor("compare", a, b).out
    for text in (
        "A is unfinished: 18 of 24 done over 3 repeats.",
        "between 3 runs, on the 2 tasks that all finished",
    ):
        assert text in printed
        expect(page.locator("#pair-figures")).to_contain_text(text)
    cell = page.locator(f"#grid tr[data-key='{IDS[4]}'] a").first
    title = r"solved · score 100.0% · cost \$0.5000 · mean of the 2 of 3 repeats"
    expect(cell).to_have_attribute("title", re.compile(title))


def test_with_repeats_no_task_is_both_solved_by_one_and_by_none(work, page):
    a = write_repeats(work, "a", [3, 6])
    b = write_repeats(work, "b", [1, 2])
    opened(work, page, "runs", "#a=a/set/repeat-1&b=b/set/repeat-1&show=only_a")
    expect(page.locator("#grid tbody th")).to_have_text(IDS[1:3])
    assert json.loads(work.proctor("compare", a, b, "--json").out)["only_a"] == IDS[1:3]
    page.select_option("[name=show]", "none")
    expect(page.locator("#grid tbody th")).to_have_text(IDS[3:])
    title = re.compile(r"score 50.0% · cost \$0.5000 · mean of 2 repeats")
    expect(page.locator("#grid a").first).to_have_attribute("title", title)


def test_a_call_in_flight_is_lost_only_once_its_process_is_gone(work, quiz, page):
    def lost():
        [status] = json.loads(work.proctor("status", "submissions", "--json").out)["runs"]
        assert status["lost_calls"] == work.score()["lost_calls"]
        return status["lost_calls"]

    for earlier in (0, 1):
        work.fake.script = lambda seen: Act(hold=threading.Event())
        process = quiz.start("--limit", 1)
        work.fake.wait_for(lambda: work.fake.in_flight)
        assert lost() == earlier
        opened(work, page, "submissions")
        notes = page.locator(".notes").first
        expect(notes).to_contain_text("It is still running: 0 of 1 done.")
        assert ("cut off in flight" in notes.text_content()) == bool(earlier)
        process.kill()
        process.communicate()
        work.fake.wait_for(lambda: not work.fake.in_flight)
        assert lost() == earlier + 1


def test_status_and_scores_say_when_the_benchmark_would_ask_otherwise(work, quiz):
    finish(quiz.start())
    assert "otherwise" not in repr(work.proctor("status", "submissions"))
    quiz.edit("Guess.", "Think hard.")
    note = "Today's benchmark would ask otherwise in 8 tasks."
    status = work.proctor("status", "submissions")
    assert note in status.out + status.err
    scores = proctor.score("submissions")
    assert scores.outdated == 8
    assert note in scores.notes[0] and note in repr(scores)


def test_score_names_the_cure_for_a_deleted_row(work, quiz):
    finish(quiz.start())
    quiz.set_rows(map(row, range(7)))
    assert "`proctor run --update`" in work.score()["printed"].err
    finish(quiz.start("--update"))
    assert len(work.fake.requests) == 8
    assert work.score()["problems"] == []


@pytest.mark.slow
def test_a_worse_run_at_the_same_cost_is_not_on_the_frontier(work, quiz):
    quiz.set_rows(map(row, range(12)))
    finish(quiz.start("--repeats", 3, "--output_dir", "runs/guessing"))
    quiz.edit("Guess.", "Think.")
    finish(quiz.start("--output_dir", "runs/thinking"))
    [board] = json.loads(work.proctor("report", "runs", "--json").out)["boards"]
    frontier = [(run["score"], run["on_frontier"]) for run in board["runs"]]
    assert frontier == [(1, True), (0.5, False)]


def test_a_pilot_ends_with_the_score_that_reports_give(work, quiz):
    ended = finish(quiz.start("--pilot", 3)).out
    scored = work.score()
    assert f"Score: >= {scored['accuracy']:.1%} on 8 tasks." in ended
    assert f"Over the pilot's 3 tasks alone: {scored['answered_score']:.1%} (95%" in ended


def test_the_card_of_an_unfinished_run_has_the_interval_of_its_report(work, quiz):
    finish(quiz.start("--max-tasks-per-run", 3, "--json", "ended.json"))
    [row] = json.loads(Path("ended.json").read_text())["card"]["rows"]
    [cell] = row["results"].values()
    assert cell["interval_95"] == pytest.approx(work.score()["interval_95"])


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        (["runs/old"], ["m"]),
        (["old", "new"], ["m in old", "m in new"]),
        (["all/old/m/set", "all/new/m/set"], ["m in old", "m in new"]),
        (["a", "a/a"], ["m in a", "m in a/a"]),
        (["out/m,top_p=1/set", "out/m,top_p=0/set"], ["m,top_p=1", "m,top_p=0"]),
    ],
)
def test_runs_of_one_config_are_named_by_it_and_by_where_they_differ(paths, names):
    assert [told_apart("m", path, paths) for path in paths] == names


def test_the_flags_that_a_report_advises_score_a_pilot_on_its_own_tasks(work, quiz):
    finish(quiz.start("--pilot", 3))
    advice = re.search(r"For a pilot, those are (.*)\.", work.proctor("report").out)[1]
    [board] = json.loads(work.proctor("report", *advice.split(), "--json").out)["boards"]
    assert [(run["tasks"], run["done"]) for run in board["runs"]] == [(3, 3)]


def test_status_says_why_an_edit_left_a_finished_run_incomplete(work, quiz):
    finish(quiz.start())
    quiz.edit("What is 2 +", "What is 22 +", "sums.jsonl")
    quiz.edit("What is 4 +", "What is 44 +", "sums.jsonl")
    printed = work.proctor("status").out
    assert "incomplete" in printed
    assert "sums.jsonl has changed since it was answered. `proctor run --update`" in printed
    assert "`proctor score` names 1 more problem." in printed
    finish(quiz.start("--update"))
    assert "has changed" not in work.proctor("status").out


def test_a_wrong_result_has_the_answer_beside_it(work, quiz, page):
    finish(quiz.start())
    opened(work, page, "submissions", "#task=q1")
    expect(page.locator("#attempts")).to_contain_text(
        re.compile(r"Result\s*12\s*The task's answer\s*11")
    )
    page.click("#next")
    expect(page.locator("#attempts")).to_contain_text("2 and 10 make 12")
    expect(page.locator("#attempts")).not_to_contain_text("The task's answer")


def test_a_lost_call_is_still_counted_once_its_task_is_asked_again(work, quiz):
    quiz.kill_at(lambda seen: True, "--limit", 1)
    finish(quiz.start())
    quiz.edit("What is 0 +", "What is 20 +", "sums.jsonl")
    finish(quiz.start("--update"))
    assert "+ 1 lost call + $0.0044 replaced" in work.proctor("status").out
    [status] = json.loads(work.proctor("status", "--json").out)["runs"]
    [run] = json.loads(work.proctor("report", "--json").out)["boards"][0]["runs"]
    assert status["lost_calls"] == run["lost_calls"] == work.score()["lost_calls"] == 1
