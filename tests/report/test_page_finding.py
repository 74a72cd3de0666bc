"""Finding a failure on the page: filters, comparisons, the address, and what a task shows."""

import json
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

from proctor.report.page import comparisons
from tests.engine.test_roles import ESSAYS, is_grading, marks
from tests.fake import Act, error
from tests.report.browser import FIREFOX, firefox
from tests.report.runs import (
    DATASET,
    HOSTILE,
    IDS,
    amend_manifest,
    attempt,
    outputs,
    write_contest,
    write_manifest,
    write_run,
)
from tests.report.test_page import publish, serve, tasks
from tests.support import APPS, SAMPLES, coded, finish, needs_sandbox

slow = pytest.mark.slow
TASK_DIR = ("--task_dir", SAMPLES)


def run(work, *flags):
    """In a process of its own, since Playwright has this one's event loop."""
    return finish(work.fork("run", "--config", "fake", *flags))


def write_failures(work):
    """Two runs, with attempts that hold no answer in tasks that are solved all the same."""
    write_run(work, "strong", 6, 1)
    write_run(work, "weak", 3, 0.1, ids=IDS[:7])
    causes = {("strong", 1): None, ("weak", 1): None, ("strong", 4): None}
    causes |= {("strong", 2): "truncated", ("weak", 0): "refused"}
    for (name, n), cause in causes.items():
        pairs = json.loads(Path(file := f"runs/{name}/{IDS[n]}.json").read_text())
        pairs[0]["attempt_2"] = attempt([], 0.01, f"No idea about {IDS[n]}.", failure=cause)
        work.write(file, pairs)


def write_rivals(work):
    write_run(work, "a", 5, 1)
    write_run(work, "b", 2, 0.1, ids=[*IDS[:4], *IDS[5:]])
    right = [{f"attempt_{n}": attempt(grid, 0.05) for n in (1, 2)} for grid in outputs(IDS[7])]
    work.write(f"runs/b/{IDS[7]}.json", right)


def test_any_attempt_can_be_counted_and_stepped_to(work, page):
    write_failures(work)
    page.goto(publish(work))
    options = page.locator("[name=with] option").all_text_contents()
    assert {"unparsed (3)", "truncated (1)", "refused (1)", "errored (0)"} < set(options)
    page.select_option("[name=with]", "unparsed")
    assert page.text_content("#count") == "3 unparsed attempts in 2 of 8 tasks"
    assert (tasks(page), page.locator("[data-picked]").count()) == ([IDS[1], IDS[4]], 3)
    page.press("#step", "Enter")
    for n, (task, name) in enumerate([(IDS[1], "strong"), (IDS[1], "weak"), (IDS[4], "strong")], 1):
        expect(page.locator(".sought details[open] pre")).to_have_text(f"No idea about {task}.")
        assert page.text_content("#position") == f"{n} of 3 unparsed attempts"
        assert page.url.endswith(f"task={task}&run={name}&attempt=2")
        page.press("#next", "Enter") if n < 3 else page.keyboard.press("ArrowRight")
    expect(page.locator("#next[aria-disabled=true]")).to_be_focused()
    page.keyboard.press("Escape")
    expect(page.locator("#step")).to_be_focused()
    page.select_option("[name=with]", "truncated")
    page.click("[data-picked]")
    expect(page.locator(".sought .pill")).to_have_text("truncated")


def test_an_errored_attempt_is_found_and_a_private_page_still_counts_causes(work, page):
    work.fake.plays(Act(ending="truncated"), error(400, "Odd request"))
    run(work, "--data_dir", work.tasks(1), "--save_submission_dir", "runs/m")
    page.goto(publish(work) + "#with=errored")
    page.click("#step")
    expect(page.locator(".sought").first).to_contain_text("Test 1, attempt 2: HTTP 400: Odd")
    page.goto("about:blank")
    page.goto(publish(work, "--no-transcripts") + "#with=truncated")
    assert page.text_content("#count") == "1 truncated attempt in 1 of 1 task"
    assert "Odd request" not in page.content()


