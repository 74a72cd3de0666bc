"""A changed request is refused with its count and cost, and `--update` asks for it alone."""

import json
import os
import re
import shutil

import pytest

import proctor
from proctor.plugin import Eval, read_json_lines
from tests.record.quiz import LAST_WORD, asking, cost_of, row
from tests.support import PRICE

pytestmark = pytest.mark.grid

IMPORT_LATE = "def prompt():\n    import wording\n    return wording.PROMPT"
# For each place: the top of the benchmark's file, the prompt's expression, and the file to edit.
PLACES = {
    "the file": ("", '"Think."', "quiz.py"),
    "a neighbour": ("import wording", "wording.PROMPT", "wording.py"),
    "a neighbour imported in solve": (IMPORT_LATE, "prompt()", "wording.py"),
    "text read at import": ('TEXT = (HERE / "prompt.txt").read_text()', "TEXT", "prompt.txt"),
    "text read in solve": ("", '(HERE / "prompt.txt").read_text()', "prompt.txt"),
    "the environment": ("", 'os.environ["QUIZ_PROMPT"]', None),
}
every_place = pytest.mark.parametrize("place", PLACES)
BOUND = "def bound(self, problem):\n    return Bound(calls=1)"


def keep_prompt_in(quiz, place):
    """Write the benchmark, and return a function that replaces a word of its prompt."""
    top, prompt, file = PLACES[place]
    quiz.work.write("wording.py", 'PROMPT = "Think."')
    quiz.work.write("prompt.txt", "Think.")
    os.environ["QUIZ_PROMPT"] = "Think."
    quiz.write(asking(prompt), top=top, members=BOUND)

    def replace(old, new):
        if file:
            quiz.edit(old, new, file)
        else:
            os.environ["QUIZ_PROMPT"] = os.environ["QUIZ_PROMPT"].replace(old, new)

    return replace


def prompts(word, *numbers):
    return [f"{word}. What is {number} + 10?" for number in numbers]


@every_place
def test_a_prompt_that_is_edited_after_a_finished_run(quiz, place):
    replace = keep_prompt_in(quiz, place)
    quiz.finish()
    assert quiz.finish() == []
    replace("Think", "Guess")
    refusal = quiz.refusal()
    assert "4 tasks have changed" in refusal and "--update" in refusal

    assert quiz.finish("--update") == prompts("Guess", 0, 1, 2, 3)
    figures = quiz.work.score()
    assert figures["accuracy"] == 0.5
    assert figures["total_cost"] == cost_of(4)
    assert figures["replaced_cost"] == cost_of(4)
    assert quiz.finish() == []


@every_place
def test_a_prompt_that_is_edited_half_way(quiz, place):
    replace = keep_prompt_in(quiz, place)
    quiz.run("--max-tasks-per-run", 2)
    replace("Think", "Guess")
    assert "2 tasks have changed" in quiz.refusal()
    assert quiz.finish("--update") == prompts("Guess", 0, 1, 2, 3)
    assert quiz.accuracy() == 0.5
    assert quiz.work.score()["replaced_cost"] == cost_of(2)


@every_place
def test_going_back_to_an_earlier_prompt_is_free(quiz, place):
    replace = keep_prompt_in(quiz, place)
    quiz.finish()
    replace("Think", "Guess")
    quiz.refusal()
    replace("Guess", "Think")
    assert quiz.finish() == []

    replace("Think", "Guess")
    quiz.finish("--update")
    replace("Guess", "Think")
    assert quiz.finish() == []
    figures = quiz.work.score()
    assert figures["accuracy"] == 1
    assert figures["total_cost"] == cost_of(4)
    assert figures["replaced_cost"] == cost_of(4)


def test_the_refusal_and_a_dry_run_give_the_count_and_the_cost(quiz):
    quiz.write(members=BOUND)
    quiz.finish()
    quiz.edit('"Think."', '("Guess." if "is 3" in problem or "is 1" in problem else "Think.")')
    refusal = quiz.refusal()
    assert "2 tasks have changed (q1, q3)" in refusal
    cost = re.search(r"2 requests, for \$([\d.]+) to \$([\d.]*\d)", refusal)
    assert float(cost[1]) < 2 * PRICE < float(cost[2])
    fresh = quiz.run("--dry-run", "--limit", 2, "--save_submission_dir", "fresh")
    assert f"to ${cost[2]} " in fresh.out

    for flags in (["--dry-run"], ["--dry-run", "--update"]):
        shown = quiz.run(*flags)
        printed = " ".join((shown.out + shown.err).split())
        assert re.search("2 (tasks have )?changed", printed)
        assert "2 requests" in printed and f"to ${cost[2]}" in printed
    assert quiz.sent() == []
    assert quiz.refusal() == refusal
    assert quiz.finish("--update") == prompts("Guess", 1, 3)


