"""What is free to work out again takes effect at once, and buys no answer."""

import os

import pytest

from tests.fake import Act
from tests.record.quiz import COMMAND, cost_of, pupil
from tests.support import finish, needs_sandbox

pytestmark = pytest.mark.grid

GRADES = {
    "plain": "return result == answer",
    "in a step": 'return await ctx.step("check", lambda: result == answer)',
}
every_grade = pytest.mark.parametrize("grade", GRADES.values(), ids=GRADES)
ASK_GRADER = """
    reply = await ctx.ask("mark", f"Mark {result} against {answer}.", model="grader")
    return reply.text == "right"
"""
SUITE = """
    class Echoes:
        key = "always the same"

        def __len__(self):
            return 1

        def judge(self, index, program, stage):
            ran = stage.run(program, b"", Allowance())
            if int(ran.output) > 11:
                return ran
            return CaseResult(verdict=Verdict.WRONG_ANSWER)
"""


def with_grader(seen):
    if not seen.prompt.startswith("Mark"):
        return pupil(seen)
    return Act("wrong" if seen.body["model"] == "harsh-1" or "harshly" in seen.prompt else "right")


def assert_regraded(quiz, accuracy):
    """Check that scoring and a resume both give this accuracy, with the first answers."""
    assert quiz.accuracy() == accuracy
    assert quiz.finish() == []
    for flags in ([], ["--reparse"], ["--rejudge"]):
        figures = quiz.work.score(*flags)
        assert figures["accuracy"] == accuracy
        assert figures["total_cost"] == cost_of(4)
    assert len(quiz.fake.requests) == 4


@every_grade
def test_a_corrected_answer(quiz, grade):
    quiz.write(grade=grade)
    quiz.edit('"12"', '"21"', "sums.jsonl")
    quiz.finish()
    assert quiz.accuracy() == 0.75
    quiz.edit('"21"', '"12"', "sums.jsonl")
    assert_regraded(quiz, 1)


@every_grade
def test_an_edited_check(quiz, grade):
    quiz.write(grade=grade)
    quiz.finish()
    quiz.edit("result == answer", 'result == answer != "13"')
    assert_regraded(quiz, 0.75)


@every_grade
def test_an_edited_parser(quiz, grade):
    quiz.write(grade=grade)
    quiz.edit("[-1]", "[2]")
    quiz.finish()
    assert quiz.accuracy() == 0.25
    quiz.edit("[2]", "[-1]")
    assert_regraded(quiz, 1)


def test_an_edited_check_in_a_neighbour(quiz):
    quiz.work.write("checks.py", "def is_right(result, answer):\n    return result == answer")
    quiz.write(top="from checks import is_right", grade="return is_right(result, answer)")
    quiz.finish()
    quiz.edit("==", "!=", "checks.py")
    assert_regraded(quiz, 0)


def test_an_edited_file_that_a_check_reads(quiz):
    quiz.work.write("accepted.txt", "10 11 12 13")
    check = 'lambda: result in (HERE / "accepted.txt").read_text()'
    quiz.write(grade=f'return await ctx.step("check", {check})')
    quiz.finish()
    quiz.work.write("accepted.txt", "10")
    assert_regraded(quiz, 0.25)


def test_an_environment_variable_that_a_check_reads(quiz):
    os.environ["QUIZ_ACCEPTED"] = "10 11 12 13"
    quiz.write(grade='return result in os.environ["QUIZ_ACCEPTED"]')
    quiz.finish()
    os.environ["QUIZ_ACCEPTED"] = "10"
    assert_regraded(quiz, 0.25)


@needs_sandbox
def test_an_edited_suite(quiz):
    grade = 'return (await ctx.judge(Program(source=f"print({result})"), Echoes())).passed'
    quiz.write(top=SUITE, grade=grade)
    quiz.finish()
    assert quiz.accuracy() == 0.5
    quiz.edit("> 11", "> 10")
    assert_regraded(quiz, 0.75)


def test_provenance_covers_the_answers(quiz):
    quiz.finish()
    before = quiz.work.score()["provenance"]
    quiz.edit('"12"', '"21"', "sums.jsonl")
    after = quiz.work.score()["provenance"]
    assert after["dataset_hash"] == before["dataset_hash"]
    assert after["answers_hash"] not in (None, before["answers_hash"])
    quiz.edit('"21"', '"12"', "sums.jsonl")
    assert quiz.work.score()["provenance"]["answers_hash"] == before["answers_hash"]