def test_the_address_restores_the_view_and_says_what_is_not_there(work, page):
    write_failures(work)
    page.goto(address := publish(work))
    page.click(".ranks [data-key=weak] a.wrong")
    page.locator("[name=find]").press_sequentially("oin")
    page.select_option("[name=order]", "easiest")
    page.click("#grid a")
    page.reload()
    expect(page.locator("#task-title")).to_have_text("join_dots")
    page.go_back()
    expect(page.locator("#task")).to_be_hidden()
    expect(page.locator("#grid a").first).to_be_focused()
    assert [page.input_value(f"[name={name}]") for name in ("show", "in")] == ["wrong", "weak"]
    for move, shown in (
        (page.go_back, ["join_dots"]),
        (page.go_back, IDS[3:7]),
        (page.go_back, IDS),
    ):
        move()
        expect(page.locator("#grid tbody th")).to_have_text(shown)
    page.go_forward()
    expect(page.locator("#grid tbody th")).to_have_text(IDS[3:7])

    for key, what in {
        "task": "task",
        "in": "run",
        "board": "leaderboard",
        "with": "filter",
    }.items():
        page.goto(f"{address}#{key}=<b>gone")
        expect(page.locator("#missing")).to_have_text(f"There is no {what} “<b>gone” here.")
        expect(page.locator("#missing")).to_be_in_viewport()
        page.select_option("[name=order]", "hardest")
        assert (page.text_content("#missing"), "gone" in page.url) == ("", False)
    page.goto(f"{address}#a=weak&b=weak")
    expect(page.locator("#pair-hint")).to_have_text("Choose two different runs.")
    page.goto(f"{address}#board=ARC%3A+samples&task=mirror&run=gone")
    expect(page.locator("#task-missing")).to_have_text("There is no run “gone” here.")


@pytest.mark.parametrize("is_live", [False, pytest.param(True, marks=slow)])
def test_a_comparison_has_the_commands_figures_and_both_runs_attempts(work, page, is_live):
    write_rivals(work)
    command = ("compare", "runs/b", "runs/a", *TASK_DIR)
    printed = [line.strip() for line in work.proctor(*command).out.splitlines() if line]
    found = json.loads(work.proctor(*command, "--json", "-").out)
    page.goto(serve(work, "runs", *DATASET)[0] if is_live else publish(work))
    page.select_option("[name=a]", "b")
    page.select_option("[name=b]", "a")
    table = next(n for n, line in enumerate(printed) if line.startswith("task"))
    expect(page.locator("#pair-figures div")).to_have_text(printed[2:table])
    assert set(tasks(page)) == {gap["task"] for gap in found["differing"]}
    for side in "ab":
        page.click(f"#pair-tasks a:has-text('only {side.upper()}')")
        assert tasks(page) == found[f"only_{side}"] != []
    page.click("#grid td:last-child a")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#attempts h2")).to_have_text(["A: b", "B: a"])
    expect(page.locator("#task-title")).to_have_text(found["only_b"][1])
    left, right = (page.locator(f".section:has(h3 .{o})").first for o in ("wrong", "solved"))
    left, right = left.bounding_box(), right.bounding_box()
    assert left["y"] == right["y"] and left["x"] + left["width"] < right["x"]


def test_repeats_keep_their_place_and_compare_as_the_command_does(work, page):
    def repeat(n, solved, ids=IDS):
        write_run(work, name := f"r/repeat-{n}", solved, 1, ids)
        write_manifest(work, name, config="r")
        amend_manifest(work, name, repeat=n)

    write_run(work, "m", 3, 1)
    repeat(1, 2)
    page.goto(serve(work, "runs", *DATASET)[0] + f"#a=r/repeat-1&b=m&task={IDS[2]}&run=r/repeat-1")
    page.click("#attempts summary")
    repeat(2, 6, IDS[2:])
    expect(page.locator("#attempts h3").last).to_contain_text("Repeat 2")
    expect(page.locator("#attempts details[open] summary")).to_be_focused()
    page.keyboard.press("Escape")
    assert "run sd 47.1%" in page.inner_text(".ranks")
    found = json.loads(work.proctor("compare", "runs/r", "runs/m", "--json", "-").out)
    found["differ"] = sorted(gap["task"] for gap in found["differing"])
    for show in ("only_a", "only_b", "differ"):
        page.select_option("[name=show]", show)
        assert tasks(page) == found[show]
    assert (found["only_a"], found["only_b"]) == ([], [IDS[2]])
    work.write(f"runs/r/repeat-1/{IDS[7]}.json", [{"attempt_1": None, "attempt_2": None}])
    expect(page.locator(".ranks [data-key='r/repeat-1'] a.wrong")).to_have_text("7 wrong")
    page.click(".ranks [data-key='r/repeat-1'] a.wrong")
    assert tasks(page) == IDS[2:]