def test_a_score_before_the_update_is_of_the_requests_that_were_sent_and_says_so(quiz):
    quiz.finish()
    quiz.edit("Think", "Guess")
    figures = quiz.work.score()
    assert figures["accuracy"] == 1
    assert "--update" in figures["printed"].out + figures["printed"].err


@pytest.mark.slow
def test_one_tasks_own_text_file_among_300(quiz):
    quiz.set_rows(map(row, range(300)))
    quiz.work.write("hint.txt", "Think.")
    quiz.write(asking('((HERE / "hint.txt").read_text() if "is 217 " in problem else "Think.")'))
    quiz.finish()
    quiz.work.write("hint.txt", "Guess.")
    assert "1 task has changed (q217)" in quiz.refusal()
    assert quiz.finish("--update") == prompts("Guess", 217)
    assert quiz.accuracy() == pytest.approx(299 / 300)


@pytest.mark.slow
def test_an_environment_variable_that_one_task_among_300_reads(quiz):
    quiz.set_rows(map(row, range(300)))
    os.environ["QUIZ_HINT"] = "Think."
    quiz.write(asking('(os.environ["QUIZ_HINT"] if "is 217 " in problem else "Think.")'))
    quiz.finish()
    os.environ["QUIZ_HINT"] = "Guess."
    assert "1 task has changed (q217)" in quiz.refusal()


def test_an_update_buys_only_the_later_turns_of_a_conversation(quiz):
    quiz.write(f"""
        messages = []
        for turn, text in enumerate([problem, "Are you sure?", "Last chance."]):
            messages.append(Message(role="user", content=text))
            reply = await ctx.ask(f"turn/{{turn}}", messages)
            messages.append(reply.as_message())
        {LAST_WORD}
    """)
    assert len(quiz.finish()) == 12
    quiz.edit("Are you sure?", "Guess again.")
    assert "4 tasks have changed" in quiz.refusal()
    assert quiz.finish("--update") == ["Guess again."] * 4 + ["Last chance."] * 4
    figures = quiz.work.score()
    assert figures["accuracy"] == 0.5
    assert figures["total_cost"] == cost_of(12)
    assert figures["replaced_cost"] == cost_of(8)


def test_allow_mixed_keeps_the_old_replies_and_the_score_says_so(quiz):
    quiz.run("--max-tasks-per-run", 2)
    quiz.edit("Think", "Guess")
    assert quiz.finish("--allow-mixed") == prompts("Guess", 2, 3)
    figures = quiz.work.score()
    assert figures["accuracy"] == 0.75
    assert figures["mixed"]
    assert figures["total_cost"] == cost_of(4)


def test_a_corrected_question_is_asked_again_alone(quiz):
    quiz.finish()
    before = quiz.work.score()["provenance"]["dataset_hash"]
    quiz.edit("What is 2 + 10", "What is 3 + 9", "sums.jsonl")
    assert "1 task has changed (q2)" in quiz.refusal()
    assert quiz.finish("--update") == ["Think. What is 3 + 9?"]
    figures = quiz.work.score()
    assert figures["accuracy"] == 1
    assert figures["replaced_cost"] == cost_of(1)
    assert figures["provenance"]["dataset_hash"] != before


def test_an_old_reply_is_not_scored_against_a_changed_question(quiz):
    quiz.finish()
    quiz.edit("What is 2 + 10", "What is 3 + 9", "sums.jsonl")
    assert quiz.work.score()["task_results"].get("q2", {}).get("outcome") != "solved"


def test_a_deleted_row_is_left_out_and_comes_back_for_free(quiz):
    quiz.finish()
    quiz.set_rows(map(row, (0, 1, 3)))
    refusal = quiz.refusal()
    assert "q2" in refusal and "--update" in refusal
    assert quiz.finish("--update") == []
    figures = quiz.work.score()
    assert figures["task_results"].keys() == {"q0", "q1", "q3"}
    assert figures["problems"] == []
    assert figures["total_cost"] == cost_of(3)
    assert figures["replaced_cost"] == cost_of(1)
    assert quiz.finish() == []

    quiz.set_rows(map(row, range(4)))
    assert quiz.finish() == []
    assert quiz.work.score()["total_cost"] == cost_of(4)


def test_an_added_row_needs_no_update(quiz):
    quiz.finish()
    quiz.set_rows(map(row, (9, 3, 2, 1, 0)))
    assert quiz.finish() == prompts("Think", 9)