@pytest.mark.parametrize("changed", ["model", "prompt"])
def test_a_changed_grader_buys_grades_and_no_answer(quiz, changed):
    quiz.fake.script = with_grader
    quiz.work.model("kind")
    quiz.work.model("harsh", model_name="harsh-1")
    quiz.write(grade=ASK_GRADER)
    quiz.finish("--role", "grader=kind")
    assert quiz.accuracy() == 1

    grader = "harsh"
    if changed == "prompt":
        grader = "kind"
        quiz.edit("Mark {", "Mark harshly {")
    sent = quiz.finish("--role", f"grader={grader}")
    assert [prompt.split()[0] for prompt in sent] == ["Mark"] * 4
    figures = quiz.work.score()
    assert figures["accuracy"] == 0
    assert figures["total_cost"] == cost_of(4)
    assert figures["grading_cost"] + figures["replaced_cost"] == cost_of(8)


def test_a_corrected_answer_asks_the_grader_about_that_task_alone(quiz):
    quiz.fake.script = with_grader
    quiz.write(grade=ASK_GRADER)
    quiz.finish("--role", "grader=fake")
    quiz.edit('"12"', '"twelve"', "sums.jsonl")
    assert quiz.finish("--role", "grader=fake") == ["Mark 12 against twelve."]


@pytest.mark.parametrize("samples", [1, 3])
def test_a_fresh_task_is_solved_once_and_graded_once(quiz, samples):
    note = 'with (HERE / "passes.log").open("a") as log:\n    print("{}", file=log)\n'
    solve = 'reply = await ctx.ask("answer", problem)\n' + note.format("solved")
    quiz.write(solve + "return reply.text", note.format("graded") + "return answer in result")
    passes = quiz.work.path / "passes.log"
    quiz.finish("--samples", samples)
    assert sorted(passes.read_text().split()) == ["graded"] * 4 * samples + ["solved"] * 4 * samples

    quiz.finish("--samples", samples)
    assert quiz.accuracy() == 1
    assert quiz.work.proctor("report", "submissions").code == 0
    (quiz.work.out / ".proctor/index.jsonl").unlink()
    assert quiz.accuracy() == 1
    assert passes.read_text().count("graded") == 4 * samples


def test_an_installed_benchmarks_results_stand_until_they_are_reparsed(quiz, monkeypatch):
    work = quiz.work
    source = (work.path / "quiz.py").read_text()
    work.write("site/installed_quiz.py", source.replace("[-1]", "[2]"))
    work.write("site/quiz.dist-info/METADATA", "Name: quiz\nVersion: 1\n")
    entry = "[proctor.benchmarks]\nquiz = installed_quiz:Quiz\n"
    work.write("site/quiz.dist-info/entry_points.txt", entry)
    monkeypatch.syspath_prepend(work.path / "site")

    # An upgrade is seen only by a new process.
    def run():
        return finish(work.fork("run", "--config", "fake", "--benchmark", "quiz", *COMMAND[2:]))

    def score(*flags):
        return finish(work.fork("score", "--submission_dir", work.out, *flags)).out

    assert run().code == 0
    assert "25.0" in score()
    work.write("site/installed_quiz.py", source)
    work.write("site/quiz.dist-info/METADATA", "Name: quiz\nVersion: 2\n")
    assert "25.0" in score()
    assert run().code == 0
    assert "25.0" in score()
    reparsed = score("--reparse")
    assert "(4.00/4)" in reparsed, reparsed
    assert len(quiz.fake.requests) == 4


@pytest.mark.parametrize("order", [(False, True), (True, False)])
def test_grade_keeps_a_fresh_workspace_apart_from_the_one_that_solve_left(quiz, order):
    solve = 'await ctx.workspace("space").run("marks = [0]")\nreturn "done"'
    grade = f"""printed = {{}}
for fresh in {order}:
    space = ctx.workspace("space", fresh=fresh)
    ran = await space.run("marks = [*globals().get('marks', []), 1]; print(marks)")
    printed[fresh] = ran.output.strip()
return printed == {{False: "[0, 1]", True: "[1]"}}"""
    quiz.write(solve, grade)
    quiz.finish()
    assert quiz.accuracy() == 1