def test_what_an_agent_ran_is_shown_before_its_reply(work):
    ran = {"tool_name": "Bash", "tool_use_id": "1", "input": {"command": "ls"}, "output": "a.txt"}
    shown = work.proctor("show", write_run(work, "m", 8, tool_calls=[ran]), *TASK_DIR).out
    assert 'Call of Bash {"command": "ls"} Result of Bash a.txt Reply' in " ".join(shown.split())


def test_a_pair_without_figures_says_why(work, page, monkeypatch):
    write_run(work, "a", 8, ids=IDS[:4])
    write_run(work, "b", 8, ids=IDS[5:])
    write_run(work, "c", 1)
    monkeypatch.setattr(comparisons, "ROOM", 2 * len(IDS))
    page.goto((address := publish(work)) + "#a=a&b=b")
    expect(page.locator("#pair-figures")).to_contain_text("no task that both runs have finished")
    page.goto(address + "#a=c&b=b")
    expect(page.locator("#pair-figures")).to_contain_text("`proctor view` give them")


@needs_sandbox
def test_a_users_benchmark_shows_votes_tools_roles_reasons_and_provenance(work, page):
    def script(seen):
        if is_grading(seen):
            return marks(1)
        if seen.tool_results or not seen.body.get("tools"):
            return Act(next(essays))
        return Act("", tools=[("python", {"code": f"x = 6\nprint(x * 7, {HOSTILE!r})"})])

    essays, work.fake.script = iter(["Odd.", "Usual.", "Usual.", "Worked out."]), script
    flags = ("--benchmark", ESSAYS, "--data_dir", ESSAYS.with_suffix(".jsonl"), "--task_id", "ice")
    for name, *more in (("vote", "--votes", 3), ("tools",)):
        more += ["--role", "grader=fake", "--save_submission_dir", f"runs/{name}"]
        assert run(work, *flags, "--strategy", name, *more).code == 0
    page.goto(publish(work) + "#task=ice&run=vote&beside=tools")
    vote, tools = page.locator("#attempts .section").first, page.locator("#attempts .section").last
    expect(vote.locator("tbody tr")).to_have_text(["Answer 122, 3chosen", "Answer 211"])
    assert "Answer 1\nUsual.\nAnswer 2\nOdd." in vote.inner_text()
    assert vote.locator(".turn .tag").all_text_contents() == ["model"] * 3 + ["grader"]
    assert vote.locator(".turn .place").all_text_contents()[1::2] == ["vote/2/essay", "grade/marks"]
    assert "Graded 0.5\nIt makes 1." in vote.inner_text()
    call, result = tools.locator(".tool pre").all_inner_texts()
    assert "x = 6\nprint(" in call and result.startswith(f"42 {HOSTILE}")
    assert page.locator("img").count() == 0

    page.keyboard.press("Escape")
    page.click(".provenance > summary")
    page.click(".provenance [data-key=vote] summary")
    shown = page.inner_text(".provenance [data-key=vote]")
    work.proctor("report", "runs/vote", "--json", "r.json")
    made = json.loads(Path("r.json").read_text())["boards"][0]["runs"][0]["provenance"]
    facts = [made[name] for name in ("dataset_hash", "prompt_hash", "model", "last_reply")]
    assert all(fact in shown for fact in (*facts, made["commands"][0]["command"]))


