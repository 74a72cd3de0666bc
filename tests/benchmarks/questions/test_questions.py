"""A table of questions, run through the command line against the loopback provider."""

import base64
import io
import json
import re
import subprocess
import sys

import PIL.Image
import pytest

from proctor.benchmarks.questions import mathematics
from proctor.judge import process
from tests.fake import Act


def table(work, *rows, name="t.jsonl"):
    return work.write(name, "".join(f"{json.dumps(row)}\n" for row in rows))


def replies(work, **by_word):
    """Reply by the first of these words that is in the prompt."""
    work.fake.script = lambda seen: Act(
        text=next(text for word, text in by_word.items() if word in seen.prompt)
    )


def ran(work, *arguments):
    result = work.run(*arguments)
    assert result.code == 0, result.err
    return result


def test_a_sheet_runs_with_no_code_and_names_its_match(work):
    work.write("t.csv", "Question;ANSWER;Topic\nred?;2,5;a\n\nblue?;1200;b\ngreen?;7;b\n")
    replies(work, red="So, 3 - 0.5.\nAnswer: 2.50", blue="It is $1,200.", green="Answer: 7 or 8")
    assert "chose --match number" in ran(work, "--data_dir", "t.csv").out
    scored = work.score()
    assert scored["match"] == "number"
    assert "66.67%" in scored["printed"].out
    ran(work, "--data_dir", "t.csv")
    assert len(work.fake.requests) == 3


def test_a_sheets_thousands_are_not_misread(work):
    work.write("t.csv", "question;answer\nred?;2,5\nblue?;1.200\n")
    assert "line 3: the answer 1.200 is ambiguous" in work.run("--data_dir", "t.csv").err
    work.write("t.csv", "question;answer\nred?;2,5\nblue?;1\u00a0200\n")
    replies(work, red="Answer: 2.5", blue="Answer: 1200")
    ran(work, "--data_dir", "t.csv")
    assert "100.00%" in work.score()["printed"].out


def test_columns_maps_names_and_implies_the_benchmark(work):
    table(work, {"Prompt": "Largest planet?", "gold": "Jupiter", "answer": "unused"})
    work.fake.plays(Act(text="**Answer:** jupiter."))
    ran(work, "--data_dir", "t.jsonl", "--columns", "question=prompt", "answer=gold")
    assert "100.00%" in work.score()["printed"].out


def test_shuffled_options_differ_by_sample_and_are_graded_in_the_tables_order(work):
    table(work, {"question": "Which?", "options": "ant|bee|cat|dog|eel", "answer": "cat"})
    work.fake.script = lambda seen: Act(text="Answer: " + re.search(r"(\w)\. cat", seen.prompt)[1])
    arguments = ["--data_dir", "t.jsonl", "--mix-options", "--samples", 8]
    ran(work, *arguments)
    assert len({seen.prompt for seen in work.fake.requests}) > 4
    assert "100.00%" in work.score()["printed"].out
    ran(work, *arguments)
    assert len(work.fake.requests) == 8


def test_shots_never_hold_the_question_itself_and_use_the_template(work):
    rows = [
        {"question": f"q{n}", "answer": n, "solution": f"s{n}", "system": "S"} for n in range(3)
    ]
    table(work, *rows)
    work.write("p.txt", "Say {question}")
    ran(work, "--data_dir", "t.jsonl", "--shots", 2, "--prompt-template", "p.txt")
    [seen] = [seen for seen in work.fake.requests if seen.prompt == "Say q1"]
    turns = [message["content"] for message in seen.body["messages"]]
    assert turns == ["S", "Say q0", "s0\n\nAnswer: 0", "Say q2", "s2\n\nAnswer: 2", "Say q1"]


def test_an_image_is_found_beside_the_table_and_text_only_leaves_it_out(work):
    picture = io.BytesIO()
    PIL.Image.new("RGB", (2, 2)).save(picture, "JPEG")
    work.write("set/a.jpg", picture.getvalue())
    rows = [{"question": "seen", "answer": 1, "image": "a.jpg"}, {"question": "read", "answer": 1}]
    table(work, *rows, name="set/t.jsonl")
    ran(work, "--data_dir", "set/t.jsonl", "--text-only")
    assert len(work.fake.requests) == 1
    ran(work, "--data_dir", "set/t.jsonl")
    url = f"data:image/jpeg;base64,{base64.b64encode(picture.getvalue()).decode()}"
    assert url in json.dumps(work.fake.requests[1].body)