def test_a_deleted_submission_is_asked_afresh(quiz):
    quiz.finish()
    (quiz.work.out / "q1.json").unlink()
    assert quiz.finish() == prompts("Think", 1)
    figures = quiz.work.score()
    assert figures["total_cost"] == cost_of(4)
    assert figures["replaced_cost"] == cost_of(1)


def test_a_dataset_whose_one_remaining_task_is_asked_afresh_is_still_the_same(quiz):
    quiz.finish()
    (quiz.work.out / "q1.json").unlink()
    quiz.set_rows([row(1)])
    assert quiz.finish("--update") == prompts("Think", 1)


def test_submissions_without_their_record_are_not_bought_again(quiz):
    quiz.finish()
    shutil.rmtree(quiz.work.out / ".proctor")
    assert quiz.finish() == []
    assert quiz.accuracy() == 1


def test_submissions_without_their_record_do_not_answer_other_questions(quiz):
    quiz.finish()
    shutil.rmtree(quiz.work.out / ".proctor")
    quiz.edit("What is 2 + 10", "What is 3 + 9", "sums.jsonl")
    scored = quiz.work.score("--benchmark", "quiz.py", "--task_dir", "sums.jsonl")
    assert scored["accuracy"] == 3 / 4
    assert "1 task has changed (q2)" in quiz.refusal()
    assert quiz.finish("--update") == ["Think. What is 3 + 9?"]


@pytest.mark.parametrize(
    "change",
    [{"temperature": 0.5}, {"max_tokens": 600}, {"max_tokens": None}, {"model_name": "fake-2"}],
    ids=json.dumps,
)
def test_submissions_without_their_record_do_not_pass_for_other_settings(quiz, change):
    quiz.finish()
    shutil.rmtree(quiz.work.out / ".proctor")
    quiz.work.model(**change)
    (setting,) = change
    assert setting in quiz.refusal()


@every_place
def test_an_edit_between_two_calls_in_one_process(quiz, place):
    replace = keep_prompt_in(quiz, place)
    assert proctor.run("fake", "sums.jsonl", benchmark="quiz.py").score().score == 1
    replace("Think", "Guess")
    with pytest.raises(proctor.ProctorError, match="4 tasks have changed"):
        proctor.run("fake", "sums.jsonl", benchmark="quiz.py")
    updated = proctor.run("fake", "sums.jsonl", benchmark="quiz.py", update=True)
    assert updated.score().score == 0.5
    assert updated.spent == cost_of(4)


def class_that_says(word, place=-1):
    class Sums(Eval):
        def tasks(self, path):
            for one in read_json_lines(path):
                yield one["id"], one["question"], one["answer"]

        async def solve(self, problem, ctx):
            reply = await ctx.ask("answer", f"{word}. {problem}")
            return reply.text.split()[place]

        async def grade(self, result, answer, ctx):
            return result == answer

    return Sums


def test_a_class_that_is_defined_again_with_another_prompt(quiz):
    proctor.run("fake", "sums.jsonl", benchmark=class_that_says("Think"))
    assert proctor.run("fake", "sums.jsonl", benchmark=class_that_says("Think")).spent == 0
    with pytest.raises(proctor.ProctorError, match="4 tasks have changed"):
        proctor.run("fake", "sums.jsonl", benchmark=class_that_says("Guess"))
    updated = proctor.run("fake", "sums.jsonl", benchmark=class_that_says("Guess"), update=True)
    assert updated.score().score == 0.5
    assert len(quiz.sent()) == 8


def test_a_class_that_is_defined_again_with_another_parser(quiz):
    first = proctor.run("fake", "sums.jsonl", benchmark=class_that_says("Think", place=0))
    assert first.score().score == 0
    second = proctor.run("fake", "sums.jsonl", benchmark=class_that_says("Think"))
    assert second.score().score == 1
    assert len(quiz.sent()) == 4


GREETING = """
from wording import PROMPT
from proctor.plugin import Eval

class Greeting(Eval):
    def tasks(self, path):
        return [("only", "", "")]

    async def solve(self, problem, ctx):
        return (await ctx.ask("answer", PROMPT)).text

    async def grade(self, result, answer, ctx):
        return True
"""


def test_two_benchmarks_in_one_process_each_get_their_own_neighbour(work):
    for name in ("first", "second"):
        work.write(f"{name}/wording.py", f"PROMPT = 'Asked by the {name}.'")
        work.write(f"{name}/greeting.py", GREETING)
        proctor.run("fake", ".", f"out/{name}", benchmark=f"{name}/greeting.py")
    prompts = [seen.prompt for seen in work.fake.requests]
    assert prompts == ["Asked by the first.", "Asked by the second."]