@needs_sandbox
@pytest.mark.parametrize(
    ("tests", "program", "where"),
    [
        (
            {"inputs": [""], "outputs": ["7\n" * 3000]},
            "print('7\\n' * 1500 + '8\\n' * 1500)",
            "line 1,501",
        ),
        ({"inputs": [""], "outputs": ["7\n" * 3000]}, "print('7 7 8')", "line 1, column 5"),
        (
            {"fn_name": "f", "inputs": [[]], "outputs": [[[7] * 3000]]},
            "def f(): return [7] * 1500 + [8] * 1500",
            "[1500]",
        ),
    ],
)
def test_the_first_difference_of_a_long_output_is_in_sight(work, page, tests, program, where):
    work.write(
        "p.jsonl", {"problem_id": 1, "question": "Sevens.", "input_output": json.dumps(tests)}
    )
    work.fake.plays(coded("# A long program.\n" * 40 + program))
    run(work, "--data_dir", "p.jsonl", "--save_submission_dir", "runs/m")
    page.set_viewport_size({"width": 1000, "height": 500})
    page.goto(publish(work) + "#task=0001")
    expect(page.locator("mark")).to_have_text(["7", "8"])
    expect(page.locator("mark").last).to_be_in_viewport()
    assert where in page.text_content(".marked")
    assert ">>8<<" in work.proctor("show", "runs/m").out


@needs_sandbox
def test_ale_marks_the_submitted_step_and_numbers_steps_as_its_files_do(work, page):
    ale = ("--config", "replayed-ale", "--data_dir", APPS.with_name("ale"), "-c", "python")
    ale += ("--n_repeated_sampling", 2, "--n_self_refine", 3, "--problem_ids", "soundings")
    finish(work.fork("ale", *ale, "--root_path", "runs/ale"))
    results = Path("runs/ale/soundings/results")
    steps = json.loads((results / "self_refine_results.json").read_text())
    final = json.loads((results / "final_results.json").read_text())["self_refine_3"]
    [submitted] = [step for step, row in steps.items() if row["code"] == final["code"]]
    page.goto(publish(work) + "#task=soundings")
    expect(page.locator(".curve figcaption")).to_contain_text(f"The ring is step {submitted},")
    assert page.locator(".curve text[y='186']").all_text_contents() == [*steps]
    for step, row in steps.items():
        section = page.locator(f".section[data-key^='Step {step}']")
        assert section.locator(".code pre").first.text_content() == row["code"]
        assert ("(submitted)" in section.locator("h3").text_content()) == (step == submitted)
    last = page.locator("#task tr:has-text('self_refine_3') td").all_text_contents()
    assert last[1:3] == ["0 to 2", submitted]


@slow
@pytest.mark.skipif(not FIREFOX, reason="Firefox is not on PATH")
@pytest.mark.parametrize("is_live", [False, True])
def test_the_main_path_in_firefox(work, contest, tmp_path, is_live):
    write_failures(work)
    address = serve(work, "runs", *DATASET)[0] if is_live else publish(work)
    with firefox(tmp_path / "profile") as browser:
        browser.send("Navigate", url=address)
        browser.click("[name=with] [value=unparsed]")
        browser.wait_for("$('#count').textContent === '3 unparsed attempts in 2 of 8 tasks'")
        browser.click("#step")
        browser.wait_for("$('.sought details[open]') && $('.picture svg')")
        browser.press("ArrowRight")
        browser.wait_for(
            "$('#position').value.startsWith('2 of 3') && $('[data-key$=weak] .sought')"
        )
        browser.press("Escape")
        browser.wait_for("!$('#task').open && document.activeElement.id === 'step'")
        browser.send("Back")
        browser.wait_for("$('#task').open && $('.sought')")
        browser.click("#close")
        browser.click("[name=a] [value=strong]")
        browser.click("[name=b] [value=weak]")
        browser.wait_for("$('#pair-figures').textContent.includes('A - B: +42.9 points')")
        browser.click("#grid a")
        browser.wait_for("$('.paired .cross')")
        if is_live:
            write_contest(work, "c", [1])
            shutil.copytree("runs/strong", "runs/again")
            browser.wait_for("$('.top a + a') && $('#task-runs').children.length === 3")
        browser.press("Escape")
        assert browser.wait_for("document.activeElement.title").startswith(f"{IDS[4]}, strong")