def test_long_answers_need_a_grader_before_anything_is_spent(work):
    table(work, {"question": "Why tides?", "answer": "The moon and the sun pull on the seas"})
    assert "--role grader" in work.run("--data_dir", "t.jsonl").err
    assert not work.fake.requests
    replies(work, key='{"reasons": "Same.", "correct": true}', tides="Gravity.")
    ran(work, "--data_dir", "t.jsonl", "--role", "grader=fake")
    assert "100.00%" in work.score()["printed"].out


def test_a_reply_that_is_cut_off_is_no_answer(work):
    table(work, {"question": "q", "answer": 4})
    work.fake.plays(Act(text="First, 4", ending="truncated"))
    work.run("--data_dir", "t.jsonl")
    assert work.score()["score"] == 0


@pytest.mark.slow
def test_mathematics_is_compared_in_the_sandbox_within_a_cpu_limit(work, monkeypatch):
    monkeypatch.setattr(mathematics, "CPU_SECONDS", 4)
    table(
        work,
        {"id": "tower", "question": "tower", "answer": r"\frac{1}{3}"},
        {"id": "same", "question": "same", "answer": r"\frac{\sqrt{2}}{2}"},
        {"id": "other", "question": "other", "answer": r"2\pi"},
    )
    replies(
        work,
        same=r"\boxed{\dfrac{1}{\sqrt 2}}",
        other=r"\boxed{2}",
        tower=r"\boxed{9^{9^{9^{9}}}}",
    )
    in_turn = ["--judge-workers", 1, "--max-concurrency", 1]
    assert "--match math" in ran(work, "--data_dir", "t.jsonl", *in_turn).out
    assert work.score()["score"] == 1
    shown = work.proctor("show", work.out, "--full").out
    assert "not shown to be equal in 4 s of CPU time" in shown


def test_a_fault_of_the_comparison_is_not_a_wrong_answer(work, monkeypatch):
    table(work, {"question": "q", "answer": r"2^{-1}"})
    work.fake.plays(Act(text=r"\boxed{0.5}"))
    with monkeypatch.context() as broken:
        broken.setattr(mathematics, "_setup", lambda: "def verdict(*_): raise OSError")
        assert work.run("--data_dir", "t.jsonl").code != 0
    ran(work, "--data_dir", "t.jsonl")
    assert work.score()["score"] == 1
    assert len(work.fake.requests) == 1


@pytest.mark.parametrize(("megabytes", "children"), [(0, 1), (400, 3)])
@pytest.mark.slow
def test_one_child_compares_until_it_has_grown(work, monkeypatch, megabytes, children):
    hoarding = f"""
hoard = []
def is_equal(*_):
    hoard.append(b"x" * {megabytes} * 2**20)
    return len(hoard) == 1
"""
    setup = mathematics._setup() + hoarding
    monkeypatch.setattr(mathematics, "_setup", lambda: setup)
    table(work, *({"question": f"q{n}", "answer": rf"\sqrt{{{n}}}"} for n in range(3)))
    work.fake.plays(Act(text=r"\boxed{2}"))
    ran(work, "--data_dir", "t.jsonl", "--judge-workers", 1)
    assert work.score()["score"] == children


def test_a_comparison_that_is_killed_is_not_a_wrong_answer(work, monkeypatch):
    setup = mathematics._setup() + "\ndef is_equal(*_): os.kill(os.getpid(), signal.SIGKILL)"
    monkeypatch.setattr(mathematics, "_setup", lambda: setup)
    table(work, {"question": "q", "answer": r"2^{-1}"})
    work.fake.plays(Act(text=r"\boxed{0.5}"))
    ended = work.run("--data_dir", "t.jsonl")
    assert ended.code != 0
    assert "math-verify ended with status -9" in ended.out + ended.err


