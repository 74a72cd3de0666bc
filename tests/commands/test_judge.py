"""`proctor judge`: other tools' files, checking first, resuming, and other benchmarks."""

import json

import pytest

from proctor.judge.judge import Judge
from proctor.judge.survey import cpu_model
from tests.support import ROOT, needs_sandbox

pytestmark = needs_sandbox
ECHO, ONE = "print(input())", "print(1)"
TESTS = {"inputs": ["5\n"], "outputs": ["5\n"]}


def problems(work, *changes):
    row = {"question": "Echo.", "input_output": TESTS}
    rows = [row | {"id": n} | change for n, change in enumerate(changes)]
    return "--data_dir", work.write("set.jsonl", "\n".join(map(json.dumps, rows)))


def output(work, name="out.json"):
    return json.loads((work.path / name).read_text())


@pytest.fixture
def judged(monkeypatch):
    """The programs that really ran."""
    sources, judge = [], Judge.judge

    def noting(self, program, *rest):
        sources.append(program.source)
        return judge(self, program, *rest)

    monkeypatch.setattr(Judge, "judge", noting)
    return sources


@pytest.mark.parametrize(
    "content",
    [
        [[ECHO], [ONE]],
        {"1": {"code": [ONE], "prompt": "Q"}, "0": {"code": [ECHO], "prompt": "Q"}},
        [{"task_id": 0, "prompt": "Q", "output": [ECHO]}, {"task_id": 1, "output": [ONE]}],
        [{"task_id": "0", "solution": ECHO}, {"task_id": "1", "completion": ONE}],
    ],
    ids=["bigcode", "coderl", "taco", "evalplus"],
)
def test_other_tools_files(work, content):
    work.proctor(
        "judge", work.write("p.json", content), *problems(work, {}, {}), "--output=out.json"
    )
    assert [item["res"] for item in output(work)] == [True, False]


def test_a_folder_of_coderls_files(work):
    for n, source in enumerate((ONE, ECHO)):
        work.write(f"codes/{n}.json", {n: {"code": [source]}})
    work.proctor("judge", "codes", *problems(work, {}, {}), "--output=out.json")
    assert [item["res"] for item in output(work)] == [False, True]


def test_bigcodes_lists_are_counted_within_a_difficulty(work):
    data = problems(work, {"difficulty": "interview"}, {"difficulty": "competition"})
    work.write("p.json", [[ECHO]])
    work.proctor("judge", "p.json", *data, "--difficulty=competition", "--output=out.json")
    assert [(item["id"], item["res"]) for item in output(work)] == [("0001", True)]
    assert "has 3 lists" in work.proctor("judge", work.write("p.json", [[ONE]] * 3), *data).err


def test_nothing_runs_if_the_last_item_or_problem_is_damaged(work, judged):
    items = [{"pred": ECHO, "test_cases": tests} for tests in [TESTS] * 20 + [7]]
    assert "problem 20['test_cases']" in work.proctor("judge", work.write("p.json", items)).err
    data = problems(work, *[{}] * 20, {"input_output": "{"})
    assert "line 21" in work.proctor("judge", work.write("p.json", [[ECHO]] * 21), *data).err
    assert not judged


def test_a_killed_command_resumes(work, judged):
    slow = "import time; time.sleep(8)"
    work.write("p.json", [[ECHO], [ONE], [slow]])
    command = ("judge", "p.json", *problems(work, {}, {}, {}), "--output", "out.json")
    process, log = work.fork(*command, "--judge-workers=1"), work.path / "out.verdicts.jsonl"
    work.fake.wait_for(lambda: log.exists() and log.read_text().count("\n") == 2)
    process.kill()
    process.wait()
    log.write_text(log.read_text() + '{"key": "torn')
    work.write("p.json", [[ECHO], [ONE], [f"{ECHO}  # Mended."]])
    assert "Resuming with 2 saved verdicts" in work.proctor(*command).out
    assert judged == [f"{ECHO}  # Mended."] and not log.exists()
    assert [item["res"] for item in output(work)] == [True, False, True]


def test_flags_of_other_benchmarks_are_refused(work):
    work.write("p.json", [{"pred": ECHO, "test_cases": TESTS}])
    assert "does nothing for apps" in work.proctor("judge", "p.json", "--code_language=rust").err


@pytest.mark.slow
def test_one_program_on_one_ale_problem(work):
    data = ("--data_dir", ROOT / "data/sample/ale", "--problem_ids_type", "lite")
    work.write("main.py", "for n in range(5): print(10 + 20 * n, 50)")
    assert "--task_id: lanterns" in work.proctor("judge", "main.py", *data).err
    result = work.proctor("judge", "main.py", *data, "--task_id=lanterns", "--output=out.json")
    (item,) = output(work)
    assert (item["verdict"], item["language"]) == ("ACCEPTED", "202301/python")
    assert item["overall_absolute_score"] == sum(case["score"] for case in item["cases"]) > 0
    assert f"{item['rank']} of {item['field_size']}" in result.out
    assert item["cpu_models"] == [cpu_model()]


def test_a_plug_in_needs_no_code_for_it(work):
    data = work.write("sums.jsonl", {"id": "a", "question": "1 + 1?", "answer": 2})
    flags = ("--benchmark", ROOT / "docs/examples/arithmetic.py", "--data_dir", data)
    work.write("p.jsonl", '{"task_id": "a", "result": 2}\n{"task_id": "a", "result": 3}')
    assert "mean score 0.5" in work.proctor("judge", "p.jsonl", *flags, "--output=out.json").out
    assert output(work) == [{"task_id": "a", "score": 0.5, "scores": [1, 0]}]
    work.write("p.jsonl", {"task_id": "b", "result": 2})
    assert "line 1" in work.proctor("judge", "p.jsonl", *flags).err


def test_an_unreadable_test_is_refused_and_not_counted_as_no_tests(work):
    tests = {"fn_name": "add", "inputs": ["1\n2", "1\ntwo"], "outputs": ["3", "3"]}
    result = work.proctor("judge", work.write("p.json", [{"pred": ONE, "test_cases": tests}]))
    assert result.code == 1 and "problem 0['test_cases']: test 2 cannot be read" in result.err


def test_a_problem_whose_tests_do_not_fit_together_is_named(work, recwarn):
    short = TESTS | {"outputs": []}
    said = work.proctor("judge", work.write("p.json", [{"pred": ECHO, "test_cases": short}])).out
    assert "problem 0 counts as failed: the problem's tests have fewer outputs" in said
    assert not recwarn
    data = problems(work, {}, {"input_output": TESTS | {"outputs": [{}]}}, {"input_output": ""})
    said = work.proctor("judge", work.write("p.json", [[ECHO]] * 3), *data).out
    assert "Problem 0001 counts as failed: test 1 cannot be read" in said
    assert said.count("counts as failed") == 1


def test_a_completion_continues_the_starter_code_even_if_its_row_has_tests(work):
    row = {"task_id": 0, "completion": "print(given)", "test_cases": {}}
    data = problems(work, {"starter_code": "given = input()"})
    work.proctor("judge", work.write("p.jsonl", row), *data, "--output=out.json")
    assert [item["res"] for item in output(work)] == [True]
