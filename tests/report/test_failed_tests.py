"""What the page says of a failed test is what the judge found."""

import json
import random
import re
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from proctor.benchmarks.ale import describe
from proctor.core.cases import CaseResult, Verdict
from proctor.core.exhibits import Section
from proctor.core.results import Outcome
from proctor.judge.stage import clipped
from proctor.report.page import build
from tests.report.runs import Contest, write_contest
from tests.report.test_page_finding import publish, run
from tests.support import coded


@pytest.fixture
def failed(work, page):
    """Return a function that runs a program on these tests, and opens its task."""

    def judge(tests, program, *flags):
        problem = {"problem_id": 1, "question": "Print it.", "input_output": json.dumps(tests)}
        work.write("p.jsonl", problem)
        work.fake.plays(coded(program))
        run(work, "--data_dir", "p.jsonl", "--save_submission_dir", "runs/m", *flags)
        page.goto(publish(work) + "#task=0001")
        page.get_by_text("Tests: ").wait_for()
        return page.text_content("#attempts")

    return judge


def test_the_mark_is_on_the_first_number_that_the_judge_rejects(page, failed):
    tests = {"inputs": [""], "outputs": ["4\n" * 1800 + "2.5\n"]}
    assert "line 1,801" in failed(tests, "print('4.0\\n' * 1800 + '3.5')")
    expect(page.locator("mark")).to_have_text(["2.5", "3.5"])


def test_the_legacy_comparison_gives_the_verdicts_that_are_shown(page, failed):
    tests = {"inputs": ["a", "b"], "outputs": ["1 2", "5 6"]}
    program = "print('2 1' if input() == 'a' else '5 7')"
    text = failed(tests, program, "--comparison", "legacy")
    assert "Tests: 1 of 2 passed" in text and "Test 1:" not in text
    expect(page.locator("mark")).to_have_text(["6", "7"])


def test_no_difference_is_marked_where_a_checker_decides(work, page, failed):
    work.write("checks/0001.py", "def check(given, expected, got):\n    return '9' not in got")
    text = failed({"inputs": [""], "outputs": ["1 2 3"]}, "print(2, 1, 9)", "--checkers", "checks")
    assert "checker rejected" in text
    expect(page.locator("mark")).to_have_count(0)


def test_a_function_is_shown_the_value_that_it_had_to_return(page, failed):
    failed({"fn_name": "f", "inputs": [[1]], "outputs": [[41]]}, "def f(n): return [41]")
    assert page.locator("#attempts .code pre").all_text_contents()[1:4] == ["[1]", "41", "[41]"]


def test_an_input_is_whole_and_a_cut_output_says_how_much_is_missing(
    work, page, failed, monkeypatch
):
    given = " ".join(map(str, range(3000)))
    program = "print('x' * 20_600, end='', flush=True)\nraise ValueError"
    text = failed({"inputs": [given], "outputs": ["1"]}, program)
    assert given in text
    assert re.findall(r"([\d,]+) characters left out", text) == ["20,000"]
    monkeypatch.setattr(build, "TEXT_ROOM", 100)
    page.goto(publish(work) + "?again#task=0001")
    expect(page.locator("#attempts")).to_contain_text("20,400 characters left out")


def test_a_text_that_is_cut_again_and_again_still_adds_up():
    dice = random.Random(0)
    for _ in range(300):
        length = dice.randint(2000, 9000)
        text = "x" * length
        for limit in sorted(dice.sample(range(10, 1999), 3), reverse=True):
            text = clipped(text, limit)
        [missing] = re.findall(r"\[([\d,]+) characters", text)
        assert text.count("x") + int(missing.replace(",", "")) == length


def test_a_late_private_failure_of_ale_survives_the_cut(work, page, contest, monkeypatch):
    cases = [CaseResult(verdict=Verdict.ACCEPTED)] * 240
    cases[221] = CaseResult(verdict=Verdict.RUNTIME_ERROR, error="IndexError")
    placing = SimpleNamespace(rank=1, performance=1)
    final = SimpleNamespace(
        cases=cases, absolute=0, relative=0, placing=placing, field_size=9, program=None
    )
    exhibits = describe._private({"self_refine_1": final}, {"self_refine_1": 0})
    monkeypatch.setattr(
        Contest, "describe", lambda *_: [Section("Result", exhibits, Outcome.WRONG)]
    )
    write_contest(work, "m", [1] * 8)
    page.goto(publish(work) + "#task=mirror")
    for text in ("runtime error", "First failure, on private case 222", "IndexError", "40 rows"):
        expect(page.locator("#attempts")).to_contain_text(text)