def test_comparisons_share_their_processes_and_end_them(work, monkeypatch):
    stages = []
    ended = []
    start = process._stage_for
    end = process._close
    monkeypatch.setattr(process, "check", lambda _: None)
    monkeypatch.setattr(process, "_stage_for", lambda one: stages.append(one) or start(one))
    monkeypatch.setattr(process, "_close", lambda *both: ended.append(end(*both)))
    table(work, *({"question": f"q{n}", "answer": rf"\sqrt{{{n}}}"} for n in range(1, 7)))
    work.fake.script = lambda _: Act(text=r"\boxed{2}")
    ran(work, "--data_dir", "t.jsonl", "--judge-workers", 1)
    assert len(stages) == len(ended) == 1
    assert work.score()["score"] == 1


def test_mathematics_is_refused_first_where_no_sandbox_works(work, monkeypatch):
    monkeypatch.setattr("proctor.judge.survey.trouble", lambda name: f"{name} is missing")
    table(work, {"question": "q", "answer": "2^x"})
    assert "No sandbox works here" in work.run("--data_dir", "t.jsonl").err
    assert not work.fake.requests


def test_mixed_answers_run_once_the_match_is_given(work):
    work.write("t.csv", "question,answer\nred?,1\nblue?,2\ngreen?,n/a\n")
    replies(work, red="1", blue="3", green="N/A")
    ran(work, "--data_dir", "t.csv", "--match", "text")
    assert work.score()["score"] == 2


def test_the_chosen_match_is_named_once_for_several_runs(work):
    work.model("other")
    work.write("t.csv", "question,answer\nred?,1\n")
    result = work.proctor("run", "--configs", "fake", "other", "--datasets", "t.csv", "--dry-run")
    assert result.out.count("chose --match") == 1


def test_group_by_takes_a_column_in_any_letter_case(work):
    work.write("t.csv", "question,answer,Topic\nred?,1,a\nblue?,2,b\n")
    replies(work, red="1", blue="1")
    ran(work, "--data_dir", "t.csv", "--group-by", "topic")
    assert re.search(r"a +1 +100.0%.*\n *b +1 +0.0%", work.score()["printed"].out)


def test_a_misspelt_dataset_gets_a_suggestion(work):
    assert "gsm9k. Did you mean gsm8k?" in work.run("--data_dir", "gsm9k").err
    assert "nowhere. Check the path." in work.run("--data_dir", "nowhere").err


def test_proctor_itself_never_imports_sympy():
    code = "import sys, proctor.benchmarks.questions.named; sys.exit('sympy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        ("prompt,gold\na,b\n", [], "no column question, only prompt, gold"),
        ("question,answer\na,b\nc,\n", [], "3: the answer is empty"),
        ("question,answer\na,b\n", ["--match", "number"], "'b' is not a number"),
        ("question,answer\na,bb\n", ["--match", "choice"], "'bb' is not a letter"),
        ("question,answer,options\na,C,x|y\n", [], "'C' is not one of the options"),
        ("question,answer,options\na,x,x\n", [], "takes 2 to 26 options"),
        ("question,answer,options\na,x,x|y\n", ["--match", "text"], "would apply to none"),
        ("question,answer,image\na,b,gone.png\n", [], "gone.png"),
        ("id,question,answer\n1,a,b\n1,c,d\n", [], "two tasks have the id 1"),
        ("question,answer\na,b\n", ["--shots", 1], "Lower --shots"),
        ("question,answer\na,b\n", ["--columns", "image=pic"], "has no column pic"),
        ("question,answer\na,b\n", ["--columns", "query=a"], "COLUMN is one of"),
        ("question,answer\n", [], "t.csv"),
        ("question,answer\na,1\nb,#DIV/0!\nc,2\n", [], "3: the answer is '#DIV/0!', but 2 of 3"),
        ("question,answer\na,A\nb,C\nc,n/a\n", [], "are letters. Correct or delete the row"),
        ("question,answer\na,2^x\n", ["--sandbox", "docker"], "nor does --match math"),
        ("question,answer\na,2^x\n", ["--sandbox", "podman"], "nor does --match math"),
    ],
)
def test_a_table_that_cannot_be_graded_is_refused_first(work, text, flags, message):
    work.write("t.csv", text)
    result = work.run("--data_dir", "t.csv", *flags)
    assert result.code
    assert message in result.err
    assert not work.fake.requests
